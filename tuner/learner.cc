#include "tuner/learner.h"

#include <algorithm>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "base/stopwatch.h"

namespace hone {
namespace {

constexpr int kTreesPerStep = 8;
constexpr int kTreesAtStart = 32;
constexpr int kMostTrees = 192;  // then it starts over, so that ranking stays quick
constexpr size_t kMostRows = 3000;
constexpr int kPastRows = 2500;
constexpr double kPastSeconds = 0.25;  // for recomputing their features

std::string NameOf(const v1::Device& device, const CostModel& model) {
  return absl::StrCat("cost-model/", model.name(), "/", device.codegen_version(), "/",
                      device.device_class().name());
}

// The fastest half of what it keeps, and an even sample of the rest.
TrainingGroup Thin(const TrainingGroup& group, size_t rows) {
  const size_t size = group.seconds.size();
  if (size <= rows) return group;
  std::vector<size_t> order(size);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t row) { return group.seconds[row]; });
  TrainingGroup thinned;
  const size_t half = rows / 2;
  for (size_t i = 0; i < rows; ++i) {
    const size_t row = order[i < half ? i : half + (i - half) * (size - half) / (rows - half)];
    thinned.features.push_back(group.features[row]);
    thinned.seconds.push_back(group.seconds[row]);
  }
  return thinned;
}

}  // namespace

absl::StatusOr<CostModel> LoadCostModel(Cache& cache, const v1::Device& device,
                                        const CostModel& pretrained) {
  HONE_ASSIGN_OR_RETURN(const std::optional<std::string> saved,
                        cache.GetDerived(NameOf(device, pretrained)));
  absl::StatusOr<CostModel> model = pretrained.With(saved.value_or(""));
  return model.ok() ? *std::move(model) : pretrained.Untrained();  // The trials can teach it again.
}

TrainingGroup GroupOf(const PastSearch& search, const Backend& backend) {
  TrainingGroup group;
  const absl::StatusOr<Subgraph> subgraph = ParseSubgraph(search.subgraph);
  const absl::StatusOr<std::unique_ptr<Backend>> theirs = backend.ForClass(search.device_class);
  if (!subgraph.ok() || !theirs.ok()) return group;
  const std::unique_ptr<Space> space = (*theirs)->SpaceOf(*subgraph);
  for (const v1::Trial& trial : search.trials) {
    if (!IsOk(trial)) continue;
    absl::StatusOr<Features> features = space->FeaturesOf(trial.schedule());
    if (!features.ok()) continue;
    group.features.push_back(*std::move(features));
    group.seconds.push_back(trial.seconds());
  }
  return group;
}

absl::StatusOr<Learner> Learner::Create(Cache& cache, const Backend& backend,
                                        const v1::Device& device, const CostModel& pretrained) {
  Learner learner(cache, backend, device);
  HONE_ASSIGN_OR_RETURN(learner.model_, LoadCostModel(cache, device, pretrained));
  if (learner.model_.trees() == 0) HONE_RETURN_IF_ERROR(learner.StartOver({}));
  return learner;
}

void Learner::Observe(const std::string& subgraph, TrainingGroup group) {
  TrainingGroup& known = groups_[subgraph];
  new_rows_ += group.seconds.size() - std::min(known.seconds.size(), group.seconds.size());
  known = std::move(group);
}

absl::Status Learner::StartOver(std::vector<TrainingGroup> groups) {
  HONE_ASSIGN_OR_RETURN(const std::vector<PastSearch> past,
                        cache_->RecentSearches(device_.codegen_version(),
                                               kPastRows + static_cast<int>(groups.size()) * 64));
  const Stopwatch watch;
  for (const PastSearch& search : past) {
    if (watch.Seconds() > kPastSeconds) break;
    if (search.device_class.name() == device_.device_class().name() &&
        groups_.contains(search.subgraph)) {
      continue;
    }
    groups.push_back(Thin(GroupOf(search, *backend_), 128));
  }
  model_ = model_.Untrained();
  model_.Train(groups, {.trees = kTreesAtStart});
  changed_ = model_.trees() > 0;
  return absl::OkStatus();
}

absl::Status Learner::Train() {
  if (new_rows_ < 4) return absl::OkStatus();
  new_rows_ = 0;
  changed_ = true;
  std::vector<TrainingGroup> groups;
  const size_t share = std::max<size_t>(kMostRows / groups_.size(), 16);
  for (const auto& [subgraph, group] : groups_) groups.push_back(Thin(group, share));
  if (model_.trees() + kTreesPerStep > kMostTrees) return StartOver(std::move(groups));
  model_.Train(groups, {.trees = kTreesPerStep});
  return absl::OkStatus();
}

absl::Status Learner::Save() {
  if (!std::exchange(changed_, false)) return absl::OkStatus();
  return cache_->PutDerived(NameOf(device_, model_), model_.Save());
}

}  // namespace hone
