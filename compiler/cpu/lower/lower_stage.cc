#include "compiler/cpu/lower/lower_stage.h"

#include <algorithm>
#include <functional>
#include <span>

#include "base/integers.h"
#include "compiler/cpu/lower/prefetch.h"
#include "compiler/cpu/lower/wide_dots.h"
#include "compiler/cpu/schedule/segments.h"
#include "compiler/cpu/schedule/sum_blocks.h"

namespace hone {
namespace {

bool IsZero(const Instruction& value) {
  return value.action == Action::kConstant && value.constant.bits() == 0;
}

class StageLowering {
 public:
  StageLowering(const Nest& nest, TensorId id, const StageSchedule& schedule, Region region,
                const std::vector<Storage>& storage, LoopBuilder& builder)
      : nest_(nest),
        graph_(nest.graph),
        id_(id),
        stage_(nest.graph.tensors[id]),
        facts_(nest.facts[id]),
        schedule_(schedule),
        storage_(storage),
        builder_(builder),
        widths_(facts_.Widths(schedule)),
        segments_(SegmentsOf(facts_, schedule, !nest.graph.notes[id].registers.empty())),
        lanes_(schedule.vector_axis < 0 ? 1 : facts_.lanes),
        skips_padding_(nest.graph.notes[id].has_finite_weights && facts_.contraction &&
                       facts_.contraction->operands[1].is_constant),
        region_(std::move(region)),
        cells_(facts_.axis_count()),
        starts_(facts_.axis_count()),
        current_(facts_.axis_count()) {
    for (int axis = facts_.rank; axis < facts_.axis_count(); ++axis) {
      inner_axes_.push_back(axis);
      region_.push_back({0, facts_.shape[axis]});
    }
    ForEachNode(stage_.value, [&](const Expr& expr) {
      has_long_chains_ = has_long_chains_ || InfoOf(expr->op).op_class == OpClass::kPolynomial ||
                         expr->op == Op::kQuantize || expr->op == Op::kRoundEven;
    });
  }

  void Run(const KeyBlock& block) {
    const std::vector<int> order = facts_.LoopOrder(schedule_.vector_axis, schedule_.vector_outer);
    const int64_t length = schedule_.reduction_block;
    blocks_ = length == 0 ? 1 : Max(CeilDiv(facts_.shape[facts_.rank], length), 1);
    if (length > 0) region_[facts_.rank].size = length;
    sum_blocks_ = SumBlocks(stage_, facts_, schedule_);
    if (graph_.notes[id_].rescale) region_.back() = block.keys;
    if (schedule_.prefetch)
      prefetches_ = Prefetch::Plan(nest_, id_, schedule_, region_, storage_, builder_);
    if (graph_.notes[id_].rescale) {
      block_ = block.number;
      blocks_ = block.count;
      return Loops(order, [&] { RegisterTile(); });
    }
    // The vector axis and what lies inside it repeat for each block; batch axes do not.
    const AxisSet batch = facts_.BatchAxes(schedule_.vector_axis);
    const auto split =
        std::find_if(order.begin(), order.end(), [&](int axis) { return !Has(batch, axis); });
    Loops({order.begin(), split}, [&] {
      builder_.For(0, blocks_, [&](const Index& block) {
        block_ = block;
        if (length > 0) region_[facts_.rank].origin = block * length;
        Loops({split, order.end()}, [&] { RegisterTile(); });
      });
    });
  }

 private:
  Index FirstCell(int axis) const { return region_[axis].origin / widths_[axis]; }
  Index CellCount(int axis) const { return CeilDiv(region_[axis].size, widths_[axis]); }

  // Runs the body for each register tile along the axes.
  void Loops(std::span<const int> axes, const std::function<void()>& body) {
    if (axes.empty()) return body();
    const int axis = axes.front();
    Loop(axis, FirstCell(axis), FirstCell(axis) + CellCount(axis),
         [&] { Loops(axes.subspan(1), body); });
  }

  // The same for the register tiles from `first` to below `limit` along one axis.
  void Loop(int axis, const Index& first, const Index& limit, const std::function<void()>& body) {
    for (const Segment& segment : segments_[axis]) {
      const Index end = Min(limit, segment.end);
      const size_t held_outside = holding_.size();
      holding_.insert(holding_.end(), segment.holding.begin(), segment.holding.end());
      builder_.For(Max(first, segment.begin), end, [&](const Index& cell) {
        builder_.For(0, segment.pieces, [&](const Index& piece) {
          cells_[axis] = cell;
          starts_[axis] = cell * widths_[axis] + segment.skipped + piece * segment.width;
          current_[axis] = &segment;
          body();
        });
      });
      holding_.resize(held_outside);
    }
  }

  // Repeats each element at every position, or vector, of the current tile along the axes.
  std::vector<Element> Spread(std::vector<Element> elements, std::span<const int> axes) {
    for (const int axis : axes) {
      const bool is_vector = axis == schedule_.vector_axis;
      const int64_t width = current_[axis]->width;
      std::vector<Element> spread;
      for (const Element& base : elements) {
        for (int64_t offset = 0; offset < width; offset += is_vector ? lanes_ : 1) {
          Element& element = spread.emplace_back(base);
          element.variables[axis] = starts_[axis] + offset;
          if (!is_vector) continue;
          element.lanes = lanes_;
          element.active = static_cast<int>(std::min<int64_t>(lanes_, width - offset));
          element.variables[axis] =
              element.variables[axis] + Index::Variable(kLaneVariable, {0, element.active - 1});
          if (current_[axis]->is_masked && offset + lanes_ == width) {
            element.mask = builder_.Holds(facts_.shape[axis] - 1 - element.variables[axis], lanes_);
          }
        }
      }
      elements = std::move(spread);
    }
    return elements;
  }

  Element Origin() const { return {.variables = Indices(facts_.axis_count())}; }

  // In the stage's buffer, or in that of another tensor with its shape.
  Instruction Place(Action action, const Element& element, TensorId other = -1) const {
    const TensorId id = other < 0 ? id_ : other;
    const Indices subscripts(element.variables.begin(), element.variables.begin() + facts_.rank);
    return {.action = action,
            .type = stage_.type,
            .lanes = element.lanes,
            .active = element.active,
            .predicate = element.mask,
            .slot = id,
            .index = storage_[id].Address(subscripts)};
  }

  void Store(const Element& element, ValueId value) {
    Instruction store = Place(Action::kStore, element);
    store.operands = {value};
    builder_.Effect(std::move(store));
  }

  ValueId Lower(const Expr& expr, const Element& element) {
    return LowerExpr(expr, element, storage_, builder_, holding_);
  }

  void Finish(const Element& element) {
    if (graph_.notes[id_].is_check) {
      builder_.Effect({.action = Action::kRequire, .operands = {Lower(stage_.value, element)}});
      return;
    }
    if (has_long_chains_) builder_.Effect({.action = Action::kStrand, .slot = id_});
    Store(element, Lower(stage_.value, element));
  }

  void RegisterTile() {
    std::vector<Element> elements =
        Spread({Origin()}, facts_.LoopOrder(schedule_.vector_axis, false));
    if (stage_.kind == TensorKind::kMap) {
      for (const Element& element : elements) Finish(element);
      return;
    }
    // Along an inner axis, each unrolled vector has a sum of its own, to hide latency.
    const bool across = schedule_.vector_axis >= facts_.rank;
    chains_ = across ? widths_[schedule_.vector_axis] / lanes_ : 1;
    // A chain of dot instructions keeps its own narrow sums in the registers.
    const DotInstruction* wide = facts_.WideDot(schedule_);
    const bool in_memory =
        wide != nullptr && wide->chain > 1 && facts_.inner_points() > wide->terms();
    accumulators_ = NewSums(elements.size() * chains_, in_memory);
    const int first = facts_.rank;
    if (!HasBlocksFrom(first)) {
      Reduce(first, elements, accumulators_);
    } else if (!facts_.shape[first].is_constant() && !HasBlocksFrom(first + 1)) {
      ReduceWithCarries(elements);
    } else {
      const std::vector<int> totals = NewSums(accumulators_.size(), true);
      Reduce(first, elements, totals);
      for (size_t i = 0; i < totals.size(); ++i) {
        builder_.Write(accumulators_[i], lanes_, Read(totals[i]));
      }
    }
    if (graph_.notes[id_].rescale) return Carry(elements);
    builder_.If(block_ - 1, [&] {
      for (size_t i = 0; i < elements.size(); ++i) {
        AddTo(accumulators_[i], builder_.Effect(Place(Action::kLoad, elements[i])));
      }
    });
    EndBlock(elements, std::bind_front(&StageLowering::Total, this));
  }

  // Partial totals wait in the stage's own buffer, and the last block finishes them.
  void EndBlock(std::vector<Element>& elements, const std::function<ValueId(size_t)>& total) {
    builder_.If(blocks_ - 2 - block_, [&] {
      for (size_t i = 0; i < elements.size(); ++i) Store(elements[i], total(i));
    });
    builder_.If(block_ - (blocks_ - 1), [&] {
      for (size_t i = 0; i < elements.size(); ++i) elements[i].accumulator = total(i);
      for (const Element& element : elements) Finish(element);
    });
  }

  // Joins a block's totals with those of the earlier keys.
  void Carry(std::vector<Element>& elements) {
    const Expr& rescale = graph_.notes[id_].rescale;
    const bool is_maximum = stage_.reducer == Reducer::kMax;
    std::vector<int> totals;
    for (Element& element : elements) {
      element.accumulator = Total(totals.size());
      builder_.Write(totals.emplace_back(builder_.NewAccumulator()), element.lanes,
                     is_maximum ? Lower(stage_.value, element) : element.accumulator);
    }
    const auto total = [&](size_t i) {
      return builder_.Read(totals[i], stage_.type, elements[i].lanes);
    };
    const auto compute = [&](Op op, std::vector<ValueId> operands) {
      return builder_.Compute(op, stage_.type, std::move(operands));
    };
    builder_.If(block_ - 1, [&] {
      for (size_t i = 0; i < elements.size(); ++i) {
        const ValueId earlier = builder_.Effect(Place(Action::kLoad, elements[i]));
        const ValueId joined =
            is_maximum
                ? compute(Op::kMax, {earlier, total(i)})
                : compute(Op::kMultiplyAdd, {earlier, Lower(rescale, elements[i]), total(i)});
        builder_.Write(totals[i], elements[i].lanes, joined);
        if (!is_maximum) continue;
        Instruction store = Place(Action::kStore, elements[i], rescale->tensor);
        store.operands = {compute(Op::kExp, {compute(Op::kSub, {earlier, joined})})};
        builder_.Effect(std::move(store));
      }
    });
    if (!is_maximum) return EndBlock(elements, total);
    for (size_t i = 0; i < elements.size(); ++i) Store(elements[i], total(i));
  }

  std::vector<int> NewSums(size_t count, bool in_memory) {
    std::vector<int> sums(count);
    for (int& sum : sums) sum = builder_.NewAccumulator(in_memory);
    Clear(sums);
    return sums;
  }

  void Clear(const std::vector<int>& sums) {
    for (const int sum : sums) builder_.Write(sum, lanes_, Identity());
  }

  ValueId Read(int sum) { return builder_.Read(sum, stage_.term.type(), lanes_); }

  void AddTo(int sum, ValueId value) {
    builder_.Write(sum, lanes_,
                   builder_.Compute(OpOf(stage_.reducer), stage_.term.type(), {Read(sum), value}));
  }

  bool HasBlocksFrom(int axis) const {
    return !std::all_of(sum_blocks_.begin() + axis, sum_blocks_.end(), std::ranges::empty);
  }

  // Adds the terms over this inner axis and the later ones to `totals`, which are the accumulators
  // unless those axes have blocks.
  void Reduce(int axis, const std::vector<Element>& outputs, const std::vector<int>& totals) {
    if (axis == facts_.axis_count()) return Accumulate(outputs);
    ReducePart(axis, sum_blocks_[axis], FirstCell(axis), FirstCell(axis) + CellCount(axis), outputs,
               totals);
  }

  void ReducePart(int axis, std::span<const int64_t> lengths, const Index& first,
                  const Index& limit, const std::vector<Element>& outputs,
                  const std::vector<int>& totals) {
    if (lengths.empty())
      return Loop(axis, first, limit, [&] { Reduce(axis + 1, outputs, totals); });
    const int64_t length = lengths.back();
    const bool is_innermost = lengths.size() == 1 && !HasBlocksFrom(axis + 1);
    builder_.For(0, CeilDiv(limit - first, length), [&](const Index& block) {
      const Index start = first + block * length;
      if (is_innermost) Clear(accumulators_);
      const std::vector<int> sums = is_innermost ? accumulators_ : NewSums(totals.size(), true);
      ReducePart(axis, lengths.first(lengths.size() - 1), start, Min(start + length, limit),
                 outputs, sums);
      AddAll(totals, sums);
    });
  }

  // Blocks along a run-time extent, which is mostly far below its bound. Each level's sums carry
  // into the next as in a counter, so a sum that fits in one block touches none of them.
  void ReduceWithCarries(const std::vector<Element>& outputs) {
    const int axis = facts_.rank;
    const std::vector<int64_t>& lengths = sum_blocks_[axis];
    const Index limit = FirstCell(axis) + CellCount(axis);
    const Index blocks = CeilDiv(CellCount(axis), lengths[0]);
    std::vector<std::vector<int>> levels = {accumulators_};
    builder_.If(blocks - 2, [&] {
      while (levels.size() <= lengths.size()) levels.push_back(NewSums(accumulators_.size(), true));
    });
    builder_.For(0, blocks, [&](const Index& block) {
      builder_.If(block - 1, [&] {
        for (size_t level = 0; level + 1 < levels.size(); ++level) {
          builder_.If(-(block % (lengths[level] / lengths[0])), [&] {
            AddAll(levels[level + 1], levels[level]);
            Clear(levels[level]);
          });
        }
      });
      const Index start = FirstCell(axis) + block * lengths[0];
      Loop(axis, start, Min(start + lengths[0], limit),
           [&] { Reduce(axis + 1, outputs, accumulators_); });
    });
    builder_.If(blocks - 2, [&] {
      for (size_t level = 1; level < levels.size(); ++level) AddAll(accumulators_, levels[level]);
    });
  }

  void AddAll(const std::vector<int>& totals, const std::vector<int>& sums) {
    for (size_t i = 0; i < totals.size(); ++i) AddTo(totals[i], Read(sums[i]));
  }

  ValueId Identity() { return builder_.Constant(IdentityOf(stage_.reducer, stage_.term.type())); }

  ValueId Total(size_t element) {
    const DType type = stage_.term.type();
    const Op op = OpOf(stage_.reducer);
    ValueId total = Read(accumulators_[element * chains_]);
    for (int64_t chain = 1; chain < chains_; ++chain) {
      total = builder_.Compute(op, type, {total, Read(accumulators_[element * chains_ + chain])});
    }
    if (schedule_.vector_axis < facts_.rank) return total;
    return builder_.Value(
        {.action = Action::kReduceLanes, .op = op, .type = type, .operands = {total}});
  }

  void Accumulate(const std::vector<Element>& outputs) {
    for (const Prefetch& prefetch : prefetches_)
      prefetch.Emit(outputs.front(), region_, cells_, storage_, builder_);
    if (!schedule_.dot.empty()) return AccumulateWide(outputs);
    std::vector<ValueId> sums(accumulators_.size(), kNoValue);
    const std::vector<Element> steps = Spread({Origin()}, inner_axes_);
    const int64_t vectors = chains_ == 1 ? 1 : CeilDiv(current_.back()->width, lanes_);
    for (size_t step = 0; step < steps.size(); ++step) {
      for (size_t i = 0; i < outputs.size(); ++i) {
        const size_t slot = i * chains_ + step % vectors;
        if (sums[slot] == kNoValue) sums[slot] = Read(accumulators_[slot]);
        sums[slot] = AddTerm(sums[slot], Join(outputs[i], steps[step]));
      }
    }
    for (size_t slot = 0; slot < sums.size(); ++slot) {
      if (sums[slot] != kNoValue) builder_.Write(accumulators_[slot], lanes_, sums[slot]);
    }
  }

  void AccumulateWide(const std::vector<Element>& outputs) {
    for (Element& step : Spread({Origin()}, std::span(inner_axes_).first(inner_axes_.size() - 1))) {
      step.variables.back() = starts_.back();
      std::vector<Element> elements;
      elements.reserve(outputs.size());
      for (const Element& output : outputs) elements.push_back(Join(output, step));
      AddWideDots(nest_, id_, schedule_,
                  {elements, accumulators_, current_.back()->width,
                   std::bind_front(&StageLowering::Lower, this)},
                  builder_);
    }
  }

  Element Join(const Element& output, const Element& step) const {
    Element element = schedule_.vector_axis < facts_.rank ? output : step;
    for (int axis = 0; axis < facts_.axis_count(); ++axis) {
      element.variables[axis] = (axis < facts_.rank ? output : step).variables[axis];
    }
    return element;
  }

  ValueId AddProduct(ValueId sum, const Element& element) {
    const DType type = stage_.term.type();
    const ValueId a = Lower(stage_.term->operands[0], element);
    if (skips_padding_ && IsZero(builder_[a])) return sum;
    const ValueId b = Lower(stage_.term->operands[1], element);
    if (facts_.dot->expansion == DotExpansion::kMultiplyAdd) {
      return builder_.Compute(Op::kMultiplyAdd, type, {a, b, sum});
    }
    return builder_.Compute(Op::kAdd, type, {builder_.Compute(Op::kMul, type, {a, b}), sum});
  }

  ValueId AddTerm(ValueId sum, const Element& element) {
    const Expr& term = stage_.term;
    const ValueId next = facts_.dot ? AddProduct(sum, element)
                                    : builder_.Compute(OpOf(stage_.reducer), term.type(),
                                                       {Lower(term, element), sum});
    if (schedule_.vector_axis < facts_.rank) return next;
    const Index lane = Index::Variable(kLaneVariable, {0, lanes_ - 1});
    const ValueId is_real =
        element.active == lanes_ ? element.mask : builder_.Holds(element.active - 1 - lane, lanes_);
    if (is_real == kNoValue) return next;
    return builder_.Compute(Op::kSelect, term.type(), {is_real, next, sum});
  }

  const Nest& nest_;
  const StageGraph& graph_;
  TensorId id_;
  const Tensor& stage_;
  const StageFacts& facts_;
  const StageSchedule& schedule_;
  const std::vector<Storage>& storage_;
  LoopBuilder& builder_;
  std::vector<int64_t> widths_;
  std::vector<std::vector<Segment>> segments_;
  int lanes_;
  bool skips_padding_;
  std::vector<int> inner_axes_;
  Index blocks_ = 1;
  std::vector<std::vector<int64_t>> sum_blocks_;  // by axis
  bool has_long_chains_ = false;
  std::vector<Prefetch> prefetches_;

  // Where the loops being emitted stand.
  Region region_;  // with the inner axes
  Index block_;
  Indices cells_;
  Indices starts_;  // in elements
  std::vector<const Segment*> current_;
  Indices holding_;
  std::vector<int> accumulators_;
  int64_t chains_ = 1;
};

}  // namespace

void LowerRegularStage(const Nest& nest, TensorId id, const StageSchedule& schedule,
                       const Region& region, const KeyBlock& block,
                       const std::vector<Storage>& storage, LoopBuilder& builder) {
  StageLowering(nest, id, schedule, region, storage, builder).Run(block);
}

}  // namespace hone
