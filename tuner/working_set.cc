#include "tuner/working_set.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace hone {
namespace {

double SecondsOf(const v1::Trial& trial) { return IsOk(trial) ? trial.seconds() : INFINITY; }

std::vector<bool> WorthKeeping(const std::vector<v1::Trial>& trials, size_t size) {
  std::vector<bool> keep(trials.size());
  double best = INFINITY;
  for (size_t i = 0; i < trials.size(); ++i) {
    keep[i] = SecondsOf(trials[i]) < best || i + size / 2 >= trials.size();
    best = std::min(best, SecondsOf(trials[i]));
  }
  std::vector<size_t> order(trials.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t i) { return std::pair(SecondsOf(trials[i]), i); });
  for (size_t rank = 0; rank < size / 2; ++rank) keep[order[rank]] = true;
  return keep;
}

}  // namespace

bool WorkingSet::Trim(SearchState& state,
                      const std::function<bool(const std::string&)>& is_pinned) {
  if (state.trials.size() <= size_ + size_ / 8) return false;
  const std::vector<bool> keep = WorthKeeping(state.trials, size_);
  std::vector<v1::Trial> trials;
  std::vector<int64_t> places;
  for (size_t i = 0; i < keep.size(); ++i) {
    const std::string& schedule = state.trials[i].schedule();
    if (keep[i] || is_pinned(schedule)) {
      trials.push_back(std::move(state.trials[i]));
      places.push_back(state.places[i]);
    } else {
      dropped_.insert(std::hash<std::string>()(schedule));
    }
  }
  state.trials = std::move(trials);
  state.places = std::move(places);
  return true;
}

}  // namespace hone
