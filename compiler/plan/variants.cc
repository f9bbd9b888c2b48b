#include "compiler/plan/variants.h"

#include <algorithm>
#include <cmath>

namespace hone {
namespace {

constexpr size_t kMaxVariants = 6;
constexpr double kLeastRatio = 2;  // between two variants, in some extent

// The distinct extents of its stages that depend on sizes.
Indices RunTimeExtents(const Subgraph& subgraph) {
  Indices extents;
  for (const Tensor& stage : subgraph.tensors) {
    if (!stage.is_stage()) continue;
    for (const Index& extent : stage.IterationShape()) {
      if (!extent.is_constant() && std::ranges::count(extents, extent) == 0) {
        extents.push_back(extent);
      }
    }
  }
  return extents;
}

int64_t AtLeastOne(const Index& extent, const Subgraph& subgraph) {
  return std::max<int64_t>(extent.BindSizes(subgraph.Point()).value(), 1);
}

double LargestRatio(const Indices& extents, const Subgraph& a, const Subgraph& b) {
  double largest = 1;
  for (const Index& extent : extents) {
    const double ratio =
        static_cast<double>(AtLeastOne(extent, a)) / static_cast<double>(AtLeastOne(extent, b));
    // The outermost of several extents counts for less: like a batch, it repeats the same work.
    const double power = extents.size() > 1 && extent == extents.front() ? 0.4 : 1;
    largest = std::max(largest, std::pow(std::max(ratio, 1 / ratio), power));
  }
  return largest;
}

}  // namespace

std::vector<Variant> VariantsOf(const Subgraph& subgraph, const Points& points) {
  const Indices extents = RunTimeExtents(subgraph);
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
      const std::vector<int64_t> sizes = variant.subgraph.Point();
      if (std::ranges::any_of(extents, [&](const Index& e) { return e.AtSizes(sizes) < 1; })) {
        if (!variants.empty()) continue;
        variant.share = 0;
      }
      const auto ratio = [&](const Variant& other) {
        return LargestRatio(extents, variant.subgraph, other.subgraph);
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
  for (const Index& extent : RunTimeExtents(subgraph)) {
    const int64_t tuned = AtLeastOne(extent, subgraph);
    const Index actual = Max(extent, 1);
    distance = distance + Max(actual * kResolution / tuned, Index(tuned * kResolution) / actual);
  }
  return distance;
}

}  // namespace hone
