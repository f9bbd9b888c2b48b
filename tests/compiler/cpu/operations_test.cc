// Compiled operations against the interpreter's, on the values where they tend to differ.

#include <gtest/gtest.h>

#include <cmath>
#include <limits>

#include "compiler/cpu/jit/run_once.h"
#include "compiler/cpu/space/space.h"
#include "compiler/cpu/targets.h"
#include "compiler/ir/op_info.h"
#include "tests/compiler/support/execute.h"

namespace hone {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr DType kTypes[] = {DType::kFloat32, DType::kFloat64, DType::kFloat16, DType::kBfloat16,
                            DType::kBool,    DType::kInt8,    DType::kUint16,  DType::kInt32,
                            DType::kInt64,   DType::kUint64};

std::vector<Scalar> Samples(DType type) {
  std::vector<Scalar> samples = {Scalar::Lowest(type), Scalar::Highest(type)};
  for (const double value :
       {0.0,  1.0,  -1.0,   0.5,   2.5,     -3.5,    7.0,  63.0,  64.0,   1e-6,        3e-5,
        -0.3, 87.0, -100.0, 300.0, 65519.0, 65520.0, 1e20, 1e-38, -3e-43, std::nan("")}) {
    samples.push_back(Scalar::FromDouble(type, value));
  }
  return samples;
}

Bytes Pack(const std::vector<Scalar>& values) {
  Bytes data = Bytes::Allocate(values.size() * ByteSize(values[0].type()));
  for (int64_t i = 0; i < values.size(); ++i) values[i].Write(data.mutable_data(), i);
  return data;
}

bool Agree(const Scalar& actual, const Scalar& expected, double tolerance) {
  if (actual == expected || !IsFloat(actual.type())) return actual == expected;
  const double a = actual.AsDouble();
  const double b = expected.AsDouble();
  const double last_place = std::numeric_limits<float>::denorm_min();
  return (std::isnan(a) && std::isnan(b)) ||
         (std::isfinite(b) && std::abs(a - b) <= tolerance * std::abs(b) + last_place);
}

// result[i, j] = function(values[i], values[j])
void ExpectAsInterpreted(const std::vector<Scalar>& values, bool in_pairs, double tolerance,
                         const std::function<Expr(const Expr&, const Expr&)>& function,
                         const Target& target = *ResolveTarget("host")) {
  const DType type = values[0].type();
  const auto count = static_cast<int64_t>(values.size());
  const Shape shape = {in_pairs ? count : 1, count};
  const Indices axes = AxesOf(shape);
  const Subgraph subgraph{
      {{.type = type, .shape = {count}},
       MapTensor(shape, function(Load(0, type, {axes[1]}), Load(0, type, {axes[0]})))}};
  const std::vector<Bytes> operands = {Pack(values)};
  const absl::StatusOr<Bytes> actual =
      RunFenced(subgraph, PlainSchedule(subgraph, target), target, operands);
  ASSERT_TRUE(actual.ok()) << actual.status();
  const Bytes expected = Interpret(subgraph, operands);
  for (int64_t i = 0; i < subgraph.result().elements(); ++i) {
    const Scalar got = Scalar::Read(subgraph.result().type, actual->data(), i);
    const Scalar wanted = Scalar::Read(subgraph.result().type, expected.data(), i);
    ASSERT_TRUE(Agree(got, wanted, tolerance))
        << ToText(subgraph) << "of " << values[i % count].AsDouble() << " and "
        << values[i / count].AsDouble() << ": " << got.AsDouble() << ", not " << wanted.AsDouble();
  }
}

TEST(Operations, EveryOperationOfEveryTypeHandlesItsEdges) {
  for (const OpInfo& info : AllOps()) {
    const Op op = info.op;
    const bool binary = info.arity == 2;
    for (const DType type : kTypes) {
      if (!ResultType(op, std::vector(binary ? 2 : 1, type))) continue;
      ExpectAsInterpreted(Samples(type), binary, 1e-6, [&](const Expr& a, const Expr& b) {
        return binary ? Apply(op, {a, b}) : Apply(op, {a});
      });
    }
  }
}

TEST(Operations, QuantizingRoundsToEvenBeforeItAddsAndSaturates) {
  const auto quantized = [](double value, int zero_point) {
    return Quantized(Constant(DType::kFloat32, value), Constant(DType::kUint8, zero_point))
        ->constant.AsInteger();
  };
  EXPECT_EQ(quantized(2.5, 3), 5);
  EXPECT_EQ(quantized(-3.5, 3), 0);
  EXPECT_EQ(quantized(1e30, 3), 255);
  EXPECT_EQ(quantized(NAN, 3), 0);
  for (const int zero_point : {0, 3, 255}) {
    ExpectAsInterpreted(Samples(DType::kFloat32), false, 0, [&](const Expr& a, const Expr&) {
      return Quantized(a, Constant(DType::kUint8, zero_point));
    });
  }
}

TEST(Operations, EveryCastRoundsAndWrapsAsDefined) {
  for (const DType from : kTypes) {
    for (const DType to : kTypes) {
      ExpectAsInterpreted(Samples(from), false, 0,
                          [&](const Expr& a, const Expr&) { return Cast(a, to); });
    }
  }
}

TEST(Operations, AClampWithAConstantPassesNanOn) {
  for (const Op op : {Op::kMin, Op::kMax}) {
    ExpectAsInterpreted(Samples(DType::kFloat32), false, 0, [&](const Expr& a, const Expr&) {
      return Apply(op, {a, Constant(DType::kFloat32, 0)});
    });
  }
}

TEST(Operations, VectorFunctionsAreAccurateOverTheirRange) {
  std::vector<Scalar> values;
  for (int step = -3000; step <= 3000; ++step) {
    const double x = step / 3000.0;
    values.push_back(Scalar::FromDouble(DType::kFloat32, 88.7 * x * x * x));
  }
  for (const Op op : {Op::kExp, Op::kLog, Op::kTanh, Op::kErf}) {
    for (const Target& target : TargetsThatRunHere()) {
      ExpectAsInterpreted(
          values, false, 6e-7, [&](const Expr& a, const Expr&) { return Apply(op, {a}); }, target);
    }
  }
}

// GELU adds 1 to erf, so near -1 it may be off by one unit in the last place and no more.
TEST(Operations, ErfIsRightToTheLastPlaceNearItsEnds) {
  std::vector<Scalar> values;
  for (int step = 0; step < 3000; ++step) {
    values.push_back(Scalar::FromDouble(DType::kFloat32, -1.5 - step / 1000.0));
  }
  for (const Target& target : TargetsThatRunHere()) {
    ExpectAsInterpreted(
        values, false, 7e-8, [](const Expr& a, const Expr&) { return Apply(Op::kErf, {a}); },
        target);
  }
}

TEST(Operations, SaturatingFunctionsEndAtExactlyOne) {
  std::vector<Scalar> values;
  for (const double value : {10.0, -10.0, 1e30, -kInfinity}) {
    values.push_back(Scalar::FromDouble(DType::kFloat32, value));
  }
  for (const Op op : {Op::kTanh, Op::kErf}) {
    ExpectAsInterpreted(values, false, 0,
                        [&](const Expr& a, const Expr&) { return Apply(op, {a}); });
  }
}

TEST(Operations, AShortStrideReadsNothingPastItsLastElement) {
  for (const Target& target : TargetsThatRunHere()) {
    for (const DType type : {DType::kFloat32, DType::kUint8, DType::kInt64}) {
      for (const int64_t stride : {-3, -1, 2, 4}) {
        constexpr int64_t kCount = 43;
        const int64_t span = (kCount - 1) * std::abs(stride) + 1;
        std::vector<Scalar> values(span);
        for (int64_t i = 0; i < span; ++i) values[i] = Scalar::FromInteger(type, i);
        const Index address = AxesOf({kCount})[0] * stride + (stride < 0 ? span - 1 : 0);
        const Subgraph subgraph{
            {{.type = type, .shape = {span}}, MapTensor({kCount}, Load(0, type, {address}))}};
        const std::vector<Bytes> operands = {Pack(values)};
        EXPECT_EQ(RunFenced(subgraph, PlainSchedule(subgraph, target), target, operands)->view(),
                  Interpret(subgraph, operands).view());
      }
    }
  }
}

Subgraph Lookup(int64_t count) {
  const Indices axes = AxesOf({count});
  const Expr position = CheckIndex(Load(1, DType::kInt64, axes), 3);
  return {{{.shape = {3}},
           {.type = DType::kInt64, .shape = {count}},
           MapTensor({count}, Gather(0, DType::kFloat32, {0}, {0}, {position}))}};
}

TEST(Operations, AGatherCountsFromTheEndAndReportsABadIndex) {
  const std::vector<float> table = {10, 20, 30};
  const auto look_up = [&](const std::vector<int64_t>& ids) {
    const Subgraph subgraph = Lookup(static_cast<int64_t>(ids.size()));
    const Target host = *ResolveTarget("host");
    const std::vector<Bytes> operands = {Bytes::Copy(table.data(), 12),
                                         Bytes::Copy(ids.data(), 8 * ids.size())};
    return RunFenced(subgraph, PlainSchedule(subgraph, host), host, operands);
  };
  const std::vector<float> expected = {30, 10, 30, 10, 20};
  EXPECT_EQ(look_up({2, 0, -1, -3, 1})->view(), Bytes::Copy(expected.data(), 20).view());
  EXPECT_TRUE(absl::IsOutOfRange(look_up({2, 0, 3, 0, 1}).status()));
  EXPECT_TRUE(absl::IsOutOfRange(look_up({-4}).status()));
}

TEST(Operations, ScansSortsAndScattersMatchTheInterpreter) {
  const std::vector<int64_t> numbers = {3, -1, 3, 0, 9, 2, 2, 1};
  const std::vector<Bytes> operands = {Bytes::Copy(numbers.data(), 8 * numbers.size())};
  const Tensor input{.type = DType::kInt64, .shape = {2, 4}};
  for (const TensorKind kind : {TensorKind::kScan, TensorKind::kSort, TensorKind::kScatter}) {
    Tensor stage = MapTensor(input.shape, Load(0, input.type, AxesOf(input.shape)));
    stage.kind = kind;
    if (kind == TensorKind::kScatter) {
      stage.inner_shape = input.shape;
      stage.term = stage.position = Load(0, input.type, AxesOf(input.shape, 2));
    }
    const Subgraph subgraph{{input, stage}};
    EXPECT_EQ(RunOnce(subgraph, operands)->view(), Interpret(subgraph, operands).view());
  }
}

TEST(Operations, GathersScansSortsAndScattersTakeRunTimeExtents) {
  const std::vector<int64_t> numbers = {0, -1, 0, 0, 1, -2, 2, 1, -3, 4, 0, 5, 5, 1, -6, 2, 8, 3};
  const Range range{1, 9};
  const Tensor input{.type = DType::kInt64, .shape = {2, Index::Size(0, range)}};
  const Target host = *ResolveTarget("host");
  for (const TensorKind kind :
       {TensorKind::kMap, TensorKind::kScan, TensorKind::kSort, TensorKind::kScatter}) {
    const Indices axes = AxesOf(input.shape);
    const Expr position = CheckIndex(Load(0, input.type, axes), input.shape[1]);
    Tensor stage = MapTensor(input.shape, Gather(0, input.type, {axes[0], 0}, {1}, {position}));
    stage.kind = kind;
    if (kind == TensorKind::kScatter) {
      stage.inner_shape = input.shape;
      stage.term = stage.position = Load(0, input.type, AxesOf(input.shape, 2));
    }
    const Subgraph subgraph{{input, stage}, {{0, range, 4, 4}}};
    for (const int64_t size : {1, 3, 9}) {
      CompiledKernel kernel = *CompileKernel(subgraph, PlainSchedule(subgraph, host), host, "k");
      kernel.BindSizes({&size, 1});
      const std::vector<Bytes> operands = {Bytes::Copy(numbers.data(), 16 * size)};
      EXPECT_EQ(RunFenced(kernel, 16 * size, operands).value().view(),
                Interpret(AtSizes(subgraph, {&size, 1}), operands).view());
    }
  }
}

}  // namespace
}  // namespace hone
