#include "compiler/passes/fold_constants.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "compiler/ir/interpreter.h"
#include "compiler/passes/simplify.h"

namespace hone {
namespace {

// Where interpreting takes about as long as compiling.
constexpr int64_t kMaxInterpretedPoints = 8192;

absl::StatusOr<Bytes> Evaluate(const Graph& graph, Tensor stage,
                               const std::vector<TensorId>& sources,
                               const FastEvaluator& evaluate_large) {
  Subgraph subgraph;
  std::vector<Bytes> operands;
  for (const TensorId source : sources) {
    subgraph.tensors.push_back({.type = graph[source].type, .shape = graph[source].shape});
    operands.push_back(graph[source].data);
  }
  RenumberLoads(stage, [&](TensorId id) {
    return static_cast<TensorId>(std::ranges::lower_bound(sources, id) - sources.begin());
  });
  const bool is_large = ElementCount(stage.IterationShape()).value() > kMaxInterpretedPoints;
  subgraph.tensors.push_back(std::move(stage));
  if (is_large) return evaluate_large(subgraph, operands);
  Interpreter interpreter(subgraph.tensors);
  for (TensorId id = 0; id < operands.size(); ++id) interpreter.Bind(id, operands[id]);
  return interpreter.Evaluate(static_cast<TensorId>(operands.size()));
}

void InlineScalars(const Graph& graph, Tensor& stage) {
  stage.RewriteLoads([&](const Expr& load) {
    const Tensor& source = graph[load->tensor];
    const bool is_scalar = source.kind == TensorKind::kConstant && source.elements() == 1 &&
                           !source.is_parameter && load->operands.empty();
    return is_scalar ? Constant(Scalar::Read(source.type, source.data.data(), 0)) : load;
  });
}

absl::Status Fold(Graph& graph, const FastEvaluator& evaluate_large,
                  std::span<const TensorId> spared) {
  std::vector<std::vector<TensorId>> readers = ReadersOf(graph.tensors);
  for (const TensorId exit : graph.Exits()) readers[exit].push_back(-1);
  for (TensorId id = 0; id < graph.size(); ++id) {
    Tensor& stage = graph[id];
    if (!stage.is_stage() || std::ranges::count(spared, id) > 0) continue;
    InlineScalars(graph, stage);
    std::vector<TensorId> sources;
    for (const Expr& load : stage.Loads()) sources.push_back(load->tensor);
    std::ranges::sort(sources);
    sources.erase(std::unique(sources.begin(), sources.end()), sources.end());
    const auto is_constant = [&](TensorId source) {
      return graph[source].kind == TensorKind::kConstant;
    };
    if (!std::ranges::all_of(sources, is_constant) || stage.DependsOnSizes()) continue;

    absl::StatusOr<Bytes> data = Evaluate(graph, stage, sources, evaluate_large);
    if (absl::IsOutOfRange(data.status())) {
      return absl::InvalidArgumentError(
          absl::StrCat("\"", stage.name, "\": ", data.status().message()));
    }
    if (!data.ok()) return data.status();
    const bool is_parameter =
        stage.is_parameter ||
        std::ranges::any_of(sources, [&](TensorId source) { return graph[source].is_parameter; });
    stage = {.name = stage.name,
             .kind = TensorKind::kConstant,
             .type = stage.type,
             .shape = stage.shape,
             .data = *std::move(data),
             .is_parameter = is_parameter};
    // At once, so that a chain of folds holds one copy of a weight and not all of them.
    for (const TensorId source : sources) {
      std::erase(readers[source], id);
      if (readers[source].empty()) graph[source].data = {};
    }
  }
  RemoveDeadTensors(graph);
  return absl::OkStatus();
}

}  // namespace

absl::Status FoldConstants(Graph& graph, const FastEvaluator& evaluate_large) {
  return Fold(graph, evaluate_large, {});
}

absl::Status FoldConstantsButExits(Graph& graph, const FastEvaluator& evaluate_large) {
  return Fold(graph, evaluate_large, graph.Exits());
}

}  // namespace hone
