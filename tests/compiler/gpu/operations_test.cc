// Every scalar operation and conversion, on edge values, against the interpreter.

#include <gtest/gtest.h>

#include <cmath>

#include "compiler/ir/op_info.h"
#include "tests/compiler/gpu/run_on_gpu.h"
#include "tests/compiler/support/execute.h"

namespace hone::gpu {
namespace {

using enum DType;

constexpr DType kTypes[] = {kFloat32, kFloat64, kInt8,   kUint8, kInt16,   kUint16,  kInt32,
                            kUint32,  kInt64,   kUint64, kBool,  kFloat16, kBfloat16};

Bytes ValuesOf(DType type) {
  std::vector<Scalar> values = {Scalar::Lowest(type), Scalar::Highest(type)};
  for (const double value :
       {0.0, -0.0, 1.0,  -1.0,   2.0,   0.5, -0.3, 1e-5,  2.5,   -3.0,        5.5,
        7.0, 31.0, 64.0, -100.0, 300.0, 7e4, 3e9,  -1e19, 1e-30, std::nan("")}) {
    values.push_back(Scalar::FromDouble(type, value));
  }
  Bytes bytes = Bytes::Allocate(values.size() * ByteSize(type));
  for (int64_t i = 0; i < values.size(); ++i) values[i].Write(bytes.mutable_data(), i);
  return bytes;
}

// One kernel computes them all, each for every pair of values.
void CheckAll(DType type, const std::function<std::vector<Expr>(const Expr&, const Expr&)>& build) {
  const Bytes values = ValuesOf(type);
  const int64_t count = static_cast<int64_t>(values.size()) / ByteSize(type);
  const Indices pair = AxesOf({count, count}, 1);
  const std::vector<Expr> cases = build(Load(0, type, {pair[0]}), Load(0, type, {pair[1]}));
  if (cases.empty()) return;
  const Shape shape = {std::ssize(cases), count, count};
  Expr all = cases[0];
  for (int i = 1; i < cases.size(); ++i) all = Guard({AxesOf(shape)[0] - i}, cases[i], all);
  const Subgraph subgraph{.tensors = {{.type = type, .shape = {count}}, MapTensor(shape, all)}};
  const Bytes expected = Interpret(subgraph, {&values, 1});
  const Bytes actual = RunOnGpu(Compile(subgraph, "threads block=32", TargetsToTest()[0]),
                                static_cast<int64_t>(expected.size()), {&values, 1})
                           .value();
  for (int64_t i = 0; i < MostElements(shape); ++i) {
    const Scalar wanted = Scalar::Read(all.type(), expected.data(), i);
    const Scalar got = Scalar::Read(all.type(), actual.data(), i);
    const Op op = cases[i / count / count]->op;
    const double x = Scalar::Read(type, values.data(), i / count % count).AsDouble();
    const bool is_huge_angle =
        op >= Op::kSin && op <= Op::kTan && type == kFloat64 && std::abs(x) > 1e9;
    const double tolerance = InfoOf(op).op_class != OpClass::kPolynomial && op != Op::kPow ? 0
                             : type == kFloat32                                            ? 1e-6
                             : op == Op::kPow                                              ? 2e-13
                                                                                           : 4e-15;
    const double a = wanted.AsDouble();
    const double b = got.AsDouble();
    ASSERT_TRUE(
        wanted == got || is_huge_angle ||
        (IsFloat(all.type()) && (a == b || (std::isnan(a) && std::isnan(b)) ||
                                 std::abs(a - b) <= tolerance * std::abs(a) + tolerance * 1e-38)))
        << DTypeName(type) << " case " << i / count / count << ", " << OpName(op) << " of " << x
        << " and " << Scalar::Read(type, values.data(), i % count).AsDouble() << " is " << b
        << ", not " << a;
  }
}

TEST(Operations, ArithmeticMatchesTheInterpreter) {
  for (const DType type : kTypes) {
    CheckAll(type, [&](const Expr& a, const Expr& b) {
      std::vector<Expr> cases;
      for (const OpInfo& info : AllOps()) {
        if (info.arity < 1 || info.arity > 2 || !ResultType(info.op, std::vector(info.arity, type)))
          continue;
        cases.push_back(Cast(info.arity == 1 ? Apply(info.op, {a}) : Apply(info.op, {a, b}), type));
      }
      if (type == kFloat32) cases.push_back(Cast(Quantized(a, Cast(b, kUint8)), type));
      return cases;
    });
  }
}

TEST(Operations, ConversionsMatchTheInterpreter) {
  for (const DType from : kTypes) {
    CheckAll(from, [&](const Expr& a, const Expr&) {
      std::vector<Expr> cases;
      for (const DType to : kTypes) cases.push_back(Cast(Cast(a, to), kFloat64));
      return cases;
    });
  }
}

}  // namespace
}  // namespace hone::gpu
