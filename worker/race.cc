#include "worker/race.h"

#include <algorithm>
#include <cmath>

#include "base/statistics.h"

namespace hone {
namespace {

constexpr double kShortestSample = 200e-6;  // shorter runs are repeated
constexpr double kSeriesSeconds = 0.02;     // spent on one kernel, so short ones get more rounds
constexpr double kSmallestError = 0.002;
// A lead too small to prove in the usual pairs gets more. On a heavy kernel it is worth the most.
constexpr double kSmallLead = 0.995;
constexpr size_t kMostPairs = 49;
constexpr double kLongestProofSeconds = 0.8;

class Timer {
 public:
  explicit Timer(const std::function<Sample(int)>& run) : run_(run) {
    const double seconds = Undisturbed(0);
    repeats_ = static_cast<int>(std::clamp(kShortestSample / seconds, 1.0, 9.0));
    baseline_.push_back(seconds);
  }

  double Seconds(int kernel) {
    std::vector<double> runs(repeats_);
    for (double& seconds : runs) seconds = Undisturbed(kernel);
    const double seconds = Median(runs);
    if (kernel == 0) baseline_.push_back(seconds);
    return seconds;
  }

  int Rounds(int least, int most) const {
    const double affordable = kSeriesSeconds / (BaselineSeconds() * repeats_);
    return static_cast<int>(std::clamp<double>(affordable, least, most));
  }

  double BaselineSeconds() const { return Median(baseline_); }

  // A neighbour on the same core shows as waiting; one on the same cache or host only as spread.
  bool Noisy() const {
    const double spread = Quantile(baseline_, 0.75) - Quantile(baseline_, 0.25);
    return disturbed_ > 1 + runs_ / 8 ||
           (baseline_.size() >= 5 && spread > 0.25 * BaselineSeconds() + 20e-6);
  }

 private:
  double Undisturbed(int kernel) {
    const Sample first = run_(kernel);
    ++runs_;
    if (!first.disturbed) return first.seconds;
    ++disturbed_;
    return std::min(first.seconds, run_(kernel).seconds);
  }

  const std::function<Sample(int)>& run_;
  int repeats_ = 1;
  std::vector<double> baseline_;
  int runs_ = 0;
  int disturbed_ = 0;
};

// The best candidate's time over the baseline's, and at least 1 unless the gain is significant. It
// takes fresh runs, since the runs that picked the best of many are biased in its favour.
double Confirm(Timer& timer, int best) {
  const int most = timer.Rounds(9, 31);
  std::vector<double> ratios;
  for (;;) {
    const bool baseline_first = ratios.size() % 2 == 0;
    const double first = timer.Seconds(baseline_first ? 0 : best);
    const double second = timer.Seconds(baseline_first ? best : 0);
    ratios.push_back(baseline_first ? second / first : first / second);
    if (ratios.size() < 3) continue;
    const double ratio = Median(ratios);
    const double error = std::max(ErrorOfMedian(ratios), kSmallestError);
    // Two standard errors, and a margin for few samples, which understate their spread.
    const double margin = 2 * error + 0.25 / static_cast<double>(ratios.size() * ratios.size());
    if (ratio + margin < 1) return ratio;
    const double spent = static_cast<double>(ratios.size()) * (first + second);
    const bool is_promising =
        ratio < kSmallLead && ratios.size() < kMostPairs && spent < kLongestProofSeconds;
    if (ratio - error > 1 || (ratios.size() >= most && !is_promising)) return std::max(ratio, 1.0);
  }
}

}  // namespace

RaceResult Race(const std::vector<double>& first_seconds, const std::function<Sample(int)>& run) {
  Timer timer(run);
  const int kernels = static_cast<int>(first_seconds.size());
  std::vector<double> ratio(kernels, 1);
  std::vector<int> running;
  for (int candidate = 1; candidate < kernels; ++candidate) {
    ratio[candidate] = first_seconds[candidate] / timer.BaselineSeconds();
    if (first_seconds[candidate] < 3 * timer.BaselineSeconds() + 0.02) running.push_back(candidate);
  }

  std::vector<std::vector<double>> ratios(kernels);
  const int rounds = timer.Rounds(3, 9);
  for (int round = 1; round <= rounds && (!running.empty() || round <= 2); ++round) {
    const double baseline = timer.Seconds(0);
    for (const int candidate : running) {
      ratios[candidate].push_back(timer.Seconds(candidate) / baseline);
      // Noise adds time, so of two samples the lower is the likelier.
      ratio[candidate] =
          round == 2 ? std::ranges::min(ratios[candidate]) : Median(ratios[candidate]);
    }
    // The cut tightens as samples add up: 40% behind the best after one round, 14% after two.
    const double limit = std::ranges::min(ratio) * (1 + 0.4 / std::pow(round, 1.5));
    std::erase_if(running, [&](int candidate) { return ratio[candidate] > limit; });
    std::ranges::reverse(running);
  }

  const int best = static_cast<int>(std::ranges::min_element(ratio) - ratio.begin());
  if (best != 0) {
    const double confirmed = Confirm(timer, best);
    // No unconfirmed candidate may rank above the best, or above the baseline if the best failed.
    for (int candidate = 1; candidate < kernels; ++candidate) {
      ratio[candidate] = std::max(ratio[candidate], std::min(confirmed * 1.001, 1.001));
    }
    ratio[best] = confirmed;
  }
  RaceResult result{.noisy = timer.Noisy()};
  for (const double value : ratio) result.seconds.push_back(value * timer.BaselineSeconds());
  return result;
}

}  // namespace hone
