#include "tuner/gaussian_process.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/hash.h"
#include "base/statistics.h"

namespace hone {
namespace {

// Deviations of the logarithm of a time: of the model's errors, by what they are common to, and of
// a timing.
constexpr double kOfSubgraph = 1;
constexpr double kOfMethod = 0.04;
constexpr double kOfStructure = 0.04;
constexpr double kOfStage = 0.09;
constexpr double kOfTiming = 0.02;
// The correlation that is left between two stages that differ in one of their choices.
constexpr std::array kLeftAfter = {0.55, 0.8, 0.7, 0.85, 0.8, 0.8};
constexpr double kLargestError = 0.25;  // an outlier says little about its neighbours

constexpr size_t kFastestTrials = 24;
constexpr size_t kNewestTrials = 24;

size_t MixAll(size_t hash, const std::vector<int64_t>& values) {
  for (const int64_t value : values) hash = MixHash(hash, value);
  return hash;
}

std::vector<const v1::Trial*> TrialsToHeed(const Task& task) {
  std::vector<const v1::Trial*> trials;
  for (const v1::Trial& trial : task.state.trials) {
    if (IsOk(trial)) trials.push_back(&trial);
  }
  if (trials.size() <= kFastestTrials + kNewestTrials) return trials;
  const auto newest = trials.end() - kNewestTrials;
  std::ranges::nth_element(trials.begin(), trials.begin() + kFastestTrials, newest, {},
                           &v1::Trial::seconds);
  trials.erase(trials.begin() + kFastestTrials, newest);
  return trials;
}

// The mean of max(0, x), for a normal x.
double ExpectedExcess(double mean, double variance) {
  const double deviation = std::sqrt(std::max(variance, 1e-8));
  const double z = mean / deviation;
  return mean * std::erfc(-z / std::numbers::sqrt2) / 2 +
         deviation * std::exp(-z * z / 2) * std::numbers::inv_sqrtpi / std::numbers::sqrt2;
}

}  // namespace

GaussianProcess::GaussianProcess(const Task& task, const CostModel& model,
                                 std::span<const Candidate> candidates) {
  for (const Candidate& candidate : candidates) Add(candidate, candidate.score);
  const std::vector<const v1::Trial*> trials = TrialsToHeed(task);
  if (trials.empty()) return;
  std::vector<Candidate> timed;
  timed.reserve(trials.size());
  for (const v1::Trial* trial : trials) {
    timed.push_back(task.measured.at(trial->schedule()).value_or(Candidate()));
  }
  Score(model, timed);
  std::vector<double> errors;
  for (size_t i = 0; i < timed.size(); ++i) {
    Add(timed[i], timed[i].score);
    errors.push_back(std::log(trials[i]->seconds()) - timed[i].score);
  }
  const double scale = Median(errors);
  for (size_t i = 0; i < timed.size(); ++i) {
    Observe(candidates.size() + i, timed[i].score + std::min(errors[i] - scale, kLargestError));
  }
}

void GaussianProcess::Add(const Candidate& candidate, double score) {
  const Schedule& schedule = candidate.schedule;
  Point& point = points_.emplace_back();
  point.method = static_cast<int>(schedule.algorithm);
  point.structure = point.method;
  for (const StageSchedule& stage : schedule.stages) {
    point.structure = MixHash(point.structure, static_cast<int>(stage.placement));
  }
  for (const Features::Stage& row : candidate.features.stages) {
    const StageSchedule& stage = schedule.stages[row.position];
    // The machine model is furthest off about small stages.
    point.stages.push_back(
        {.position = row.position,
         .weight = kOfStage * std::pow(row.share, 0.75),
         .choices = {
             MixAll(MixHash(0, stage.vector_axis), stage.registers),
             MixAll(MixHash(0, stage.tiles_vector_outer ? 1 : 0), stage.tile),
             MixHash(MixHash(0, stage.vector_outer ? 1 : 0), static_cast<int>(stage.packing)),
             MixHash(0, stage.unroll), MixHash(0, stage.reduction_block),
             MixHash(0, stage.prefetch ? 1 : 0)}});
  }
  point.mean = score;
  point.variance = Covariance(point, point);
}

double GaussianProcess::Covariance(const Point& a, const Point& b) {
  double sum = kOfSubgraph * kOfSubgraph;
  if (a.method != b.method) return sum;
  sum += kOfMethod * kOfMethod + (a.structure == b.structure ? kOfStructure * kOfStructure : 0);
  for (const Stage& x : a.stages) {
    const auto y = std::ranges::find(b.stages, x.position, &Stage::position);
    if (y == b.stages.end()) continue;
    double shared = x.weight * y->weight;
    for (size_t i = 0; i < kLeftAfter.size(); ++i) {
      if (x.choices[i] != y->choices[i]) shared *= kLeftAfter[i];
    }
    sum += shared;
  }
  return sum;
}

void GaussianProcess::Observe(size_t point, double log_seconds) {
  std::vector<double> loading(points_.size());
  for (size_t i = 0; i < points_.size(); ++i) loading[i] = Covariance(points_[i], points_[point]);
  for (const std::vector<double>& earlier : loadings_) {
    for (size_t i = 0; i < points_.size(); ++i) loading[i] -= earlier[i] * earlier[point];
  }
  const double deviation = std::sqrt(loading[point] + kOfTiming * kOfTiming);
  const double surprise = (log_seconds - points_[point].mean) / deviation;
  for (size_t i = 0; i < points_.size(); ++i) {
    loading[i] /= deviation;
    points_[i].mean += loading[i] * surprise;
    points_[i].variance -= loading[i] * loading[i];
  }
  points_[point].taken = true;
  loadings_.push_back(std::move(loading));
}

void GaussianProcess::Take(size_t index) { Observe(index, points_[index].mean); }

std::optional<GaussianProcess::Pick> GaussianProcess::Best() const {
  double lead = INFINITY;
  for (const Point& point : points_) {
    if (point.taken || loadings_.empty()) lead = std::min(lead, point.mean);
  }
  std::optional<Pick> best;
  for (size_t i = 0; i < points_.size(); ++i) {
    if (points_[i].taken) continue;
    // Before any timing, the variance is mostly that of the subgraph's own scale.
    const double variance = loadings_.empty() ? kOfTiming * kOfTiming : points_[i].variance;
    const double gain = ExpectedExcess(lead - points_[i].mean, variance);
    if (!best || gain > best->gain) best = {i, gain};
  }
  return best;
}

std::optional<double> ProspectOf(const Task& task, const CostModel& model) {
  constexpr int kTrials = 4;
  if (task.runners_up.empty()) return std::nullopt;
  std::vector<Candidate> candidates = task.runners_up;
  Score(model, candidates);
  GaussianProcess process(task, model, candidates);
  process.Take(0);
  double gain = 0;
  for (int trial = 0; trial < kTrials; ++trial) {
    const std::optional<GaussianProcess::Pick> pick = process.Best();
    if (!pick) break;
    gain += pick->gain;
    process.Take(pick->index);
  }
  return gain / kTrials;
}

}  // namespace hone
