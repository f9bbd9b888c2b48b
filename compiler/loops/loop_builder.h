#pragma once

#include <functional>
#include <unordered_map>
#include <vector>

#include "compiler/loops/loop_ir.h"

namespace hone {

// Appends instructions to a step. Equal values are computed once, which is how the elements of a
// register tile come to share their loads and subexpressions.
class LoopBuilder {
 public:
  explicit LoopBuilder(LoopStep& step) : step_(step) {}

  const Instruction& operator[](ValueId id) const { return step_.instructions[id]; }

  // For an instruction that gives the same result wherever it stands.
  ValueId Value(Instruction instruction);
  ValueId Effect(Instruction instruction);

  ValueId Constant(Scalar value);
  // An index that does not depend on the lane, as an int64.
  ValueId Integer(const Index& value);
  ValueId Compute(Op op, DType type, std::vector<ValueId> operands);
  // `lanes` applies if the condition depends on the lane.
  ValueId Holds(const Index& condition, int lanes);

  // One that is seldom used should leave the registers to the others.
  int NewAccumulator(bool in_memory = false);
  ValueId Read(int accumulator, DType type, int lanes);
  void Write(int accumulator, int lanes, ValueId value);

  // A variable that stands for the value.
  Index Let(const Index& value);
  // The same for a scalar int64 that is known to lie in the range.
  Index Let(ValueId value, Range range);
  // Emits no loop where none is needed. The body gets the variable, with the tightest known range.
  void For(const Index& begin, const Index& end, const std::function<void(const Index&)>& body);
  // Runs the body if the condition is >= 0.
  void If(const Index& condition, const std::function<void()>& body);
  // The same for a scalar bool.
  void IfTrue(ValueId condition, const std::function<void()>& body);
  // The same where the condition nearly always holds, and `seldom` runs if not.
  void IfElse(ValueId condition, const std::function<void()>& body,
              const std::function<void()>& seldom);
  // Repeats the body, at most so often, until the scalar bool that it gives is false.
  void While(const Index& most, const std::function<ValueId()>& body);

 private:
  // Emits a loop's body and its end.
  void Scope(const std::function<void()>& body, Action end = Action::kEnd);

  LoopStep& step_;
  std::unordered_map<uint64_t, ValueId> known_;  // by hash, of the values in scope
  std::vector<uint64_t> defined_;                // the same, oldest first
  std::vector<bool> in_memory_;                  // by accumulator
  int next_variable_ = kWorkItemVariable + 1;
};

}  // namespace hone
