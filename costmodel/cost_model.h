#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "costmodel/features.h"
#include "costmodel/trees.h"

namespace hone {

// Timings that can be compared with each other: those of one subgraph on one device class.
struct TrainingGroup {
  std::vector<Features> features;
  std::vector<double> seconds;
};

// Ranks schedules. Boosted trees learn what the machine model gets wrong about a stage, so without
// any the ranking is the machine model's. Its own trees may build on fixed ones, its foundation.
// One model serves all subgraphs. Use those that share a foundation from one thread at a time.
class CostModel {
 public:
  // A model whose foundation is another's saved trees. DataLoss if the bytes are not from Save.
  static absl::StatusOr<CostModel> BuiltOn(std::string_view saved);
  // Empty without a foundation. Saved trees make sense only on the one that they were trained on.
  const std::string& foundation_name() const { return foundation_name_; }

  // The same foundation, with no trees of its own, or with saved ones.
  CostModel Untrained() const;
  absl::StatusOr<CostModel> With(std::string_view saved) const;

  // Its own trees.
  std::string Save() const { return own_.Save(); }
  int trees() const { return own_.count(); }

  // The logarithm of each one's time, up to a constant for each subgraph.
  std::vector<float> Predict(std::span<const Features> schedules) const;

  // Adds trees that improve the order within each group.
  void Train(std::span<const TrainingGroup> groups, const Growth& growth);

 private:
  std::shared_ptr<const Trees> foundation_ = std::make_shared<Trees>();
  std::string foundation_name_;
  Trees own_;
};

}  // namespace hone
