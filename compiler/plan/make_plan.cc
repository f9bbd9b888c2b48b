#include "compiler/plan/make_plan.h"

#include <algorithm>
#include <set>
#include <string>
#include <tuple>
#include <unordered_map>

#include "base/status_macros.h"
#include "compiler/ir/contraction.h"
#include "compiler/passes/sensitivity.h"
#include "compiler/plan/arena.h"
#include "compiler/plan/extract.h"
#include "compiler/plan/headroom.h"
#include "compiler/plan/variants.h"

namespace hone {
namespace {

using Buffer = v1::Plan::Buffer;

constexpr int64_t kMaxBytesByValue = 1 << 16;

std::string IndexSource(const Graph& graph, const Group& group) {
  std::string name;
  const auto visit = [&](const Expr& expr) {
    if (expr->op != Op::kCheckIndex || !name.empty()) return;
    const std::vector<Expr> loads = LoadsIn(expr);
    if (!loads.empty()) name = graph[loads.back()->tensor].name;
  };
  for (const TensorId id : group) graph[id].ForEachNode(visit);
  return name;
}

// The principal one, which is that of the heaviest kind of stage, and then the others in order.
std::vector<int> NodesOf(const Graph& graph, const Group& group) {
  const auto weight = [&](TensorId id) {
    return std::tuple{!graph[id].nodes.empty(), graph[id].is_contraction(),
                      graph[id].kind != TensorKind::kMap};
  };
  const std::vector<int>& heaviest = graph[std::ranges::max(group, {}, weight)].nodes;
  if (heaviest.empty()) return {};
  std::set<int> others;
  for (const TensorId id : group) others.insert(graph[id].nodes.begin(), graph[id].nodes.end());
  others.erase(heaviest.front());
  std::vector<int> nodes = {heaviest.front()};
  nodes.insert(nodes.end(), others.begin(), others.end());
  return nodes;
}

// Reading a subgraph may simplify its indices further, and must not change its key.
Subgraph Settled(const Subgraph& subgraph) {
  return ParseSubgraph(ToText(subgraph)).value_or(subgraph);
}

// In bytes. A kernel may read a row of an empty tensor, and discard it.
Index RoomFor(const Shape& shape, DType type) {
  Index room = ByteSize(type);
  for (const Index& extent : shape) room = room * Max(extent, 1);
  return room;
}

// As a subgraph sees them whose sizes are these of the graph.
Points Renumbered(Points points, const std::vector<int>& ids) {
  if (ids.empty()) return points;
  for (v1::Plan::Point& point : points) {
    const v1::Plan::Point whole = point;
    point.clear_sizes();
    for (const int id : ids) point.add_sizes(whole.sizes(id));
  }
  return points;
}

// By tensor, whether it holds integers that decide which elements a kernel touches. Only those
// constants go to workers, since any other may be a weight.
std::vector<bool> TensorsOfPositions(const Graph& graph) {
  std::vector<bool> decides(graph.size());
  const auto mark = [&](const Expr& root) {
    for (const Expr& load : LoadsIn(root)) {
      const Tensor& source = graph[load->tensor];
      if (IsInteger(source.type) && ByteSize(source.type) >= 4 && !source.is_parameter) {
        decides[load->tensor] = true;
      }
    }
  };
  for (TensorId id = graph.size() - 1; id >= 0; --id) {
    const Tensor& stage = graph[id];
    if (decides[id] && stage.kind == TensorKind::kMap) mark(stage.value);
    if (stage.kind == TensorKind::kForest) continue;  // Its table holds thresholds.
    mark(stage.position);
    stage.ForEachNode([&](const Expr& expr) {
      if (expr->op != Op::kLoad && expr->op != Op::kCheckIndex) return;
      for (const Expr& position : expr->operands) mark(position);
    });
  }
  return decides;
}

class Planner {
 public:
  Planner(const Graph& graph, std::vector<Points> points)
      : graph_(graph),
        points_(std::move(points)),
        strictness_(StrictnessOf(graph)),
        holds_positions_(TensorsOfPositions(graph)),
        buffers_(graph.size(), -1) {}

  Model Run(std::vector<Group> groups) {
    for (const Port& input : graph_.inputs) {
      AddPort(input, graph_[input.tensor].shape, Buffer::KIND_INPUT, *model_.plan.add_inputs());
    }
    for (const Port& output : graph_.outputs) {
      AddPort(output, output.shape, Buffer::KIND_OUTPUT, *model_.plan.add_outputs());
    }
    for (const State& state : graph_.states) AddState(state);
    AddSizes();
    for (const Block& block : graph_.blocks) {
      for (const Block::Store& store : block.stores)
        BufferOf(store.variable, Buffer::KIND_VARIABLE);
    }
    std::ranges::sort(groups, {}, [&](const Group& group) {
      return std::pair{graph_[group.back()].block, group.back()};
    });
    for (const Group& group : groups) AddCall(group);
    for (const Block& block : graph_.blocks) AddBlock(block);
    PlaceInArena(model_.plan);
    return std::move(model_);
  }

 private:
  void AddState(const State& state) {
    v1::Plan::State& added = *model_.plan.add_states();
    AddPort(state.input, state.input.shape, Buffer::KIND_VARIABLE, *added.mutable_input());
    added.set_position(state.position);
    added.set_output(state.output);
    added.set_next_extents(ToString(state.next_shape));
    added.set_axis(state.axis);
  }

  void AddSizes() {
    for (const NamedSize& size : graph_.sizes) {
      v1::Plan::Size& added = *model_.plan.add_sizes();
      added.set_name(size.name);
      added.set_min(size.range.min);
      added.set_max(size.range.max);
      added.set_block(size.block);
    }
    for (const Requirement& requirement : graph_.requirements) {
      v1::Plan::Requirement& added = *model_.plan.add_requirements();
      added.set_condition(requirement.condition.ToString());
      added.set_message(requirement.message);
      added.set_block(requirement.block);
    }
    model_.plan.mutable_points()->Assign(points_[0].begin(), points_[0].end());
  }

  void AddBlock(const Block& block) {
    using Transfer = v1::Plan::Block::Transfer;
    v1::Plan::Block& added = *model_.plan.add_blocks();
    const auto add = [&](Transfer::Kind kind, int target, const Index& value) -> Transfer& {
      Transfer& transfer = *added.add_transfers();
      transfer.set_kind(kind);
      transfer.set_target(target);
      transfer.set_value(value.ToString());
      transfer.set_offset("0");
      transfer.set_room("0");
      return transfer;
    };
    for (const auto& [variable, source, first_element, rows, clears_rest] : block.stores) {
      const int64_t element_bytes = ByteSize(graph_[variable].type);
      Transfer& store =
          add(Transfer::KIND_STORE, buffers_[variable], ElementCount(source.shape) * element_bytes);
      store.set_source(BufferOf(source.tensor, Buffer::KIND_CONSTANT));  // new only if empty
      store.set_room(RoomFor(source.shape, graph_[variable].type).ToString());
      store.set_offset((first_element * element_bytes).ToString());
      if (!rows) continue;
      const Shape row(source.shape.begin() + 2, source.shape.end());
      store.set_rows(buffers_[rows->tensor]);
      store.set_offset((ElementCount(row) * element_bytes).ToString());
      store.set_sequences(clears_rest ? source.shape[1].ToString() : "0");
    }
    for (const auto& [size, source] : block.reads) {
      add(Transfer::KIND_READ, size, 0).set_source(buffers_[source.tensor]);
    }
    for (const auto& [size, value] : block.assignments) add(Transfer::KIND_ASSIGN, size, value);
    for (const auto& [size, stream, has_seed] : block.draws) {
      add(has_seed ? Transfer::KIND_SEEDED_DRAW : Transfer::KIND_DRAW, size, stream);
    }
    added.set_condition(block.condition.ToString());
    added.set_otherwise(block.otherwise);
  }

  int TaskOf(const Subgraph& subgraph) {
    const auto [task, is_new] = tasks_.emplace(ToText(subgraph), tasks_.size());
    if (is_new) model_.plan.add_tasks()->set_subgraph(task->first);
    return task->second;
  }

  int BufferOf(TensorId id, Buffer::Kind kind) {
    if (buffers_[id] >= 0) return buffers_[id];
    const Tensor& tensor = graph_[id];
    Buffer& buffer = *model_.plan.add_buffers();
    buffer.set_kind(kind);
    buffer.set_dtype(static_cast<int>(tensor.type));
    buffer.set_bytes(tensor.bytes());
    if (DependsOnSizes(tensor.shape)) {
      const Index room = RoomFor(tensor.shape, tensor.type);
      buffer.set_room(room.ToString());
      buffer.set_block(graph_.EarliestBlock(tensor.block, room));
      const auto& point = points_[tensor.block].front().sizes();
      buffer.set_bytes(room.AtSizes(std::vector(point.begin(), point.end())));
    } else {
      buffer.set_block(graph_.blocks[tensor.block].body);
    }
    if (kind == Buffer::KIND_CONSTANT && holds_positions_[id] &&
        tensor.bytes() <= kMaxBytesByValue) {
      buffer.set_value(std::string(tensor.data.view()));
    }
    model_.constants.push_back(tensor.data);
    return buffers_[id] = model_.plan.buffers_size() - 1;
  }

  void AddPort(const Port& port, const Shape& shape, Buffer::Kind kind, v1::Plan::Port& added) {
    added.set_name(port.name);
    added.set_dtype(static_cast<int>(graph_[port.tensor].type));
    added.set_buffer(BufferOf(port.tensor, kind));
    if (DependsOnSizes(shape)) added.set_extents(ToString(shape));
    Buffer& buffer = *model_.plan.mutable_buffers(added.buffer());
    for (const Index& extent : shape) {
      buffer.set_block(std::max(buffer.block(), graph_.EarliestBlock(0, extent)));
    }
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      added.add_shape(shape[axis].is_constant() ? shape[axis].value() : -1);
      added.add_dim_names(axis < port.dim_names.size() ? port.dim_names[axis] : "");
    }
  }

  // Only where a shortcut could apply, so that as many layers as possible share a task.
  void Restrict(const Group& group, Subgraph& subgraph) const {
    Strictness& strictness = subgraph.strictness;
    strictness.keeps_subnormals =
        subgraph.MayFlushSubnormals() &&
        std::ranges::any_of(group, [&](TensorId id) { return strictness_[id].keeps_subnormals; });
    const int operands = subgraph.operand_count();
    for (size_t i = 0; i < group.size(); ++i) {
      const Tensor& stage = graph_[group[i]];
      const Tensor& extracted = subgraph.tensors[operands + i];
      const std::optional<Contraction> product = ContractionOf(extracted, subgraph.tensors);
      if (!product) continue;
      const bool has_window =
          stage.inner_shape.size() > 2 && std::ranges::count(stage.inner_shape, Index(3)) >= 2;
      strictness.forbids_mixing |=
          (has_window || IsLargeProduct(extracted, *product)) &&
          (strictness_[group[i]].forbids_mixing || strictness.keeps_subnormals);
    }
  }

  void AddCall(const Group& group) {
    Extracted extracted = ExtractSubgraph(graph_, group);
    Restrict(group, extracted.subgraph);
    extracted.subgraph.headroom = HeadroomOf(graph_, group);
    v1::Plan::Call& call = *model_.plan.add_calls();
    const BlockId block = graph_[group.back()].block;
    call.set_block(block);
    call.mutable_sizes()->Assign(extracted.sizes.begin(), extracted.sizes.end());
    if (extracted.subgraph.sizes.empty() && graph_.blocks[block].body == 0) {
      call.set_task(TaskOf(extracted.subgraph));
    } else {
      const Points points = Renumbered(points_[block], extracted.sizes);
      for (const auto& [subgraph, share] : VariantsOf(Settled(extracted.subgraph), points)) {
        v1::Plan::Variant& variant = *call.add_variants();
        variant.set_task(TaskOf(subgraph));
        variant.set_share(share);
      }
      call.set_task(call.variants(0).task());
    }
    call.set_name(graph_[group.back()].name);
    for (const int id : NodesOf(graph_, group)) {
      v1::Plan::Node& node = *call.add_nodes();
      node.set_name(graph_.nodes[id].name);
      node.set_op_type(graph_.nodes[id].op_type);
    }
    call.set_index_name(IndexSource(graph_, group));
    for (const auto& [id, first_element] : extracted.operands) {
      v1::Plan::Operand& operand = *call.add_operands();
      operand.set_buffer(BufferOf(id, Buffer::KIND_CONSTANT));  // all others have been seen
      operand.set_byte_offset(first_element * ByteSize(graph_[id].type));
    }
    call.mutable_result()->set_buffer(BufferOf(group.back(), Buffer::KIND_ARENA));
  }

  const Graph& graph_;
  std::vector<Points> points_;          // by block
  std::vector<Strictness> strictness_;  // by tensor
  std::vector<bool> holds_positions_;   // by tensor
  Model model_;
  std::vector<int> buffers_;                    // by tensor
  std::unordered_map<std::string, int> tasks_;  // by text
};

}  // namespace

absl::StatusOr<Model> MakePlan(const Graph& graph, const std::vector<Group>& groups) {
  HONE_ASSIGN_OR_RETURN(std::vector<Points> points, ChoosePoints(graph));
  return Planner(graph, std::move(points)).Run(groups);
}

std::vector<v1::Plan::Variant> VariantsOf(const v1::Plan::Call& call) {
  if (!call.variants().empty()) return {call.variants().begin(), call.variants().end()};
  v1::Plan::Variant only;
  only.set_task(call.task());
  only.set_share(1);
  return {only};
}

}  // namespace hone
