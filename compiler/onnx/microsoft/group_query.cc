// GroupQueryAttention, as onnxruntime-genai's builder writes it and ONNX Runtime runs it on a CPU.

#include <cmath>

#include "base/hash.h"
#include "compiler/onnx/ops/attention.h"
#include "compiler/onnx/ops/operators.h"

namespace hone::onnx {
namespace {

using enum Types;
using enum DType;

enum Input : uint8_t {
  kQuery,
  kKey,
  kValue,
  kPastKey,
  kPastValue,
  kLastPlaces,
  kTotalLength,
  kCosines,
  kSines,
  kPositions,
  kBias,
  kFirstUnsupported,
};

void RefuseOtherFeatures(const Node& node) {
  const auto refuse = [](bool is_used, const char* name) {
    if (is_used) Unsupported(name, " is not supported");
  };
  for (int input = kFirstUnsupported;
       const char* name :
       {"head_sink", "k_scale", "v_scale", "q_norm_weight", "k_norm_weight", "query_seqlens"}) {
    refuse(node.Has(input++), name);
  }
  for (const char* name :
       {"smooth_softmax", "qk_output", "sliding_window_cache", "kv_cache_bit_width"}) {
    refuse(node.Int(name, 0) > 0, name);
  }
  for (const char* name : {"k_quant_type", "v_quant_type"}) {
    refuse(node.Has(name) && node.String(name) != "NONE", name);
  }
}

class Lowering {
 public:
  explicit Lowering(const Node& node) : node_(node), builder_(node.builder()) {
    ReadHeads();
    const Index& tokens = queries_.shape[2];
    const Index total = node.KnownSize(kTotalLength);
    const Index past = node.Has(kPastKey) ? node.Input(kPastKey).shape[2] : 0;
    node.sizes().inputs().AllowEmpty(past);
    // A past of one fixed size may be a buffer with room to spare.
    length_ = past.is_constant() && past != 0 && total != past + tokens
                  ? node.sizes().Max(total, past)
                  : past + tokens;
    if (length_ == past + tokens) {
      node.sizes().Agree(total, length_,
                         "total_sequence_length must be the past's plus the query's");
    }
    const Array given = node.Input(kLastPlaces, kIntegers);
    node.sizes().Agree(ElementCount(given.shape), queries_.shape[0], "seqlens_k ", given.shape,
                       " must have an entry for each sequence");
    // All layers have the same.
    key_ = MixHash(MixHash(MixHash(2, given.id), tokens.hash()), length_.hash());
    last_ = Reshape(given, {queries_.shape[0]});
    // A sequence that is shorter than its prompt is padded at its end.
    places_ = builder_.Shared(key_, [&] {
      return builder_.Map({queries_.shape[0], tokens}, [&](const Indices& i) {
        const Expr start = CheckedOffset(last_({i[0]}), length_) + IndexValue(1 - tokens);
        return CheckedOffset(Larger(start, IndexValue(0)) + IndexValue(i[1]), length_);
      });
    });
  }

  Values Run() {
    if (node_.Flag("do_rotary")) Rotate();
    const Array keys = Cached(keys_, kPastKey, 1);
    const Array values = Cached(values_, kPastValue, 2);
    const double scale = node_.Float("scale", 0);
    Array scores = ScaledScores(queries_, SharedByGroups(keys, queries_),
                                scale == 0 ? std::nullopt : std::optional(scale));
    if (const double cap = node_.Float("softcap", 0); cap > 0) {
      scores = Each(scores, [&](const Expr& x) { return Tanh(x / Like(x, cap)) * Like(x, cap); });
    }
    if (node_.Has(kBias)) {
      const Array bias = node_.InputLike(kBias, scores);
      RequireStretchesTo(bias, scores.shape, "attention_bias");
      scores = Each(Op::kAdd, scores, bias);
    }
    const Array weights = AttentionWeights(Masked(scores));
    return {JoinHeads(MatMul(weights, SharedByGroups(values, queries_))), keys, values};
  }

 private:
  void ReadHeads() {
    const int64_t heads = node_.Count("num_heads");
    const int64_t groups = node_.Count("kv_num_heads");
    const Array query = node_.Input(kQuery, kFloats);
    Require(node_.Has(kKey) == node_.Has(kValue), "it must have both key and value, or neither");
    Require(node_.Has(kPastKey) == node_.Has(kPastValue),
            "it must have both past_key and past_value, or neither");
    if (node_.Has(kKey)) {
      queries_ = SplitHeads(query, heads);
      keys_ = SplitHeads(node_.InputLike(kKey, query), groups);
      values_ = SplitHeads(node_.InputLike(kValue, query), groups);
    } else {
      const std::vector<Array> parts =
          SplitAlong(SplitHeads(query, heads + 2 * groups), 1, {heads, groups, groups});
      queries_ = parts[0];
      keys_ = parts[1];
      values_ = parts[2];
    }
    const Shape shape = With(queries_.shape, 1, groups);
    RequireShape(keys_, shape, "the key, by head,");
    RequireShape(values_, shape, "the value, by head,");
    if (!node_.Has(kPastKey)) return;
    RequireRank(node_.Input(kPastKey), 4, 4, "past_key");
    for (const int past : {kPastKey, kPastValue}) {
      RequireShape(node_.InputLike(past, query), With(shape, 2, node_.Input(kPastKey).shape[2]),
                   "the past");
    }
  }

  void Rotate() {
    const Array positions = node_.Has(kPositions) ? node_.Input(kPositions, kIntegers) : places_;
    RequireShape(positions, places_.shape, "position_ids");
    const auto rows = [&](int input) {
      const Array table = node_.InputLike(input, queries_);
      return builder_.Shared(MixHash(MixHash(3, table.id), positions.id),
                             [&] { return RowsAt(table, positions, CheckedOffset); });
    };
    const Array cosines = rows(kCosines);
    const Array sines = rows(kSines);
    for (Array* heads : {&queries_, &keys_}) {
      *heads =
          Rotated(*heads, cosines, sines, cosines.shape[2] * 2, node_.Flag("rotary_interleaved"));
    }
  }

  // Each sequence's past, then its new rows, and then zeros.
  Array Cached(const Array& fresh, int past_input, int output) const {
    if (!node_.Has(past_input)) return fresh;
    if (const auto kept = node_.InPlace(output, fresh, 2, length_, places_, true)) return *kept;
    const Array past = node_.Input(past_input);
    return builder_.Map(With(fresh.shape, 2, length_), [&](const Indices& i) {
      const Expr zero = Constant(fresh.type, 0);
      const Expr step = IndexValue(i[2]) - places_({i[0], 0});
      const Expr added =
          Select(Less(step, IndexValue(fresh.shape[2])), fresh.Gathered(i, {2}, {step}), zero);
      return Select(Less(step, IndexValue(0)), Guard({past.shape[2] - 1 - i[2]}, past(i), zero),
                    added);
    });
  }

  Array Masked(const Array& scores) const {
    const bool is_causal = node_.Flag("causal", true);
    const int64_t window = std::min<int64_t>(node_.Int("local_window_size", -1), INT32_MAX);
    Require(is_causal || window < 0, "local_window_size needs causal");
    // In 32 bits, of which a vector compares as many as it has scores.
    const Array last = builder_.Shared(MixHash(key_, is_causal ? 1 : 2), [&] {
      return builder_.Map(places_.shape, [&](const Indices& i) {
        const Expr end = Cast(last_({i[0]}), kInt32);
        return is_causal ? Smaller(Cast(places_(i), kInt32), end) : end;
      });
    });
    return builder_.Map(scores.shape, [&](const Indices& i) {
      const Expr key = IndexAs(kInt32, i[3]);
      const Expr end = last({i[0], i[2]});
      Expr is_visible = LessEqual(key, end);
      if (window > 0)
        is_visible = And(is_visible, Less(end - key, Like(key, static_cast<double>(window))));
      return Select(is_visible, scores(i), Constant(scores.type, -INFINITY));
    });
  }

  const Node& node_;
  Builder& builder_;
  Array queries_;  // [batch, heads, tokens, size], as are the new keys and values
  Array keys_;
  Array values_;
  Array last_;    // by sequence, the place of its last token
  Array places_;  // [batch, tokens]: where each goes in the cache
  Index length_;  // of the cache
  uint64_t key_ = 0;
};

Values GroupQueryAttention(const Node& node) {
  RefuseOtherFeatures(node);
  return Lowering(node).Run();
}

}  // namespace

Operators GroupQueryOperators() {
  return {
      {"GroupQueryAttention", 17,
       "causal do_rotary k_norm_epsilon k_quant_type kv_cache_bit_width kv_num_heads "
       "local_window_size num_heads q_norm_epsilon qk_norm_epsilon qk_output rotary_interleaved "
       "scale sliding_window_cache smooth_softmax softcap v_quant_type",
       GroupQueryAttention}};
}

}  // namespace hone::onnx
