// The blocks of a loop are: the one before it, which gives the variables their first values; an
// empty header, which has the sizes that change and tests the condition; the body, whose last block
// stores the next values; and an exit. The exit copies the header's sizes, so that formulas after
// the loop are not computed again in every round.

#include "compiler/onnx/flow/loop.h"

#include <algorithm>
#include <set>

#include "compiler/onnx/arrays.h"
#include "compiler/onnx/limits.h"

namespace hone::onnx {
namespace {

using Axes = std::set<std::pair<size_t, int>>;  // of the carried tensors

class LoopMaker {
 public:
  LoopMaker(Builder& builder, const LoopSpec& spec, const Axes& changing)
      : builder_(builder),
        flow_(builder.flow()),
        sizes_(builder.sizes()),
        spec_(spec),
        before_(flow_.current()),
        header_(flow_.Continue(before_)),
        likely_(spec.trips ? Min(*spec.trips, kLikelyTripsAtMost) : spec.likely_trips) {
    const int64_t most =
        spec.trips ? std::min(sizes_.Bounds(*spec.trips).max, kOpenSize) : kOpenSize;
    counter_ = AddChanging("a loop's counter", most, 0, Min(likely_ / 2, 8));
    for (size_t k = 0; k < spec.initial.size(); ++k) {
      Shape shape = spec.initial[k].shape;
      for (int axis = 0; axis < shape.size(); ++axis) {
        if (!changing.contains({k, axis})) continue;
        shape[axis] = AddChanging("a size that a loop carries", kMaxElements, shape[axis],
                                  Max(shape[axis], 1));
      }
      variables_.push_back(builder.Variable(spec.initial[k].type, shape));
      builder.Store(before_, variables_.back(), spec.initial[k]);
    }
  }

  Round LowerBody(const LoopBody& body) {
    flow_.StartBody(header_);
    if (spec_.trips) flow_.Assume(*spec_.trips - counter_, true, "");
    Round round = body(counter_, variables_);
    last_ = flow_.current();
    return round;
  }

  // Adds the axes whose next extent is not the variable's. Says whether there are any.
  bool FindChanges(const Round& round, Axes& changing) const {
    const size_t known = changing.size();
    for (size_t k = 0; k < variables_.size(); ++k) {
      const Array& now = variables_[k];
      const Array& next = round.carried[k];
      Require(now.type == next.type, "a loop turns ", now.type, " into ", next.type);
      if (now.rank() != next.rank()) {
        Unsupported("a loop turns the shape ", now.shape, " into ", next.shape,
                    ", of another rank");
      }
      for (int axis = 0; axis < now.rank(); ++axis) {
        if (now.shape[axis] != next.shape[axis]) changing.emplace(k, axis);
      }
    }
    return changing.size() > known;
  }

  LoopResult Close(const Round& round) {
    SetNext(counter_, counter_ + 1);
    for (size_t k = 0; k < variables_.size(); ++k) {
      if (round.carried[k].id != variables_[k].id)
        builder_.Store(last_, variables_[k], round.carried[k]);
      for (int axis = 0; axis < variables_[k].rank(); ++axis) {
        const Index& extent = variables_[k].shape[axis];
        if (!IsFixedInLoop(extent)) SetNext(extent, round.carried[k].shape[axis]);
      }
    }
    Index goes_on = spec_.starts;
    const bool may_break = sizes_.Bounds(round.goes_on).min < 1;
    if (!may_break && !spec_.trips) {
      sizes_.AtLeast(0, sizes_.IsPositive(spec_.starts), "the loop never ends");
    }
    if (may_break) {
      goes_on = AddChanging("a loop's condition", 1, sizes_.IsPositive(spec_.starts), 1);
      SetNext(goes_on, sizes_.IsPositive(round.goes_on));
      likely_ = spec_.trips ? Min(likely_, spec_.likely_trips) : likely_;
    }
    flow_[header_].condition = spec_.trips ? Min(*spec_.trips - counter_, goes_on) : goes_on;
    flow_[header_ + 1].trips = likely_;
    std::vector<Growth> growths;
    for (const Array& part : round.appended) growths.push_back(GrowthOf(part));

    flow_[last_].condition = 0;
    flow_[last_].otherwise = header_;
    exit_ = flow_.Continue(header_);
    flow_[header_].otherwise = exit_;
    flow_.Continue(exit_);
    LoopResult result;
    result.rounds = spec_.trips && !may_break
                        ? sizes_.Max(*spec_.trips, 0) * sizes_.IsPositive(spec_.starts)
                        : AtExit(counter_, likely_);
    for (const Array& variable : variables_) result.carried.push_back(AtExit(variable));
    for (size_t k = 0; k < growths.size(); ++k) {
      result.appended.push_back(Appended(round.appended[k], growths[k], result.rounds));
    }
    return result;
  }

 private:
  static constexpr int64_t kLikelyTripsAtMost = 1 << 16;

  struct Growth {
    Index rows;  // before this round
    Shape row;   // in the header's sizes, where the rounds choose it
  };

  bool IsFixedInLoop(const Index& index) const { return sizes_.BlockOf(index) < header_; }

  Index AddChanging(const char* name, int64_t most, const Index& first, const Index& guess) {
    const Index size =
        sizes_.AddLate({.name = name, .range = {0, most}, .block = header_, .guess = guess});
    flow_[before_].assignments.push_back({IdOf(size), first});
    return size;
  }

  void SetNext(const Index& size, const Index& value) {
    flow_[last_].assignments.push_back({IdOf(size), value});
  }

  Growth GrowthOf(const Array& part) {
    Growth growth{counter_ * part.shape[0], Tail(part.shape, 1)};
    if (!IsFixedInLoop(part.shape[0])) {
      growth.rows = AddChanging("the length of a loop's result", kMaxElements, 0, 0);
      SetNext(growth.rows, growth.rows + part.shape[0]);
    }
    for (Index& extent : growth.row) {
      if (IsFixedInLoop(extent)) continue;
      const Index earlier = AddChanging("a size of a loop's result", kMaxElements, 0, extent);
      SetNext(earlier, extent);
      const Index change = (extent - earlier) * Min(counter_, 1);
      for (const Index& side : {change, -change}) {
        sizes_.Check(side,
                     sizes_.place() + "the rounds of the loop give results of different shapes");
      }
      extent = earlier;
    }
    return growth;
  }

  Index AtExit(const Index& extent, const Index& guess) {
    if (IsFixedInLoop(extent)) return extent;
    const Index size = sizes_.AddLate({.name = "a size that a loop gives",
                                       .range = extent.range(),
                                       .block = exit_ + 1,
                                       .guess = Max(guess, 1)});
    flow_[exit_].assignments.push_back({IdOf(size), extent});
    return size;
  }

  Shape AtExit(Shape shape) {
    for (Index& extent : shape) extent = AtExit(extent, extent);
    return shape;
  }

  Array AtExit(const Array& variable) {
    const Shape shape = AtExit(variable.shape);
    if (shape == variable.shape) return variable;
    const Array copy = builder_.Variable(variable.type, shape);
    builder_.Store(exit_, copy, variable);
    return copy;
  }

  Array Appended(const Array& part, const Growth& growth, const Index& rounds) {
    const Index& each = part.shape[0];
    const Index rows = IsFixedInLoop(each) ? rounds * each : AtExit(growth.rows, likely_ * each);
    const Array all = builder_.Variable(part.type, Inserted(AtExit(growth.row), 0, rows));
    // Even with no round, it must have memory.
    Shape none = Inserted(growth.row, 0, 0);
    for (Index& extent : none) extent = IsFixedInLoop(extent) ? extent : 0;
    builder_.Store(before_, all, builder_.Empty(part.type, none));
    builder_.Store(last_, all, part, growth.rows * ElementCount(Tail(part.shape, 1)));
    return all;
  }

  Builder& builder_;
  Flow& flow_;
  Sizes& sizes_;
  const LoopSpec& spec_;
  BlockId before_;
  BlockId header_;
  BlockId last_ = 0;
  BlockId exit_ = 0;
  Index likely_;  // trips
  Index counter_;
  std::vector<Array> variables_;
};

}  // namespace

LoopResult RunTimeLoop(Builder& builder, LoopSpec spec, const LoopBody& body) {
  // Exporters write the largest integer for "no limit".
  if (spec.trips && spec.trips->range().min >= kOpenSize) spec.trips.reset();
  const Flow::Mark start = builder.Here();
  for (Axes changing;; builder.Rewind(start)) {
    LoopMaker maker(builder, spec, changing);
    const Round round = maker.LowerBody(body);
    if (!maker.FindChanges(round, changing)) return maker.Close(round);
  }
}

}  // namespace hone::onnx
