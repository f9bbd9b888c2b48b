#include "compiler/verify/verify.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "base/statistics.h"
#include "base/status_macros.h"
#include "base/temporaries.h"
#include "compiler/cpu/space/space.h"
#include "compiler/cpu/targets.h"
#include "compiler/ir/subgraph.h"
#include "compiler/library/build_library.h"
#include "compiler/library/library.h"
#include "compiler/model.h"
#include "compiler/usable_cores.h"
#include "compiler/verify/exact_arithmetic.h"

namespace hone {
namespace {

// Elements above this are fill values or masks, which would drown the others in a norm.
double OutlierLimit(DType type, const Bytes& data) {
  std::vector<double> magnitudes = {1};
  const int64_t count = static_cast<int64_t>(data.size()) / ByteSize(type);
  for (int64_t i = 0; i < count; i += count / 4093 | 1) {
    const double value = std::abs(Scalar::Read(type, data.data(), i).AsDouble());
    if (value > 0 && std::isfinite(value)) magnitudes.push_back(value);
  }
  return 1024 * std::max(Median(magnitudes), 1.0);
}

// Of the elements that should be at most `limit` in magnitude.
double RelativeError(DType type, const Bytes& actual, const Bytes& expected, double limit) {
  if (actual.size() != expected.size()) return INFINITY;
  long double gap = 0;  // wide enough for the square of any float64
  long double norm = 0;
  for (int64_t i = 0; i < expected.size() / ByteSize(type); ++i) {
    const long double got = Scalar::Read(type, actual.data(), i).AsDouble();
    const long double wanted = Scalar::Read(type, expected.data(), i).AsDouble();
    if (std::isfinite(got) && std::isfinite(wanted)) {
      if (std::abs(wanted) > limit) continue;
      gap += (got - wanted) * (got - wanted);
      norm += wanted * wanted;
    } else if (got != wanted && !(std::isnan(got) && std::isnan(wanted))) {
      return INFINITY;
    }
  }
  return gap == 0 ? 0 : static_cast<double>(std::sqrt(gap / norm));
}

// The smallest axis that the input's own values index, if they index any.
std::optional<int64_t> IndexLimit(const Graph& graph, TensorId input) {
  std::vector<bool> is_copy(graph.size());
  is_copy[input] = true;
  const auto reads_copy = [&](Expr expr) {
    while (expr->op == Op::kCast) expr = Expr(expr->operands[0]);
    return expr->op == Op::kLoad && is_copy[expr->tensor];
  };
  std::optional<int64_t> limit;
  for (TensorId id = input + 1; id < graph.size(); ++id) {
    const Tensor& tensor = graph[id];
    is_copy[id] = tensor.kind == TensorKind::kMap && reads_copy(tensor.value);
    tensor.ForEachNode([&](const Expr& expr) {
      if (expr->op != Op::kCheckIndex || !reads_copy(expr->operands[0])) return;
      limit = std::min(limit.value_or(INT64_MAX), expr->indices[0].range().min);
    });
  }
  return limit;
}

// Builds the graph by the recipe, or as the reference without one, and runs it.
absl::StatusOr<std::vector<Bytes>> BuildAndRun(Graph graph, const Recipe* recipe,
                                               std::span<const Bytes> inputs) {
  HONE_ASSIGN_OR_RETURN(const Target host, ResolveTarget("host"));
  HONE_ASSIGN_OR_RETURN(
      Model model, recipe != nullptr ? PlanModel(std::move(graph))
                                     : PlanUnoptimizedModel(WithExactArithmetic(std::move(graph))));
  const LibraryOptions options{.target = recipe != nullptr ? recipe->target : host,
                               .threads = recipe != nullptr ? recipe->threads : UsableCores()};
  for (v1::Plan::Task& task : *model.plan.mutable_tasks()) {
    HONE_ASSIGN_OR_RETURN(const Subgraph subgraph, ParseSubgraph(task.subgraph()));
    if (recipe == nullptr) {
      task.set_schedule(ToText(PlainSchedule(subgraph, host)));
      continue;
    }
    const ScheduleSpace space(subgraph, options.target, options.threads);
    const auto used = recipe->schedules.find(SubgraphKey(task.subgraph()));
    // The library may come from a version with other schedules.
    const auto schedule = ParseSchedule(used != recipe->schedules.end() ? used->second : "");
    task.set_schedule(
        ToText(schedule.ok() && space.Validate(*schedule).ok() ? *schedule : space.Default()));
  }
  HONE_ASSIGN_OR_RETURN(const ScratchFolder folder, ScratchFolder::Create());
  const std::filesystem::path path = folder.path() / "part.so";
  HONE_RETURN_IF_ERROR(BuildLibrary(model, options, path));
  HONE_ASSIGN_OR_RETURN(Library library, Library::Open(path, /*threads=*/0, kReferenceSeed));
  return library.Run(inputs);
}

absl::StatusOr<Difference> DifferenceAt(Graph graph, TensorId id, std::span<const Bytes> inputs,
                                        const Recipe& recipe, double tolerance) {
  const Tensor tensor = graph[id];
  graph.outputs = {{tensor.name, id, std::vector<std::string>(tensor.rank())}};
  HONE_ASSIGN_OR_RETURN(const auto expected, BuildAndRun(graph, nullptr, inputs));
  HONE_ASSIGN_OR_RETURN(const auto actual, BuildAndRun(std::move(graph), &recipe, inputs));
  return Compare(tensor.name, tensor.type, actual[0], expected[0], tolerance);
}

// By tensor, whether `id` is computed from it or is it.
std::vector<bool> SourcesOf(const Graph& graph, TensorId id) {
  std::vector<bool> is_source(graph.size());
  is_source[id] = true;
  for (; id >= 0; --id) {
    if (!is_source[id]) continue;
    for (const Expr& load : graph[id].Loads()) is_source[load->tensor] = true;
  }
  return is_source;
}

// Bisects the ONNX tensors that lead to `id`, whose difference is `first`.
absl::StatusOr<Difference> Trace(const Graph& graph, TensorId id, Difference first,
                                 std::span<const Bytes> inputs, const Recipe& recipe,
                                 double tolerance) {
  std::vector<TensorId> suspects;
  const std::vector<bool> leads_to_output = SourcesOf(graph, id);
  for (TensorId source = 0; source < id; ++source) {
    const Tensor& tensor = graph[source];
    if (leads_to_output[source] && tensor.is_stage() && !tensor.name.empty()) {
      suspects.push_back(source);
    }
  }
  while (!suspects.empty()) {
    const TensorId middle = suspects[suspects.size() / 2];
    HONE_ASSIGN_OR_RETURN(const Difference here,
                          DifferenceAt(graph, middle, inputs, recipe, tolerance));
    const std::vector<bool> is_source = SourcesOf(graph, middle);
    std::erase_if(suspects, [&](TensorId suspect) {
      return suspect == middle || is_source[suspect] == here.is_within_tolerance;
    });
    if (!here.is_within_tolerance) first = here;
  }
  return first;
}

}  // namespace

Difference Compare(std::string name, DType type, const Bytes& actual, const Bytes& expected,
                   double tolerance, bool bytes_are_quantized) {
  if (!IsFloat(type) && !(IsByte(type) && bytes_are_quantized)) {
    const bool is_same = actual.view() == expected.view();
    return {std::move(name), is_same ? 0 : INFINITY, is_same};
  }
  if (IsHalf(type)) tolerance = std::max(tolerance, type == DType::kFloat16 ? 0x1p-10 : 0x1p-7);
  const double error =
      std::max(RelativeError(type, actual, expected, INFINITY),
               RelativeError(type, actual, expected, OutlierLimit(type, expected)));
  return {std::move(name), error, error <= tolerance};
}

Bytes GenerateInput(const Graph& graph, int input) {
  const TensorId id = graph.inputs[input].tensor;
  const Tensor& tensor = graph[id];
  const std::optional<int64_t> limit = IndexLimit(graph, id);
  std::mt19937_64 random(input);
  std::normal_distribution<double> normal;
  Bytes data = Bytes::Allocate(tensor.bytes());
  for (int64_t i = 0, count = tensor.elements(); i < count; ++i) {
    double value = random() % 8 == 0 ? 0 : 1;
    if (IsFloat(tensor.type)) value = normal(random);
    if (tensor.type == DType::kUint8) value = static_cast<double>(random() % 256);  // pixels
    if (limit) value = static_cast<double>(random() % std::max<int64_t>(*limit, 1));
    Scalar::FromDouble(tensor.type, value).Write(data.mutable_data(), i);
  }
  return data;
}

absl::StatusOr<Verification> Verify(const Graph& graph, std::span<const Bytes> inputs,
                                    std::span<const Bytes> outputs, const Recipe* recipe,
                                    double tolerance) {
  HONE_ASSIGN_OR_RETURN(const std::vector<Bytes> expected, BuildAndRun(graph, nullptr, inputs));
  // A value that rounding moves across a step of its quantisation changes by that whole step, and
  // deep models spread that. So the tolerance grows to twice what slight nudges do.
  bool quantizes = false;
  for (const double factor : {1 - 0x1p-12, 1 + 0x1p-12}) {
    std::optional<Graph> nudged = WithNudgedQuantization(graph, factor);
    if (!nudged) break;
    quantizes = true;
    HONE_ASSIGN_OR_RETURN(const auto moved, BuildAndRun(*std::move(nudged), nullptr, inputs));
    for (size_t k = 0; k < moved.size(); ++k) {
      const double error =
          Compare("", graph[graph.outputs[k].tensor].type, moved[k], expected[k], 0, true).error;
      if (std::isfinite(error)) tolerance = std::max(tolerance, 2 * error);
    }
  }
  Verification verification{.tolerance = tolerance};
  TensorId earliest = graph.size();
  for (size_t k = 0; k < outputs.size(); ++k) {
    const Port& port = graph.outputs[k];
    const Difference& difference = verification.outputs.emplace_back(
        Compare(port.name, graph[port.tensor].type, outputs[k], expected[k], tolerance, quantizes));
    if (difference.is_within_tolerance || port.tensor >= earliest) continue;
    earliest = port.tensor;
    verification.first_divergence = difference;
  }
  if (verification.first_divergence && recipe != nullptr && !quantizes) {
    HONE_ASSIGN_OR_RETURN(
        verification.first_divergence,
        Trace(graph, earliest, *verification.first_divergence, inputs, *recipe, tolerance));
  }
  return verification;
}

}  // namespace hone
