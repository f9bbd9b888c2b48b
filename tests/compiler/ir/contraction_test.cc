#include "compiler/ir/contraction.h"
#include "tests/compiler/support/graphs.h"

#include <gtest/gtest.h>

#include "compiler/ir/graph.h"

namespace hone {
namespace {

constexpr DType kFloat = DType::kFloat32;

// Over the axes [2, 3, 4] and a depth of 5.
std::optional<Contraction> Recognise(Graph& graph, const Graph::InnerBody& term) {
  const TensorId id = AddReduce(graph, {2, 3, 4}, {5}, Reducer::kSum, term);
  return ContractionOf(graph[id], graph.tensors);
}

TEST(Contraction, FindsTheWeightOnEitherSideWithItsAxesAndStorageType) {
  for (const int side : {0, 1}) {
    Graph graph;
    const TensorId x = AddInput(graph, "x", kFloat, {2, 4, 5});
    const TensorId w =
        graph.Add({.kind = TensorKind::kConstant, .type = DType::kFloat16, .shape = {2, 3, 5}});
    const auto product = Recognise(graph, [&](const Indices& at, const Indices& k) {
      const Expr activation = graph.At(x, {at[0], at[2], k[0]});
      const Expr weight = Cast(graph.At(w, {at[0], at[1], k[0]}), kFloat);
      return side == 0 ? weight * activation : activation * weight;
    });
    ASSERT_TRUE(product);
    EXPECT_EQ(product->weight, side);
    EXPECT_TRUE(product->has_constant_weight());
    EXPECT_EQ(product->batch, AxisBit(0));
    EXPECT_EQ(product->columns, AxisBit(1));
    EXPECT_EQ(product->rows, AxisBit(2));
    EXPECT_EQ(product->depth, AxisBit(3));
    EXPECT_EQ(product->right().stored.type(), DType::kFloat16);
    EXPECT_EQ(product->accumulator, kFloat);
  }
}

TEST(Contraction, TwoActivationsHaveNoWeightAndASquareIsNoContraction) {
  Graph graph;
  const TensorId x = AddInput(graph, "x", kFloat, {4, 5});
  const auto of_rows = [&](int first, int second) {
    return Recognise(graph, [&](const Indices& at, const Indices& k) {
      return graph.At(x, {at[first], k[0]}) * graph.At(x, {at[second], k[0]});
    });
  };
  ASSERT_TRUE(of_rows(1, 2));
  EXPECT_FALSE(of_rows(1, 2)->weight);
  EXPECT_EQ(of_rows(1, 2)->rows, AxisBit(1));
  EXPECT_FALSE(of_rows(2, 2));
}

TEST(Contraction, AWeightThatDependsOnSizesIsNotConstant) {
  Graph graph;
  const Index size = AddSize(graph, {"n", {1, 4}});
  const TensorId x = AddInput(graph, "x", kFloat, {3, 5});
  const TensorId w = graph.Add({.kind = TensorKind::kConstant, .shape = {8, 5}});
  const auto product = Recognise(graph, [&](const Indices& at, const Indices& k) {
    return graph.At(x, {at[1], k[0]}) * graph.At(w, {at[2] + size, k[0]});
  });
  ASSERT_TRUE(product);
  EXPECT_EQ(product->weight, 1);
  EXPECT_FALSE(product->has_constant_weight());
}

}  // namespace
}  // namespace hone
