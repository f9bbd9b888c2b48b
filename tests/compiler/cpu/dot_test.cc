#include <gtest/gtest.h>

#include <algorithm>

#include "compiler/cpu/space/space.h"
#include "compiler/cpu/targets.h"
#include "tests/compiler/support/execute.h"
#include "tests/compiler/support/random_schedule.h"

namespace hone {
namespace {

using enum DType;

TEST(Dot, ATargetTakesItsBestRowForEachType) {
  const auto name = [](const char* target, DType stored, DType sum) {
    return ChooseDot(ResolveTarget(target)->dots, stored, stored, sum).name;
  };
  EXPECT_EQ(name("x86-64-v3", kFloat32, kFloat32), "vfmadd");
  EXPECT_EQ(name("x86-64-v4", kFloat16, kFloat32), "vfmadd");
  EXPECT_EQ(name("aarch64", kFloat64, kFloat64), "fmla");
  EXPECT_EQ(name("x86-64-v2", kFloat32, kFloat32), "float mul, add");
  EXPECT_EQ(name("x86-64-v3", kInt8, kInt32), "integer mul, add");
}

TEST(Dot, ANewRowChangesPackingAndCostButNotResults) {
  const Subgraph product = *ParseSubgraph(R"(hone-subgraph 1
t0 input uint8 [110]
t1 constant int8 [418]
t2 reduce int32 [5,19] sum [22]
 e0 load t0 [22*i0+i2]
 e1 cast int32 e0
 e2 load t1 [i1+19*i2]
 e3 cast int32 e2
 e4 mul e1 e3
 e5 acc int32
 term e4
 value e5
)");
  const Target plain = *ResolveTarget("host");
  Target target = plain;
  target.dots.insert(target.dots.begin(),
                     {"four bytes", "", TypeBit(kUint8), TypeBit(kInt8), TypeBit(kInt32), 4, 1, 0,
                      DotExpansion::kMultiplyThenAdd});
  const ScheduleSpace space(product, target, 1);
  const Schedule schedule =
      *ParseSchedule("direct | whole vector=1 registers=2x1 tile=0x0 unroll=4 pack=whole");
  const Tensor packed = CompileKernel(product, schedule, target, "dot")->prepared.at(0).result();
  EXPECT_EQ(packed.type, kInt8);
  const int lanes = target.vector_bytes / 4;
  EXPECT_EQ(packed.shape, (Shape{(19 + lanes - 1) / lanes, 6, lanes, 4}));
  EXPECT_LT(space.EstimateOf(schedule).stages[0].vector_operations,
            ScheduleSpace(product, plain, 1).EstimateOf(schedule).stages[0].vector_operations);

  std::mt19937_64 random(0);
  std::vector<Bytes> operands;
  for (const int size : {110, 418}) {
    Bytes& bytes = operands.emplace_back(Bytes::Allocate(size));
    std::generate_n(bytes.mutable_data(), size, [&] { return static_cast<char>(random()); });
  }
  const Bytes expected = Interpret(product, operands);
  for (int i = 0; i < 8; ++i) {
    const Schedule tried = i == 0 ? space.Default() : Scramble(space, schedule, random);
    const absl::StatusOr<Bytes> actual = RunFenced(product, tried, target, operands);
    ASSERT_TRUE(actual.ok()) << actual.status();
    EXPECT_TRUE(actual->view() == expected.view()) << ToText(tried);
  }
}

}  // namespace
}  // namespace hone
