#pragma once

#include "compiler/gpu/schedule/nest.h"
#include "compiler/loops/loop_builder.h"
#include "compiler/loops/lower_expr.h"

namespace hone::gpu {

// One launch on its way to a step.
struct Work {
  Tensor stage;
  TensorId result;  // with a split, it has a copy of the stage for each part
  StageSchedule schedule;
  int threads;
  Launch launch;
};

// Writes what each thread of a block does.
class Block : public LoopBuilder {
 public:
  Block(LoopKernel& kernel, std::vector<Storage> storage, const Target& target, const Work& work);

  const Target& target() const { return target_; }
  const Work& work() const { return work_; }
  int threads() const { return work_.threads; }
  Index thread() const { return Index::Variable(kLaneVariable, {0, threads() - 1}); }
  // Makes a grid with these extents, and gives the block's place in it.
  Indices Grid(const Shape& extents);
  // A variable for the position, or for the last one if it lies beyond the extent.
  Index Clamped(const Index& position, const Index& extent) {
    return Let(Min(position, extent - 1));
  }

  // With no variables, the expression is in those of the block.
  ValueId Lower(const Expr& expr, const Indices& variables = {}, ValueId total = kNoValue);
  // From now on, loads of the tensor give this value.
  void Hold(TensorId id, ValueId value) { storage_[id].held = value; }
  Index AddressOf(const Expr& load) const { return storage_[load->tensor].Address(load->indices); }

  int NewShared(DType type, int64_t elements);
  ValueId Load(int buffer, DType type, const Index& position, ValueId offset = kNoValue);
  void Store(int buffer, const Index& position, ValueId value, ValueId offset = kNoValue);
  void StoreResult(const Indices& variables, ValueId value, const Index& part = 0);
  void Barrier() { Effect({.action = Action::kBarrier}); }

  ValueId Combine(Op op, ValueId a, ValueId b) { return Compute(op, (*this)[a].type, {a, b}); }
  ValueId MultiplyAdd(ValueId a, ValueId b, ValueId sum);
  int Accumulator(ValueId first);
  // Gives every member the same result. The members' numbers are `stride` apart.
  std::vector<ValueId> AcrossTeam(std::vector<ValueId> values, Op op, int team, int stride);

 private:
  LoopKernel& kernel_;
  LoopStep& step_;
  std::vector<Storage> storage_;
  const Target& target_;
  const Work& work_;
};

}  // namespace hone::gpu
