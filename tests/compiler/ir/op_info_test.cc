#include "compiler/ir/op_info.h"

#include <gtest/gtest.h>

namespace hone {
namespace {

using enum DType;

std::optional<DType> TypeOf(Op op, const std::vector<DType>& operands) {
  return ResultType(op, operands);
}

TEST(OpInfo, EachNameReadsBack) {
  for (const OpInfo& info : AllOps()) EXPECT_EQ(OpFromName(info.name), info.op);
  EXPECT_FALSE(OpFromName("gamma"));
}

TEST(OpInfo, OperandsMustHaveTheArityAndTypesOfTheirRow) {
  EXPECT_EQ(TypeOf(Op::kLess, {kInt8, kInt8}), kBool);
  EXPECT_EQ(TypeOf(Op::kMax, {kBool, kBool}), kBool);
  EXPECT_EQ(TypeOf(Op::kSelect, {kBool, kFloat16, kFloat16}), kFloat16);
  EXPECT_FALSE(TypeOf(Op::kSelect, {kInt8, kInt8, kInt8}));
  EXPECT_FALSE(TypeOf(Op::kAdd, {kBool, kBool}));
  EXPECT_FALSE(TypeOf(Op::kAdd, {kFloat16, kFloat16}));
  EXPECT_FALSE(TypeOf(Op::kAdd, {kInt32, kInt64}));
  EXPECT_FALSE(TypeOf(Op::kAdd, {kInt32}));
  EXPECT_FALSE(TypeOf(Op::kExp, {kInt32}));
  EXPECT_FALSE(TypeOf(Op::kXor, {kFloat32, kFloat32}));
  EXPECT_FALSE(TypeOf(Op::kLoad, {}));
}

}  // namespace
}  // namespace hone
