#include <gtest/gtest.h>

#include "base/sha256.h"
#include "compiler/cpu/emit/compile_kernel.h"
#include "compiler/cpu/targets.h"
#include "compiler/ir/op_info.h"
#include "compiler/model.h"
#include "tests/compiler/support/network.h"

namespace hone {
namespace {

// Timings in a cache belong to one version of the code generator. When a hash changes, raise
// kCodegenRevision unless it is still unreleased, and replace the version and the hashes here.
constexpr char kVersion[] = "6-llvm19";

// Of the machine code for each instruction set, or else what went wrong.
std::string HashOf(const Subgraph& subgraph, std::string_view schedule) {
  EXPECT_EQ(CodegenVersion(), kVersion);
  std::string objects;
  for (const char* target : {"x86-64-v2", "x86-64-v3", "x86-64-v4", "aarch64"}) {
    const auto kernel =
        CompileKernel(subgraph, *ParseSchedule(schedule), *ResolveTarget(target), "corpus");
    if (!kernel.ok()) return kernel.status().ToString() + "\n" + ToText(subgraph);
    objects += kernel->object;
  }
  return Sha256Hex(objects).substr(0, 12);
}

std::string HashOf(const Network& network, TensorId output, std::string_view schedule) {
  const Model model = *PlanModel(network.Finish({output}));
  return HashOf(*ParseSubgraph(model.plan.tasks(0).subgraph()), schedule);
}

std::string HashOf(const std::string& tensors, std::string_view schedule) {
  const absl::StatusOr<Subgraph> subgraph = ParseSubgraph("hone-subgraph 1" + tensors);
  return subgraph.ok() ? HashOf(*subgraph, schedule) : subgraph.status().ToString();
}

TEST(Revision, CoversProductsAndFunctions) {
  Network net(1);
  const TensorId rows = net.Input({7, 40});
  EXPECT_EQ(HashOf(net, net.Unary(Op::kErf, net.MatMul(rows, net.Weight({40, 37}))),
                   "direct | whole vector=1 registers=3x2 tile=2x0 outer unroll=2 block=20 "
                   "pack=whole prefetch"),
            "35b9d7b82c6e");
  EXPECT_EQ(HashOf(net, net.MatMul(rows, net.Transpose(rows, {1, 0})),
                   "direct | whole vector=1 registers=2x1 tile=0x0 pack=tile"),
            "1d721783aa4b");
  EXPECT_EQ(HashOf(net, net.MatMul(rows, net.Weight({40, 37})),
                   "direct | whole vector=1 registers=3x2 tile=0x0 unroll=2 pack=whole prefetch"),
            "8042706551b8");
  EXPECT_EQ(HashOf(net, net.Softmax(rows),
                   "direct | tile vector=1 registers=1 unroll=2 | tile vector=1 registers=1x1 | "
                   "tile vector=1 registers=1 | whole vector=1 registers=1x2 tile=1x0"),
            "d78ae8301fce");
  EXPECT_EQ(HashOf(net, net.Unary(Op::kSin, net.Unary(Op::kTanh, net.Unary(Op::kLog, rows))),
                   "direct | whole vector=0 registers=1 tile=0"),
            "df6871beee89");
}

TEST(Revision, CoversConvolutionAlgorithms) {
  Network net(1);
  const TensorId conv = net.Conv(net.Transpose(net.Input({6, 6, 16}), {2, 0, 1}), 16, {});
  EXPECT_EQ(HashOf(net, conv,
                   "winograd2 | inline | tile vector=4 registers=4x4x1x1x1 | tile vector=4 "
                   "registers=1x1x1x3x1 pack=whole | whole vector=2 registers=2x2x1 tile=1x0x0"),
            "c2539bc4a698");
  EXPECT_EQ(HashOf(net, conv,
                   "im2col | inline | tile vector=4 registers=1x1x1x1x1 | whole vector=2 "
                   "registers=1x3x1 tile=1x0x0 pack=whole"),
            "2fce14e4d6fe");
}

TEST(Revision, CoversStrassenAndStreaming) {
  Network net(1);
  const TensorId rows = net.Input({33, 128});
  EXPECT_EQ(HashOf(net, net.MatMul(rows, net.Weight({128, 130})),
                   "strassen | whole vector=2 registers=7x1x1 tile=0x0x0 | tile vector=2 "
                   "registers=1x2x1 pack=whole | whole vector=1 registers=2x2 tile=0x1"),
            "35c221b9817c");
  const TensorId weights = net.Softmax(net.MatMul(rows, net.Transpose(rows, {1, 0})));
  EXPECT_EQ(
      HashOf(net, net.MatMul(weights, rows),
             "streaming | tile vector=1 registers=2x1 pack=whole | tile vector=1 registers=2 | "
             "tile vector=1 registers=1x1 | tile vector=1 registers=2 | "
             "whole vector=1 registers=2x1 tile=4x0 block=16"),
      "d261ac448cdf");
}

TEST(Revision, CoversRunTimeExtents) {
  Network net(1);
  const TensorId rows = net.Input({net.Size({1, 99}, 14), 8});
  EXPECT_EQ(HashOf(net, net.MatMul(rows, net.Weight({8, 32})),
                   "direct | whole vector=1 registers=3x1 tile=2x0 outer pack=whole prefetch"),
            "4605c81fd508");
  EXPECT_EQ(HashOf(net, net.MatMul(rows, net.Transpose(rows, {1, 0})),
                   "direct | whole vector=1 registers=2x2 tile=0x0 pack=tile"),
            "95e7767b5092");
}

TEST(Revision, CoversGathersAndSequentialStages) {
  const Indices at = AxesOf({3, 21, 9});
  const Expr number = Load(0, DType::kFloat32, {at[0] * 21 + at[1]});
  const Expr key = Load(1, DType::kInt64, {at[0] * 21 + at[1]});
  const auto hash_of = [](Tensor stage, std::string_view schedule) {
    return HashOf({{{.shape = {63}}, {.type = DType::kInt64, .shape = {63}}, std::move(stage)}},
                  schedule);
  };
  EXPECT_EQ(hash_of(MapTensor({3, 21}, Gather(0, DType::kFloat32, {0}, {0}, {CheckIndex(key, 63)})),
                    "direct | whole vector=1 registers=1x1 tile=1x0"),
            "1f416ca9af27");
  EXPECT_EQ(
      hash_of({.kind = TensorKind::kScan, .shape = {3, 21}, .value = number}, "direct | whole"),
      "c6b2977e5aa3");
  EXPECT_EQ(
      hash_of({.kind = TensorKind::kSort, .type = DType::kInt64, .shape = {3, 21}, .value = key},
              "direct | whole"),
      "f59d4a522195");
  EXPECT_EQ(hash_of({.kind = TensorKind::kScatter,
                     .shape = {3, 21},
                     .value = number,
                     .inner_shape = {9},
                     .term = Load(0, DType::kFloat32, {at[2]}),
                     .position = Load(1, DType::kInt64, {at[2]})},
                    "direct | whole"),
            "d2d41cf40b46");
}

TEST(Revision, CoversEveryFloatOperationAndShortStrides) {
  std::string hashes;
  for (const DType type : {DType::kFloat32, DType::kFloat64}) {
    const Expr x = Load(0, type, {AxesOf({16})[0] * 2});
    Expr value = x;
    for (const OpInfo& info : AllOps()) {
      std::vector<Expr> operands(std::max(info.arity, 1), x);
      operands[0] = value;
      if (ResultType(info.op, std::vector(info.arity, type)) == type)
        value = Apply(info.op, operands);
    }
    hashes += HashOf({{{.type = type, .shape = {32}}, MapTensor({16}, Cast(value, DType::kInt32))}},
                     "direct | whole vector=0 registers=1 tile=0");
  }
  EXPECT_EQ(hashes, "db26768f66ff4e1ec5956154");
}

TEST(Revision, CoversIntegersAndCasts) {
  EXPECT_EQ(HashOf(R"(
t0 input uint8 [40]
t1 constant int32 [190]
t2 reduce float16 [4,19] sum [10]
 e0 load t0 [10*i0+i2]
 e1 cast int32 e0
 e2 load t1 [i1+19*i2]
 e3 mul e1 e2
 e4 acc int32
 e5 load t1 [i1]
 e6 div e4 e5
 e7 shr e6 e5
 e8 max e7 e5
 e9 cast float16 e8
 term e3
 value e9
)",
                   "direct | whole vector=1 registers=2x1 tile=0x0 unroll=2 pack=whole"),
            "729b1ad84767");
}

}  // namespace
}  // namespace hone
