#include "compiler/plan/headroom.h"

#include <array>

#include "base/hash.h"
#include "compiler/ir/contraction.h"
#include "compiler/passes/axes.h"

namespace hone {
namespace {

constexpr int kSamples = 4096;
constexpr int kMostPairs = 4;
constexpr int kLargestSum = 128;  // of weights with one sign: 255 times this fits in 16 bits
// Of the sums. A kernel tests a few dozen together, and takes longer for all if one may overflow.
// For single pairs the alternative is as slow as that, so more are allowed.
constexpr double kRareOverflow = 0.005;
constexpr double kRareOverflowOfPair = 0.02;

struct Counts {
  int samples = 0;
  std::array<int, kMostPairs + 1> overflows{};  // by the number of pairs
};

// Each sum takes two neighbours in every four terms.
void Sample(const Graph& graph, const Tensor& stage, const Expr& load, Counts& counts) {
  const Tensor& weights = graph[load->tensor];
  const Index address = AddressOf(load, graph.tensors);
  const Shape extents = stage.IterationShape();
  const int last = static_cast<int>(extents.size()) - 1;
  const int64_t depth = extents[last].range().max;
  const int64_t count = weights.elements();
  std::vector<int64_t> point(extents.size());
  for (int sample = 0; sample < kSamples; ++sample) {
    for (int axis = 0; axis <= last; ++axis) {
      point[axis] = static_cast<int64_t>(MixHash(MixHash(1, sample), axis) %
                                         std::max<int64_t>(extents[axis].range().max, 1));
    }
    const int64_t first =
        point[last] / (4 * kMostPairs) * (4 * kMostPairs) + point[last] % 4 / 2 * 2;
    std::array<int, 2> sums{};  // of the positive weights, and of the negative ones
    for (int term = 0; term < 2 * kMostPairs; ++term) {
      point[last] = first + term / 2 * 4 + term % 2;
      const int64_t at = point[last] < depth ? address.Evaluate(point) : -1;
      const auto weight = static_cast<int8_t>(at >= 0 && at < count ? weights.data.data()[at] : 0);
      sums[weight < 0 ? 1 : 0] += std::abs(weight);
      if (term % 2 == 1 && std::max(sums[0], sums[1]) > kLargestSum)
        ++counts.overflows[term / 2 + 1];
    }
    ++counts.samples;
  }
}

}  // namespace

int HeadroomOf(const Graph& graph, const Group& group) {
  for (const TensorId id : group) {
    const std::optional<Contraction> product = ContractionOf(graph[id], graph.tensors);
    if (!product || !product->has_constant_weight() || IsNibble(product->right().stored) ||
        product->right().stored.type() != DType::kInt8) {
      continue;
    }
    Counts counts;
    for (const Expr& load : LoadsIn(product->right().stored)) {
      if (load.type() == DType::kInt8) Sample(graph, graph[id], load, counts);
    }
    for (int pairs = kMostPairs; pairs > 0; pairs /= 2) {
      const double rare = pairs == 1 ? kRareOverflowOfPair : kRareOverflow;
      if (counts.overflows[pairs] <= rare * counts.samples) return pairs;
    }
  }
  return 0;
}

}  // namespace hone
