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
constexpr double kRareOverflow = 0.005;
constexpr int kLowZeroPoint = 32;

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

// Whether the bytes were quantised with a low zero point, and so are nearly all below 128.
bool AreMostlySmall(const Graph& graph, const Expr& bytes) {
  if (bytes->op == Op::kGuard) return AreMostlySmall(graph, bytes->operands[0]);
  if (bytes->op == Op::kLoad) {
    const Tensor& source = graph[bytes->tensor];
    return source.is_regular() && AreMostlySmall(graph, source.value);
  }
  if (bytes->op != Op::kQuantize) return false;
  const Expr& zero = bytes->operands[1];
  if (zero->op == Op::kConstant) return zero->constant.AsInteger() < kLowZeroPoint;
  return zero->op == Op::kLoad && graph[zero->tensor].kind == TensorKind::kConstant &&
         static_cast<uint8_t>(graph[zero->tensor].data.data()[0]) < kLowZeroPoint;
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
      if (counts.overflows[pairs] <= kRareOverflow * counts.samples) return pairs;
    }
    if (AreMostlySmall(graph, product->left().stored)) return 1;
  }
  return 0;
}

}  // namespace hone
