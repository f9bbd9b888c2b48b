#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/backend.h"
#include "costmodel/trees.h"

namespace hone {

// Timings that can be compared with each other: those of one subgraph on one device class.
struct TrainingGroup {
  std::vector<Features> features;
  std::vector<double> seconds;
};

// Ranks schedules. Boosted trees learn what the back end's prior gets wrong about a stage, so
// without any the ranking is the prior's. Its own trees build on the pretrained ones. One model
// serves all subgraphs. Use those that share pretrained trees from one thread at a time.
class CostModel {
 public:
  // Pretrained trees for other features are left out, so that Hone still runs to make new ones.
  explicit CostModel(const FeatureSet& features);
  CostModel() : CostModel(FeatureSet()) {}

  // Says which features and pretrained trees it has. Saved trees suit only a model of that name.
  const std::string& name() const { return name_; }
  // Whether it may pick a schedule that is never timed.
  bool is_trusted() const { return is_trusted_; }

  // The same pretrained trees, with none of its own, or with saved ones. DataLoss if those are not
  // from Save.
  CostModel Untrained() const { return With("").value(); }
  absl::StatusOr<CostModel> With(std::string_view saved) const;

  // Its own trees.
  std::string Save() const { return own_.Save(feature_version_); }
  int trees() const { return own_.count(); }

  // The logarithm of each one's time, up to a constant for each subgraph.
  std::vector<float> Predict(std::span<const Features> schedules) const;

  // Adds trees that improve the order within each group.
  void Train(std::span<const TrainingGroup> groups, const Growth& growth);

 private:
  int feature_version_;
  bool is_trusted_;
  std::string name_;
  std::shared_ptr<const Trees> pretrained_;
  Trees own_;
};

}  // namespace hone
