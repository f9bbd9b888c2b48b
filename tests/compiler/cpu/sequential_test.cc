// Scans, sorts and scatters against the interpreter, for each instruction set and many sizes.

#include <gtest/gtest.h>

#include "base/hash.h"
#include "compiler/cpu/space/space.h"
#include "compiler/ir/scan_order.h"
#include "tests/compiler/support/execute.h"

namespace hone {
namespace {

const Range kRange{0, 40};
const Index kSize = Index::Size(0, kRange);

// Whole numbers from -3 to 60, so that sums are exact and keys tie.
Bytes Numbers(const Tensor& tensor) {
  Bytes data = Bytes::Allocate(tensor.bytes());
  for (int64_t i = 0; i < tensor.elements(); ++i) {
    Scalar::FromDouble(tensor.type, static_cast<double>(MixHash(1, i) % 64) - 3)
        .Write(data.mutable_data(), i);
  }
  return data;
}

// Both with the size left to run time, and with it fixed.
void ExpectAsInterpreted(const std::vector<Tensor>& tensors) {
  const absl::StatusOr<Subgraph> ranged = ParseSubgraph(ToText({tensors, {{0, kRange, 4, 4}}}));
  ASSERT_TRUE(ranged.ok()) << ranged.status();
  for (const Target& target : TargetsThatRunHere()) {
    const auto compile = [&](const Subgraph& subgraph) {
      return *CompileKernel(subgraph, PlainSchedule(subgraph, target), target, "k");
    };
    const CompiledKernel any = compile(*ranged);
    for (const int64_t size : {0, 1, 16, 37}) {
      const Subgraph fixed = AtSizes({tensors, ranged->sizes}, {&size, 1});
      std::vector<Bytes> operands;
      operands.reserve(fixed.operand_count());
      for (TensorId id = 0; id < fixed.operand_count(); ++id) {
        operands.push_back(Numbers(fixed.tensors[id]));
      }
      const Bytes wanted = Interpret(fixed, operands);
      for (CompiledKernel kernel : {any, compile(fixed)}) {
        kernel.BindSizes({&size, 1});
        EXPECT_EQ(RunFenced(kernel, fixed.result().bytes(), operands).value().view(), wanted.view())
            << target.name << " at " << size << "\n"
            << ToText(*ranged);
      }
    }
  }
}

TEST(Sequential, AScanRunsAlongAnyAxisInEitherDirection) {
  for (const Shape& shape : {Shape{3, kSize, 1}, Shape{2, kSize, 3}, Shape{kSize, 2, 19}}) {
    const Tensor input{.shape = shape};
    for (const ScanOrder order : {ScanOrder{0, false}, ScanOrder{1, true}, ScanOrder{2, true}}) {
      ExpectAsInterpreted({input,
                           {.kind = TensorKind::kScan,
                            .shape = shape,
                            .value = Load(0, input.type, AxesOf(shape)),
                            .position = ScanPosition(shape, order)}});
    }
  }
}

TEST(Sequential, ASortKeepsAsManyCandidatesAsItsLastAxisHolds) {
  for (const auto& [wanted, candidates] :
       {std::pair<Index, Index>{kSize, 203}, {3, kSize + 3}, {kSize, kSize * 2}}) {
    const Tensor input{.type = DType::kInt64, .shape = {2, candidates}};
    const Indices axes = AxesOf({2, wanted, candidates});
    ExpectAsInterpreted({input,
                         {.kind = TensorKind::kSort,
                          .type = DType::kInt64,
                          .shape = {2, wanted},
                          .value = Load(0, input.type, {axes[0], axes[2]}),
                          .inner_shape = {candidates}}});
  }
}

TEST(Sequential, AScatterOfRowsClampsEachPositionAndKeepsTheirOrder) {
  for (const Reducer reducer : {Reducer::kReplace, Reducer::kSum}) {
    for (const int64_t length : {21, 70}) {
      const Tensor base{.shape = {length}};
      const Tensor rows{.shape = {30, kSize}};
      const Tensor starts{.type = DType::kInt64, .shape = {30}};
      const Indices point = AxesOf(rows.shape, 1);
      ExpectAsInterpreted({base,
                           rows,
                           starts,
                           {.kind = TensorKind::kScatter,
                            .shape = base.shape,
                            .value = Load(0, base.type, AxesOf(base.shape)),
                            .inner_shape = rows.shape,
                            .reducer = reducer,
                            .term = Load(1, rows.type, point),
                            .position = Load(2, starts.type, {point[0]}) + IndexValue(point[1])}});
    }
  }
}

}  // namespace
}  // namespace hone
