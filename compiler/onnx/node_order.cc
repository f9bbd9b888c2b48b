#include "compiler/onnx/node_order.h"

#include "compiler/onnx/refusal.h"

namespace hone::onnx {
namespace {

// By name, the node that computes it, or null for an input or initializer.
using Producers = std::unordered_map<std::string_view, const NodeProto*>;

Producers ProducersOf(const GraphProto& graph) {
  Producers producers;
  for (const ValueInfoProto& input : graph.inputs) {
    Require(producers.emplace(input.name, nullptr).second, "two inputs are named ",
            Quoted{input.name});
  }
  for (const TensorProto& tensor : graph.initializers) producers.emplace(tensor.name, nullptr);
  for (const NodeProto& node : graph.nodes) {
    for (const std::string& name : node.outputs) {
      if (name.empty() || producers.emplace(name, &node).second) continue;
      Refuse(Describe(node), ": its output ", Quoted{name}, " is defined twice");
    }
  }
  return producers;
}

}  // namespace

std::string OperatorName(const NodeProto& node) {
  return Printable(node.domain.empty() ? node.op_type : node.domain + "." + node.op_type);
}

std::string Describe(const NodeProto& node) {
  if (!node.name.empty()) return Join({"node ", Quoted{node.name}, " (", OperatorName(node), ")"});
  if (node.outputs.empty()) return Join({"a ", OperatorName(node), " node"});
  return Join({"the ", OperatorName(node), " node that computes ", Quoted{node.outputs[0]}});
}

Names NamesOf(const std::vector<ValueInfoProto>& values) {
  Names names;
  for (const ValueInfoProto& value : values) names.push_back(value.name);
  return names;
}

Names NodeOrder::ReadBy(const NodeProto& node) {
  Names names;
  for (const std::string& name : node.inputs) {
    if (!name.empty()) names.push_back(name);
  }
  for (const AttributeProto& attribute : node.attributes) {
    if (attribute.graph == nullptr) continue;
    const Names& captures = BodyOf(*attribute.graph).captures;
    names.insert(names.end(), captures.begin(), captures.end());
  }
  return names;
}

NodeOrder::Nodes NodeOrder::Sorted(const GraphProto& graph, const Names& outputs) {
  const Producers producers = ProducersOf(graph);
  const auto producers_of = [&](const Names& names) {
    Nodes nodes;
    for (const std::string_view name : names) {
      const auto found = producers.find(name);
      if (found != producers.end() && found->second != nullptr) nodes.push_back(found->second);
    }
    return nodes;
  };

  enum class State : uint8_t { kWaiting, kOpen, kPlaced };
  struct Needed {
    Nodes sources;
    State state = State::kWaiting;
  };
  std::unordered_map<const NodeProto*, Needed> needed;
  for (Nodes pending = producers_of(outputs); !pending.empty();) {
    const NodeProto* node = pending.back();
    pending.pop_back();
    if (needed.contains(node)) continue;
    const Nodes& sources = needed[node].sources = producers_of(ReadBy(*node));
    pending.insert(pending.end(), sources.begin(), sources.end());
  }

  // Depth first, without recursion: a graph may be a very long chain.
  Nodes sorted;
  for (const NodeProto& root : graph.nodes) {
    if (!needed.contains(&root) || needed[&root].state == State::kPlaced) continue;
    for (Nodes path = {&root}; !path.empty();) {
      Needed& last = needed[path.back()];
      last.state = State::kOpen;
      if (last.sources.empty()) {
        last.state = State::kPlaced;
        sorted.push_back(path.back());
        path.pop_back();
        continue;
      }
      const NodeProto* source = last.sources.back();
      last.sources.pop_back();
      if (needed[source].state == State::kOpen) {
        Refuse(Describe(*source), ": it depends on its own output: the graph has a cycle");
      }
      if (needed[source].state == State::kWaiting) path.push_back(source);
    }
  }
  return sorted;
}

const NodeOrder::Body& NodeOrder::BodyOf(const GraphProto& graph) {
  if (const auto known = bodies_.find(&graph); known != bodies_.end()) return known->second;
  Body body{.nodes = Sorted(graph, NamesOf(graph.outputs))};
  Producers seen = ProducersOf(graph);
  const auto capture = [&](const Names& names) {
    for (const std::string_view name : names) {
      if (seen.emplace(name, nullptr).second) body.captures.push_back(name);
    }
  };
  for (const NodeProto* node : body.nodes) capture(ReadBy(*node));
  capture(NamesOf(graph.outputs));
  return bodies_[&graph] = std::move(body);
}

}  // namespace hone::onnx
