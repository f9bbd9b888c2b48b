#include "compiler/plan/size_points.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <numeric>
#include <optional>

#include "absl/strings/str_cat.h"

namespace hone {
namespace {

constexpr size_t kMaxTypicalPoints = 16;
constexpr int64_t kMaxNudge = 2048;
constexpr int kMaxHalvings = 6;
// The share of the work that the rest of the ranges get, once typical sizes are given.
constexpr double kUntypicalShare = 0.1;

using Values = std::vector<int64_t>;  // by size

// Low, middle and high, in equal ratios. Sizes below the low one run much like it.
std::array<int64_t, 3> Levels(Range range) {
  const int64_t low = std::max({range.min, int64_t{1}, std::min<int64_t>(range.max / 32, 20)});
  const double middle = std::sqrt(static_cast<double>(low) * static_cast<double>(range.max));
  return {low, std::llround(middle), range.max};
}

class PointChooser {
 public:
  explicit PointChooser(const Graph& graph) : graph_(graph), is_batch_(graph.sizes.size()) {
    for (const Port& input : graph.inputs) {
      const Shape& shape = graph[input.tensor].shape;
      if (shape.empty()) continue;
      shape[0].ForEachAtom([&](const Atom& atom) {
        if (atom.kind == Atom::Kind::kSize) is_batch_[atom.id] = true;
      });
    }
  }

  absl::StatusOr<Points> Run() const {
    const std::vector<Values> typical = Mend(Typical());
    std::vector<Values> spread = Mend(Spread());
    std::erase_if(spread, [&](const Values& other) { return std::ranges::count(typical, other); });
    if (typical.empty() && spread.empty()) {
      return absl::InvalidArgumentError(absl::StrCat(
          "found no sizes in the ranges that the model takes: ", Unmet(Spread()[0])[0]->message,
          "\nname some with --typical NAME=VALUE, or change the ranges"));
    }
    Points points;
    double total = 0;
    const auto add = [&](const Values& values, double share) {
      points.emplace_back().mutable_sizes()->Assign(values.begin(), values.end());
      points.back().set_share(share);
      total += share;
    };
    double typical_work = 0;
    for (const Values& values : typical) {
      add(values, 1);
      typical_work += Work(values);
    }
    // A gain of one percent is worth the same at each of these.
    const double work_of_each = kUntypicalShare * std::max(typical_work, 1.0) /
                                static_cast<double>(std::max<size_t>(spread.size(), 1));
    for (const Values& values : spread) add(values, work_of_each / Work(values));
    for (v1::Plan::Point& point : points) point.set_share(point.share() / total);
    return points;
  }

 private:
  Values AtLevels(int of_batch, int of_others) const {
    Values values;
    for (const NamedSize& size : graph_.sizes) {
      values.push_back(Levels(size.range)[is_batch_[values.size()] ? of_batch : of_others]);
    }
    return values;
  }

  // Large batches of large inputs are slow to measure, and run like many small batches.
  std::vector<Values> Spread() const {
    return {AtLevels(0, 1), AtLevels(0, 0), AtLevels(0, 2), AtLevels(1, 0), AtLevels(2, 0)};
  }

  // Every combination, with that of median work first.
  std::vector<Values> Typical() const {
    std::vector<Values> all = {AtLevels(0, 1)};
    bool any = false;
    for (size_t id = 0; id < graph_.sizes.size(); ++id) {
      if (graph_.sizes[id].typical.empty()) continue;
      any = true;
      std::vector<Values> longer;
      for (const Values& values : all) {
        for (const int64_t value : graph_.sizes[id].typical) {
          longer.emplace_back(values)[id] = std::max<int64_t>(value, 1);
        }
      }
      const size_t kept = std::min(longer.size(), kMaxTypicalPoints);
      all.resize(kept);
      for (size_t i = 0; i < kept; ++i) all[i] = longer[i * longer.size() / kept];
    }
    if (!any) return {};
    std::map<Values, double> work;
    for (const Values& values : all) work[values] = Work(values);
    std::ranges::sort(all, {},
                      [&](const Values& values) { return std::pair{work.at(values), values}; });
    std::swap(all.front(), all[all.size() / 2]);
    return all;
  }

  double Work(const Values& values) const {
    double work = 1;
    for (const Tensor& tensor : graph_.tensors) {
      if (!tensor.is_stage()) continue;
      work += static_cast<double>(MostElements(BindSizes(tensor.IterationShape(), values)));
    }
    return work;
  }

  std::vector<const Requirement*> Unmet(const Values& values) const {
    std::vector<const Requirement*> unmet;
    for (const Requirement& requirement : graph_.requirements) {
      if (requirement.condition.BindSizes(values).value() < 0) unmet.push_back(&requirement);
    }
    return unmet;
  }

  // Moves one size to the nearest value that leaves the fewest requirements unmet.
  void Nudge(Values& values, size_t id) const {
    const Range range = graph_.sizes[id].range;
    const int64_t start = values[id];
    int64_t best = start;
    size_t fewest = Unmet(values).size();
    for (int64_t step = 1; fewest > 0 && step <= 2 * kMaxNudge; ++step) {
      values[id] = start + (step % 2 == 0 ? step / 2 : -(step + 1) / 2);
      if (values[id] < std::max<int64_t>(range.min, 1) || values[id] > range.max) continue;
      if (const size_t unmet = Unmet(values).size(); unmet < fewest) {
        fewest = unmet;
        best = values[id];
      }
    }
    values[id] = best;
  }

  // Sizes that the user named move last.
  void NudgeAll(Values& values) const {
    for (const bool named : {false, true, false}) {
      for (size_t id = values.size(); id-- > 0;) {
        if (graph_.sizes[id].typical.empty() != named) Nudge(values, id);
      }
    }
  }

  // Points nearby that meet the requirements, once each.
  std::vector<Values> Mend(std::vector<Values> all) const {
    std::vector<Values> mended;
    for (Values& values : all) {
      NudgeAll(values);
      // If moving single sizes does not meet the requirements, try smaller ones, which differ less.
      for (int attempt = 0; attempt < kMaxHalvings && !Unmet(values).empty(); ++attempt) {
        for (size_t id = 0; id < values.size(); ++id) {
          values[id] = std::midpoint(values[id], Levels(graph_.sizes[id].range)[0]);
        }
        NudgeAll(values);
      }
      if (Unmet(values).empty() && std::ranges::count(mended, values) == 0) {
        mended.push_back(values);
      }
    }
    return mended;
  }

  const Graph& graph_;
  std::vector<bool> is_batch_;  // by size: whether it is the first extent of an input
};

}  // namespace

absl::StatusOr<Points> ChoosePoints(const Graph& graph) {
  return graph.sizes.empty() ? Points() : PointChooser(graph).Run();
}

}  // namespace hone
