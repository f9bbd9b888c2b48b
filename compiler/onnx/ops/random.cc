// Each run draws one key for a node, and an element is a hash of that key and its position. So the
// elements are independent of each other, and the same on any number of threads.

#include <bit>
#include <numbers>

#include "compiler/onnx/file/tensor_data.h"
#include "compiler/onnx/ops/operators.h"

namespace hone::onnx {
namespace {

Expr Word(uint64_t bits) { return Constant(Scalar::FromBits(DType::kUint64, bits)); }

Expr Shifted(const Expr& bits, int count) { return Apply(Op::kShiftRight, {bits, Word(count)}); }

// The last steps of SplitMix64.
Expr Mixed(Expr bits) {
  bits = Apply(Op::kXor, {bits, Shifted(bits, 30)}) * Word(0xbf58476d1ce4e5b9);
  bits = Apply(Op::kXor, {bits, Shifted(bits, 27)}) * Word(0x94d049bb133111eb);
  return Apply(Op::kXor, {bits, Shifted(bits, 31)});
}

class Stream {
 public:
  // Nodes with one seed give the same numbers, as in other runtimes. The others go by their names.
  explicit Stream(const Node& node)
      : key_(node.builder().flow().Draw(
            node.Has("seed") ? std::bit_cast<uint32_t>(static_cast<float>(node.Float("seed")))
                             : static_cast<uint32_t>(std::hash<std::string>()(node.output_name())),
            node.Has("seed"))) {}

  Expr Bits(const Index& position) const {
    return Mixed(Mixed(IndexAs(DType::kUint64, key_)) +
                 IndexAs(DType::kUint64, position) * Word(0x9e3779b97f4a7c15));
  }

  // From 0 to below 1.
  Expr Uniform(const Index& position, DType type) const {
    if (type == DType::kFloat64)
      return Cast(Shifted(Bits(position), 11), type) * Constant(type, 0x1p-53);
    return Cast(Cast(Shifted(Bits(position), 40), DType::kInt32), type) * Constant(type, 0x1p-24);
  }

  // By Box and Muller's transform.
  Expr Normal(const Index& position, DType type) const {
    const Expr radius =
        Sqrt(Constant(type, -2) * Log(Constant(type, 1) - Uniform(position * 2, type)));
    return radius * Apply(Op::kCos,
                          {Constant(type, 2 * std::numbers::pi) * Uniform(position * 2 + 1, type)});
  }

 private:
  Index key_;
};

using Distribution = Expr (*)(const Node&, const Stream&, const Index& position, DType type);

Expr Normal(const Node& node, const Stream& stream, const Index& position, DType type) {
  return stream.Normal(position, type) * Constant(type, node.Float("scale", 1)) +
         Constant(type, node.Float("mean", 0));
}

Expr Uniform(const Node& node, const Stream& stream, const Index& position, DType type) {
  const double low = node.Float("low", 0);
  return stream.Uniform(position, type) * Constant(type, node.Float("high", 1) - low) +
         Constant(type, low);
}

// In the shape of the node's input, if it has one.
template <Distribution kDistribution>
Array Random(const Node& node) {
  const bool is_like = node.op_type().ends_with("Like");
  const Shape shape = is_like ? node.Input(0).shape : ToShape(node.Ints("shape"));
  const DType type =
      is_like && !node.Has("dtype") ? node.Input(0).type : SupportedType(node.Int("dtype", 1));
  Require(IsFloat(type), "it gives floats, not ", type);
  const Stream stream(node);
  return node.builder().Map(shape, [&](const Indices& i) {
    return Cast(
        kDistribution(node, stream, Flatten(i, shape), IsHalf(type) ? DType::kFloat32 : type),
        type);
  });
}

Array Bernoulli(const Node& node) {
  const Array given = node.Input(0, Types::kFloats);
  const Array chances = node.builder().Widened(given);
  const DType type = node.Has("dtype") ? SupportedType(node.Int("dtype")) : given.type;
  const Stream stream(node);
  return node.builder().Map(chances.shape, [&](const Indices& i) {
    return Cast(Less(stream.Uniform(Flatten(i, chances.shape), chances.type), chances(i)), type);
  });
}

// A draw is the number of classes whose cumulative weight it reaches.
Array Multinomial(const Node& node) {
  Builder& builder = node.builder();
  const Array logits = CastTo(node.Input(0, Types::kFloats), DType::kFloat64);
  RequireRank(logits, 2, 2, "the input");
  const Index& classes = logits.shape[1];
  node.sizes().AtLeast(classes, 1, "there is no class to draw");
  const Array top = ReduceOver(logits, {1}, Reducer::kMax);
  const Array sums = builder.Scan(logits.shape, Reducer::kSum, [&](const Indices& i) {
    return Exp(logits(i) - top.Stretched(i));
  });
  const Shape shape = {logits.shape[0], node.Count("sample_size", 1)};
  const Stream stream(node);
  const Array draws = builder.Map(shape, [&](const Indices& i) {
    return stream.Uniform(Flatten(i, shape), sums.type) * sums({i[0], classes - 1});
  });
  const DType type = SupportedType(node.Int("dtype", static_cast<int>(DType::kInt32)));
  Require(type == DType::kInt32 || type == DType::kInt64, "it gives int32 or int64, not ", type);
  return builder.Reduce(shape, {classes - 1}, Reducer::kSum,
                        [&](const Indices& i, const Indices& k) {
                          return Cast(LessEqual(sums({i[0], k[0]}), draws(i)), type);
                        });
}

}  // namespace

Operators RandomOperators() {
  constexpr Operator::Trait kKeeps = Operator::kKeepsTypes;
  return {
      {"Bernoulli", 1, "dtype seed", Bernoulli, kKeeps},
      {"Multinomial", 1, "dtype sample_size seed", Multinomial},
      {"RandomNormal", 0, "dtype mean scale seed shape", Random<Normal>},
      {"RandomNormalLike", 1, "dtype mean scale seed", Random<Normal>, kKeeps},
      {"RandomUniform", 0, "dtype high low seed shape", Random<Uniform>},
      {"RandomUniformLike", 1, "dtype high low seed", Random<Uniform>, kKeeps},
  };
}

}  // namespace hone::onnx
