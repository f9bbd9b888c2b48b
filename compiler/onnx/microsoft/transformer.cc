#include <limits>

#include "compiler/onnx/ops/attention.h"
#include "compiler/onnx/ops/normalization.h"
#include "compiler/onnx/ops/operators.h"
#include "compiler/onnx/quantized/quantization.h"

// The layers that onnxruntime.transformers.optimizer writes, as ONNX Runtime runs them on a CPU.
namespace hone::onnx {
namespace {

using enum Types;

void RefuseFeature(bool is_used, std::string_view name) {
  if (!is_used) return;
  Unsupported(name, " is not supported\ncompile the model as it was before it was optimised");
}

// An input with one value for each feature of `x`.
std::optional<Array> PerFeature(const Node& node, int input, const Array& x, const char* what) {
  if (!node.Has(input)) return std::nullopt;
  RequireShape(node.InputLike(input, x), {x.shape.back()}, what);
  return node.Input(input);
}

// The input `gamma` is the scale, and the next one the bias of a centred normalisation.
Normalization NormalizeFeatures(const Node& node, const Array& x, int gamma, bool is_centred) {
  const Array scale = node.InputLike(gamma, x);
  RequireShape(scale, {x.shape.back()}, "gamma");
  const double epsilon = node.Float("epsilon", 1e-12);
  if (!is_centred) return RmsNorm(x, {x.rank() - 1}, epsilon, scale);
  return LayerNorm(x, {x.rank() - 1}, epsilon, scale, PerFeature(node, gamma + 1, x, "beta"));
}

template <bool kIsCentred>
Values SkipNormalization(const Node& node) {
  Array x = node.Input(0, kFloats);
  RequireRank(x, 2, 3, "the input");
  if (const auto bias = PerFeature(node, kIsCentred ? 4 : 3, x, "the bias")) {
    x = Each(Op::kAdd, x, *bias);
  }
  const Array skip = node.InputLike(1, x);
  RequireStretchesTo(skip, x.shape, "skip");
  const Array sum = Each(Op::kAdd, x, skip);
  const auto [y, mean, inverse_deviation] = NormalizeFeatures(node, sum, 2, kIsCentred);
  return {y, mean, inverse_deviation, sum};
}

Values EmbedLayerNormalization(const Node& node) {
  const Array ids = node.Input(0, kIntegers);
  RequireRank(ids, 2, 2, "input_ids");
  Array sum = RowsAt(node.Input(2, kFloats), ids, CheckedOffset);
  const auto add = [&](const Array& rows, const char* what) {
    RequireStretchesTo(rows, sum.shape, what);
    sum = Each(Op::kAdd, sum, rows);
  };
  const Array positions = node.InputLike(3, sum);
  if (node.Has(8)) {
    add(RowsAt(positions, node.Input(8, kIntegers), CheckedOffset), "the embedding of positions");
  } else {
    RequireRank(positions, 2, 2, "position_embedding");
    node.sizes().AtLeast(positions.shape[0], ids.shape[1], "input_ids ", ids.shape,
                         " has more tokens than the ", positions.shape[0], " positions");
    add(Slice(positions, 0, 0, ids.shape[1]), "the embedding of positions");
  }
  if (node.Has(1)) {
    add(RowsAt(node.InputLike(4, sum), node.Input(1, kIntegers), CheckedOffset),
        "the embedding of segments");
  }
  if (node.Has(7)) RequireShape(node.Input(7, kIntegers), ids.shape, "the mask");
  const Array lengths =
      node.builder().Reduce({ids.shape[0]}, {node.Has(7) ? ids.shape[1] : 0}, Reducer::kSum,
                            [&](const Indices& i, const Indices& k) {
                              if (!node.Has(7)) return Constant(DType::kInt32, 0);
                              const Expr entry = node.Input(7)({i[0], k[0]});
                              return Cast(Equal(entry, Like(entry, 1)), DType::kInt32);
                            });
  return {NormalizeFeatures(node, sum, 5, true).y, lengths, sum};
}

// Whether each key is padding, in a shape that broadcasts to the scores.
Array IsPadding(const Array& mask, const Shape& scores) {
  RequireRank(mask, 1, 3, "the mask");
  const Index& batch = scores[0];
  const Index& keys = scores[3];
  if (mask.rank() > 1) {
    const Shape queries = mask.rank() == 3 ? Shape{scores[2]} : Shape{};
    RequireStretchesTo(mask, Chain({{batch}, queries, {keys}}), "the mask");
    const Shape shape = Chain({{mask.shape[0]}, Shape(4 - mask.rank(), 1), Tail(mask.shape, 1)});
    // One entry for all keys hides none of them from the others.
    return Each(Reshape(mask, shape), [&](const Expr& entry) {
      return And(LessEqual(entry, Like(entry, 0)), Constant(DType::kBool, shape[3] == 1 ? 0 : 1));
    });
  }
  // The end of each sequence, and then perhaps the start of each.
  const bool has_starts = mask.shape[0] == batch * 2;
  if (!has_starts) RequireShape(mask, {batch}, "a mask of lengths");
  return mask.builder->Map({batch, 1, 1, keys}, [&](const Indices& i) {
    const auto bound = [&](const Index& entry) { return Cast(mask({entry}), DType::kInt64); };
    const Expr is_after = LessEqual(bound(i[0]), IndexValue(i[3]));
    return has_starts ? Or(is_after, Less(IndexValue(i[3]), bound(batch + i[0]))) : is_after;
  });
}

// [batch, heads, tokens, size] each. The keys and values start with `past` tokens from before.
struct Heads {
  Array queries;
  Array keys;
  Array values;
  Index past = 0;

  void Prepend(const Node& node, const Array& past_keys, const Array& past_values) {
    RequireRank(past_keys, 4, 4, "the past");
    RequireRank(past_values, 4, 4, "the past");
    past = past_keys.shape[2];
    keys = node.Extended(1, past_keys, keys, 2);
    values = node.Extended(2, past_values, values, 2);
  }
};

// Masks are added to the scores and are finite, so a query with no key to see still gives a mean.
Array Attend(const Node& node, const Heads& heads, int mask_input, int bias_input) {
  const Array& queries = heads.queries;
  RequireShape(heads.keys, With(queries.shape, 2, heads.keys.shape[2]), "the key, by head,");
  RequireShape(heads.values, With(heads.keys.shape, 3, heads.values.shape[3]),
               "the value, by head,");
  const double scale = node.Float("scale", 0);
  Array scores =
      ScaledScores(queries, heads.keys, scale == 0 ? std::nullopt : std::optional(scale));

  const Expr zero = Constant(scores.type, 0);
  std::optional<Array> mask;
  if (node.Has(mask_input)) {
    const Expr hidden = Like(zero, node.Float("mask_filter_value", -10000));
    mask = Each(IsPadding(node.Input(mask_input, kIntegers), scores.shape),
                [&](const Expr& is_padding) { return Select(is_padding, hidden, zero); });
  }
  if (node.Has(bias_input)) {
    const Array bias = node.InputLike(bias_input, scores);
    RequireStretchesTo(bias, scores.shape, "attention_bias");
    mask = mask ? Each(Op::kAdd, bias, *mask) : bias;
  }
  if (mask) scores = Each(Op::kAdd, scores, *mask);
  if (node.Flag("unidirectional")) {
    scores = node.builder().Map(scores.shape, [&](const Indices& i) {
      Expr is_visible = LessEqual(IndexValue(i[3]), IndexValue(heads.past + i[2]));
      // The last query sees all keys, also when there are more of them than queries.
      if (heads.past + queries.shape[2] != scores.shape[3]) {
        is_visible = Or(is_visible, Equal(IndexValue(i[2] + 1), IndexValue(queries.shape[2])));
      }
      return Select(is_visible, scores(i), Like(zero, std::numeric_limits<float>::lowest()));
    });
  }
  return JoinHeads(MatMul(Softmax(scores, {3}), heads.values));
}

// Adds the values from `start` on of input 2 or 3, which holds three biases in a row.
Array WithBiasPart(const Node& node, int input, const Array& x, const Index& start) {
  if (!node.Has(input)) return x;
  return Each(Op::kAdd, x, Slice(node.InputLike(input, x), 0, start, x.shape.back()));
}

Values Attention(const Node& node) {
  RefuseFeature(node.Flag("do_rotary"), "do_rotary");
  RefuseFeature(node.Flag("past_present_share_buffer"), "past_present_share_buffer");
  const Array x = node.Input(0, kFloats);
  const Array weights = node.InputLike(1, x);
  RequireRank(x, 3, 3, "the input");
  RequireRank(weights, 2, 2, "the weight");
  if (node.Has(2)) RequireShape(node.Input(2), {weights.shape[1]}, "the bias");
  const Shape widths = node.Ints("qkv_hidden_sizes").empty()
                           ? Shape(3, weights.shape[1] / 3)
                           : ToShape(node.Steps("qkv_hidden_sizes", 3, 1));
  std::vector<Array> parts;
  for (Index start = 0; const Array& part : SplitAlong(weights, 1, widths)) {
    parts.push_back(
        SplitHeads(WithBiasPart(node, 2, MatMul(x, part), start), node.Count("num_heads")));
    start = start + part.shape[1];
  }
  Heads heads{parts[0], parts[1], parts[2]};
  if (node.Has(4)) {
    const Array past = node.InputLike(4, x);
    RequireRank(past, 5, 5, "the past");
    RequireShape(past, With(past.shape, 0, 2), "the past");
    heads.Prepend(node, Pick(past, 0, 0), Pick(past, 0, 1));
  }
  Values outputs = {Attend(node, heads, 3, 5)};
  if (node.Wants(1)) outputs.emplace_back(Stack({heads.keys, heads.values}, 0));
  return outputs;
}

Value InputOrNothing(const Node& node, int input) {
  return node.Has(input) ? node.inputs()[input] : Value();
}

Values QAttention(const Node& node) {
  const Array weights = ByteInput(node, 1);
  return Attention(node.With({Dequantize(ByteInput(node, 0), ReadUniform(node, 3, 6)),
                              Dequantize(weights, ReadQuantization(node, 4, 7, weights, -1)),
                              node.Input(2), InputOrNothing(node, 5), InputOrNothing(node, 8)}));
}

Values QEmbedLayerNormalization(const Node& node) {
  Values inputs = {node.Input(0), InputOrNothing(node, 1)};
  for (int input = 2; input < 7; ++input) {
    inputs.push_back(node.Has(input) ? Value(Dequantize(ByteInput(node, input),
                                                        ReadUniform(node, input + 6, input + 11)))
                                     : Value());
  }
  inputs.push_back(InputOrNothing(node, 7));
  return EmbedLayerNormalization(node.With(inputs));
}

Values MultiHeadAttention(const Node& node) {
  RefuseFeature(!node.Has(1) || !node.Has(2), "a packed query or key");
  RefuseFeature(node.Has(8), "past_sequence_length");
  RefuseFeature(node.Has(9), "cache_indirection");
  RefuseFeature(node.Wants(3), "the output qk");
  Require(node.Has(6) == node.Has(7), "it must have both past_key and past_value, or neither");
  const Array query = node.Input(0, kFloats);
  const Array value = node.InputLike(2, query);
  const int64_t count = node.Count("num_heads");
  RequireRank(query, 3, 3, "the query");
  RequireRank(value, 3, 4, "the value");
  RequireRank(node.InputLike(1, query), value.rank(), value.rank(), "the key");
  const Index& width = query.shape[2];
  if (node.Has(3)) {
    const Index value_width = value.shape.back() * (value.rank() == 4 ? count : 1);
    RequireShape(node.Input(3), {width * 2 + value_width}, "the bias");
  }
  if (value.rank() == 3) RequireShape(node.Input(1), With(value.shape, 2, width), "the key");
  // Keys and values that come by head are from a cache, and have their biases already.
  const auto by_head = [&](int input) {
    const Array x = node.Input(input);
    return x.rank() == 4 ? x : SplitHeads(WithBiasPart(node, 3, x, width * input), count);
  };
  Heads heads{by_head(0), by_head(1), by_head(2)};
  if (node.Has(6)) heads.Prepend(node, node.Input(6), node.Input(7));
  return {Attend(node, heads, 4, 5), heads.keys, heads.values};
}

Array RotaryEmbedding(const Node& node) {
  RefuseFeature(node.Flag("is_packed_batching"), "is_packed_batching");
  RefuseFeature(node.Float("scale", 1) != 1, "a scale other than 1");
  const Array input = node.Input(0, kFloats);
  const Array cosines = node.InputLike(2, input);
  RequireRank(input, 3, 4, "the input");
  RequireRank(cosines, 2, 2, "a cache");
  Array x = input;
  if (input.rank() == 3 && node.Int("rotary_embedding_dim", 0) != 0) {
    x = SplitHeads(input, node.Count("num_heads"));
  } else if (input.rank() == 3) {
    const int64_t size = 2 * Fixed(cosines.shape[1]);
    Require(size > 0 && Fixed(input.shape[2]) >= size, "the cache ", cosines.shape,
            " does not fit the input ", input.shape);
    x = SplitHeads(input, input.shape[2] / size);
  }
  Array ids = node.Input(1, kIntegers);
  if (ids.rank() < 2) {  // the first token's position
    const Expr first = Cast(node.ScalarInput(1, kIntegers), DType::kInt64);
    ids = node.builder().Map({x.shape[2]},
                             [&](const Indices& i) { return first + IndexValue(i[0]); });
  }
  const Array cosine_rows = RowsAt(cosines, ids, CheckedOffset);
  const Array y = Rotated(node, x, cosine_rows, RowsAt(node.InputLike(3, x), ids, CheckedOffset));
  return input.rank() == 4 ? y : JoinHeads(y);
}

}  // namespace

Operators TransformerOperators() {
  return {
      {"Attention", 7,
       "do_rotary mask_filter_value num_heads past_present_share_buffer qkv_hidden_sizes "
       "rotary_embedding_dim scale unidirectional",
       Attention},
      {"EmbedLayerNormalization", 9, "epsilon mask_index_type", EmbedLayerNormalization},
      {"MultiHeadAttention", 10, "mask_filter_value num_heads scale unidirectional",
       MultiHeadAttention},
      {"QAttention", 9,
       "do_rotary mask_filter_value num_heads past_present_share_buffer scale unidirectional",
       QAttention},
      {"QEmbedLayerNormalization", 18, "epsilon", QEmbedLayerNormalization},
      {"RotaryEmbedding", 4, "interleaved is_packed_batching num_heads rotary_embedding_dim scale",
       RotaryEmbedding},
      {"SkipLayerNormalization", 5, "epsilon", SkipNormalization<true>},
      {"SkipSimplifiedLayerNormalization", 4, "epsilon", SkipNormalization<false>},
  };
}

}  // namespace hone::onnx
