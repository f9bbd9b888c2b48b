#include "costmodel/cost_model.h"

#include <xgboost/c_api.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "base/check.h"
#include "base/sha256.h"

namespace hone {
namespace {

using Handle = std::unique_ptr<void, int (*)(void*)>;

// A schedule that takes 10% longer should lose with odds of about e to 1.
constexpr float kSharpness = 10;
constexpr int kRivals = 6;  // that each row meets in each round
constexpr size_t kDigestBytes = 64;

void Must(int result) {
  if (result != 0) CheckFailed(XGBGetLastError(), __FILE__, __LINE__);
}

Handle MatrixOf(std::span<const Features> rows) {
  std::vector<float> values;
  values.reserve(rows.size() * kFeatureCount);
  for (const Features& row : rows)
    values.insert(values.end(), row.values.begin(), row.values.end());
  DMatrixHandle matrix = nullptr;
  Must(XGDMatrixCreateFromMat_omp(values.data(), rows.size(), kFeatureCount, NAN, &matrix, 1));
  return {matrix, XGDMatrixFree};
}

void Configure(const Handle& booster) {
  // More threads would spin after each call, and disturb the next timing.
  constexpr std::pair<const char*, const char*> kParameters[] = {
      {"nthread", "1"},   {"verbosity", "0"},      {"base_score", "0"},
      {"max_depth", "5"}, {"tree_method", "hist"}, {"max_bin", "48"},
      {"eta", "0.25"},    {"lambda", "2"},         {"min_child_weight", "0.5"}};
  for (const auto& [name, value] : kParameters) Must(XGBoosterSetParam(booster.get(), name, value));
}

Handle NewBooster(DMatrixHandle cached = nullptr) {
  BoosterHandle booster = nullptr;
  Must(XGBoosterCreate(&cached, cached == nullptr ? 0 : 1, &booster));
  return {booster, XGBoosterFree};
}

// The trees' sum for each row, valid until the booster's next call.
const float* Margins(const Handle& booster, const Handle& matrix) {
  constexpr char kConfig[] = R"({"type": 1, "training": false, "iteration_begin": 0,
                                 "iteration_end": 0, "strict_shape": false})";
  const bst_ulong* shape = nullptr;
  bst_ulong rank = 0;
  const float* margins = nullptr;
  Must(XGBoosterPredictFromDMatrix(booster.get(), matrix.get(), kConfig, &shape, &rank, &margins));
  return margins;
}

float Sigmoid(float value) { return 1 / (1 + std::exp(-value)); }

// A pairwise ranking loss with soft labels: two timings that differ by their noise teach nearly
// nothing, and the scores come out as logarithms of time. Pairs with a fast schedule weigh most.
class RankingLoss {
 public:
  explicit RankingLoss(std::span<const TrainingGroup> groups) {
    for (const TrainingGroup& group : groups) {
      if (group.seconds.size() < 2) continue;
      const double best = std::ranges::min(group.seconds);
      const size_t begin = rows_.size();
      rows_.insert(rows_.end(), group.features.begin(), group.features.end());
      for (const double seconds : group.seconds) {
        slowness_.push_back(static_cast<float>(std::log(seconds / best)));
        group_of_.emplace_back(begin, group.seconds.size());
      }
    }
  }

  const std::vector<Features>& rows() const { return rows_; }

  void Differentiate(const float* margins, std::vector<float>& gradient,
                     std::vector<float>& hessian) {
    gradient.assign(rows_.size(), 0);
    hessian.assign(rows_.size(), 1e-6F);
    const auto score = [&](size_t row) { return kSharpness * rows_[row].prior + margins[row]; };
    for (size_t row = 0; row < rows_.size(); ++row) {
      const auto [begin, size] = group_of_[row];
      for (int meeting = 0; meeting < kRivals; ++meeting) {
        const size_t rival = begin + (row - begin + 1 + random_() % (size - 1)) % size;
        const float wanted = Sigmoid(kSharpness * (slowness_[row] - slowness_[rival]));
        const float predicted = Sigmoid(score(row) - score(rival));
        const float weight = 0.5F / (1 + 4 * std::min(slowness_[row], slowness_[rival]));
        gradient[row] += weight * (predicted - wanted);
        gradient[rival] -= weight * (predicted - wanted);
        // The floor bounds the step where the prediction is sure and wrong.
        const float curvature = weight * std::max(predicted * (1 - predicted), 0.1F);
        hessian[row] += curvature;
        hessian[rival] += curvature;
      }
    }
  }

 private:
  std::vector<Features> rows_;
  std::vector<float> slowness_;
  std::vector<std::pair<size_t, size_t>> group_of_;  // its first row and its size
  std::minstd_rand random_{1};  // NOLINT(cert-msc32-c,cert-msc51-cpp): training is repeatable.
};

}  // namespace

absl::StatusOr<CostModel> CostModel::Load(const std::string& bytes) {
  CostModel model;
  if (bytes.empty()) return model;
  // XGBoost trusts what it loads.
  const std::string_view trees =
      std::string_view(bytes).substr(std::min(kDigestBytes, bytes.size()));
  model.booster_ = NewBooster();
  if (!bytes.starts_with(Sha256Hex(trees)) ||
      XGBoosterLoadModelFromBuffer(model.booster_.get(), trees.data(), trees.size()) != 0) {
    return absl::DataLossError("the saved cost model is damaged");
  }
  Configure(model.booster_);
  return model;
}

std::string CostModel::Save() const {
  if (booster_ == nullptr) return "";
  bst_ulong size = 0;
  const char* data = nullptr;
  Must(XGBoosterSaveModelToBuffer(booster_.get(), R"({"format": "ubj"})", &size, &data));
  const std::string trees(data, size);
  return Sha256Hex(trees) + trees;
}

int CostModel::trees() const {
  int rounds = 0;
  if (booster_ != nullptr) Must(XGBoosterBoostedRounds(booster_.get(), &rounds));
  return rounds;
}

std::vector<float> CostModel::Predict(std::span<const Features> rows) const {
  std::vector<float> scores(rows.size());
  std::ranges::transform(rows, scores.begin(), &Features::prior);
  if (booster_ == nullptr || rows.empty()) return scores;
  const Handle matrix = MatrixOf(rows);
  const float* margins = Margins(booster_, matrix);
  for (size_t row = 0; row < rows.size(); ++row) scores[row] += margins[row] / kSharpness;
  return scores;
}

void CostModel::Train(std::span<const TrainingGroup> groups, int new_trees) {
  RankingLoss loss(groups);
  if (loss.rows().empty()) return;
  const Handle matrix = MatrixOf(loss.rows());
  if (booster_ == nullptr) {
    booster_ = NewBooster(matrix.get());
    Configure(booster_);
  }
  std::vector<float> gradient;
  std::vector<float> hessian;
  for (int tree = 0; tree < new_trees; ++tree) {
    loss.Differentiate(Margins(booster_, matrix), gradient, hessian);
    Must(XGBoosterBoostOneIter(booster_.get(), matrix.get(), gradient.data(), hessian.data(),
                               gradient.size()));
  }
}

}  // namespace hone
