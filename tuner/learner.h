#pragma once

#include <map>
#include <string>

#include "absl/status/statusor.h"
#include "costmodel/cost_model.h"
#include "store/cache.h"

namespace hone {

// The pretrained model, with the trees that the cache holds for it on this device, if any.
absl::StatusOr<CostModel> LoadCostModel(Cache& cache, const v1::Device& device,
                                        const CostModel& pretrained);

// The trials that succeeded and are valid here, as training data.
TrainingGroup GroupOf(const PastSearch& search, const Backend& backend);

// Keeps a cost model learning during a run, from where the last run left it.
class Learner {
 public:
  // The cache and the back end must outlive the learner.
  static absl::StatusOr<Learner> Create(Cache& cache, const Backend& backend,
                                        const v1::Device& device, const CostModel& pretrained);

  const CostModel& model() const { return model_; }

  // Replaces what it knows of one subgraph on this device.
  void Observe(const std::string& subgraph, TrainingGroup group);
  // Does nothing unless there is enough news.
  absl::Status Train();
  absl::Status Save();

 private:
  Learner(Cache& cache, const Backend& backend, v1::Device device)
      : cache_(&cache), backend_(&backend), device_(std::move(device)) {}
  absl::Status StartOver(std::vector<TrainingGroup> groups);

  Cache* cache_;
  const Backend* backend_;
  v1::Device device_;
  CostModel model_;
  std::map<std::string, TrainingGroup> groups_;
  size_t new_rows_ = 0;
  bool changed_ = false;
};

}  // namespace hone
