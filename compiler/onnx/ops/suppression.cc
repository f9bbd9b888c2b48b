// NonMaxSuppression, as a loop over the classes around a loop over the boxes that are kept. Each
// kept box is compared with all that remain, in vectors.

#include <array>
#include "compiler/onnx/flow/loop.h"
#include "compiler/onnx/ops/operators.h"

namespace hone::onnx {
namespace {

// For tuning.
constexpr int64_t kLikelyCandidates = 512;
constexpr int64_t kLikelyKept = 64;

// Boxes as lists of their sides, by the two axes.
struct Boxes {
  std::array<Array, 2> low;
  std::array<Array, 2> high;
  Array area;
};

// Those of one image at the positions in `order`.
Boxes Gathered(const Array& boxes, const Index& image, const Array& order, bool is_centred) {
  Builder& builder = *boxes.builder;
  Boxes gathered;
  for (int axis = 0; axis < 2; ++axis) {
    for (const bool is_high : {false, true}) {
      (is_high ? gathered.high : gathered.low)[axis] =
          builder.Map(order.shape, [&](const Indices& i) {
            const Expr a = boxes.Gathered({image, 0, axis}, {1}, {order(i)});
            const Expr b = boxes.Gathered({image, 0, axis + 2}, {1}, {order(i)});
            if (is_centred) return is_high ? a + b / Like(b, 2) : a - b / Like(b, 2);
            return is_high ? Larger(a, b) : Smaller(a, b);
          });
    }
  }
  gathered.area = builder.Map(order.shape, [&](const Indices& i) {
    return (gathered.high[0](i) - gathered.low[0](i)) * (gathered.high[1](i) - gathered.low[1](i));
  });
  return gathered;
}

Expr Overlaps(const Boxes& boxes, const Index& a, const Index& b, const Expr& threshold) {
  const auto shared = [&](int axis) {
    return Smaller(boxes.high[axis]({a}), boxes.high[axis]({b})) -
           Larger(boxes.low[axis]({a}), boxes.low[axis]({b}));
  };
  const Expr intersection = shared(0) * shared(1);
  const Expr both = boxes.area({a}) + boxes.area({b}) - intersection;
  const Expr zero = Like(both, 0);
  return And(And(Less(zero, shared(0)), Less(zero, shared(1))),
             Less(threshold, intersection / both));
}

// The positions of the candidates, best first.
Array Candidates(const Node& node, const Array& scores) {
  Builder& builder = node.builder();
  const auto passes = [&](const Indices& i) {
    if (!node.Has(4) || node.Input(4).empty()) return Constant(DType::kBool, 1);
    return Less(Cast(node.ScalarInput(4, Types::kFloats), scores.type), scores(i));
  };
  Index count = scores.shape[0];
  if (passes(AxesOf(scores.shape))->op != Op::kConstant) {
    const Array total =
        ReduceOver(builder, scores.shape, {0}, Reducer::kSum,
                   [&](const Indices& i) { return Cast(passes(i), DType::kInt32); });
    count = builder.SizeOf(total({0}), "the count of candidates",
                           ExpectedExtent(Min(count, kLikelyCandidates)));
    builder.sizes().AtLeast(scores.shape[0], count, "there are more candidates than boxes");
  }
  const auto key = [&](const Indices& i) {
    return Select(passes(i), Not(SortKey(scores(i))), Constant(Scalar::Highest(DType::kInt64)));
  };
  return builder.Sort(scores.shape, key, count);
}

// The loop carries whether each candidate is still in, from the one that it keeps next to the last.
Array Kept(const Boxes& boxes, const Array& order, const Index& most, const Expr& threshold) {
  Builder& builder = *order.builder;
  Sizes& sizes = builder.sizes();
  const Index& count = order.shape[0];
  const auto keep_first = [&](const Index&, const std::vector<Array>& carried) {
    const Index& left = carried[0].shape[0];
    sizes.Check(Min(left - 1, count - left), "");
    const Index first = count - left;
    const Array stays = builder.Map({left}, [&](const Indices& i) {
      const Expr is_later = Less(IndexValue(0), IndexValue(i[0]));
      return And(And(carried[0](i), is_later),
                 Not(Overlaps(boxes, first, first + i[0], threshold)));
    });
    const Array next = ReduceOver(builder, {left}, {0}, Reducer::kMin, [&](const Indices& i) {
      return Select(stays(i), IndexAs(DType::kInt32, i[0]), IndexAs(DType::kInt32, left));
    });
    const Index skipped =
        builder.SizeOf(next({0}), "the count of suppressed boxes", ExpectedExtent(1));
    return Round{
        {Slice(stays, 0, skipped, left - skipped)}, {Slice(order, 0, first, 1)}, left - skipped};
  };
  const Array all = Filled(builder, {count}, Constant(DType::kBool, 1));
  return RunTimeLoop(builder, {most, count, {all}, Min(count, kLikelyKept)}, keep_first)
      .appended[0];
}

Array NonMaxSuppression(const Node& node) {
  Builder& builder = node.builder();
  const Array boxes = node.Input(0, Types::kFloats);
  const Array scores = node.InputLike(1, boxes);
  RequireRank(scores, 3, 3, "the scores");
  RequireShape(boxes, {scores.shape[0], scores.shape[2], 4}, "the boxes");
  Index most = 0;
  if (node.Has(2) && !node.Input(2).empty()) {
    node.ScalarInput(2, Types::kIntegers);
    most = node.KnownSizes(2, {.guess = kLikelyKept})[0];
  }
  if (scores.empty() || most.range().max <= 0) return builder.Empty(DType::kInt64, {0, 3});
  const Expr threshold = node.Has(3) && !node.Input(3).empty()
                             ? Cast(node.ScalarInput(3, Types::kFloats), boxes.type)
                             : Constant(boxes.type, 0);
  const Index classes = Max(scores.shape[1], 1);
  const auto select = [&](const Index& round, const std::vector<Array>&) {
    const Indices group = {round / classes, round % classes};
    const Array order = Candidates(node, Pick(Pick(scores, 0, group[0]), 0, group[1]));
    const Array kept = Kept(Gathered(boxes, group[0], order, node.Flag("center_point_box")), order,
                            most, threshold);
    return Round{{}, {builder.Map({kept.shape[0], 3}, [&](const Indices& i) {
                   return Guard({i[1] - 2}, kept({i[0]}),
                                Guard({i[1] - 1}, IndexValue(group[1]), IndexValue(group[0])));
                 })}};
  };
  const Index groups = scores.shape[0] * scores.shape[1];
  if (groups == 1) return select(0, {}).appended[0];
  return RunTimeLoop(builder, {.trips = groups}, select).appended[0];
}

}  // namespace

Operators SuppressionOperators() {
  return {{"NonMaxSuppression", 5, "center_point_box", NonMaxSuppression}};
}

}  // namespace hone::onnx
