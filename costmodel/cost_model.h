#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "costmodel/features.h"

namespace hone {

// Timings that can be compared with each other: those of one subgraph on one device class.
struct TrainingGroup {
  std::vector<Features> features;
  std::vector<double> seconds;
};

// Ranks schedules. Boosted trees learn what the machine model gets wrong, so without any the
// ranking is the machine model's. One model serves all subgraphs. Use it from one thread at a time.
class CostModel {
 public:
  // DataLoss if the bytes are not from Save.
  static absl::StatusOr<CostModel> Load(const std::string& bytes);
  std::string Save() const;

  int trees() const;

  // The logarithm of each one's time, up to a constant for each subgraph.
  std::vector<float> Predict(std::span<const Features> rows) const;

  // Adds trees that improve the order within each group.
  void Train(std::span<const TrainingGroup> groups, int new_trees);

 private:
  std::unique_ptr<void, int (*)(void*)> booster_{nullptr, nullptr};
};

}  // namespace hone
