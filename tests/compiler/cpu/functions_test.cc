// The inline forms of libm's functions against libm, over all magnitudes and on each target.

#include <gtest/gtest.h>

#include <cmath>
#include <numbers>

#include "base/hash.h"
#include "compiler/cpu/space/space.h"
#include "compiler/ir/op_info.h"
#include "tests/compiler/support/execute.h"

namespace hone {
namespace {

// Any bits, moderate numbers, the edges of the functions' pieces, and the nearest to multiples of
// pi / 2, where a reduction loses most.
std::vector<Scalar> Arguments(DType type, uint64_t seed) {
  std::vector<Scalar> values;
  const auto add = [&](double value) { values.push_back(Scalar::FromDouble(type, value)); };
  for (int i = 0; i < 4000; ++i) {
    const uint64_t bits = MixHash(seed, i);
    const double unit = static_cast<double>(bits >> 11) * 0x1p-52 - 1;
    values.push_back(Scalar::FromBits(type, bits));
    add(unit);
    add(std::ldexp(unit, i % 44 - 10));
    add(std::round(std::ldexp(unit, i % 30)) * std::numbers::pi / 2);
  }
  for (const double edge :
       {0.0, 0.5, 1.0, 20.0, 89.415985, 252.898209, 0x1p-12, 0x1p28, 0x1p30, 16367173 * 0x1p72}) {
    const uint64_t bits = Scalar::FromDouble(type, edge).bits();
    for (uint64_t near = std::max<uint64_t>(bits, 3) - 3; near <= bits + 3; ++near) {
      add(Scalar::FromBits(type, near).AsDouble());
      add(-values.back().AsDouble());
    }
  }
  return values;
}

// Zeros, infinities and NaN must be matched exactly.
double UlpsApart(const Scalar& actual, const Scalar& expected) {
  const double a = actual.AsDouble();
  const double b = expected.AsDouble();
  if (actual == expected || (std::isnan(a) && std::isnan(b))) return 0;
  if (!IsFloat(actual.type()) || !std::isfinite(a) || !std::isfinite(b) || b == 0) return INFINITY;
  const auto [low, high] = std::minmax({actual.bits(), expected.bits()});
  return static_cast<double>(high - low);
}

void ExpectWithin(double ulps, Op op, DType type) {
  std::vector<Tensor> tensors;
  std::vector<Bytes> operands;
  std::vector<Expr> loads;
  for (TensorId id = 0; id < InfoOf(op).arity; ++id) {
    const std::vector<Scalar> values = Arguments(type, id + 1);
    const int64_t count = std::ssize(values);
    Bytes& data = operands.emplace_back(Bytes::Allocate(count * ByteSize(type)));
    for (int64_t i = 0; i < count; ++i)
      values[(i + id * i / 7) % count].Write(data.mutable_data(), i);
    tensors.push_back({.type = type, .shape = {count}});
    loads.push_back(Load(id, type, AxesOf({count})));
  }
  tensors.push_back(MapTensor(tensors[0].shape, Apply(op, loads)));
  const Subgraph subgraph{tensors};
  const Bytes expected = Interpret(subgraph, operands);
  for (const Target& target : TargetsThatRunHere()) {
    const Bytes actual = *RunFenced(subgraph, PlainSchedule(subgraph, target), target, operands);
    for (int64_t i = 0; i < subgraph.result().elements(); ++i) {
      const auto at = [&](const Bytes& data) { return Scalar::Read(type, data.data(), i); };
      ASSERT_LE(UlpsApart(at(actual), at(expected)), ulps)
          << OpName(op) << " of " << at(operands[0]).AsDouble() << " in " << DTypeName(type)
          << " on " << target.name << " is " << at(actual).AsDouble();
    }
  }
}

TEST(Functions, SineAndItsKinStayAccurateForAnyAngle) {
  for (const DType type : {DType::kFloat32, DType::kFloat64}) {
    ExpectWithin(2, Op::kSin, type);
    ExpectWithin(2, Op::kCos, type);
    ExpectWithin(4, Op::kTan, type);
  }
}

TEST(Functions, InverseAndHyperbolicFunctionsAreAccurateOverTheirRange) {
  for (const Op op : {Op::kAsin, Op::kAcos, Op::kAtan, Op::kSinh, Op::kCosh, Op::kAsinh, Op::kAcosh,
                      Op::kAtanh}) {
    ExpectWithin(4, op, DType::kFloat32);
  }
  ExpectWithin(4, Op::kTanh, DType::kFloat64);
}

TEST(Functions, RemaindersAndIntegerQuotientsAreExact) {
  for (const DType type : {DType::kFloat32, DType::kFloat64}) ExpectWithin(0, Op::kRem, type);
  for (const DType type : {DType::kInt8, DType::kInt32, DType::kUint32}) {
    ExpectWithin(0, Op::kDiv, type);
    ExpectWithin(0, Op::kRem, type);
  }
}

}  // namespace
}  // namespace hone
