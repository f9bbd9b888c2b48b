#include "compiler/onnx/ops/operators.h"

namespace hone::onnx {
namespace {

// Gaussian elimination with partial pivoting, unrolled. Each step moves what is left to the top
// left corner. The matrix shrinks only once a third of it is padding, so that steps share kernels.
Array Det(const Node& node) {
  Array matrix = node.Input(0, Types::kFloats);
  RequireRank(matrix, 2, kMaxRank, "the input");
  const int rows = matrix.rank() - 2;
  const Shape batch = Part(matrix.shape, 0, rows);
  const int64_t order = Fixed(node.sizes().Agree(matrix.shape[rows], matrix.shape[rows + 1],
                                                 "the matrices ", matrix.shape, " are not square"));
  Builder& builder = node.builder();
  const Expr zero = Constant(matrix.type, 0);
  Array product = Filled(builder, batch, Like(zero, 1));
  for (int64_t left = order - 1; left >= 0; --left) {
    const Array pivots =
        PositionOfBest(Each(Pick(matrix, rows + 1, 0), Abs), {rows}, Reducer::kMax, Reducer::kMin);
    const auto pivot_row = [&](const Indices& i) { return pivots(Chain({Part(i, 0, rows), {0}})); };
    const auto in_pivot_row = [&](const Indices& i, const Index& column) {
      return matrix.Gathered(Chain({Part(i, 0, rows), {0, column}}), {rows}, {pivot_row(i)});
    };
    product = builder.Map(batch, [&](const Indices& i) {
      const Expr pivot = in_pivot_row(i, 0);
      return product(i) * Select(Equal(pivot_row(i), IndexValue(0)), pivot, -pivot);
    });
    if (left == 0) break;
    const int64_t size = Fixed(matrix.shape.back());
    const Array rest = builder.Map(Chain({batch, {size - 1, size - 1}}), [&](const Indices& i) {
      // The first row takes the place of the pivot's.
      const auto swapped = [&](const Index& column) {
        return Select(Equal(pivot_row(i), IndexValue(i[rows] + 1)),
                      matrix(Chain({Part(i, 0, rows), {0, column}})),
                      matrix(Chain({Part(i, 0, rows), {i[rows] + 1, column}})));
      };
      const Expr pivot = in_pivot_row(i, 0);
      const Expr multiple = Select(Equal(pivot, zero), zero, swapped(0) / pivot);
      return swapped(i.back() + 1) - multiple * in_pivot_row(i, i.back() + 1);
    });
    const int64_t next_size = 3 * left <= 2 * size ? left : size;
    matrix = Pad(rest, {0, 0}, Indices(2, next_size - (size - 1)), zero);
  }
  return product;
}

}  // namespace

Operators DeterminantOperators() { return {{"Det", 1, "", Det}}; }

}  // namespace hone::onnx
