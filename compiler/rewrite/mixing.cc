#include "compiler/rewrite/mixing.h"

#include <algorithm>
#include <bit>

namespace hone {
namespace {

// A ratio of 2^7. The bits of a float's magnitude grow by 2^23 for each doubling.
constexpr int32_t kMaxRangeBits = 7 << 23;
constexpr double kLeastWeight = 0x1p-60;
constexpr auto kTooLargeBits = std::bit_cast<int32_t>(0x1p60F);

Expr Integer(int32_t value) { return Constant(DType::kInt32, value); }

}  // namespace

Expr Pick(const std::vector<Expr>& line, const Index& position) {
  Expr picked = line.back();
  for (auto i = static_cast<int64_t>(line.size()) - 2; i >= 0; --i) {
    picked = Guard({i - position}, line[i], picked);
  }
  return picked;
}

Indices Subscripts(const std::vector<int>& axes, const Indices& variables) {
  Indices subscripts;
  for (const int axis : axes) subscripts.push_back(variables[axis]);
  return subscripts;
}

Tensor LargestWeights(const Expr& weight, const Shape& extents, const std::vector<int>& kept) {
  Tensor largest{.kind = TensorKind::kReduce, .type = weight.type(), .reducer = Reducer::kMax};
  Indices variables(extents.size());
  const auto add_axis = [&](int axis, Shape& shape) {
    variables[axis] = AxesOf({extents[axis]}, static_cast<int>(largest.IterationShape().size()))[0];
    shape.push_back(extents[axis]);
  };
  for (const int axis : kept) add_axis(axis, largest.shape);
  for (int axis = 0; axis < extents.size(); ++axis) {
    if (UsesVariable(weight, axis) && std::ranges::count(kept, axis) == 0) {
      add_axis(axis, largest.inner_shape);
    }
  }
  largest.term = Apply(Op::kAbs, {Substitute(weight, variables)});
  largest.value =
      Apply(Op::kMax, {Accumulator(weight.type()), Constant(weight.type(), kLeastWeight)});
  return largest;
}

Expr MagnitudeBits(const Expr& value) {
  return Apply(Op::kAnd, {Bitcast(value, DType::kInt32), Integer(INT32_MAX)});
}

Expr SuitsMixing(const Expr& largest, const Expr& least) {
  return Apply(Op::kAnd, {Apply(Op::kLess, {largest, Integer(kTooLargeBits)}),
                          Apply(Op::kLessEqual, {largest - least, Integer(kMaxRangeBits)})});
}

}  // namespace hone
