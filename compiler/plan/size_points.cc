#include "compiler/plan/size_points.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <iterator>
#include <map>

#include "absl/strings/str_cat.h"
#include "compiler/plan/point_solver.h"

namespace hone {
namespace {

constexpr size_t kMaxTypicalPoints = 16;
// The share of the work that the rest of the ranges get, once typical sizes are given.
constexpr double kUntypicalShare = 0.1;
// A middling request, when nothing says how large open sizes get: tens of milliseconds of
// arithmetic, or a picture's worth of input.
constexpr double kMiddlingWork = 3e9;
constexpr int64_t kMiddlingInput = 1 << 20;
constexpr int64_t kLeastMiddle = 16;
constexpr double kChunkWork = 2e6;
constexpr int64_t kLeastChunk = 256;
constexpr int64_t kOpenBatch = 8;
constexpr int64_t kRowsOfTable = 512;       // a large batch for trees
constexpr int64_t kModestTensor = 1 << 22;  // elements

using Levels = std::array<int64_t, 3>;  // low, middle and high

// In equal ratios. Sizes below the low one run much like it.
Levels LevelsOf(Range range) {
  const int64_t low = std::max({range.min, int64_t{1}, std::min<int64_t>(range.max / 32, 20)});
  const double middle = std::sqrt(static_cast<double>(low) * static_cast<double>(range.max));
  return {low, std::llround(middle), range.max};
}

v1::Plan::Point PointOf(const SizeValues& values, double share) {
  v1::Plan::Point point;
  point.mutable_sizes()->Assign(values.begin(), values.end());
  point.set_share(share);
  return point;
}

class PointChooser {
 public:
  explicit PointChooser(const Graph& graph)
      : graph_(graph), solver_(graph, 0), is_batch_(graph.sizes.size()) {
    for (const Port& input : graph.inputs) {
      const Shape& shape = graph[input.tensor].shape;
      if (shape.empty()) continue;
      shape[0].ForEachAtom([&](const Atom& atom) {
        if (atom.kind == Atom::Kind::kSize) is_batch_[atom.id] = true;
      });
    }
    ChooseLevels();
  }

  absl::StatusOr<std::vector<Points>> Run() const {
    const std::vector<SizeValues> typical = Mend(Typical());
    std::vector<SizeValues> spread = Mend(Spread());
    std::erase_if(spread, [&](const auto& other) { return std::ranges::count(typical, other); });
    if (typical.empty() && spread.empty()) {
      return absl::InvalidArgumentError(absl::StrCat(
          "found no sizes in the ranges that the model takes: ",
          solver_.Unmet(Spread()[0])[0]->message,
          "\ngive a real request with --samples, or name sizes with --typical NAME=VALUE"));
    }
    Points points;
    double typical_work = 0;
    for (const SizeValues& values : typical) {
      points.push_back(PointOf(values, 1));
      typical_work += Work(values);
    }
    // A gain of one percent is worth the same at each of these.
    const double work_of_each = kUntypicalShare * std::max(typical_work, 1.0) /
                                static_cast<double>(std::max<size_t>(spread.size(), 1));
    for (const SizeValues& values : spread)
      points.push_back(PointOf(values, work_of_each / Work(values)));
    double total = 0;
    for (const v1::Plan::Point& point : points) total += point.share();
    for (v1::Plan::Point& point : points) point.set_share(point.share() / total);

    std::vector<Points> by_block = Followed(points, false);
    const std::vector<Points> generous = Followed(Generous(points.front()), true);
    for (BlockId id = 1; id < graph_.blocks.size(); ++id) {
      std::ranges::copy(generous[id], std::back_inserter(by_block[id]));
      if (by_block[id].empty()) {
        by_block[id].emplace_back(by_block[graph_.blocks[id].dominator].front()).set_share(0);
      }
    }
    return by_block;
  }

 private:
  bool IsOpenInput(size_t id) const {
    const NamedSize& size = graph_.sizes[id];
    return size.block == 0 && !size.name.empty() && IsOpen(size.range);
  }

  // Open sizes other than batches grow together until a request is middling.
  void ChooseLevels() {
    const bool has_trees =
        std::ranges::count(graph_.tensors, TensorKind::kForest, &Tensor::kind) > 0;
    const int64_t large_batch = has_trees ? kRowsOfTable : kOpenBatch;
    int growing = 0;
    for (size_t id = 0; id < graph_.sizes.size(); ++id) {
      const Range range = graph_.sizes[id].range;
      const int64_t least = std::max<int64_t>(range.min, 1);
      levels_.push_back(IsOpen(range) ? Levels{least, least * kOpenBatch, least * large_batch}
                                      : LevelsOf(range));
      growing += IsOpenInput(id) && !is_batch_[id] ? 1 : 0;
    }
    const auto set_middle = [&](int64_t middle) {
      const int64_t ratio = growing > 1 ? 2 : 4;
      for (size_t id = 0; id < levels_.size(); ++id) {
        if (!IsOpenInput(id) || is_batch_[id]) continue;
        const int64_t value = std::max(middle, graph_.sizes[id].range.min);
        const int64_t low = std::max(value / ratio / 2, graph_.sizes[id].range.min);
        levels_[id] = {low, value, std::min(value * ratio, kOpenSize)};
      }
    };
    int64_t middle = kLeastMiddle;
    for (; growing > 0 && middle < kMiddlingInput; middle *= 2) {
      set_middle(2 * middle);
      if (IsBeyondMiddling(AtLevels(0, 1))) break;
    }
    set_middle(middle);
  }

  bool IsBeyondMiddling(const SizeValues& values) const {
    return Work(values) > kMiddlingWork ||
           std::ranges::any_of(graph_.inputs, [&](const Port& input) {
             return ElementCount(graph_[input.tensor].shape).AtSizes(values) > kMiddlingInput;
           });
  }

  SizeValues AtLevels(int of_batch, int of_others) const {
    SizeValues values;
    for (const Levels& levels : levels_) {
      values.push_back(levels[is_batch_[values.size()] ? of_batch : of_others]);
    }
    solver_.Guess(values, 1);
    return values;
  }

  // For a state that grows, as a decoder's cache does by its new tokens. Empty without one.
  std::vector<SizeValues> PromptsAndSteps() const {
    const auto grows = [](const State& state) { return state.input.shape != state.next_shape; };
    const auto state = std::ranges::find_if(graph_.states, grows);
    if (state == graph_.states.end()) return {};
    struct Request {
      int batch_level;
      int64_t kept;
      int64_t added;
    };
    std::vector<SizeValues> all;
    for (const Request request : {Request{0, 0, 192}, Request{0, 256, 1}, Request{0, 1536, 1},
                                  Request{0, 768, 192}, Request{0, 256, 8}, Request{1, 256, 1}}) {
      SizeValues& values = all.emplace_back(AtLevels(request.batch_level, 1));
      const auto set = [&](const Index& extent, int64_t value) {
        extent.ForEachAtom([&](const Atom& atom) {
          if (atom.kind != Atom::Kind::kSize || graph_.sizes[atom.id].block > 0) return;
          values[atom.id] = std::clamp(value, atom.range.min, atom.range.max);
        });
      };
      for (int axis = 0; axis < state->next_shape.size(); ++axis) {
        const Index& kept = state->input.shape[axis];
        if (kept == state->next_shape[axis]) continue;
        set(state->next_shape[axis], request.added);
        set(kept, request.kept);
      }
      // A mask covers them both, though the graph may only show that it is long enough.
      for (size_t id = 0; id < values.size(); ++id) {
        SizeValues longer = values;
        longer[id] = std::min(request.kept + request.added, graph_.sizes[id].range.max);
        if (longer[id] > values[id] && graph_.sizes[id].block == 0 &&
            solver_.Unmet(longer).size() < solver_.Unmet(values).size()) {
          values = longer;
        }
      }
      solver_.Guess(values, 1);
    }
    return all;
  }

  // Large batches of large inputs are slow to measure, and run like many small batches.
  std::vector<SizeValues> Spread() const {
    if (std::vector<SizeValues> all = PromptsAndSteps(); !all.empty()) return all;
    std::vector<SizeValues> all = {AtLevels(0, 1), AtLevels(0, 0), AtLevels(0, 2), AtLevels(1, 0),
                                   AtLevels(2, 0)};
    // A light model's low point is still far larger than the chunks that it may be streamed in.
    SizeValues chunk = AtLevels(0, 0);
    for (bool may_shrink = true; may_shrink && Work(chunk) > kChunkWork;) {
      may_shrink = false;
      for (size_t id = 0; id < chunk.size(); ++id) {
        if (!IsOpenInput(id) || chunk[id] / 2 < std::max(kLeastChunk, graph_.sizes[id].range.min))
          continue;
        chunk[id] /= 2;
        may_shrink = true;
      }
      solver_.Guess(chunk, 1);
    }
    all.push_back(chunk);
    // A size that may be 0 is a cache of earlier steps, which mostly come one at a time.
    SizeValues step = AtLevels(0, 1);
    bool has_cache = false;
    for (size_t id = 0; id < step.size(); ++id) {
      if (!IsOpenInput(id)) continue;
      const int64_t least = graph_.sizes[id].range.min;
      has_cache = has_cache || least == 0;
      if (least > 0) step[id] = least;
    }
    solver_.Guess(step, 1);
    if (has_cache) all.push_back(step);
    return all;
  }

  // The samples, or else every combination of the typical values. That of median work is first.
  std::vector<SizeValues> Typical() const {
    std::vector<SizeValues> all = graph_.samples;
    bool any = !all.empty();
    if (!any) all = {AtLevels(0, 1)};
    for (size_t id = 0; id < graph_.sizes.size(); ++id) {
      if (graph_.sizes[id].typical.empty()) continue;
      any = true;
      std::vector<SizeValues> longer;
      for (const SizeValues& values : all) {
        for (const int64_t value : graph_.sizes[id].typical)
          longer.emplace_back(values)[id] = value;
      }
      all = EvenlySpaced(longer);
    }
    if (!any) return {};
    std::map<SizeValues, double> work;
    for (SizeValues& values : all) {
      for (int64_t& value : values) value = std::max<int64_t>(value, 1);
      solver_.Guess(values, 1);
      if (!work.contains(values)) work[values] = Work(values);
    }
    std::ranges::sort(all, {},
                      [&](const SizeValues& values) { return std::pair{work.at(values), values}; });
    all = EvenlySpaced(all);
    std::swap(all.front(), all[all.size() / 2]);
    return all;
  }

  static std::vector<SizeValues> EvenlySpaced(const std::vector<SizeValues>& all) {
    std::vector<SizeValues> kept(std::min(all.size(), kMaxTypicalPoints));
    for (size_t i = 0; i < kept.size(); ++i) kept[i] = all[i * all.size() / kept.size()];
    return kept;
  }

  double Work(const SizeValues& values) const {
    double work = 1;
    for (const Tensor& tensor : graph_.tensors) {
      if (!tensor.is_stage()) continue;
      const auto points = [&](const Shape& shape) {
        double product = 1;
        for (const Index& extent : shape) {
          product *= static_cast<double>(std::max<int64_t>(extent.AtSizes(values), 0));
        }
        return product;
      };
      if (tensor.kind == TensorKind::kForest) {
        work += points(tensor.shape) * points({tensor.inner_shape[1], tensor.inner_shape[2]});
        continue;
      }
      work += tensor.is_regular() ? points(tensor.shape) * points(tensor.inner_shape)
                                  : points(tensor.shape) + points(tensor.inner_shape);
    }
    return work;
  }

  // Points nearby that meet the requirements, once each.
  std::vector<SizeValues> Mend(const std::vector<SizeValues>& all) const {
    std::vector<SizeValues> mended;
    for (const SizeValues& values : all) {
      std::optional<SizeValues> near = solver_.Mend(values, Floor());
      if (!near) continue;
      solver_.Guess(*near, 1);
      if (std::ranges::count(mended, *near) == 0) mended.push_back(*std::move(near));
    }
    return mended;
  }

  SizeValues Floor() const {
    SizeValues floor = AtLevels(0, 0);
    for (size_t id = 0; id < floor.size(); ++id) {
      if (IsOpenInput(id)) floor[id] = std::max<int64_t>(graph_.sizes[id].range.min, 1);
    }
    return floor;
  }

  int64_t LargestTensor(const SizeValues& values) const {
    int64_t largest = 0;
    for (const Tensor& tensor : graph_.tensors) {
      largest = std::max(largest, ElementCount(tensor.shape).AtSizes(values));
    }
    return largest;
  }

  // A guess at what data decide may be far too low, as at a detector's number of boxes. This is the
  // main point with higher ones, unless they would take too much memory to tune.
  Points Generous(const v1::Plan::Point& main) const {
    const SizeValues likely(main.sizes().begin(), main.sizes().end());
    SizeValues values = likely;
    solver_.Guess(values, 1, /*is_generous=*/true);
    if (values == likely ||
        LargestTensor(values) / 4 > std::max(LargestTensor(likely), kModestTensor)) {
      return {};
    }
    return {PointOf(values, main.share() * std::min(Work(likely) / Work(values), 1.0) / 2)};
  }

  // By block, those of the points that can reach it.
  std::vector<Points> Followed(const Points& points, bool is_generous) const {
    std::vector<Points> by_block = {points};
    for (BlockId id = 1; id < graph_.blocks.size(); ++id) {
      by_block.push_back(Continued(by_block[graph_.blocks[id].dominator], id, is_generous));
    }
    return by_block;
  }

  // The points of a block, from those of its dominator.
  Points Continued(const Points& earlier, BlockId id, bool is_generous) const {
    const Block& block = graph_.blocks[id];
    const PointSolver solver(graph_, id);
    Points points;
    for (const v1::Plan::Point& point : earlier) {
      std::optional<SizeValues> values =
          solver.Mend({point.sizes().begin(), point.sizes().end()}, Floor());
      if (!values) continue;
      solver.Guess(*values, id + 1, is_generous);
      double runs = block.body == id ? 0.5 : 1;
      if (block.trips)
        runs = static_cast<double>(std::max<int64_t>(block.trips->AtSizes(*values), 1));
      points.push_back(PointOf(*values, point.share() * runs));
    }
    return points;
  }

  const Graph& graph_;
  PointSolver solver_;          // for the first block
  std::vector<bool> is_batch_;  // by size: whether it is the first extent of an input
  std::vector<Levels> levels_;  // by size
};

}  // namespace

absl::StatusOr<std::vector<Points>> ChoosePoints(const Graph& graph) {
  if (graph.sizes.empty()) return std::vector<Points>(graph.blocks.size());
  return PointChooser(graph).Run();
}

}  // namespace hone
