#include "compiler/passes/partition.h"

#include <algorithm>

#include "compiler/ir/contraction.h"

namespace hone {
namespace {

constexpr size_t kMaxStages = 10;
constexpr int64_t kMaxWindow = 169;  // more is a statistic of a whole group, as in a normalisation

enum class Role : uint8_t {
  kLight,              // a map, or a reduction that reads each element once
  kStencil,            // slides a window over each channel alone: depthwise convolution, pooling
  kDense,              // a product with weights
  kActivationProduct,  // as in attention
};

bool SlidesWindow(const Tensor& stage) {
  if (!stage.is_contraction() && MostElements(stage.inner_shape) > kMaxWindow) return false;
  for (const Expr& load : LoadsIn(stage.term)) {
    for (const Index& index : load->indices) {
      bool uses_output = false;
      bool uses_inner = false;
      for (int axis = 0; axis < stage.IterationShape().size(); ++axis) {
        if (index.Uses(axis)) (axis < stage.rank() ? uses_output : uses_inner) = true;
      }
      if (uses_output && uses_inner) return true;
    }
  }
  return false;
}

Role RoleOf(const Graph& graph, const Tensor& stage) {
  if (stage.kind != TensorKind::kReduce) return Role::kLight;
  if (const std::optional<Contraction> product = ContractionOf(stage, graph.tensors)) {
    if (!product->weight) return Role::kActivationProduct;
    for (int axis = 0; axis < stage.rank(); ++axis) {
      if (stage.shape[axis] != 1 && Has(product->columns, axis)) return Role::kDense;
    }
  }
  return SlidesWindow(stage) ? Role::kStencil : Role::kLight;
}

class Partitioner {
 public:
  explicit Partitioner(const Graph& graph)
      : graph_(graph),
        readers_(ReadersOf(graph.tensors)),
        roles_(graph.size()),
        group_of_(graph.size()) {
    for (const TensorId exit : graph.Exits()) readers_[exit].clear();
  }

  std::vector<Group> Run() {
    for (TensorId id = graph_.size() - 1; id >= 0; --id) {
      if (!graph_[id].is_stage()) continue;
      roles_[id] = RoleOf(graph_, graph_[id]);
      if (CanJoinReaders(id)) {
        group_of_[id] = group_of_[readers_[id].front()];
      } else {
        group_of_[id] = groups_.size();
        groups_.emplace_back();
      }
      groups_[group_of_[id]].push_back(id);
    }
    std::ranges::reverse(groups_);
    for (Group& group : groups_) std::ranges::reverse(group);
    return std::move(groups_);
  }

 private:
  bool CanJoinReaders(TensorId id) const {
    const std::vector<TensorId>& readers = readers_[id];
    if (readers.empty() || !graph_[id].is_regular()) return false;
    const Group& group = groups_[group_of_[readers.front()]];
    const auto is_in_group = [&](TensorId reader) {
      return group_of_[reader] == group_of_[readers.front()] && graph_[reader].is_regular() &&
             graph_.InSameBody(id, reader);
    };
    if (group.size() >= kMaxStages || !std::ranges::all_of(readers, is_in_group)) return false;
    const auto count = [&](Role role) {
      return std::ranges::count_if(group, [&](TensorId stage) { return roles_[stage] == role; });
    };
    switch (roles_[id]) {
      case Role::kLight:
        if (count(Role::kDense) + count(Role::kStencil) == 0) return true;
        return graph_[id].kind == TensorKind::kMap && PreparesOperand(id);
      case Role::kActivationProduct:
        return count(Role::kDense) + count(Role::kStencil) == 0 &&
               count(Role::kActivationProduct) < 2;
      case Role::kDense:
        if (group.size() == 1 && IsSumOfBlocks(graph_[group.front()], id)) return true;
        return count(Role::kStencil) == 1 &&
               count(Role::kDense) + count(Role::kActivationProduct) == 0;
      default:
        return false;
    }
  }

  // Whether the stage adds up the scaled integer sums that a product has for each block of terms.
  bool IsSumOfBlocks(const Tensor& stage, TensorId product) const {
    return stage.kind == TensorKind::kReduce && stage.reducer == Reducer::kSum &&
           stage.term->op == Op::kLoad && stage.term->tensor == product &&
           ContractionOf(graph_[product], graph_.tensors)->right().bits < 8;
  }

  // Whether the map pads or adjusts the input of one reduction. The last stage of a normalisation
  // does not count: it is best kept with the reductions that only it reads.
  bool PreparesOperand(TensorId id) const {
    if (readers_[id].size() != 1 || graph_[readers_[id].front()].kind != TensorKind::kReduce) {
      return false;
    }
    return std::ranges::none_of(graph_[id].Loads(), [&](const Expr& load) {
      const Tensor& source = graph_[load->tensor];
      return source.kind == TensorKind::kReduce && RoleOf(graph_, source) == Role::kLight &&
             readers_[load->tensor].size() == 1;
    });
  }

  const Graph& graph_;
  std::vector<std::vector<TensorId>> readers_;  // none for an output, which must end its group
  std::vector<Role> roles_;
  std::vector<size_t> group_of_;
  std::vector<Group> groups_;  // the groups and their stages, last first until Run ends
};

}  // namespace

std::vector<Group> Partition(const Graph& graph) { return Partitioner(graph).Run(); }

bool IsStencil(const Graph& graph, const Tensor& stage) {
  return RoleOf(graph, stage) == Role::kStencil;
}

std::vector<Group> SingleStages(const Graph& graph) {
  std::vector<Group> groups;
  for (TensorId id = 0; id < graph.size(); ++id) {
    if (graph[id].is_stage()) groups.push_back({id});
  }
  return groups;
}

}  // namespace hone
