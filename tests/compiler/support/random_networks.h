#pragma once

#include <gtest/gtest.h>

#include "tests/compiler/support/network.h"

namespace hone {

// Small seeded graphs with awkward sizes, for the fixtures of tests.
class RandomNetworks {
 public:
  // Each adds to a network, and gives its outputs.
  std::vector<TensorId> Convolution(Network& net);
  std::vector<TensorId> Pooling(Network& net);
  std::vector<TensorId> MatrixProduct(Network& net);
  std::vector<TensorId> SiblingProducts(Network& net);
  std::vector<TensorId> Attention(Network& net);
  std::vector<TensorId> Expressions(Network& net);

 protected:
  explicit RandomNetworks(bool has_ranges) : has_ranges_(has_ranges) {}

  int64_t Any(std::initializer_list<int64_t> values) {
    return values.begin()[random_() % values.size()];
  }
  int Below(int64_t limit) { return static_cast<int>(random_() % limit); }

  // One of the values, or a size that is tuned at it and runs from `least` to past them all.
  Index Extent(Network& net, int64_t least, std::initializer_list<int64_t> values) {
    const int64_t value = Any(values);
    return has_ranges_ ? net.Size({least, std::max(values) + 6}, value) : value;
  }

  // Both ends of the ranges, and some values between.
  std::vector<std::vector<int64_t>> SizesToTry(const Graph& graph) {
    std::vector<std::vector<int64_t>> all(graph.sizes.empty() ? 1 : 5);
    for (const NamedSize& size : graph.sizes) {
      all[0].push_back(size.range.min);
      all[1].push_back(size.range.max);
      for (size_t i = 2; i < all.size(); ++i) {
        all[i].push_back(size.range.min + Below(size.range.max - size.range.min + 1));
      }
    }
    return all;
  }

  // --gtest_repeat with --gtest_shuffle tries other seeds.
  void ForEachSeed(int count, const std::function<void(Network&)>& test) {
    if (has_ranges_) count = (count + 1) / 2;  // Each runs at several sizes.
    const int first =
        GTEST_FLAG_GET(shuffle) ? testing::UnitTest::GetInstance()->random_seed() * 100 : 0;
    for (int seed = first; seed < first + count && !testing::Test::HasFailure(); ++seed) {
      SCOPED_TRACE("seed " + std::to_string(seed));
      random_.seed(seed);
      Network network(seed);
      test(network);
    }
  }

  std::mt19937_64 random_;

 private:
  bool has_ranges_;
};

}  // namespace hone
