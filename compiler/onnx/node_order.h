#pragma once

#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "compiler/onnx/file/messages.h"

namespace hone::onnx {

using Names = std::vector<std::string_view>;

// For messages: node "conv1" (Conv).
std::string Describe(const NodeProto& node);
// With its domain, if that is not ONNX's own.
std::string OperatorName(const NodeProto& node);
Names NamesOf(const std::vector<ValueInfoProto>& values);

// Works out, once for each graph, which nodes are needed and in what order.
class NodeOrder {
 public:
  using Nodes = std::vector<const NodeProto*>;

  // The nodes that `outputs` need, each after those that it reads from, and otherwise in the file's
  // order. Refuses a cycle, and a name with two definitions.
  Nodes Sorted(const GraphProto& graph, const Names& outputs);
  // The same for a nested graph or a function, with its own outputs.
  const Nodes& OfBody(const GraphProto& graph) { return BodyOf(graph).nodes; }
  // The node's inputs, and the names around it that its graphs use.
  Names ReadBy(const NodeProto& node);

 private:
  struct Body {
    Nodes nodes;
    Names captures;
  };

  const Body& BodyOf(const GraphProto& graph);

  std::unordered_map<const GraphProto*, Body> bodies_;
};

}  // namespace hone::onnx
