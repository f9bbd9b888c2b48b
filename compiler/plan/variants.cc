#include "compiler/plan/variants.h"

#include <algorithm>
#include <cmath>

namespace hone {
namespace {

constexpr size_t kMaxVariants = 6;
constexpr double kLeastRatio = 2;  // between two variants, in some trait
// Beyond these, a stage only repeats the same cache tiles, and the same register tiles.
constexpr int64_t kManyRows = 128;
constexpr int64_t kLongRow = 16;

void AddDistinct(const Index& index, Indices& all) {
  if (!index.is_constant() && std::ranges::count(all, index) == 0) all.push_back(index);
}

// What the best schedules of its stages depend on, as formulas of sizes that are at least 1: how
// many results there are along run-time axes, the last such extent, and those that are summed over.
Indices TraitsOf(const Subgraph& subgraph) {
  Indices traits;
  for (const Tensor& stage : subgraph.tensors) {
    if (!stage.is_stage()) continue;
    Index rows = 1;
    Index last = 1;
    for (const Index& extent : stage.shape) {
      if (extent.is_constant()) continue;
      last = Max(Min(extent, kManyRows), 1);
      rows = Min(rows * last, kManyRows);
    }
    AddDistinct(rows, traits);
    AddDistinct(Min(last, kLongRow), traits);
    for (const Index& extent : stage.inner_shape) {
      AddDistinct(Max(stage.is_contraction() ? extent : Min(extent, kManyRows), 1), traits);
    }
  }
  return traits;
}

bool HasEmptyStage(const Subgraph& subgraph) {
  const std::vector<int64_t> sizes = subgraph.Point();
  return std::ranges::any_of(subgraph.tensors, [&](const Tensor& stage) {
    return stage.is_stage() && std::ranges::any_of(stage.IterationShape(), [&](const Index& e) {
             return !e.is_constant() && e.AtSizes(sizes) < 1;
           });
  });
}

double LargestRatio(const Indices& traits, const Subgraph& a, const Subgraph& b) {
  double largest = 1;
  for (const Index& trait : traits) {
    const double ratio = static_cast<double>(trait.AtSizes(a.Point())) /
                         static_cast<double>(trait.AtSizes(b.Point()));
    largest = std::max({largest, ratio, 1 / ratio});
  }
  return largest;
}

}  // namespace

std::vector<Variant> VariantsOf(const Subgraph& subgraph, const Points& points) {
  const Indices traits = TraitsOf(subgraph);
  std::vector<Variant> variants;
  for (int round = 0; variants.empty() || variants.size() > kMaxVariants; ++round) {
    variants.clear();
    for (const v1::Plan::Point& point : points) {
      Variant variant{subgraph, point.share()};
      for (SizeUse& size : variant.subgraph.sizes) {
        size.tuned_at = point.sizes(size.id);
        size.packed_at = points.front().sizes(size.id);
      }
      // Nothing can be timed where a stage is empty.
      if (HasEmptyStage(variant.subgraph)) {
        if (!variants.empty()) continue;
        variant.share = 0;
      }
      const auto ratio = [&](const Variant& other) {
        return LargestRatio(traits, variant.subgraph, other.subgraph);
      };
      const auto nearest = std::ranges::min_element(variants, {}, ratio);
      if (nearest != variants.end() && nearest->share == 0) {
        *nearest = std::move(variant);
      } else if (nearest != variants.end() &&
                 ratio(*nearest) < kLeastRatio * std::pow(1.4, round)) {
        nearest->share += variant.share;
      } else {
        variants.push_back(std::move(variant));
      }
    }
  }
  return variants;
}

Index DistanceFromPoint(const Subgraph& subgraph) {
  constexpr int64_t kResolution = 256;
  Index distance = 0;
  for (const Index& actual : TraitsOf(subgraph)) {
    const int64_t tuned = actual.AtSizes(subgraph.Point());
    distance = distance + Max(actual * kResolution / tuned, Index(tuned * kResolution) / actual);
  }
  return distance;
}

}  // namespace hone
