#include <cmath>

#include "compiler/onnx/ops/operators.h"

namespace hone::onnx {
namespace {

// [batch, heads, tokens, size], also from [batch, tokens, heads * size].
Array ByHead(const Node& node, const Array& x, const char* heads_attribute) {
  RequireRank(x, 3, 4, "an input");
  if (x.rank() == 4) return x;
  const int64_t heads = node.Count(heads_attribute);
  node.sizes().Agree(x.shape[2] % heads, 0, x.shape, " does not divide into ", heads, " heads");
  return Transpose(Reshape(x, {x.shape[0], x.shape[1], heads, x.shape[2] / heads}), {0, 2, 1, 3});
}

// Back to the form of `original`.
Array Unsplit(const Array& y, const Array& original) {
  if (original.rank() == 4) return y;
  return Reshape(Transpose(y, {0, 2, 1, 3}), {y.shape[0], y.shape[2], y.shape[1] * y.shape[3]});
}

Array KeysOrValues(const Node& node, int input, int past, const Array& queries) {
  const Array fresh =
      ByHead(node, CastTo(node.Input(input, Types::kFloats), queries.type), "kv_num_heads");
  if (!node.Has(past)) return fresh;
  RequireRank(node.Input(past), 4, 4, "the past");
  return Concat({node.Input(past), fresh}, 2);
}

// Each head of keys or values serves a run of query heads.
Array Shared(const Array& x, const Array& queries) {
  const Index heads = Fixed(queries.shape[1]);
  const std::string problem =
      Join({"the keys or values ", x.shape, " do not fit the queries ", queries.shape});
  Require(Fixed(x.shape[1]) != 0 && heads % x.shape[1] == 0, problem);
  x.sizes().Agree(x.shape[0], queries.shape[0], problem);
  if (x.shape[1] == heads) return x;
  return View(x, With(x.shape, 1, heads),
              [&](const Indices& i) { return With(i, 1, i[1] / (heads / x.shape[1])); });
}

Array Masked(const Node& node, Array scores) {
  const Expr hidden = Constant(scores.type, -INFINITY);
  if (node.Has(3)) {
    const Array given = node.Input(3);
    RequireRank(given, 1, 4, "attn_mask");
    const Array bias = Each(given, [&](const Expr& entry) {
      return given.type == DType::kBool ? Select(entry, Like(hidden, 0), hidden)
                                        : Cast(entry, scores.type);
    });
    // From opset 24, a short mask hides the keys beyond it.
    const Index missing =
        node.opset() < 24 ? 0 : node.sizes().Max(scores.shape[3] - given.shape.back(), 0);
    const Array mask = Pad(bias, {0}, {missing}, hidden);
    RequireStretchesTo(mask, scores.shape, "attn_mask");
    scores = Each(Op::kAdd, scores, mask);
  }
  const auto keep = [&](const Graph::Body& is_visible) {
    scores = node.builder().Map(
        scores.shape, [&](const Indices& i) { return Select(is_visible(i), scores(i), hidden); });
  };
  if (node.Flag("is_causal")) {
    const Index past = node.Has(4) ? node.Input(4).shape[2] : 0;
    keep([&](const Indices& i) { return LessEqual(IndexValue(i[3]), IndexValue(i[2] + past)); });
  }
  if (node.Has(6)) {
    const Array lengths = CastTo(node.Input(6, Types::kIntegers), DType::kInt64);
    RequireShape(lengths, {scores.shape[0]}, "nonpad_kv_seqlen");
    keep([&](const Indices& i) { return Less(IndexValue(i[3]), lengths({i[0]})); });
  }
  return scores;
}

Values Attention(const Node& node) {
  const Array queries = ByHead(node, node.Input(0, Types::kFloats), "q_num_heads");
  const Array keys = KeysOrValues(node, 1, 4, queries);
  const Array values = KeysOrValues(node, 2, 5, queries);
  const double scale =
      node.Has("scale") ? node.Float("scale") : 1 / std::sqrt(Fixed(queries.shape[3]));
  std::vector<Array> steps = {Each(MatMul(queries, Transpose(Shared(keys, queries), {0, 1, 3, 2})),
                                   [&](const Expr& score) { return score * Like(score, scale); })};
  steps.push_back(Masked(node, steps.back()));
  const double cap = node.Float("softcap", 0);
  steps.push_back(cap <= 0 ? steps.back() : Each(steps.back(), [&](const Expr& score) {
    // What is hidden stays hidden.
    return Select(Equal(score, Like(score, -INFINITY)), score,
                  Tanh(score / Like(score, cap)) * Like(score, cap));
  }));
  steps.push_back(Softmax(steps.back(), {3}));
  const int64_t shown = node.Int("qk_matmul_output_mode", 0);
  Require(shown >= 0 && shown < steps.size(), "qk_matmul_output_mode must be from 0 to 3");
  return {Unsplit(MatMul(steps.back(), Shared(values, queries)), node.Input(0)), keys, values,
          steps[shown]};
}

Array RotaryEmbedding(const Node& node) {
  const Array x = ByHead(node, node.Input(0, Types::kFloats), "num_heads");
  const Index rotated =
      node.Int("rotary_embedding_dim", 0) == 0 ? x.shape[3] : node.Count("rotary_embedding_dim");
  Require(Fixed(rotated) % 2 == 0 && Fixed(rotated) <= Fixed(x.shape[3]), "cannot rotate ", rotated,
          " of a head's ", x.shape[3], " values");
  const Index pairs = rotated / 2;
  // [batch, tokens, pairs]
  const auto table = [&](int input) {
    Array cache = node.InputLike(input, x);
    if (node.Has(3)) {
      const Array ids = node.Input(3, Types::kIntegers);
      RequireRank(cache, 2, 2, "a cache");
      if (!cache.shape[0].is_constant()) RequireSomethingToIndex(ids, {cache.shape[0]});
      cache = node.builder().Map(Chain({ids.shape, {cache.shape[1]}}), [&](const Indices& i) {
        const Expr row = CheckedPosition(ids(Without(i, ids.rank())), cache.shape[0]);
        return cache.Gathered({0, i.back()}, {0}, {row});
      });
    }
    RequireStretchesTo(cache, {x.shape[0], x.shape[2], pairs}, "a cache");
    return cache;
  };
  const Array cosines = table(1);
  const Array sines = table(2);

  const bool is_interleaved = node.Flag("interleaved");
  const auto half = [&](int which) {
    return node.builder().Map(With(x.shape, 3, pairs), [&](const Indices& i) {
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
  return Unsplit(Concat({turned, Slice(x, 3, rotated, x.shape[3] - rotated)}, 3), node.Input(0));
}

}  // namespace

Operators AttentionOperators() {
  return {
      {"Attention", 7,
       "is_causal kv_num_heads q_num_heads qk_matmul_output_mode scale softcap softmax_precision",
       Attention},
      {"RotaryEmbedding", 4, "interleaved num_heads rotary_embedding_dim", RotaryEmbedding},
  };
}

}  // namespace hone::onnx
