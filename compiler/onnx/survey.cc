#include "compiler/onnx/survey.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "compiler/onnx/ops/operators.h"

namespace hone::onnx {
namespace {

// A cut at more tensors than this is moved back to where the graph is narrower.
constexpr size_t kHandyCut = 4;

// Expensive operators, which a suggested cut should keep.
bool IsHeavy(const NodeProto& node) {
  static const std::set<std::string_view> kHeavy = {
      "Attention", "Conv", "ConvTranspose", "Einsum", "GRU", "Gemm", "LSTM", "MatMul", "RNN"};
  return kHeavy.contains(node.op_type) || !node.domain.empty();
}

template <typename List, typename Set>
bool AnyIn(const List& names, const Set& set) {
  return std::ranges::any_of(names, [&](std::string_view name) { return set.contains(name); });
}

}  // namespace

std::vector<const ValueInfoProto*> TrueInputs(const GraphProto& graph) {
  std::unordered_set<std::string_view> constants;
  for (const TensorProto& tensor : graph.initializers) constants.insert(tensor.name);
  std::vector<const ValueInfoProto*> inputs;
  for (const ValueInfoProto& input : graph.inputs) {
    if (!constants.contains(input.name)) inputs.push_back(&input);
  }
  return inputs;
}

Survey::Survey(const ModelProto& model, const GraphProto& graph, Names outputs, NodeOrder& order)
    : model_(model),
      order_(order),
      outputs_(std::move(outputs)),
      nodes_(order.Sorted(graph, outputs_)) {
  for (const ValueInfoProto* input : TrueInputs(graph)) inputs_.insert(input->name);
  varying_ = inputs_;
  for (const NodeProto* node : nodes_) {
    if (!DataReadBy(*node).empty()) varying_.insert(node->outputs.begin(), node->outputs.end());
    if (Inspect(*node, 0) == Trouble::kCertain) blocked_.insert(node);
  }
  if (blocked_.empty()) unsupported_.clear();
}

Names Survey::DataReadBy(const NodeProto& node) const {
  if (node.op_type == "Shape" || node.op_type == "Size") return {};
  Names names = order_.ReadBy(node);
  std::erase_if(names, [&](std::string_view name) { return !varying_.contains(name); });
  return names;
}

Survey::Trouble Survey::Inspect(const NodeProto& node, int depth) {
  Trouble trouble = Trouble::kNone;
  for (const AttributeProto& attribute : node.attributes) {
    if (attribute.graph) trouble = std::max(trouble, Inspect(*attribute.graph, depth + 1));
  }
  if (const FunctionProto* function = model_.FunctionOf(node)) {
    return std::max(trouble, Inspect(function->body, depth + 1));
  }
  if (FindOperator(node) == nullptr) {
    unsupported_.emplace(OperatorName(node), &node);
    return Trouble::kCertain;
  }
  return node.op_type == "If" ? std::min(trouble, Trouble::kInBranch) : trouble;
}

Survey::Trouble Survey::Inspect(const GraphProto& body, int depth) {
  // Recursion and deep nesting are refused later, with the node's name.
  if (depth > kMaxNesting) return Trouble::kNone;
  const auto [entry, is_new] = inspected_.emplace(&body, Trouble::kNone);
  if (!is_new) return entry->second;
  for (const NodeProto* node : order_.OfBody(body)) {
    const Trouble trouble = Inspect(*node, depth);
    entry->second = std::max(entry->second, trouble);
  }
  return entry->second;
}

std::vector<std::string> Survey::SuggestedCut(const NodeProto* also_before) const {
  std::unordered_set<std::string_view> lost;
  std::unordered_set<std::string_view> cut;
  NodeOrder::Nodes kept;
  for (const NodeProto* node : nodes_) {
    if (node == also_before || blocked_.contains(node) || AnyIn(order_.ReadBy(*node), lost)) {
      lost.insert(node->outputs.begin(), node->outputs.end());
      for (const std::string_view name : DataReadBy(*node)) cut.insert(name);
    } else {
      kept.push_back(node);
    }
  }
  if (lost.empty()) return {};
  cut.insert(outputs_.begin(), outputs_.end());
  std::erase_if(cut, [&](auto name) { return lost.contains(name) || inputs_.contains(name); });

  // Post-processing fans out, by class for instance. Step back over its cheap nodes.
  std::unordered_set<std::string_view> narrowest = cut;
  const bool is_wide = cut.size() > kHandyCut;
  for (const NodeProto* node :
       std::views::reverse(kept) | std::views::take(is_wide ? kept.size() : 0)) {
    const Names sources = DataReadBy(*node);
    if (!AnyIn(node->outputs, cut) || IsHeavy(*node) || AnyIn(sources, inputs_)) continue;
    for (const std::string& name : node->outputs) cut.erase(name);
    cut.insert(sources.begin(), sources.end());
    if (cut.size() * 5 <= narrowest.size() * 4) narrowest = cut;
  }

  std::vector<std::string> names;
  for (const NodeProto* node : kept) {
    for (const std::string& name : node->outputs) {
      if (narrowest.contains(name)) names.push_back(name);
    }
  }
  return names;
}

}  // namespace hone::onnx
