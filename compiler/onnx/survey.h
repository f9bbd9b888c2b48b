#pragma once

#include <map>
#include <string>
#include <unordered_set>
#include <vector>

#include "compiler/onnx/file/messages.h"
#include "compiler/onnx/node_order.h"

namespace hone::onnx {

// The graph's inputs, without those that have an initializer.
std::vector<const ValueInfoProto*> TrueInputs(const GraphProto& graph);

// What can be said about a model's main graph before any shape is known.
class Survey {
 public:
  // The model and the names must outlive the survey.
  Survey(const ModelProto& model, const GraphProto& graph, Names outputs, NodeOrder& order);

  // Those that the outputs need, in order.
  const NodeOrder::Nodes& nodes() const { return nodes_; }
  // The operators that Hone lacks, each with the first node that has it. Empty if they are all in
  // branches of If nodes, which may never be taken.
  const std::map<std::string, const NodeProto*>& unsupported() const { return unsupported_; }
  // A few tensors to stop at, before those operators and `also_before`. Empty if none would help.
  std::vector<std::string> SuggestedCut(const NodeProto* also_before = nullptr) const;

 private:
  // Ordered from harmless to certain.
  enum class Trouble : uint8_t { kNone, kInBranch, kCertain };

  Trouble Inspect(const NodeProto& node, int depth);
  Trouble Inspect(const GraphProto& body, int depth);
  Names DataReadBy(const NodeProto& node) const;

  const ModelProto& model_;
  NodeOrder& order_;
  Names outputs_;
  NodeOrder::Nodes nodes_;
  std::unordered_set<std::string_view> inputs_;
  std::unordered_set<std::string_view> varying_;  // tensors that depend on the inputs' elements
  std::unordered_set<const NodeProto*> blocked_;
  std::map<std::string, const NodeProto*> unsupported_;
  std::map<const GraphProto*, Trouble> inspected_;
};

}  // namespace hone::onnx
