#include "costmodel/trees.h"

#include <xgboost/c_api.h>

#include <algorithm>
#include <cmath>
#include <mutex>

#include "absl/strings/str_cat.h"
#include "base/check.h"
#include "base/sha256.h"

namespace hone {
namespace {

using Handle = std::unique_ptr<void, int (*)(void*)>;

constexpr size_t kDigestBytes = 64;

void Must(int result) {
  if (result != 0) CheckFailed(XGBGetLastError(), __FILE__, __LINE__);
}

// XGBoost trusts what it loads, and cannot tell what its features meant.
std::string DigestOf(std::string_view trees, int feature_version) {
  return Sha256Hex(std::to_string(feature_version) + Sha256Hex(trees));
}

Handle MatrixOf(std::span<const float> rows, size_t count) {
  DMatrixHandle matrix = nullptr;
  Must(XGDMatrixCreateFromMat_omp(rows.data(), count, rows.size() / count, NAN, &matrix, 1));
  return {matrix, XGDMatrixFree};
}

template <typename Value>
void Set(const Handle& booster, const char* name, Value value) {
  Must(XGBoosterSetParam(booster.get(), name, absl::StrCat(value).c_str()));
}

void Quieten(const Handle& booster) {
  // More threads would spin after each call, and disturb the next timing.
  Set(booster, "nthread", 1);
  Set(booster, "verbosity", 0);
}

Handle NewBooster(DMatrixHandle cached = nullptr) {
  BoosterHandle booster = nullptr;
  Must(XGBoosterCreate(&cached, cached == nullptr ? 0 : 1, &booster));
  return {booster, XGBoosterFree};
}

// Valid until the booster's next call.
std::span<const float> Sums(const Handle& booster, const Handle& matrix) {
  constexpr char kConfig[] = R"({"type": 1, "training": false, "iteration_begin": 0,
                                 "iteration_end": 0, "strict_shape": false})";
  const bst_ulong* shape = nullptr;
  bst_ulong rank = 0;
  const float* sums = nullptr;
  Must(XGBoosterPredictFromDMatrix(booster.get(), matrix.get(), kConfig, &shape, &rank, &sums));
  return {sums, shape[0]};
}

}  // namespace

absl::StatusOr<Trees> Trees::Load(std::string_view bytes, int feature_version) {
  Trees loaded;
  if (bytes.empty()) return loaded;
  const std::string_view trees = bytes.substr(std::min(kDigestBytes, bytes.size()));
  loaded.booster_ = NewBooster();
  Quieten(loaded.booster_);
  if (!bytes.starts_with(DigestOf(trees, feature_version)) ||
      XGBoosterLoadModelFromBuffer(loaded.booster_.get(), trees.data(), trees.size()) != 0) {
    return absl::DataLossError("the saved cost model is damaged, or has other features");
  }
  Quieten(loaded.booster_);
  return loaded;
}

std::string Trees::Save(int feature_version) const {
  if (booster_ == nullptr) return "";
  bst_ulong size = 0;
  const char* data = nullptr;
  Must(XGBoosterSaveModelToBuffer(booster_.get(), R"({"format": "ubj"})", &size, &data));
  const std::string trees(data, size);
  return DigestOf(trees, feature_version) + trees;
}

int Trees::count() const {
  int rounds = 0;
  if (booster_ != nullptr) Must(XGBoosterBoostedRounds(booster_.get(), &rounds));
  return rounds;
}

void Trees::AddSums(std::span<const float> rows, std::span<float> sums) const {
  if (booster_ == nullptr || rows.empty()) return;
  // Several threads choose schedules with one booster, and each call may change its state.
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  std::ranges::transform(sums, Sums(booster_, MatrixOf(rows, sums.size())), sums.begin(),
                         std::plus());
}

void Trees::Grow(std::span<const float> rows, size_t row_count, const Growth& growth,
                 const Loss& loss) {
  if (rows.empty()) return;
  const Handle matrix = MatrixOf(rows, row_count);
  if (booster_ == nullptr) {
    booster_ = NewBooster(matrix.get());
    Quieten(booster_);
    Set(booster_, "base_score", 0);
  }
  Set(booster_, "tree_method", "hist");
  Set(booster_, "max_bin", 48);
  Set(booster_, "max_depth", growth.depth);
  Set(booster_, "eta", growth.step);
  Set(booster_, "lambda", growth.damping);
  Set(booster_, "min_child_weight", growth.damping / 4);
  Set(booster_, "colsample_bylevel", growth.feature_share);
  std::vector<float> gradient;
  std::vector<float> curvature;
  for (int tree = 0; tree < growth.trees; ++tree) {
    loss(Sums(booster_, matrix), gradient, curvature);
    Must(XGBoosterBoostOneIter(booster_.get(), matrix.get(), gradient.data(), curvature.data(),
                               gradient.size()));
  }
}

}  // namespace hone
