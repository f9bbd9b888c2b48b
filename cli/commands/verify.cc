#include <algorithm>
#include <cmath>
#include <memory>
#include <nlohmann/json.hpp>

#include "absl/strings/str_format.h"
#include "base/status_macros.h"
#include "cli/commands/commands.h"
#include "cli/flags/flags.h"
#include "cli/input_files.h"
#include "cli/library_sizes.h"
#include "cli/samples.h"
#include "cli/terminal/output.h"
#include "compiler/cpu/emit/compile_kernel.h"
#include "compiler/cpu/targets.h"
#include "compiler/onnx/import.h"
#include "compiler/verify/verify.h"

namespace hone {
namespace {

struct VerifyFlags {
  std::string library;
  std::string model;
  std::vector<std::string> inputs;
  double tolerance = 0;  // 0 if it is not given
  ModelFlags model_flags;
  std::optional<int64_t> threads;
  std::optional<int64_t> gpu;
  bool json = false;
};

// The comparison at one set of sizes.
struct Check {
  SizeValues sizes;
  Verification verification;
  bool is_same_model = false;
  bool is_lowered = false;
  std::string sample;  // its file, if the inputs are from one
};

absl::Status CheckPorts(const Graph& graph, const std::vector<Port>& ports,
                        const std::vector<LibraryTensor>& built, const std::string& kind) {
  if (ports.size() != built.size()) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "the model has %s, and the library %d", Counted(std::ssize(ports), kind), built.size()));
  }
  for (size_t k = 0; k < ports.size(); ++k) {
    const Tensor& tensor = graph[ports[k].tensor];
    std::vector<int64_t> shape;
    for (const Index& extent : tensor.shape)
      shape.push_back(extent.is_constant() ? extent.value() : -1);
    // Sizes that depend on data are compared after the run.
    const auto may_agree = [](int64_t a, int64_t b) { return a == b || a < 0 || b < 0; };
    if (ports[k].name == built[k].name && tensor.type == built[k].type &&
        std::ranges::equal(shape, built[k].shape, may_agree)) {
      continue;
    }
    return absl::InvalidArgumentError(
        absl::StrFormat(R"(the model has the %s "%s", %s, where the library has "%s", %s)", kind,
                        Printable(ports[k].name), TypeAndShape(tensor.type, shape),
                        Printable(built[k].name), TypeAndShape(built[k].type, built[k].shape)));
  }
  return absl::OkStatus();
}

// The library tells what --dim, --shape and --outputs were, so the user need not repeat them.
// Sizes with ranges are bound as they are set now, so the reference shares no formula with it.
absl::StatusOr<ImportedModel> ImportAsBuilt(const VerifyFlags& flags, const Library& library) {
  const ModelFlags& given = flags.model_flags;
  HONE_ASSIGN_OR_RETURN(ImportOptions options, ParseImportOptions(given));
  HONE_RETURN_IF_ERROR(SummarizeOnnx(flags.model).status());
  const auto& ranges = library.description().ranges;
  std::erase_if(options.dims, [&](const auto& dim) { return ranges.contains(dim.first); });
  if (!ranges.empty()) options.shapes.clear();
  options.typical.clear();
  options.states.clear();
  for (const LibraryTensor& input : library.inputs()) {
    std::vector<Range> shape;
    for (const int64_t size : input.shape) shape.push_back({size, size});
    options.shapes.emplace(input.name, shape);
  }
  for (const LibraryTensor& output : library.outputs()) {
    if (given.outputs.empty()) options.outputs.push_back(output.name);
  }
  absl::StatusOr<ImportedModel> model = ImportOnnx(flags.model, options);
  absl::Status fit = model.status();
  if (fit.ok() && model->graph.inputs.size() > library.inputs().size()) {
    fit = absl::InvalidArgumentError(
        "the model has more inputs\nif the library was built with --constant, give the same here");
  }
  if (fit.ok()) fit = CheckPorts(model->graph, model->graph.inputs, library.inputs(), "input");
  if (fit.ok()) fit = CheckPorts(model->graph, model->graph.outputs, library.outputs(), "output");
  if (fit.ok()) return model;
  return absl::InvalidArgumentError(absl::StrFormat(
      "%s: cannot be compared with %s, read with the library's shapes and outputs\n%s",
      Printable(flags.library), Printable(flags.model), fit.message()));
}

std::optional<Recipe> RecipeOf(const Json& info) {
  const absl::StatusOr<Target> target = ResolveTarget(info.value("target", ""));
  if (!target.ok() || info.value("codegen_version", "") != CodegenVersion()) return std::nullopt;
  Recipe recipe{*target, info.value("threads", 1)};
  for (const Json& subgraph : info.value("subgraphs", Json::array())) {
    recipe.schedules[subgraph.value("key", "")] = subgraph.value("schedule", "");
  }
  return recipe;
}

double ToleranceOf(const VerifyFlags& flags, const Json& info, const Graph& graph) {
  constexpr double kOfRounding = 1e-4;
  constexpr double kOfTensorCores = 1e-2;
  constexpr double kOfInt8Blocks = 0.05;  // which the reference computes in floats
  if (flags.tolerance > 0) return flags.tolerance;
  const bool has_int8_blocks = std::ranges::any_of(graph.nodes, &SourceNode::allows_int8);
  const bool has_tensor_cores = info.value("target", "").starts_with("cuda") &&
                                std::ranges::any_of(info.at("subgraphs"), [](const Json& entry) {
                                  return entry.value("precision", "").ends_with("16");
                                });
  return info.value("max_error", has_int8_blocks    ? kOfInt8Blocks
                                 : has_tensor_cores ? kOfTensorCores
                                                    : kOfRounding);
}

std::string ErrorText(const Difference& difference) {
  return std::isinf(difference.error) ? "unbounded" : absl::StrFormat("%.2g", difference.error);
}

// Of each output, the largest error at any sizes.
Json OutputsJson(std::span<const Check> checks) {
  Json outputs = Json::array();
  for (size_t k = 0; k < checks[0].verification.outputs.size(); ++k) {
    const auto error = [&](const Check& check) { return check.verification.outputs[k].error; };
    const Difference& worst = std::ranges::max_element(checks, {}, error)->verification.outputs[k];
    outputs.push_back(
        {{"name", worst.name}, {"error", worst.error}, {"matches", worst.is_within_tolerance}});
  }
  return outputs;
}

// Such as "a.npz, length=37"; empty if all checks are alike.
std::string CaseText(const Check& check) {
  const char* separator = check.sample.empty() || check.sizes.empty() ? "" : ", ";
  return Printable(check.sample) + separator + ToText(check.sizes);
}

void PrintTable(std::span<const Check> checks) {
  const bool has_cases = !CaseText(checks[0]).empty();
  Table table = has_cases ? Table({"Output", ">Relative error", "Verification", "Sizes"})
                          : Table({"Output", ">Relative error", "Verification"});
  for (const Check& check : checks) {
    for (const Difference& output : check.verification.outputs) {
      std::vector<std::string> row = {Printable(output.name), ErrorText(output),
                                      output.is_within_tolerance ? "matches" : "differs"};
      if (has_cases) row.push_back(CaseText(check));
      table.AddRow(std::move(row));
    }
  }
  table.Print();
}

// Only the last check can have failed.
void Report(std::span<const Check> checks, const VerifyFlags& flags) {
  if (!flags.json) return PrintTable(checks);
  const std::optional<Difference>& first = checks.back().verification.first_divergence;
  Json by_sizes = Json::array();
  for (const Check& check : checks) {
    if (CaseText(check).empty()) continue;
    by_sizes.push_back({{"sizes", check.sizes}, {"outputs", OutputsJson({&check, 1})}});
    if (!check.sample.empty()) by_sizes.back()["sample"] = check.sample;
  }
  PrintJson({{"matches", !first},
             {"tolerance", checks.back().verification.tolerance},
             {"same_model", checks[0].is_same_model},
             {"outputs", OutputsJson(checks)},
             {"by_sizes", by_sizes},
             {"first_divergence", first ? Json(first->name) : Json()}});
}

// Those that the inputs and the flags name, or else several across the ranges.
absl::StatusOr<std::vector<SizeValues>> SizesToVerify(const VerifyFlags& flags, Library& library,
                                                      const GivenInputs& given) {
  const LibraryDescription& description = library.description();
  HONE_ASSIGN_OR_RETURN(ImportOptions options, ParseImportOptions(flags.model_flags));
  std::erase_if(options.dims,
                [&](const auto& dim) { return !description.ranges.contains(dim.first); });
  HONE_ASSIGN_OR_RETURN(SizeValues chosen, ChosenSizes(description, options.dims));
  for (size_t k = 0; k < given.size(); ++k) {
    const LibraryTensor& input = description.inputs[k];
    if (const auto& tensor = given[k]) ReadSizes(description, input, tensor->shape, chosen);
    std::vector<int64_t> shape;
    for (const Range range : options.shapes[input.name]) {
      shape.push_back(range.min == range.max ? range.min : -1);
    }
    if (std::ranges::count(shape, -1) == 0) ReadSizes(description, input, shape, chosen);
  }
  return chosen.empty() ? SizesToCheck(library) : std::vector{chosen};
}

absl::StatusOr<Library> Open(const VerifyFlags& flags) {
  absl::StatusOr<Library> library =
      Library::Open(flags.library, static_cast<int>(flags.threads.value_or(0)), kReferenceSeed,
                    static_cast<int>(flags.gpu.value_or(0)));
  if (library.ok()) library->ShowStateAsPorts();
  return library;
}

absl::StatusOr<Check> CheckAt(const SizeValues& chosen, const VerifyFlags& flags, Library& library,
                              const GivenInputs& given) {
  HONE_ASSIGN_OR_RETURN(const SizeValues sizes, SetSizes(library, chosen));
  HONE_ASSIGN_OR_RETURN(const ImportedModel model, ImportAsBuilt(flags, library));
  std::vector<Bytes> inputs;
  for (int k = 0; const std::optional<TensorData>& input : given) {
    const LibraryTensor& port = library.inputs()[k];
    if (input && input->shape != port.shape) {
      return absl::InvalidArgumentError(absl::StrFormat(
          "input \"%s\" is %s, but the other inputs or the flags give %s", Printable(port.name),
          TypeAndShape(input->type, input->shape), ToText(sizes)));
    }
    inputs.push_back(input ? input->data : GenerateInput(model.graph, k));
    ++k;
  }
  const absl::StatusOr<std::vector<Bytes>> outputs = library.Run(inputs);
  if (!outputs.ok() && !std::ranges::all_of(given, &std::optional<TensorData>::has_value)) {
    return absl::Status(outputs.status().code(),
                        absl::StrFormat("%s\nif a generated input is the cause, give a real one "
                                        "with --input NAME=FILE.npy",
                                        outputs.status().message()));
  }
  HONE_RETURN_IF_ERROR(outputs.status());

  // Each run draws other random numbers, and the reference's are always those of a first run.
  if (std::ranges::any_of(model.graph.blocks, [](const Block& b) { return !b.draws.empty(); })) {
    HONE_ASSIGN_OR_RETURN(library, Open(flags));
  }

  const Json info = Json::parse(library.info());
  const bool is_same_model = info.value("model_hash", "") == model.hash;
  // The schedules of a library with ranges do not fit a graph without, and a tensor in a branch or
  // a loop cannot be made an output.
  const bool is_lowered = info.contains("precision");
  const bool can_trace = is_same_model && !is_lowered && !info.contains("states") &&
                         sizes.empty() && model.graph.blocks.size() == 1;
  const std::optional<Recipe> recipe = can_trace ? RecipeOf(info) : std::nullopt;
  HONE_ASSIGN_OR_RETURN(const Verification verification,
                        Verify(model.graph, inputs, *outputs, recipe ? &*recipe : nullptr,
                               ToleranceOf(flags, info, model.graph)));
  return Check{sizes, verification, is_same_model, is_lowered};
}

// Stops after the first that fails.
absl::StatusOr<std::vector<Check>> CheckAll(const VerifyFlags& flags) {
  HONE_ASSIGN_OR_RETURN(Library library, Open(flags));
  const std::vector<LibraryTensor> ports = library.inputs();  // before any sizes are set
  HONE_ASSIGN_OR_RETURN(std::vector<std::string> samples, SampleFiles(flags.model_flags.samples));
  if (!samples.empty() && !flags.inputs.empty()) {
    return absl::InvalidArgumentError("give --input or --samples, not both");
  }
  if (samples.empty()) samples = {""};
  std::vector<Check> checks;
  for (const std::string& sample : samples) {
    HONE_ASSIGN_OR_RETURN(const GivenInputs given, sample.empty()
                                                       ? ReadInputFiles(ports, flags.inputs)
                                                       : ReadSampleInputs(ports, sample));
    HONE_ASSIGN_OR_RETURN(const auto all_sizes, SizesToVerify(flags, library, given));
    for (const SizeValues& sizes : all_sizes) {
      HONE_ASSIGN_OR_RETURN(checks.emplace_back(), CheckAt(sizes, flags, library, given));
      checks.back().sample = sample;
      if (checks.back().verification.first_divergence) return checks;
    }
  }
  return checks;
}

absl::Status VerifyLibrary(const VerifyFlags& flags) {
  HONE_ASSIGN_OR_RETURN(const std::vector<Check> checks, CheckAll(flags));
  Report(checks, flags);
  const auto& [sizes, verification, is_same_model, is_lowered, sample] = checks.back();
  const std::string where = CaseText(checks.back());
  if (!verification.first_divergence) return absl::OkStatus();
  return absl::DataLossError(absl::StrFormat(
      "%s: %sthe first %s that diverges is \"%s\": its relative error is %s, and the tolerance "
      "%g%s",
      Printable(flags.library), where.empty() ? "" : "at " + where + ", ",
      sizes.empty() ? "tensor" : "output", Printable(verification.first_divergence->name),
      ErrorText(*verification.first_divergence), verification.tolerance,
      is_same_model
          ? (is_lowered ? "\nthe library has a lower precision than its model: give it real "
                          "requests with --samples, and the error that you accept with --tolerance"
                        : "")
          : "\nthe library was built from another model file or other weights, so only "
            "its outputs can be compared: build it again"));
}

}  // namespace

Command VerifyCommand() {
  const auto flags = std::make_shared<VerifyFlags>();
  Command command{
      .name = "verify",
      .summary = "Check a library against its model's unoptimised graph.",
      .examples = {"hone verify net.so net.onnx",
                   "hone verify net.so net.onnx --input image=cat.npy --tolerance 1e-5",
                   "hone verify encoder.so encoder.onnx --dim length=97"},
      .arguments = {Positional("LIBRARY", "A library that Hone built", flags->library),
                    Positional("MODEL", "The ONNX file that it was built from", flags->model),
                    InputFlag(flags->inputs),
                    PositiveNumber(
                        "--tolerance",
                        "The largest relative L2 error (default: 1e-4, or its --max-error)",
                        flags->tolerance),
                    ThreadsFlag(flags->threads), GpuFlag(flags->gpu), JsonFlag(flags->json)},
      .run = [flags] { return VerifyLibrary(*flags); },
  };
  flags->model_flags.AddTo(command);
  return command;
}

}  // namespace hone
