#include "compiler/ir/graph.h"

#include <algorithm>
#include <map>

namespace hone {

TensorId Graph::Add(Tensor tensor) {
  tensors.push_back(std::move(tensor));
  return size() - 1;
}

TensorId Graph::AddMap(Shape shape, const Body& value) {
  Tensor tensor{.kind = TensorKind::kMap, .shape = std::move(shape)};
  tensor.value = value(AxesOf(tensor.shape));
  tensor.type = tensor.value.type();
  return Add(std::move(tensor));
}

Expr Graph::At(TensorId id, Indices indices) const {
  HONE_CHECK(indices.size() == tensors[id].shape.size());
  return Load(id, tensors[id].type, std::move(indices));
}

void Graph::Require(const Index& condition, const std::string& message, BlockId block) {
  const auto covers = [&](const Requirement& other) {
    return other.condition == condition && Dominates(other.block, block);
  };
  if (condition.range().min < 0 && std::ranges::none_of(requirements, covers)) {
    requirements.push_back({condition, message, EarliestBlock(block, condition)});
  }
}

void Graph::ForEachExit(const std::function<void(Port&, BlockId)>& visit) {
  const auto count = static_cast<BlockId>(blocks.size());
  for (Port& output : outputs) visit(output, count - 1);
  for (BlockId id = 0; id < count; ++id) {
    for (Block::Store& store : blocks[id].stores) {
      visit(store.source, id);
      if (store.rows) visit(*store.rows, id);
    }
    for (Block::Read& read : blocks[id].reads) visit(read.source, id);
  }
}

std::vector<TensorId> Graph::Exits() const {
  std::vector<TensorId> exits;
  const_cast<Graph*>(this)->ForEachExit([&](Port& port, BlockId) { exits.push_back(port.tensor); });
  return exits;
}

bool Graph::InSameBody(TensorId a, TensorId b) const {
  return blocks[tensors[a].block].body == blocks[tensors[b].block].body;
}

bool Graph::Dominates(BlockId earlier, BlockId block) const {
  while (block > earlier) block = blocks[block].dominator;
  return block == earlier;
}

BlockId Graph::EarliestBlock(BlockId block, const Index& index) const {
  BlockId earliest = blocks[block].body;
  index.ForEachAtom([&](const Atom& atom) {
    if (atom.kind == Atom::Kind::kSize) earliest = std::max(earliest, sizes[atom.id].block);
  });
  return earliest;
}

std::vector<TensorId> LiveTensors(Graph& graph) {
  std::vector<TensorId> pending;
  std::multimap<TensorId, TensorId> stored;  // by variable
  for (const auto* ports : {&graph.inputs, &graph.outputs}) {
    for (const Port& port : *ports) pending.push_back(port.tensor);
  }
  for (const Block& block : graph.blocks) {
    for (const Block::Read& read : block.reads) pending.push_back(read.source.tensor);
    for (const Block::Store& store : block.stores) {
      stored.emplace(store.variable, store.source.tensor);
      if (store.rows) stored.emplace(store.variable, store.rows->tensor);
    }
  }
  for (const State& state : graph.states) pending.push_back(state.input.tensor);
  std::vector<bool> is_live(graph.size());
  while (!pending.empty()) {
    const TensorId id = pending.back();
    pending.pop_back();
    if (is_live[id]) continue;
    is_live[id] = true;
    for (const Expr& load : graph[id].Loads()) pending.push_back(load->tensor);
    const auto [first, last] = stored.equal_range(id);
    for (auto entry = first; entry != last; ++entry) pending.push_back(entry->second);
  }
  for (Block& block : graph.blocks) {
    std::erase_if(block.stores,
                  [&](const Block::Store& store) { return !is_live[store.variable]; });
  }
  std::vector<TensorId> order;
  for (TensorId id = 0; id < graph.size(); ++id) {
    if (is_live[id]) order.push_back(id);
  }
  return order;
}

void KeepInOrder(Graph& graph, const std::vector<TensorId>& order) {
  std::vector<Tensor> kept;
  std::vector<TensorId> new_ids(graph.size());
  for (const TensorId id : order) {
    new_ids[id] = static_cast<TensorId>(kept.size());
    kept.push_back(std::move(graph[id]));
    RenumberLoads(kept.back(), [&](TensorId old_id) { return new_ids[old_id]; });
  }
  graph.tensors = std::move(kept);
  for (Port& input : graph.inputs) input.tensor = new_ids[input.tensor];
  for (State& state : graph.states) state.input.tensor = new_ids[state.input.tensor];
  graph.ForEachExit([&](Port& port, BlockId) { port.tensor = new_ids[port.tensor]; });
  for (Block& block : graph.blocks) {
    for (Block::Store& store : block.stores) store.variable = new_ids[store.variable];
  }
}

}  // namespace hone
