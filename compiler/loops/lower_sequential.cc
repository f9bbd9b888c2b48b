#include "compiler/loops/lower_sequential.h"

#include <functional>

namespace hone {
namespace {

class SequentialLowering {
 public:
  SequentialLowering(const Tensor& stage, TensorId id, const std::vector<Storage>& storage,
                     LoopBuilder& builder)
      : stage_(stage),
        id_(id),
        storage_(storage),
        builder_(builder),
        extents_(stage.IterationShape()),
        element_{.variables = Indices(extents_.size())} {}

  void Scan() {
    const int last = stage_.rank() - 1;
    // Every partial sum is a result, so blocks would not help; a wider total costs as little.
    const bool widens = stage_.reducer == Reducer::kSum && IsFloat(stage_.type);
    const DType type = widens ? DType::kFloat64 : stage_.type;
    const Expr term = Cast(stage_.value, type);
    Loops(0, last, [&] {
      const int total = builder_.NewAccumulator();
      builder_.Write(total, 1, builder_.Constant(IdentityOf(stage_.reducer, type)));
      Loops(last, last + 1, [&] {
        const ValueId next = Combine(builder_.Read(total, type, 1), Lower(term));
        builder_.Write(total, 1, next);
        Store(id_, Address(), builder_.Compute(Op::kCast, stage_.type, {next}));
      });
    });
  }

  void Sort(int keys) {
    const int last = stage_.rank() - 1;
    Loops(0, last, [&] {
      Loops(last, last + 1, [&] { Store(keys, element_.variables[last], Lower(stage_.value)); });
      element_.variables[last] = 0;
      builder_.Effect({.action = Action::kSort,
                       .type = DType::kInt64,
                       .slot = id_,
                       .source = keys,
                       .index = Address(),
                       .limit = extents_[last]});
    });
  }

  void Scatter() {
    Loops(0, stage_.rank(), [&] { Store(id_, Address(), Lower(stage_.value)); });
    Loops(stage_.rank(), static_cast<int>(extents_.size()), [&] {
      ValueId position = Lower(stage_.position);
      for (const auto& [op, bound] :
           {std::pair{Op::kMin, ElementCount(stage_.shape) - 1}, {Op::kMax, 0}}) {
        const ValueId limit = builder_.Integer(bound);
        position = builder_.Compute(op, DType::kInt64, {position, limit});
      }
      ValueId value = Lower(stage_.term);
      if (stage_.reducer != Reducer::kReplace) {
        const ValueId old = builder_.Effect(
            {.action = Action::kLoad, .type = stage_.type, .offset = position, .slot = id_});
        value = Combine(old, value);
      }
      Store(id_, 0, value, position);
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

  ValueId Lower(const Expr& expr) { return LowerExpr(expr, element_, storage_, builder_); }

  ValueId Combine(ValueId a, ValueId b) {
    return builder_.Compute(OpOf(stage_.reducer), builder_[a].type, {a, b});
  }

  Index Address() const {
    return storage_[id_].Address(
        {element_.variables.begin(), element_.variables.begin() + stage_.rank()});
  }

  void Store(int buffer, const Index& address, ValueId value, ValueId offset = kNoValue) {
    builder_.Effect({.action = Action::kStore,
                     .type = builder_[value].type,
                     .offset = offset,
                     .operands = {value},
                     .slot = buffer,
                     .index = address});
  }

  const Tensor& stage_;
  TensorId id_;
  const std::vector<Storage>& storage_;
  LoopBuilder& builder_;
  Shape extents_;
  Element element_;
};

}  // namespace

void LowerSequentialStage(const Tensor& stage, TensorId id, int keys,
                          const std::vector<Storage>& storage, LoopBuilder& builder) {
  SequentialLowering lowering(stage, id, storage, builder);
  if (stage.kind == TensorKind::kScan) lowering.Scan();
  if (stage.kind == TensorKind::kSort) lowering.Sort(keys);
  if (stage.kind == TensorKind::kScatter) lowering.Scatter();
}

}  // namespace hone
