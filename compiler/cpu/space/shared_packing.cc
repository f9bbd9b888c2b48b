#include "compiler/cpu/space/shared_packing.h"

#include <algorithm>
#include <mutex>

#include "absl/strings/str_cat.h"

namespace hone {
namespace {

constexpr size_t kMaxRemembered = 1024;

bool HasProductWithWeights(const Subgraph& subgraph) {
  return std::ranges::any_of(subgraph.tensors, [&](const Tensor& stage) {
    const std::optional<Contraction> product = ContractionOf(stage, subgraph.tensors);
    return product && product->has_constant_weight();
  });
}

std::map<TensorId, Panel> PanelsOf(const Subgraph& subgraph, const Schedule& schedule,
                                   const Target& target) {
  const absl::StatusOr<Nest> nest = Nest::Create(subgraph, schedule, target);
  HONE_CHECK(nest.ok());
  const StageSchedules schedules = ByTensor(*nest, schedule);
  std::map<TensorId, Panel> panels;
  for (const TensorId id : nest->graph.order) {
    const StageFacts& facts = nest->facts[id];
    if (!facts.contraction || !facts.contraction->has_constant_weight()) continue;
    const int axis = schedules[id].vector_axis;
    const bool in_panels = facts.CanPackWeights(axis) && axis < facts.rank;
    panels[id] = {axis, in_panels ? schedules[id].registers[axis] : 0};
  }
  return panels;
}

SharedPacking PackingOf(const Subgraph& subgraph, const std::vector<Schedule>& seeds,
                        const Target& target) {
  const Schedule& best = seeds.front();
  SharedPacking packing;
  packing.panels[best.algorithm] = PanelsOf(subgraph, best, target);
  const auto other = std::ranges::find_if(seeds, [&](const Schedule& seed) {
    return Mixes(best.algorithm) ? seed.algorithm == Algorithm::kDirect : Mixes(seed.algorithm);
  });
  if (other != seeds.end()) packing.panels[other->algorithm] = PanelsOf(subgraph, *other, target);
  return packing;
}

}  // namespace

std::optional<SharedPacking> SharedPacking::For(
    const Subgraph& subgraph, const Target& target, int threads,
    const std::function<std::vector<Schedule>(const Subgraph&)>& seeds_of) {
  if (subgraph.sizes.empty() || !HasProductWithWeights(subgraph)) return std::nullopt;
  Subgraph at_packing_point = subgraph;
  for (SizeUse& size : at_packing_point.sizes) size.tuned_at = size.packed_at;

  // Each variant asks, and a default is slow to find.
  static std::mutex mutex;
  static auto& remembered = *new std::map<std::string, SharedPacking>;
  const std::string key =
      absl::StrCat(ToText(at_packing_point), target.name, " ", target.llvm_cpu, " ",
                   target.l1_bytes, " ", target.l2_bytes, " ", target.l3_bytes, " ", threads);
  std::unique_lock lock(mutex);
  if (const auto found = remembered.find(key); found != remembered.end()) return found->second;
  lock.unlock();
  SharedPacking packing = PackingOf(at_packing_point, seeds_of(at_packing_point), target);
  lock.lock();
  if (remembered.size() >= kMaxRemembered) remembered.clear();
  return remembered[key] = std::move(packing);
}

std::optional<Panel> SharedPacking::PanelOf(Algorithm algorithm, TensorId id) const {
  const std::map<TensorId, Panel>& by_stage = panels.at(algorithm);
  const auto found = by_stage.find(id);
  return found == by_stage.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace hone
