#include "compiler/onnx/import.h"

#include <algorithm>
#include <unordered_map>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/sha256.h"
#include "compiler/onnx/file/model_file.h"
#include "compiler/onnx/file/tensor_data.h"
#include "compiler/onnx/scope.h"
#include "compiler/onnx/shapes/bind_inputs.h"
#include "compiler/onnx/survey.h"

namespace hone {
namespace onnx {
namespace {

// The graph's own outputs, or those that the user cuts it at.
std::vector<ValueInfoProto> ChosenOutputs(const GraphProto& graph,
                                          const std::vector<std::string>& lists) {
  if (lists.empty()) {
    Require(!graph.outputs.empty(), "the graph has no outputs");
    return graph.outputs;
  }
  std::unordered_map<std::string_view, const ValueInfoProto*> known;
  for (const ValueInfoProto& output : graph.outputs) known.emplace(output.name, &output);
  for (const ValueInfoProto& input : graph.inputs) known.emplace(input.name, &input);
  for (const TensorProto& tensor : graph.initializers) known.emplace(tensor.name, nullptr);
  for (const NodeProto& node : graph.nodes) {
    for (const std::string& name : node.outputs) known.emplace(name, nullptr);
  }
  known.erase("");
  ptrdiff_t most_commas = 0;
  for (const auto& [name, value] : known) {
    most_commas = std::max(most_commas, std::ranges::count(name, ','));
  }
  std::vector<ValueInfoProto> outputs;
  for (const std::string& list : lists) {
    const std::vector<std::string> pieces = absl::StrSplit(list, ',');
    for (auto first = pieces.begin(); first != pieces.end();) {
      // A name may hold commas, so the longest run of pieces that is a name wins.
      auto last = first + std::min(most_commas + 1, pieces.end() - first);
      while (last != first && !known.contains(absl::StrJoin(first, last, ","))) --last;
      Require(last != first, "--outputs: the graph has no tensor named ", Quoted{*first});
      const std::string name = absl::StrJoin(first, last, ",");
      outputs.push_back(known[name] != nullptr ? *known[name] : ValueInfoProto{name});
      first = last;
    }
  }
  return outputs;
}

std::string CutAdvice(const std::vector<std::string>& cut) {
  if (cut.empty()) return "";
  return "\nto compile the part before, add: --outputs " + ShellWord(absl::StrJoin(cut, ","));
}

void RefuseUnsupportedOperators(const Survey& survey) {
  if (survey.unsupported().empty()) return;
  std::vector<std::string> names;
  std::string places;
  bool is_quantized = false;
  for (const auto& [name, node] : survey.unsupported()) {
    names.push_back(name);
    places += "\n  " + Describe(*node);
    for (const char* mark : {"Quantize", "QLinear", "Integer", "NBits"}) {
      is_quantized = is_quantized || name.find(mark) != std::string::npos;
    }
  }
  Unsupported(names.size() == 1 ? "unsupported operator: " : "unsupported operators: ",
              absl::StrJoin(names, ", "), places,
              is_quantized ? "\nquantised models are not supported: use the float model"
                           : CutAdvice(survey.SuggestedCut()));
}

Port OutputPort(const ValueInfoProto& declared, Scope& scope) {
  try {
    Require(IsText(declared.name), "its name is not UTF-8 text");
    const std::optional<Array> array = scope.Find(declared.name).array;
    if (!array) Unsupported("it is a sequence or an optional, and only tensors can be outputs");
    Require(declared.elem_type == 0 || declared.elem_type == static_cast<int>(array->type),
            "it is declared as ", ElementTypeName(declared.elem_type), ", but is ", array->type);
    return {declared.name, array->id, DimNames(declared, array->shape, array->sizes())};
  } catch (Refusal& refusal) {
    refusal.message = Join({"output ", Quoted{declared.name}, ": ", refusal.message});
    throw;
  }
}

std::string HashOf(const ModelFile& file, const SideFiles& side_files) {
  Sha256 hash;
  hash.Update(file.bytes.view());
  for (const auto& [location, bytes] : side_files) hash.Update(bytes.view());
  return hash.HexDigest();
}

Graph Lower(Importer importer, const Survey& survey, const std::vector<BoundInput>& inputs,
            const std::vector<ValueInfoProto>& outputs) {
  Builder& builder = importer.builder;
  Scope scope(importer);
  for (const auto& [declared, type, shape] : inputs) {
    scope.Define(declared->name, builder.Input(declared->name, type, shape,
                                               DimNames(*declared, shape, builder.sizes())));
  }
  for (const NodeProto* node : survey.nodes()) {
    try {
      scope.Lower(*node);
    } catch (Refusal& refusal) {
      if (refusal.code == absl::StatusCode::kUnimplemented && refusal.sizes_to_bind.empty()) {
        refusal.message += CutAdvice(survey.SuggestedCut(node));
      }
      throw;
    }
  }
  std::vector<Port> ports;
  ports.reserve(outputs.size());
  for (const ValueInfoProto& output : outputs) ports.push_back(OutputPort(output, scope));
  return std::move(builder).Finish(std::move(ports));
}

ImportedModel Import(const std::filesystem::path& path, const ImportOptions& options) {
  const ModelFile file = ReadModelFile(path);
  const std::vector<ValueInfoProto> outputs = ChosenOutputs(file.graph(), options.outputs);
  NodeOrder order;
  const Survey survey(file.model, file.graph(), NamesOf(outputs), order);
  RefuseUnsupportedOperators(survey);
  Sizes sizes;
  try {
    const std::vector<BoundInput> inputs = BindInputs(file.graph(), options, sizes);
    const SideFiles side_files = ReadSideFiles(path, file);
    for (;;) {
      try {
        return {Lower({file, order, side_files, Builder(sizes)}, survey, inputs, outputs),
                HashOf(file, side_files)};
      } catch (const Sizes::Eliminated&) {
        continue;  // Each retry has one size fewer, so the loop ends.
      }
    }
  } catch (Refusal& refusal) {
    sizes.Explain(refusal);
    throw;
  }
}

OnnxSummary::Value Summarize(const ValueInfoProto& value) {
  const std::string kind = value.kind.empty() ? "unknown" : value.kind;
  return {IsText(value.name) ? value.name : Printable(value.name),
          kind == "tensor" ? ElementTypeName(value.elem_type) : kind, DeclaredSizes(value)};
}

OnnxSummary Summarize(const std::filesystem::path& path, const ImportOptions& options) {
  const ModelFile file = ReadModelFile(path);
  const std::vector<ValueInfoProto> outputs = ChosenOutputs(file.graph(), options.outputs);
  NodeOrder order;
  const Survey survey(file.model, file.graph(), NamesOf(outputs), order);
  OnnxSummary summary{.producer = Printable(file.model.producer),
                      .opset = file.model.opset,
                      .suggested_cut = survey.SuggestedCut(),
                      .side_files = file.model.side_files};
  for (const auto* input : TrueInputs(file.graph())) summary.inputs.push_back(Summarize(*input));
  for (const ValueInfoProto& output : outputs) summary.outputs.push_back(Summarize(output));
  for (const NodeProto& node : file.graph().nodes) ++summary.operators[OperatorName(node)];
  for (const auto& [name, node] : survey.unsupported()) summary.unsupported.push_back(name);
  return summary;
}

}  // namespace
}  // namespace onnx

absl::StatusOr<ImportedModel> ImportOnnx(const std::filesystem::path& path,
                                         const ImportOptions& options) {
  return onnx::Refusable(path.native(), [&] { return onnx::Import(path, options); });
}

absl::StatusOr<OnnxFiles> ReadOnnxFiles(const std::filesystem::path& path) {
  return onnx::Refusable(path.native(), [&] {
    const onnx::ModelFile file = onnx::ReadModelFile(path);
    return OnnxFiles{file.bytes, onnx::ReadSideFiles(path, file)};
  });
}

absl::StatusOr<OnnxSummary> SummarizeOnnx(const std::filesystem::path& path,
                                          const ImportOptions& options) {
  return onnx::Refusable(path.native(), [&] { return onnx::Summarize(path, options); });
}

}  // namespace hone
