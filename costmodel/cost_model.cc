#include "costmodel/cost_model.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "base/status_macros.h"

namespace hone {
namespace {

// A schedule that takes 10% longer should lose with odds of about e to 1. The trees' sums are in
// these units.
constexpr float kSharpness = 10;
constexpr int kPairsPerSchedule = 6;  // in each round of boosting

void AppendRows(const Features& schedule, std::vector<float>& rows) {
  for (const Features::Stage& stage : schedule.stages) {
    rows.insert(rows.end(), stage.values.begin(), stage.values.end());
  }
}

// Scales each stage's cycles by its trees' sum, and gives the logarithm of the total. The sums are
// replaced by the stages' shares of that total.
float CorrectedLogTime(const Features& schedule, std::span<float> sums) {
  float total = 0;
  for (size_t i = 0; i < sums.size(); ++i) {
    sums[i] = schedule.stages[i].share * std::exp(std::clamp(sums[i] / kSharpness, -8.0F, 8.0F));
    total += sums[i];
  }
  for (float& share : sums) share /= total;
  return sums.empty() ? schedule.prior : schedule.prior + std::log(total);
}

float Sigmoid(float value) { return 1 / (1 + std::exp(-value)); }

// A pairwise ranking loss with soft labels: two timings that differ by their noise teach nearly
// nothing, and the scores come out as logarithms of time. Pairs with a fast schedule weigh most.
class RankingLoss {
 public:
  RankingLoss(std::span<const TrainingGroup> groups, const Trees& pretrained) {
    for (const TrainingGroup& group : groups) {
      if (group.seconds.size() < 2) continue;
      const double best = std::ranges::min(group.seconds);
      const size_t begin = entries_.size();
      for (size_t i = 0; i < group.seconds.size(); ++i) {
        entries_.push_back({.features = &group.features[i],
                            .first_row = pretrained_sums_.size(),
                            .group_begin = begin,
                            .group_size = group.seconds.size(),
                            .slowness = static_cast<float>(std::log(group.seconds[i] / best))});
        AppendRows(group.features[i], rows_);
        pretrained_sums_.resize(pretrained_sums_.size() + group.features[i].stages.size());
      }
    }
    pretrained.AddSums(rows_, pretrained_sums_);
  }

  const std::vector<float>& rows() const { return rows_; }
  size_t row_count() const { return pretrained_sums_.size(); }

  void operator()(std::span<const float> sums, std::vector<float>& gradient,
                  std::vector<float>& curvature) {
    std::vector<float> shares(sums.size());
    std::ranges::transform(sums, pretrained_sums_, shares.begin(), std::plus());
    for (Entry& entry : entries_) {
      const std::span own(shares.data() + entry.first_row, entry.features->stages.size());
      entry.score = CorrectedLogTime(*entry.features, own);
      entry.gradient = entry.curvature = 0;
    }
    for (size_t i = 0; i < entries_.size(); ++i) {
      const size_t begin = entries_[i].group_begin;
      const size_t size = entries_[i].group_size;
      for (int pair = 0; pair < kPairsPerSchedule; ++pair) {
        AddPair(entries_[i], entries_[begin + (i - begin + 1 + random_() % (size - 1)) % size]);
      }
    }
    gradient = curvature = shares;
    for (const Entry& entry : entries_) {
      for (size_t i = 0; i < entry.features->stages.size(); ++i) {
        gradient[entry.first_row + i] *= entry.gradient;
        curvature[entry.first_row + i] *= entry.curvature;
      }
    }
  }

 private:
  struct Entry {
    const Features* features;
    size_t first_row;
    size_t group_begin;
    size_t group_size;
    float slowness;
    float score = 0;
    float gradient = 0;
    float curvature = 0;
  };

  static void AddPair(Entry& a, Entry& b) {
    const float wanted = Sigmoid(kSharpness * (a.slowness - b.slowness));
    const float predicted = Sigmoid(kSharpness * (a.score - b.score));
    const float weight = 0.5F / (1 + 4 * std::min(a.slowness, b.slowness));
    a.gradient += weight * (predicted - wanted);
    b.gradient -= weight * (predicted - wanted);
    // The floor bounds the step where the prediction is sure and wrong.
    const float curvature = weight * std::max(predicted * (1 - predicted), 0.1F);
    a.curvature += curvature;
    b.curvature += curvature;
  }

  std::vector<Entry> entries_;
  std::vector<float> rows_;
  std::vector<float> pretrained_sums_;
  std::minstd_rand random_{1};  // NOLINT(cert-msc32-c,cert-msc51-cpp): training is repeatable.
};

}  // namespace

CostModel::CostModel(const FeatureSet& features)
    : feature_version_(features.version), is_trusted_(features.is_trusted) {
  pretrained_ =
      std::make_shared<Trees>(Trees::Load(features.pretrained, features.version).value_or(Trees()));
  // Saved trees start with their digest.
  const std::string digest(features.pretrained.substr(0, pretrained_->count() > 0 ? 12 : 0));
  name_ = std::to_string(features.version) + "/" + digest;
}

absl::StatusOr<CostModel> CostModel::With(std::string_view saved) const {
  CostModel model({.version = feature_version_, .is_trusted = is_trusted_});
  model.name_ = name_;
  model.pretrained_ = pretrained_;
  HONE_ASSIGN_OR_RETURN(model.own_, Trees::Load(saved, feature_version_));
  return model;
}

std::vector<float> CostModel::Predict(std::span<const Features> schedules) const {
  std::vector<float> rows;
  std::vector<float> sums;
  for (const Features& schedule : schedules) {
    AppendRows(schedule, rows);
    sums.resize(sums.size() + schedule.stages.size());
  }
  pretrained_->AddSums(rows, sums);
  own_.AddSums(rows, sums);
  std::vector<float> scores;
  std::span<float> rest = sums;
  for (const Features& schedule : schedules) {
    scores.push_back(CorrectedLogTime(schedule, rest.first(schedule.stages.size())));
    rest = rest.subspan(schedule.stages.size());
  }
  return scores;
}

void CostModel::Train(std::span<const TrainingGroup> groups, const Growth& growth) {
  RankingLoss loss(groups, *pretrained_);
  own_.Grow(loss.rows(), loss.row_count(), growth, std::ref(loss));
}

}  // namespace hone
