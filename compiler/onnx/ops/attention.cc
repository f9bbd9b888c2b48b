#include "compiler/onnx/ops/attention.h"

#include <algorithm>
#include <cmath>

#include "compiler/onnx/ops/operators.h"

namespace hone::onnx {
namespace {

Array ByHead(const Node& node, const Array& x, const char* heads_attribute) {
  RequireRank(x, 3, 4, "an input");
  return x.rank() == 4 ? x : SplitHeads(x, node.Count(heads_attribute));
}

// Back to the form of `original`.
Array Unsplit(const Array& y, const Array& original) {
  return original.rank() == 4 ? y : JoinHeads(y);
}

Array KeysOrValues(const Node& node, int input, int past, const Array& queries) {
  const Array fresh =
      ByHead(node, CastTo(node.Input(input, Types::kFloats), queries.type), "kv_num_heads");
  if (!node.Has(past)) return fresh;
  RequireRank(node.Input(past), 4, 4, "the past");
  return node.Extended(input, node.Input(past), fresh, 2);
}

Array WithMask(const Node& node, const Array& scores) {
  if (!node.Has(3)) return scores;
  const Array given = node.Input(3);
  RequireRank(given, 1, 4, "attn_mask");
  const bool is_bool = given.type == DType::kBool;
  const Expr hidden = Constant(scores.type, -INFINITY);
  // From opset 24, a short mask hides the keys beyond it.
  const Index missing =
      node.opset() < 24 ? 0 : node.sizes().Max(scores.shape[3] - given.shape.back(), 0);
  const Array bias = Each(given, [&](const Expr& entry) {
    return is_bool ? Select(entry, Like(hidden, 0), hidden) : Cast(entry, scores.type);
  });
  const Array mask = Pad(bias, {0}, {missing}, hidden);
  RequireStretchesTo(mask, scores.shape, "attn_mask");
  // A key stays hidden even if its score is infinite.
  return Each(scores, mask, [&](const Expr& score, const Expr& entry) {
    return Select(Equal(entry, hidden), hidden, score + entry);
  });
}

// How many keys a query sees on one side of its own place, or -1 for all.
int64_t WindowSize(const Node& node, const char* attribute) {
  const int64_t size = node.Int(attribute, -1);
  Require(size >= -1, "the attribute ", attribute, " is ", size, ", but must be -1 or more");
  return std::min(size, kMaxTensorBytes);
}

// Hides the keys that are padding, in a query's future, or outside its window.
Array WithinReach(const Node& node, const Array& scores) {
  const int64_t left = WindowSize(node, "left_window_size");
  const int64_t right = node.Flag("is_causal") ? 0 : WindowSize(node, "right_window_size");
  if (left < 0 && right < 0 && !node.Has(6)) return scores;
  std::optional<Array> lengths;
  if (node.Has(6)) {
    lengths = Each(node.Input(6, Types::kIntegers),
                   [&](const Expr& length) { return CheckedOffset(length, scores.shape[3] + 1); });
    RequireShape(*lengths, {scores.shape[0]}, "nonpad_kv_seqlen");
  }
  return node.builder().Map(scores.shape, [&](const Indices& i) {
    // The queries follow the past, or else are the last of the keys that are not padding.
    const auto place = [&](int64_t shift) {
      if (node.Has(4)) return IndexValue(i[2] + node.Input(4).shape[2] + shift);
      if (!lengths) return IndexValue(i[2] + shift);
      return (*lengths)({i[0]}) + IndexValue(i[2] - scores.shape[2] + shift);
    };
    const Expr key = IndexValue(i[3]);
    const Expr hidden = Constant(scores.type, -INFINITY);
    Expr score = scores(i);
    if (left >= 0) score = Select(LessEqual(place(-left), key), score, hidden);
    if (right >= 0) score = Select(LessEqual(key, place(right)), score, hidden);
    return lengths ? Select(Less(key, (*lengths)({i[0]})), score, hidden) : score;
  });
}

Values Attention(const Node& node) {
  Require(node.Has(4) == node.Has(5), "it must have both past_key and past_value, or neither");
  const Array queries = ByHead(node, node.Input(0, Types::kFloats), "q_num_heads");
  const Array keys = KeysOrValues(node, 1, 4, queries);
  const Array values = KeysOrValues(node, 2, 5, queries);
  const std::optional<double> scale =
      node.Has("scale") ? std::optional(node.Float("scale")) : std::nullopt;
  // In the order of qk_matmul_output_mode.
  std::vector<Array> steps = {ScaledScores(queries, SharedByGroups(keys, queries), scale)};
  const double cap = node.Float("softcap", 0);
  steps.push_back(cap <= 0 ? steps.back() : Each(steps.back(), [&](const Expr& score) {
    return Tanh(score / Like(score, cap)) * Like(score, cap);
  }));
  steps.push_back(WithinReach(node, WithMask(node, steps.back())));
  steps.push_back(AttentionWeights(steps.back()));
  const int64_t shown = node.Int("qk_matmul_output_mode", 0);
  Require(shown >= 0 && shown < steps.size(), "qk_matmul_output_mode must be from 0 to 3");
  return {Unsplit(MatMul(steps.back(), SharedByGroups(values, queries)), node.Input(0)), keys,
          values, steps[shown]};
}

Array RotaryEmbedding(const Node& node) {
  const Array x = ByHead(node, node.Input(0, Types::kFloats), "num_heads");
  const auto table = [&](int input) {
    const Array cache = node.InputLike(input, x);
    return node.Has(3) ? RowsAt(cache, node.Input(3, Types::kIntegers), CheckedPosition) : cache;
  };
  const Array cosines = table(1);
  return Unsplit(Rotated(node, x, cosines, table(2)), node.Input(0));
}

}  // namespace

Array SplitHeads(const Array& x, const Index& heads) {
  RequireRank(x, 3, 3, "an input");
  x.sizes().Agree(x.shape[2] % heads, 0, x.shape, " does not divide into ", heads, " heads");
  return Transpose(Reshape(x, {x.shape[0], x.shape[1], heads, x.shape[2] / heads}), {0, 2, 1, 3});
}

Array JoinHeads(const Array& x) {
  return Reshape(Transpose(x, {0, 2, 1, 3}), {x.shape[0], x.shape[2], x.shape[1] * x.shape[3]});
}

Array SharedByGroups(const Array& x, const Array& queries) {
  const Index heads = Fixed(queries.shape[1]);
  const std::string problem =
      Join({"the keys or values ", x.shape, " do not fit the queries ", queries.shape});
  Require(Fixed(x.shape[1]) != 0 && heads % x.shape[1] == 0, problem);
  x.sizes().Agree(x.shape[0], queries.shape[0], problem);
  if (x.shape[1] == heads) return x;
  return View(x, With(x.shape, 1, heads),
              [&](const Indices& i) { return With(i, 1, i[1] / (heads / x.shape[1])); });
}

// For a row that sees no key, a maximum of -inf becomes 0 and a sum of 0 becomes 1. That costs two
// tests a row rather than one for each element.
Array AttentionWeights(const Array& scores) {
  const auto replaced = [&](const Array& x, Reducer reducer, double empty, double otherwise) {
    return Each(ReduceOver(x, {3}, reducer), [&](const Expr& total) {
      return Select(Equal(total, Like(total, empty)), Like(total, otherwise), total);
    });
  };
  const Array powers = Each(scores, replaced(scores, Reducer::kMax, -INFINITY, 0),
                            [](const Expr& score, const Expr& top) { return Exp(score - top); });
  return Each(Op::kDiv, powers, replaced(powers, Reducer::kSum, 0, 1));
}

Array ScaledScores(const Array& queries, const Array& keys, std::optional<double> scale) {
  const Expr factor = scale ? Constant(DType::kFloat64, *scale)
                            : Reciprocal(Sqrt(IndexAs(DType::kFloat64, queries.shape[3])));
  return Each(MatMul(queries, Transpose(keys, {0, 1, 3, 2})),
              [&](const Expr& score) { return score * Cast(factor, score.type()); });
}

Array RowsAt(const Array& table, const Array& ids, Expr (*checked)(const Expr&, const Index&)) {
  RequireRank(table, 2, 2, "a cache or embedding");
  RequireSomethingToIndex(ids, {table.shape[0]});
  return table.builder->Map(Chain({ids.shape, {table.shape[1]}}), [&](const Indices& i) {
    return table.Gathered({0, i.back()}, {0},
                          {checked(ids(Without(i, ids.rank())), table.shape[0])});
  });
}

Array Rotated(const Node& node, const Array& x, const Array& cosines, const Array& sines) {
  const Index rotated =
      node.Int("rotary_embedding_dim", 0) == 0 ? x.shape[3] : node.Count("rotary_embedding_dim");
  return Rotated(x, cosines, sines, rotated, node.Flag("interleaved"));
}

Array Rotated(const Array& x, const Array& cosines, const Array& sines, const Index& rotated,
              bool is_interleaved) {
  const std::string problem =
      Join({"cannot rotate ", rotated, " of a head's ", x.shape[3], " values"});
  x.sizes().Agree(rotated % 2, 0, problem);
  x.sizes().AtLeast(x.shape[3], rotated, problem);
  const Index pairs = rotated / 2;
  for (const Array& table : {cosines, sines}) {
    RequireStretchesTo(table, {x.shape[0], x.shape[2], pairs}, "a cache");
  }
  const auto half = [&](int which) {
    return x.builder->Map(With(x.shape, 3, pairs), [&](const Indices& i) {
      const auto member = [&](int64_t k) {
        return x(With(i, 3, is_interleaved ? i[3] * 2 + k : i[3] + pairs * k));
      };
      const Expr cosine = cosines.Stretched(Without(i, 1));
      const Expr sine = sines.Stretched(Without(i, 1));
      return which == 0 ? cosine * member(0) - sine * member(1)
                        : sine * member(0) + cosine * member(1);
    });
  };
  const std::vector<Array> halves = {half(0), half(1)};
  const Array turned =
      is_interleaved ? Reshape(Stack(halves, 4), With(x.shape, 3, rotated)) : Concat(halves, 3);
  return Concat({turned, Slice(x, 3, rotated, x.shape[3] - rotated)}, 3);
}

Operators AttentionOperators() {
  return {
      {"Attention", 7,
       "is_causal kv_num_heads left_window_size q_num_heads qk_matmul_output_mode "
       "right_window_size scale softcap softmax_precision",
       Attention},
      {"RotaryEmbedding", 4, "interleaved num_heads rotary_embedding_dim", RotaryEmbedding},
  };
}

}  // namespace hone::onnx
