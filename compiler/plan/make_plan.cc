#include "compiler/plan/make_plan.h"

#include <algorithm>
#include <string>
#include <unordered_map>

#include "base/status_macros.h"
#include "compiler/passes/sensitivity.h"
#include "compiler/plan/arena.h"
#include "compiler/plan/extract.h"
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

// Reading a subgraph may simplify its indices further, and must not change its key.
Subgraph Settled(const Subgraph& subgraph) {
  return ParseSubgraph(ToText(subgraph)).value_or(subgraph);
}

class Planner {
 public:
  Planner(const Graph& graph, Points points)
      : graph_(graph),
        points_(std::move(points)),
        strictness_(StrictnessOf(graph)),
        buffers_(graph.size(), -1) {}

  Model Run(const std::vector<Group>& groups) {
    for (const Port& input : graph_.inputs) {
      AddPort(input, graph_[input.tensor].shape, Buffer::KIND_INPUT, *model_.plan.add_inputs());
    }
    for (const Port& output : graph_.outputs) {
      AddPort(output, output.shape, Buffer::KIND_OUTPUT, *model_.plan.add_outputs());
    }
    AddSizes();
    for (const Group& group : groups) AddCall(group);
    PlaceInArena(model_.plan);
    return std::move(model_);
  }

 private:
  void AddSizes() {
    for (const NamedSize& size : graph_.sizes) {
      v1::Plan::Size& added = *model_.plan.add_sizes();
      added.set_name(size.name);
      added.set_min(size.range.min);
      added.set_max(size.range.max);
    }
    for (const Requirement& requirement : graph_.requirements) {
      v1::Plan::Requirement& added = *model_.plan.add_requirements();
      added.set_condition(requirement.condition.ToString());
      added.set_message(requirement.message);
    }
    model_.plan.mutable_points()->Assign(points_.begin(), points_.end());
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
    if (kind == Buffer::KIND_CONSTANT && !IsFloat(tensor.type) &&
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
    strictness.forbids_mixing = std::ranges::any_of(group, [&](TensorId id) {
      const Tensor& stage = graph_[id];
      const bool could_mix = stage.is_contraction() && stage.inner_shape.size() > 2 &&
                             std::ranges::count(stage.inner_shape, Index(3)) >= 2;
      return could_mix && (strictness_[id].forbids_mixing || strictness.keeps_subnormals);
    });
  }

  void AddCall(const Group& group) {
    Extracted extracted = ExtractSubgraph(graph_, group);
    Restrict(group, extracted.subgraph);
    v1::Plan::Call& call = *model_.plan.add_calls();
    if (extracted.subgraph.sizes.empty()) {
      call.set_task(TaskOf(extracted.subgraph));
    } else {
      for (const auto& [subgraph, share] : VariantsOf(Settled(extracted.subgraph), points_)) {
        v1::Plan::Variant& variant = *call.add_variants();
        variant.set_task(TaskOf(subgraph));
        variant.set_share(share);
      }
      call.set_task(call.variants(0).task());
    }
    call.set_name(graph_[group.back()].name);
    call.set_index_name(IndexSource(graph_, group));
    for (const auto& [id, first_element] : extracted.operands) {
      v1::Plan::Operand& operand = *call.add_operands();
      operand.set_buffer(BufferOf(id, Buffer::KIND_CONSTANT));  // all others have been seen
      operand.set_byte_offset(first_element * ByteSize(graph_[id].type));
    }
    call.mutable_result()->set_buffer(BufferOf(group.back(), Buffer::KIND_ARENA));
  }

  const Graph& graph_;
  Points points_;
  std::vector<Strictness> strictness_;  // by tensor
  Model model_;
  std::vector<int> buffers_;                    // by tensor
  std::unordered_map<std::string, int> tasks_;  // by text
};

}  // namespace

absl::StatusOr<Model> MakePlan(const Graph& graph, const std::vector<Group>& groups) {
  HONE_ASSIGN_OR_RETURN(Points points, ChoosePoints(graph));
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
