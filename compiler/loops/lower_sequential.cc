#include "compiler/loops/lower_sequential.h"

#include <functional>
#include <optional>

#include "compiler/ir/scan_order.h"
#include "runtime/kernel_abi.h"

namespace hone {
namespace {

// For so few, a scan's masked vectors overlap each other and are slower than scalars.
constexpr int64_t kFewColumns = 4;

// The last axis from `first` to below `end` with more than one element, or else `first` - 1.
int VectorAxis(const Shape& extents, int first, int end) {
  while (end > first && extents[end - 1] == 1) --end;
  return end - 1;
}

// A scan along an outer axis keeps a total for each point of the later axes, in whole vectors.
// Empty if there is only one.
Shape TotalsOf(const Tensor& scan, int lanes) {
  const int first = OrderOf(scan)->axis + 1;
  const int last = VectorAxis(scan.shape, first, scan.rank());
  Shape totals(scan.shape.begin() + first, scan.shape.begin() + last + 1);
  if (!totals.empty()) totals.back() = CeilDiv(totals.back(), lanes) * lanes;
  return totals;
}

class SequentialLowering {
 public:
  SequentialLowering(const Tensor& stage, TensorId id, int scratch, int lanes,
                     const std::vector<Storage>& storage, LoopBuilder& builder)
      : stage_(stage),
        id_(id),
        scratch_(scratch),
        lanes_(lanes),
        storage_(storage),
        builder_(builder),
        extents_(stage.IterationShape()),
        axis_count_(static_cast<int>(extents_.size())),
        element_{.variables = Indices(extents_.size())} {}

  void Scan() {
    const ScanOrder order = *OrderOf(stage_);
    const int axis = order.axis;
    const Shape totals = TotalsOf(stage_, lanes_);
    if (extents_[axis + totals.size()].range().max <= kFewColumns) lanes_ = 1;
    // Every partial sum is a result, so blocks would not help; a wider total costs as little.
    const bool widens = stage_.reducer == Reducer::kSum && IsFloat(stage_.type);
    const DType type = widens ? DType::kFloat64 : stage_.type;
    const Expr term = Cast(stage_.value, type);
    const int accumulator = builder_.NewAccumulator();
    const auto place_of_total = [&](Action action) {
      const auto first = element_.variables.begin() + axis + 1;
      return Instruction{.action = action,
                         .type = type,
                         .lanes = element_.lanes,
                         .active = element_.lanes,
                         .slot = scratch_,
                         .index = Flatten({first, first + std::ssize(totals)}, totals)};
    };
    const auto set_total = [&](ValueId value) {
      if (totals.empty()) return builder_.Write(accumulator, 1, value);
      Store(place_of_total(Action::kStore), value);
    };
    Loops(0, axis, [&] {
      VectorLoops(axis + 1, axis_count_,
                  [&] { set_total(builder_.Constant(IdentityOf(stage_.reducer, type))); });
      builder_.For(0, extents_[axis], [&](const Index& step) {
        element_.variables[axis] = order.is_reversed ? extents_[axis] - 1 - step : step;
        VectorLoops(axis + 1, axis_count_, [&] {
          const ValueId total = totals.empty() ? builder_.Read(accumulator, type, 1)
                                               : builder_.Effect(place_of_total(Action::kLoad));
          const ValueId next = Combine(total, Lower(term));
          set_total(next);
          Store(Place(id_, Address()), builder_.Compute(Op::kCast, stage_.type, {next}));
        });
      });
    });
  }

  void Sort() {
    const int last = stage_.rank() - 1;
    const int candidates = axis_count_ - 1;
    Loops(0, last, [&] {
      VectorLoops(candidates, axis_count_, [&] {
        Store(Place(scratch_, element_.variables[candidates]), Lower(stage_.value));
      });
      element_.variables[last] = 0;
      builder_.Effect({.action = Action::kSort,
                       .type = DType::kInt64,
                       .operands = {builder_.Integer(extents_[last])},
                       .slot = id_,
                       .source = scratch_,
                       .index = Address(),
                       .limit = extents_[candidates]});
    });
  }

  void Scatter() {
    const int rank = stage_.rank();
    VectorLoops(0, rank, [&] { Store(Place(id_, Address()), Lower(stage_.value)); });
    const int axis = VectorAxis(extents_, rank, axis_count_);
    if (axis < rank || StrideOf(stage_.position, axis) != 1) return ScatterElements(rank);
    // The terms along this axis go to neighbouring elements, unless their positions are clamped.
    Loops(rank, axis, [&] {
      element_.variables[axis] = 0;
      const ValueId start = Lower(stage_.position);
      const ValueId clamped = Clamp(start, ElementCount(stage_.shape) - extents_[axis]);
      const ValueId fits =
          builder_.Compute(Op::kAnd, DType::kBool,
                           {builder_.Compute(Op::kEqual, DType::kBool, {start, clamped}),
                            builder_.Holds(ElementCount(stage_.shape) - extents_[axis], 1)});
      builder_.IfTrue(fits, [&] {
        VectorLoops(axis, axis + 1, [&] { Update(element_.variables[axis], start); });
      });
      builder_.IfTrue(builder_.Compute(Op::kNot, DType::kBool, {fits}),
                      [&] { ScatterElements(axis); });
    });
  }

 private:
  void Loops(int axis, int end, const std::function<void()>& body) {
    if (axis == end) return body();
    builder_.For(0, extents_[axis], [&](const Index& variable) {
      element_.variables[axis] = variable;
      Loops(axis + 1, end, body);
    });
  }

  // The same with a vector at a time.
  void VectorLoops(int first, int end, const std::function<void()>& body) {
    const int axis = VectorAxis(extents_, first, end);
    if (axis < first) return body();
    const Index& extent = extents_[axis];
    const auto vector = [&](const Index& number, int64_t active, bool is_masked) {
      element_.lanes = active == 1 ? 1 : lanes_;
      element_.active = static_cast<int>(active);
      element_.variables[axis] = number * lanes_ + Index::Variable(kLaneVariable, {0, active - 1});
      if (is_masked) element_.mask = builder_.Holds(extent - 1 - element_.variables[axis], lanes_);
      body();
      element_ = {.variables = std::move(element_.variables)};
    };
    Loops(first, axis, [&] {
      builder_.For(0, extent / lanes_, [&](const Index& number) { vector(number, lanes_, false); });
      const Index rest = extent % lanes_;
      builder_.If(rest - 1, [&] {
        vector(extent / lanes_, rest.is_constant() ? rest.value() : lanes_, !rest.is_constant());
      });
    });
  }

  void ScatterElements(int first_axis) {
    Loops(first_axis, axis_count_,
          [&] { Update(0, Clamp(Lower(stage_.position), ElementCount(stage_.shape) - 1)); });
  }

  // Reduces a scatter's term into the result.
  void Update(const Index& address, ValueId offset) {
    Instruction place = Place(id_, address);
    place.offset = offset;
    ValueId value = Lower(stage_.term);
    if (stage_.reducer != Reducer::kReplace) value = Combine(builder_.Effect(place), value);
    Store(std::move(place), value);
  }

  ValueId Clamp(ValueId position, const Index& most) {
    position = builder_.Compute(Op::kMin, DType::kInt64, {position, builder_.Integer(most)});
    return builder_.Compute(Op::kMax, DType::kInt64, {position, builder_.Integer(0)});
  }

  ValueId Lower(const Expr& expr) { return LowerExpr(expr, element_, storage_, builder_); }

  ValueId Combine(ValueId a, ValueId b) {
    return builder_.Compute(OpOf(stage_.reducer), builder_[a].type, {a, b});
  }

  Index Address() const {
    return storage_[id_].Address(
        {element_.variables.begin(), element_.variables.begin() + stage_.rank()});
  }

  // A load of the current element or vector.
  Instruction Place(int buffer, const Index& address) const {
    return {.action = Action::kLoad,
            .type = stage_.type,
            .lanes = element_.lanes,
            .active = element_.active,
            .predicate = element_.mask,
            .slot = buffer,
            .index = address};
  }

  void Store(Instruction place, ValueId value) {
    place.action = Action::kStore;
    place.operands = {value};
    builder_.Effect(std::move(place));
  }

  const Tensor& stage_;
  TensorId id_;
  int scratch_;
  int lanes_;
  const std::vector<Storage>& storage_;
  LoopBuilder& builder_;
  Shape extents_;
  int axis_count_;
  Element element_;
};

}  // namespace

std::optional<int64_t> StrideOf(const Expr& position, int variable) {
  if (!UsesVariable(position, variable)) return 0;
  if (position->op == Op::kIndex && position->indices[0].IsLinearIn(variable)) {
    return position->indices[0].FactorOf(variable);
  }
  if (position->op != Op::kAdd) return std::nullopt;
  // One side only, which keeps this linear in the size of an expression that shares nodes.
  const bool in_first = UsesVariable(position->operands[0], variable);
  if (in_first && UsesVariable(position->operands[1], variable)) return std::nullopt;
  return StrideOf(position->operands[in_first ? 0 : 1], variable);
}

Index SequentialScratch(const Tensor& stage, int lanes) {
  if (stage.kind == TensorKind::kScan) return ElementCount(TotalsOf(stage, lanes));
  if (stage.kind == TensorKind::kScatter) return 0;
  return stage.IterationShape().back() + stage.shape.back() * kHoneSortScratch;
}

void LowerSequentialStage(const Tensor& stage, TensorId id, int scratch, int lanes,
                          const std::vector<Storage>& storage, LoopBuilder& builder) {
  SequentialLowering lowering(stage, id, scratch, lanes, storage, builder);
  if (stage.kind == TensorKind::kScan) lowering.Scan();
  if (stage.kind == TensorKind::kSort) lowering.Sort();
  if (stage.kind == TensorKind::kScatter) lowering.Scatter();
}

}  // namespace hone
