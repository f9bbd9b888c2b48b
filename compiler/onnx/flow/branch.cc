#include "compiler/onnx/flow/branch.h"

#include <algorithm>
#include <array>
#include <map>

#include "compiler/onnx/arrays.h"
#include "compiler/onnx/limits.h"

namespace hone::onnx {
namespace {

struct Side {
  BlockId first = 0;
  BlockId last = 0;
  Values results;
};

// Makes one value of each two results, for the block after both sides.
class Merger {
 public:
  Merger(Builder& builder, Index condition, BlockId fork, std::array<BlockId, 2> lasts, Ranks ranks)
      : builder_(builder),
        flow_(builder.flow()),
        condition_(std::move(condition)),
        fork_(fork),
        lasts_(lasts),
        ranks_(ranks) {}

  Value Merge(const Value& yes, const Value& no) {
    if (yes.array && no.array) {
      Value merged = Merge(*yes.array, *no.array);
      merged.labels = yes.labels;  // Only sides that lower the same nodes have any.
      return merged;
    }
    if (yes.is_nothing() && no.is_nothing()) return {};
    if (yes.packed == no.packed && yes.sequence == no.sequence && !yes.array && !no.array)
      return yes;
    if (!yes.sequence || !no.sequence || yes.sequence->size() != no.sequence->size() ||
        yes.is_tail != no.is_tail) {
      throw RanksDiffer();
    }
    std::vector<Array> items;
    for (size_t k = 0; k < yes.sequence->size(); ++k) {
      items.push_back(Merge((*yes.sequence)[k], (*no.sequence)[k]));
    }
    Value merged = Value::Sequence(std::move(items));
    merged.is_tail = yes.is_tail;
    return merged;
  }

 private:
  Array Merge(Array yes, Array no) {
    if (yes.id == no.id) return yes;
    Require(yes.type == no.type, "one branch gives ", yes.type, ", and the other ", no.type);
    if (yes.rank() != no.rank()) Raise(yes, no);
    Shape shape;
    for (int axis = 0; axis < yes.rank(); ++axis)
      shape.push_back(Merge(yes.shape[axis], no.shape[axis]));
    const Array variable = builder_.Variable(yes.type, shape);
    builder_.Store(lasts_[0], variable, yes);
    builder_.Store(lasts_[1], variable, no);
    return variable;
  }

  void Raise(Array& yes, Array& no) {
    const int lower = yes.rank() < no.rank() ? 0 : 1;
    const Shape shape = (lower == 0 ? no : yes).shape;
    if (ranks_ == Ranks::kMustAgree || !std::ranges::all_of(shape, [&](const Index& extent) {
          return builder_.sizes().BlockOf(extent) <= fork_;
        })) {
      throw RanksDiffer();
    }
    const BlockId join = flow_.current();
    builder_.sizes().set_block(lasts_[lower]);
    Array& array = lower == 0 ? yes : no;
    try {
      array = Reshape(array, shape);
    } catch (const Refusal&) {
      throw RanksDiffer();
    }
    builder_.sizes().set_block(join);
  }

  Index Merge(const Index& yes, const Index& no) {
    if (yes == no) return yes;
    Sizes& sizes = builder_.sizes();
    const auto [entry, is_new] = extents_.try_emplace({yes.hash(), no.hash()});
    if (!is_new) return entry->second;
    const Range a = sizes.Bounds(yes);
    const Range b = sizes.Bounds(no);
    const Index size = sizes.AddLate({.name = "a size that a branch gives",
                                      .range = {std::max<int64_t>(std::min(a.min, b.min), 0),
                                                std::min(std::max(a.max, b.max), kMaxElements)},
                                      .block = flow_.current(),
                                      .guess = Max(yes, no)});
    flow_[lasts_[0]].assignments.push_back({IdOf(size), yes});
    flow_[lasts_[1]].assignments.push_back({IdOf(size), no});
    flow_.Foresee(size, no + (yes - no) * sizes.IsPositive(condition_));
    return entry->second = size;
  }

  Builder& builder_;
  Flow& flow_;
  Index condition_;
  BlockId fork_;
  std::array<BlockId, 2> lasts_;
  Ranks ranks_;
  std::map<std::pair<uint64_t, uint64_t>, Index> extents_;
};

}  // namespace

Values Branch(Builder& builder, const Index& condition, const std::function<Values()>& lower,
              Ranks ranks) {
  Flow& flow = builder.flow();
  const Flow::Mark start = builder.Here();
  const std::string place = builder.sizes().place();
  std::string problem;
  const auto try_side = [&](bool holds) -> std::optional<Side> {
    const Flow::Mark mark = builder.Here();
    try {
      const BlockId first = flow.StartBody(start.block);
      // Always met, unless the other side turns out to be invalid. It guides the choice of points.
      flow.Assume(condition, holds, "");
      Values results = lower();
      return Side{first, flow.current(), std::move(results)};
    } catch (Refusal& refusal) {
      refusal.message = builder.sizes().WithNames(refusal.message);
      if (refusal.code != absl::StatusCode::kInvalidArgument) throw;
      problem = place + refusal.message;
      builder.Rewind(mark);
      return std::nullopt;
    }
  };
  try {
    const std::optional<Side> yes = try_side(true);
    if (!yes) {
      flow.Assume(condition, false, problem);
      return lower();
    }
    const std::optional<Side> no = try_side(false);
    if (!no) {
      flow.Dissolve(yes->first);
      flow.Explain(start, problem);
      return yes->results;
    }
    const BlockId join = flow.Continue(start.block);
    flow[start.block].condition = condition;
    flow[start.block].otherwise = no->first;
    flow[yes->last].condition = 0;
    flow[yes->last].otherwise = join;
    flow.RequireWhatBothDo(start, yes->first, no->first);
    Merger merger(builder, condition, start.block, {yes->last, no->last}, ranks);
    Require(yes->results.size() == no->results.size(), "its branches give ", yes->results.size(),
            " and ", no->results.size(), " results");
    Values results;
    for (size_t k = 0; k < yes->results.size(); ++k) {
      results.push_back(merger.Merge(yes->results[k], no->results[k]));
    }
    return results;
  } catch (const RanksDiffer&) {
    builder.Rewind(start);
    throw;
  }
}

}  // namespace hone::onnx
