#include <gtest/gtest.h>

#include <random>

#include "base/integers.h"
#include "compiler/ir/graph.h"
#include "compiler/ir/interpreter.h"
#include "compiler/ir/subgraph.h"

namespace hone {
namespace {

TEST(Index, AReshapeAndItsInverseCancel) {
  const Indices axes = AxesOf({6, 10});
  const Shape other = {4, 3, 5};
  const Index position = Flatten(Unflatten(Flatten(axes, {6, 10}), other), other);
  EXPECT_EQ(position.ToString(), "10*i0+i1");
}

TEST(Index, RangesDecideDivisions) {
  const Indices axes = AxesOf({12, 8});
  EXPECT_EQ(((axes[0] * 8 + axes[1]) / 8).ToString(), "i0");
  EXPECT_EQ(((axes[0] * 8 + axes[1]) % 16).ToString(), "i1+8*mod(i0,2)");
  EXPECT_EQ(Min(axes[1], 7), axes[1]);
}

TEST(Index, SimplifyingNeverChangesAValue) {
  std::mt19937_64 random(1);
  const auto below = [&](int64_t limit) { return static_cast<int64_t>(random() % limit); };
  for (int round = 0; round < 3000; ++round) {
    const Shape shape = {1 + below(12), 1 + below(12)};
    const std::vector<int64_t> point = {below(shape[0].value()), below(shape[1].value())};
    Indices indices = AxesOf(shape);
    std::vector<int64_t> values = point;
    for (int step = 0; step < 7; ++step) {
      const size_t other = below(static_cast<int64_t>(indices.size()));
      const int64_t number = 1 + below(8);
      const int64_t factor = below(9) - 2;
      const Index index = indices.back() * factor + indices[other] + (number - 4);
      const int64_t value = values.back() * factor + values[other] + (number - 4);
      const int64_t choice = below(3);
      indices.push_back(choice == 0   ? index / number
                        : choice == 1 ? index % number
                                      : Max(index, number));
      values.push_back(choice == 0   ? FloorDiv(value, number)
                       : choice == 1 ? FloorMod(value, number)
                                     : std::max(value, number));
      const Index& last = indices.back();
      ASSERT_EQ(last.Evaluate(point), values.back()) << last.ToString();
      ASSERT_EQ(last.Substitute(AxesOf(shape)).Evaluate(point), values.back()) << last.ToString();
      ASSERT_LE(last.range().min, values.back());
      ASSERT_GE(last.range().max, values.back());
    }
  }
}

Graph PaddedWindowSums() {
  Graph graph;
  const TensorId x = graph.AddInput("", DType::kFloat32, {3});
  graph.AddReduce({3}, {2}, Reducer::kSum, [&](const Indices& at, const Indices& k) {
    const Index position = at[0] + k[0] - 1;
    return Guard({position}, graph.At(x, {position}), Constant(DType::kFloat32, 0.1));
  });
  return graph;
}

TEST(Interpreter, SumsAGuardedWindow) {
  const Graph graph = PaddedWindowSums();
  const std::vector<float> input = {1, 2, 4};
  const std::vector<float> expected = {1.1F, 3, 6};
  Interpreter interpreter(graph.tensors);
  interpreter.Bind(0, Bytes::Copy(input.data(), 12));
  EXPECT_EQ(interpreter.Evaluate(1)->view(), Bytes::Copy(expected.data(), 12).view());
}

TEST(SubgraphText, ParsesBackToItself) {
  const std::string text = ToText(Subgraph{PaddedWindowSums().tensors});
  EXPECT_EQ(ToText(*ParseSubgraph(text)), text);
}

TEST(SubgraphText, TakesAScatterOfManyUpdatesIntoALargeTensor) {
  Tensor scatter = MapTensor({1 << 30}, IndexValue(0));
  scatter.kind = TensorKind::kScatter;
  scatter.inner_shape = {1 << 30};
  scatter.term = scatter.position = IndexValue(AxesOf(scatter.inner_shape, 1)[0]);
  EXPECT_EQ(ParseSubgraph(ToText(Subgraph{{scatter}})).status(), absl::OkStatus());
}

TEST(SubgraphText, DamageIsRefusedOrStillWellFormed) {
  const std::string text = ToText(Subgraph{PaddedWindowSums().tensors});
  int refused = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    for (const char letter : std::string("09-i[ \n")) {
      std::string damaged = text;
      damaged[at] = letter;
      const absl::StatusOr<Subgraph> parsed = ParseSubgraph(damaged);
      refused += parsed.ok() ? 0 : 1;
      EXPECT_TRUE(!parsed.ok() || ParseSubgraph(ToText(*parsed)).ok()) << damaged;
    }
  }
  EXPECT_GT(refused, text.size());
}

}  // namespace
}  // namespace hone
