#include "compiler/onnx/import.h"

#include <algorithm>
#include <unordered_map>
#include <variant>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/sha256.h"
#include "compiler/onnx/advice.h"
#include "compiler/onnx/file/model_file.h"
#include "compiler/onnx/file/npy.h"
#include "compiler/onnx/file/tensor_data.h"
#include "compiler/onnx/flow/state_bindings.h"
#include "compiler/onnx/ml/labels.h"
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

void RefuseUnsupportedOperators(const Survey& survey) {
  if (survey.unsupported().empty()) return;
  std::vector<std::string> names;
  std::string places;
  std::string_view way_out;
  for (const auto& [name, node] : survey.unsupported()) {
    names.push_back(name);
    places += "\n  " + Describe(*node);
    if (TakesNoNumbers(*node)) way_out = kEncodeFirst;
  }
  Unsupported(names.size() == 1 ? "unsupported operator: " : "unsupported operators: ",
              absl::StrJoin(names, ", "), places, way_out);
}

// With its shape in the inputs' sizes where it can be, so that it is known before a run.
Array Foreseen(const Array& array) {
  Shape shape = array.shape;
  for (Index& extent : shape) extent = array.builder->flow().Foreseen(extent).value_or(extent);
  return shape == array.shape ? array : array.builder->Map(shape, array);
}

Port OutputPort(const ValueInfoProto& declared, const Value& value) {
  try {
    Require(IsText(declared.name), "its name is not UTF-8 text");
    if (!value.array)
      Unsupported("it is a sequence or an optional, and only tensors can be outputs");
    const Array array = Foreseen(*value.array);
    const bool has_strings = value.labels != nullptr && !value.labels->is_zipmap;
    const int type = has_strings ? kStringType : static_cast<int>(array.type);
    Require(declared.elem_type == 0 || declared.elem_type == type, "it is declared as ",
            ElementTypeName(declared.elem_type), ", but is ", ElementTypeName(type));
    return {declared.name, array.id, DimNames(declared, array.shape, array.sizes())};
  } catch (Refusal& refusal) {
    refusal.message = Join({"output ", Quoted{declared.name}, ": ", refusal.message});
    throw;
  }
}

std::string HashOf(const ModelFile& file, const SideFiles& side_files,
                   const ImportOptions& options) {
  Sha256 hash;
  hash.Update(file.bytes.view());
  for (const auto& [location, bytes] : side_files) hash.Update(bytes.view());
  for (const auto& [input, tensor] : options.constants) hash.Update(input + EncodeNpy(tensor));
  return hash.HexDigest();
}

// The node refuses an axis that is out of range.
int AxisOf(const StateBinding& state, const Shape& shape) {
  const auto rank = static_cast<int>(shape.size());
  return state.axis >= -rank && state.axis < rank ? AxisIn(state.axis, rank) : 0;
}

Array LowerInput(Builder& builder, BoundInput input, int position,
                 const std::vector<StateBinding>& states) {
  const std::string& name = input.declared->name;
  const auto state = std::ranges::find(states, name, &StateBinding::input);
  Require(!input.constant || state == states.end(), "the input ", Quoted{name},
          " is given to both --constant and --state");
  if (input.constant) return builder.Data(*input.constant);
  for (Index& extent : input.shape) extent = builder.sizes().inputs().OfPort(extent);
  std::vector<std::string> dim_names = DimNames(*input.declared, input.shape, builder.sizes());
  if (state == states.end()) return builder.Input(name, input.type, input.shape, dim_names);
  return builder.KeptInput({.input = {name, -1, std::move(dim_names), input.shape},
                            .position = position,
                            .output = state->output,
                            .axis = AxisOf(*state, input.shape)},
                           input.type, state->updated);
}

// The outputs of the states come last. The hash is left empty.
ImportedModel Lower(Importer& importer, const Survey& survey, const std::vector<BoundInput>& inputs,
                    const std::vector<ValueInfoProto>& outputs,
                    const std::vector<StateBinding>& states) {
  Builder& builder = importer.builder;
  Scope scope(importer);
  for (int position = 0; const BoundInput& input : inputs) {
    scope.Define(input.declared->name, LowerInput(builder, input, position, states));
    position += input.constant ? 0 : 1;
  }
  const Values values = scope.LowerAll(survey.nodes(), NamesOf(outputs));
  importer.last_node = nullptr;
  std::vector<Port> ports;
  OutputLabels labels;
  for (size_t k = 0; k + states.size() < outputs.size(); ++k) {
    ports.push_back(OutputPort(outputs[k], values[k]));
    if (values[k].labels != nullptr) labels.emplace(outputs[k].name, *values[k].labels);
  }
  for (size_t k = 0; k < states.size(); ++k) {
    const std::optional<Array>& next = values[ports.size() + k].array;
    Require(next.has_value(), "--state: ", Quoted{states[k].output}, " is not a tensor");
    builder.KeepState(states[k].input, Foreseen(*next));
  }
  return {.graph = std::move(builder).Finish(std::move(ports)), .labels = std::move(labels)};
}

Obstacle ObstacleOf(Refusal refusal, Importer& importer, const Survey& survey) {
  const Sizes& sizes = importer.builder.sizes();
  refusal.message = sizes.WithNames(refusal.message);
  Obstacle obstacle{refusal};
  for (const int id : refusal.sizes_to_bind) {
    if (id >= sizes.inputs().count()) continue;
    const InputSizes::Entry& size = sizes.inputs()[id];
    obstacle.sizes.push_back(size.file_name.empty() ? size.axis_name : size.file_name);
  }
  if (refusal.code == absl::StatusCode::kUnimplemented) {
    obstacle.cut = survey.SuggestedCut(importer.last_node);
  }
  return obstacle;
}

// The model, or what is in its way.
std::variant<ImportedModel, Obstacle> TryImport(const ModelFile& file,
                                                const std::function<const SideFiles&()>& side_files,
                                                const ImportOptions& options) {
  std::vector<std::string> cut;
  try {
    std::vector<ValueInfoProto> outputs = ChosenOutputs(file.graph(), options.outputs);
    const std::vector<StateBinding> states = BindStates(file.graph(), options.states);
    std::erase_if(outputs, [&](const ValueInfoProto& output) {
      return std::ranges::count(states, output.name, &StateBinding::output) > 0;
    });
    Require(!outputs.empty(), "--state leaves the model no output");
    for (const StateBinding& state : states) outputs.push_back({state.output});
    NodeOrder order;
    const Survey survey(file.model, file.graph(), NamesOf(outputs), order);
    cut = survey.SuggestedCut();
    RefuseUnsupportedOperators(survey);
    InputSizes sizes;
    const std::vector<BoundInput> inputs = BindInputs(file.graph(), options, sizes);
    for (const BoundInput& input : inputs) {
      const auto state = std::ranges::find(states, input.declared->name, &StateBinding::input);
      if (state == states.end() || !state->grows || input.shape.empty()) continue;
      sizes.Keep(input.shape[AxisOf(*state, input.shape)]);
    }
    // News solve a size or let one be 0, which happens once to each, so the loop ends.
    for (;;) {
      Importer importer{file, order, side_files(), Builder(sizes)};
      try {
        ImportedModel model = Lower(importer, survey, inputs, outputs, states);
        if (!sizes.TakeNews()) return model;
      } catch (const Refusal& refusal) {
        if (!sizes.TakeNews()) return ObstacleOf(refusal, importer, survey);
      }
    }
  } catch (const Refusal& refusal) {
    return Obstacle{refusal, {}, cut};
  }
}

ImportedModel Import(const std::filesystem::path& path, const ImportOptions& options) {
  const ModelFile file = ReadModelFile(path);
  std::optional<SideFiles> read;
  const auto side_files = [&]() -> const SideFiles& {
    if (!read) read = ReadSideFiles(path, file);
    return *read;
  };
  auto result = TryImport(file, side_files, options);
  if (Obstacle* obstacle = std::get_if<Obstacle>(&result)) {
    obstacle->refusal.message += AdviceFor(*obstacle, options, [&](const ImportOptions& other) {
      auto next = TryImport(file, side_files, other);
      return next.index() == 0 ? std::nullopt : std::optional(std::get<Obstacle>(std::move(next)));
    });
    throw Refusal(obstacle->refusal);
  }
  ImportedModel model = std::get<ImportedModel>(std::move(result));
  model.graph.samples = SizesOfSamples(model.graph, options);
  model.hash = HashOf(file, side_files(), options);
  return model;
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
  OnnxSummary summary{.producer = Printable(file.model.metadata.producer_name),
                      .opset = file.model.opset,
                      .suggested_cut = survey.SuggestedCut(),
                      .side_files = file.model.side_files,
                      .metadata = file.model.metadata};
  const std::vector<const ValueInfoProto*> inputs = TrueInputs(file.graph());
  for (const ValueInfoProto& input : file.graph().inputs) {
    if (std::ranges::binary_search(inputs, &input)) {
      summary.inputs.push_back(Summarize(input));
    } else if (file.model.ir_version >= 4) {  // Before that, every initializer had to be listed.
      summary.overridable_inputs.push_back(Summarize(input));
    }
  }
  for (const ValueInfoProto& output : outputs) summary.outputs.push_back(Summarize(output));
  for (const NodeProto& node : file.graph().nodes) ++summary.operators[OperatorName(node)];
  for (const auto& [name, node] : survey.unsupported()) summary.unsupported.push_back(name);
  summary.suggested_state = SuggestStates(summary);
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
