#include <gtest/gtest.h>

#include <random>

#include "base/integers.h"
#include "compiler/ir/graph.h"
#include "compiler/ir/interpreter.h"
#include "compiler/ir/subgraph.h"
#include "tests/compiler/support/graphs.h"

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

TEST(Index, AReshapeOfRunTimeExtentsLeavesNoDivision) {
  const Index batch = Index::Size(0, {1, 8});
  const Index length = Index::Size(1, {0, 9}) + Index::Size(2, {1, 5});
  const Shape heads = {batch, length, 3, 4};
  const Indices rows = Unflatten(Flatten(AxesOf(heads), heads), {batch, length, 12});
  EXPECT_EQ(ToString(rows), "[i0,i1,4*i2+i3]");
  const Shape merged = {batch * length, 12};
  EXPECT_EQ(Flatten(Unflatten(Flatten(AxesOf(merged), merged), heads), heads).ToString(),
            "12*i0+i1");
  EXPECT_EQ(ElementCount(heads) / (length * 4), batch * 3);
}

TEST(Index, SimplifyingWithSizesNeverChangesAValue) {
  std::mt19937_64 random(2);
  const auto below = [&](int64_t limit) { return static_cast<int64_t>(random() % limit); };
  const Index n = Index::Size(0, {0, 6});
  const Index m = Index::Size(1, {1, 5});
  const Indices extents = {n, m, n + m, n + 1, n * m, m * 3, (n + 1) / 2, 2, 4};
  const auto any_extent = [&] { return extents[below(std::ssize(extents))]; };
  for (int round = 0; round < 3000; ++round) {
    const std::vector<int64_t> sizes = {1 + below(6), 1 + below(5)};
    const Shape shape = {any_extent(), any_extent(), any_extent()};
    std::vector<int64_t> point;
    for (const Index& extent : BindSizes(shape, sizes)) point.push_back(below(extent.value()));
    const auto at_point = [&](const Index& index) {
      return index.BindSizes(sizes).Evaluate(point);
    };
    Index index = Flatten(AxesOf(shape), shape);
    for (int step = 0; step < 3; ++step) {
      const Index divisor = below(2) == 0 ? any_extent() : shape[2] * (1 + below(3));
      if (below(3) == 0) index = index * (below(4) - 1) + any_extent() - below(3);
      ASSERT_EQ(at_point(index / divisor), FloorDiv(at_point(index), at_point(divisor)));
      ASSERT_EQ(at_point(index % divisor), FloorMod(at_point(index), at_point(divisor)));
      index = below(2) == 0 ? index / divisor : index % divisor;
      ASSERT_LE(at_point(index.Least()), at_point(index)) << index.ToString();
      ASSERT_GE(at_point(index.Greatest()), at_point(index)) << index.ToString();
    }
  }
}

Graph PaddedWindowSums() {
  Graph graph;
  const TensorId x = AddInput(graph, "", DType::kFloat32, {3});
  AddReduce(graph, {3}, {2}, Reducer::kSum, [&](const Indices& at, const Indices& k) {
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

TEST(SubgraphText, KeepsRunTimeSizes) {
  const std::string text = R"(hone-subgraph 2
n1 size 0 to 9 tuned 2 packed 4
t0 input float32 [3*n1]
t1 map float32 [3,n1]
 e0 load t0 [mul(i0,n1)]
 value e0
)";
  const Subgraph subgraph = *ParseSubgraph(text);
  EXPECT_EQ(ToText(subgraph), text);
  EXPECT_EQ(Describe(subgraph), "copy 3x~2");
  EXPECT_EQ(Specialize(subgraph).result().value->indices[0].ToString(), "2*i0");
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
