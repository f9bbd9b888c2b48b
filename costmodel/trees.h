#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace hone {

struct Growth {
  int trees = 8;
  int depth = 4;
  double step = 0.2;         // the share of each tree's correction that is applied
  double damping = 10;       // in rows' worth of curvature; it keeps leaves from fitting noise
  double feature_share = 1;  // that each split may choose from
};

// XGBoost's boosted trees, over rows of equally many values. Use it from one thread at a time.
class Trees {
 public:
  // Sets each row's gradient and curvature, given the trees' sums so far.
  using Loss = std::function<void(std::span<const float> sums, std::vector<float>& gradient,
                                  std::vector<float>& curvature)>;

  // DataLoss if the bytes are not from Save, with this version of the features.
  static absl::StatusOr<Trees> Load(std::string_view bytes, int feature_version);
  std::string Save(int feature_version) const;

  int count() const;
  // Adds the trees' sum for each row to `sums`.
  void AddSums(std::span<const float> rows, std::span<float> sums) const;
  void Grow(std::span<const float> rows, size_t row_count, const Growth& growth, const Loss& loss);

 private:
  std::unique_ptr<void, int (*)(void*)> booster_{nullptr, nullptr};
};

}  // namespace hone
