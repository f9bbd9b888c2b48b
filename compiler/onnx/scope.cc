#include "compiler/onnx/scope.h"

#include "absl/cleanup/cleanup.h"
#include "compiler/onnx/file/tensor_data.h"
#include "compiler/onnx/flow/branch.h"
#include "compiler/onnx/ml/labels.h"
#include "compiler/onnx/ml/operators.h"
#include "compiler/onnx/ops/operators.h"

namespace hone::onnx {
namespace {

void CheckOpset(int64_t opset) {
  Require(opset > 0, "the model names no opset for ONNX's operators\n",
          "the file may be truncated: download or export it again");
  if (opset > kNewestOpset) {
    Unsupported("opset ", opset, " is newer than ", kNewestOpset,
                ", the last that Hone knows\nexport the model with an older opset");
  }
}

// The node's results differ in rank with the condition, so what reads them must follow each side.
struct RestDiffers : std::exception {
  explicit RestDiffers(Index condition) : condition(std::move(condition)) {}
  Index condition;
};

bool AllowsInt8(const NodeProto& node) {
  constexpr int64_t kInt8Level = 4;
  return std::ranges::any_of(node.attributes, [](const AttributeProto& attribute) {
    return attribute.name == "accuracy_level" && attribute.ints == std::vector{kInt8Level};
  });
}

bool HaveLabels(const Values& values) {
  return std::ranges::any_of(values, [](const Value& value) { return value.labels != nullptr; });
}

void CheckSignature(const Operator& known, const NodeProto& node) {
  Require(node.inputs.size() <= known.max_inputs, "it has ", node.inputs.size(),
          " inputs, but takes at most ", known.max_inputs);
  for (const AttributeProto& attribute : node.attributes) {
    const std::string& name = attribute.name;
    // These never change a result: a hint from the first opsets, and the notes of tools.
    if (name == "consumed_inputs" || name.starts_with('_')) continue;
    Require(Join({" ", known.attributes, " "}).find(" " + name + " ") != std::string::npos,
            "it has the unknown attribute ", Quoted{name});
  }
}

}  // namespace

Scope::Scope(Importer& importer)
    : importer_(importer), graph_(importer.file.graph()), opset_(importer.file.model.opset) {
  AddInitializers();
}

Scope::Scope(Scope& outer, const GraphProto& graph)
    : importer_(outer.importer_),
      graph_(graph),
      outer_(&outer),
      depth_(outer.depth_ + 1),
      first_block_(outer.node_block_),
      opset_(outer.opset_),
      arguments_(outer.arguments_) {
  if (depth_ > kMaxNesting) {
    Unsupported("graphs and functions are nested beyond the limit of ", kMaxNesting, " levels");
  }
  CountStep();
  AddInitializers();
}

void Scope::AddInitializers() {
  for (const TensorProto& tensor : graph_.initializers) initializers_[tensor.name] = &tensor;
}

void Scope::CountStep() {
  if (++importer_.steps <= kMaxNodes) return;
  Unsupported("with its loops unrolled, the model is over the limit of ", kMaxNodes, " nodes");
}

Array Scope::Decode(const TensorProto& tensor) {
  const auto known = importer_.decoded.find(&tensor);
  if (known != importer_.decoded.end()) return known->second;
  try {
    const Array array =
        builder().Data(DecodeTensor(tensor, importer_.file.bytes, importer_.side_files));
    builder().Name(array, tensor.name);
    return importer_.decoded[&tensor] = array;
  } catch (Refusal& refusal) {
    refusal.message = Join({"the constant ", Quoted{tensor.name}, ": ", refusal.message});
    throw;
  }
}

Value Scope::Find(std::string_view name) {
  for (const Scope* scope = this; scope != nullptr; scope = scope->outer_) {
    if (scope->values_.contains(name)) return scope->values_.at(name);
    if (!scope->initializers_.contains(name)) continue;
    const TensorProto& tensor = *scope->initializers_.at(name);
    return tensor.data_type == kStringType ? StringConstant(builder(), tensor) : Decode(tensor);
  }
  Refuse(Quoted{name}, " is not an input, a constant or the output of any node");
}

Attributes Scope::AttributesOf(const NodeProto& node) const {
  Attributes attributes;
  for (const AttributeProto& attribute : node.attributes) {
    if (attribute.ref_attr_name.empty()) {
      attributes[attribute.name] = &attribute;
    } else if (arguments_.contains(attribute.ref_attr_name)) {
      attributes[attribute.name] = arguments_.at(attribute.ref_attr_name);
    }
  }
  return attributes;
}

Values Scope::Run(const Values& inputs) {
  Require(inputs.size() <= graph_.inputs.size(), "its body takes ", graph_.inputs.size(),
          " inputs, not ", inputs.size());
  for (size_t k = 0; k < graph_.inputs.size(); ++k) {
    const std::string& name = graph_.inputs[k].name;
    if (k < inputs.size()) {
      Define(name, inputs[k]);
    } else if (!initializers_.contains(name)) {
      Define(name, {});
    }
  }
  return LowerAll(importer_.order.OfBody(graph_), NamesOf(graph_.outputs));
}

Values Scope::LowerAll(std::span<const NodeProto* const> nodes, const Names& outputs) {
  for (; !nodes.empty(); nodes = nodes.subspan(1)) {
    if (depth_ == 0) importer_.last_node = nodes.front();
    try {
      Lower(*nodes.front());
    } catch (const RestDiffers& rest) {
      return ForkRest(rest.condition, nodes, outputs);
    }
  }
  Values values;
  for (const std::string_view name : outputs) values.push_back(Find(name));
  return values;
}

Values Scope::ForkRest(const Index& condition, std::span<const NodeProto* const> nodes,
                       const Names& outputs) {
  try {
    return Branch(
        builder(), condition, [&] { return LowerAll(nodes, outputs); },
        depth_ == 0 ? Ranks::kTakeHigher : Ranks::kMustAgree);
  } catch (const RanksDiffer&) {
    // The node around this graph can fork instead, if the condition was there before it.
    if (depth_ > 0 && builder().sizes().BlockOf(condition) <= first_block_)
      throw Flow::Undecided(condition);
    Refusal refusal(
        absl::StatusCode::kUnimplemented,
        Describe(*nodes.front()) + ": each run would choose the rank of a graph's output",
        SizesIn(condition));
    refusal.names_node = true;
    throw refusal;
  }
}

Values Scope::Inline(const GraphProto& graph, const Values& inputs) {
  Values results = Scope(*this, graph).Run(inputs);
  if (HaveLabels(results)) Unsupported("a branch or a loop cannot give strings or dictionaries");
  return results;
}

Values Scope::Call(const NodeProto& node, const FunctionProto& function, const Values& inputs) {
  Scope body(*this, function.body);
  body.outer_ = nullptr;
  if (function.opset != 0) body.opset_ = function.opset;
  body.arguments_ = AttributesOf(node);
  for (const AttributeProto& fallback : function.defaults) {
    body.arguments_.emplace(fallback.name, &fallback);
  }
  return body.Run(inputs);
}

Values Scope::Apply(const NodeProto& node, Values inputs) {
  const Operator* known = FindOperator(node);
  if (known == nullptr) Unsupported("the operator is not supported");
  if (node.domain != kMlDomain) CheckOpset(opset_);
  CheckSignature(*known, node);
  for (const Value& input : inputs) {
    if (input.array && IsCode(input.array->type) && !TakesCodes(*known)) {
      Unsupported("the type ", input.array->type, " is not supported here");
    }
  }
  if (HaveLabels(inputs)) {
    return LowerWithLabels(*known, Node(node, AttributesOf(node), std::move(inputs), *this));
  }
  // Results follow the type of the first float input.
  std::optional<DType> float_type;
  for (Value& input : inputs) {
    if (known->trait == Operator::kKeepsTypes || !input.array) continue;
    if (!float_type && IsFloat(input.array->type)) float_type = input.array->type;
    input.array = builder().Widened(*input.array);
  }
  Values outputs = known->lower(Node(node, AttributesOf(node), std::move(inputs), *this));
  for (Value& output : outputs) {
    if (!output.array) continue;
    CheckRank(output.array->rank());
    if (float_type && IsHalf(*float_type) && output.array->type == DType::kFloat32) {
      output.array = builder().Narrowed(*output.array, *float_type);
    }
  }
  return outputs;
}

Values Scope::Compute(const NodeProto& node, const Values& inputs) {
  CountStep();
  const FunctionProto* function = importer_.file.model.FunctionOf(node);
  const Flow::Mark start = builder().Here();
  node_block_ = start.block;
  try {
    Values outputs = function != nullptr ? Call(node, *function, inputs) : Apply(node, inputs);
    // Those that nothing reads need not agree between branches.
    for (size_t k = 0; k < outputs.size(); ++k) {
      if (k >= node.outputs.size() || node.outputs[k].empty()) outputs[k] = {};
    }
    return outputs;
  } catch (const Flow::Undecided& undecided) {
    const Index& condition = undecided.condition;
    if (builder().sizes().BlockOf(condition) <= start.block) builder().Rewind(start);
    const Flow::Mark forked = builder().Here();
    try {
      return Branch(builder(), condition, [&] { return Compute(node, inputs); });
    } catch (const RanksDiffer&) {
      throw RestDiffers(condition);
    } catch (const RestDiffers&) {
      builder().Rewind(forked);
      throw RestDiffers(condition);
    }
  }
}

void Scope::Lower(const NodeProto& node) {
  try {
    Values inputs;
    for (const std::string& name : node.inputs)
      inputs.push_back(name.empty() ? Value() : Find(name));
    const TensorId first_new = builder().size();
    Sizes& sizes = builder().sizes();
    const absl::Cleanup restore = [&, outer = sizes.SetPlace(Describe(node) + ": ")] {
      sizes.SetPlace(outer);
    };
    const Values outputs = Compute(node, inputs);
    const bool has_name = !node.name.empty() || node.outputs.empty();
    builder().Credit(first_new, {has_name ? node.name : node.outputs[0], Printable(node.op_type),
                                 AllowsInt8(node)});
    for (size_t k = 0; k < node.outputs.size(); ++k) {
      const std::string& name = node.outputs[k];
      if (name.empty()) continue;
      Require(k < outputs.size(), "it has ", node.outputs.size(), " outputs, but gives ",
              outputs.size());
      const std::optional<Array>& array = outputs[k].array;
      if (array && array->id >= first_new) builder().Name(*array, name);
      Define(name, outputs[k]);
    }
  } catch (Refusal& refusal) {
    // The outermost nodes say where it is, and the innermost what is wrong.
    if (depth_ < 3 || !refusal.names_node)
      refusal.message = Describe(node) + ": " + refusal.message;
    refusal.names_node = true;
    throw;
  }
}

}  // namespace hone::onnx
