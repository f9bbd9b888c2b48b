#include "compiler/loops/loop_builder.h"

#include <algorithm>

#include "base/hash.h"

namespace hone {
namespace {

uint64_t HashOf(const Instruction& instruction) {
  uint64_t hash = MixHash(instruction.index.hash(), instruction.constant.bits());
  for (const int field :
       {static_cast<int>(instruction.action), static_cast<int>(instruction.op),
        static_cast<int>(instruction.dot), static_cast<int>(instruction.type), instruction.lanes,
        instruction.active, instruction.predicate, instruction.offset, instruction.slot}) {
    hash = MixHash(hash, field);
  }
  for (const ValueId operand : instruction.operands) hash = MixHash(hash, operand);
  return hash;
}

}  // namespace

ValueId LoopBuilder::Value(Instruction instruction) {
  const uint64_t hash = HashOf(instruction);
  const auto [entry, is_new] = known_.try_emplace(hash);
  if (is_new) {
    defined_.push_back(hash);
    entry->second = Effect(std::move(instruction));
  }
  return entry->second;
}

ValueId LoopBuilder::Effect(Instruction instruction) {
  step_.instructions.push_back(std::move(instruction));
  return static_cast<ValueId>(step_.instructions.size()) - 1;
}

ValueId LoopBuilder::Constant(Scalar value) {
  return Value({.action = Action::kConstant, .type = value.type(), .constant = value});
}

ValueId LoopBuilder::Integer(const Index& value) {
  if (value.is_constant()) return Constant(Scalar::FromInteger(DType::kInt64, value.value()));
  return Value({.action = Action::kIndex, .type = DType::kInt64, .index = value});
}

ValueId LoopBuilder::Compute(Op op, DType type, std::vector<ValueId> operands) {
  int lanes = 1;
  for (const ValueId operand : operands) lanes = std::max(lanes, (*this)[operand].lanes);
  return Value({.action = Action::kCompute,
                .op = op,
                .type = type,
                .lanes = lanes,
                .operands = std::move(operands)});
}

ValueId LoopBuilder::Holds(const Index& condition, int lanes) {
  return Value({.action = Action::kHolds,
                .type = DType::kBool,
                .lanes = condition.Uses(kLaneVariable) ? lanes : 1,
                .index = condition});
}

int LoopBuilder::NewAccumulator(bool in_memory) {
  in_memory_.push_back(in_memory);
  return static_cast<int>(in_memory_.size()) - 1;
}

ValueId LoopBuilder::Read(int accumulator, DType type, int lanes) {
  return Effect({.action = Action::kRead,
                 .type = type,
                 .lanes = lanes,
                 .in_place = in_memory_[accumulator],
                 .slot = accumulator});
}

void LoopBuilder::Write(int accumulator, int lanes, ValueId value) {
  Effect({.action = Action::kWrite,
          .type = (*this)[value].type,
          .lanes = lanes,
          .in_place = in_memory_[accumulator],
          .operands = {value},
          .slot = accumulator});
}

Index LoopBuilder::Let(const Index& value) {
  if (value.is_constant()) return value;
  Effect({.action = Action::kLet, .slot = next_variable_, .index = value});
  return Index::Variable(next_variable_++, value.range());
}

Index LoopBuilder::Let(ValueId value, Range range) {
  Effect({.action = Action::kLet, .operands = {value}, .slot = next_variable_});
  return Index::Variable(next_variable_++, range);
}

void LoopBuilder::For(const Index& begin, const Index& end,
                      const std::function<void(const Index&)>& body) {
  const Range range{begin.range().min, end.range().max - 1};
  const Range trips = (end - begin).range();
  if (range.max < range.min || trips.max <= 0) return;
  if (trips.min == 1 && trips.max == 1) return body(begin);
  const int variable = next_variable_++;
  Effect({.action = Action::kFor, .slot = variable, .index = begin, .limit = end});
  Scope([&] { body(Index::Variable(variable, range)); });
}

void LoopBuilder::Scope(const std::function<void()>& body, Action end) {
  const size_t outer_values = defined_.size();
  body();
  for (; defined_.size() > outer_values; defined_.pop_back()) known_.erase(defined_.back());
  Effect({.action = end});
}

void LoopBuilder::If(const Index& condition, const std::function<void()>& body) {
  For(0, Min(condition + 1, 1), [&](const Index&) { body(); });
}

void LoopBuilder::IfElse(ValueId condition, const std::function<void()>& body,
                         const std::function<void()>& seldom) {
  Effect({.action = Action::kFor, .predicate = condition, .slot = next_variable_++, .limit = 1});
  Scope(body, Action::kElse);
  Scope(seldom);
}

void LoopBuilder::While(const Index& most, const std::function<ValueId()>& body) {
  const int goes_on = NewAccumulator();
  Write(goes_on, 1, Constant(Scalar::FromInteger(DType::kBool, 1)));
  For(0, most, [&](const Index&) {
    IfTrue(Read(goes_on, DType::kBool, 1), [&] { Write(goes_on, 1, body()); });
  });
}

void LoopBuilder::IfTrue(ValueId condition, const std::function<void()>& body) {
  Effect({.action = Action::kFor, .predicate = condition, .slot = next_variable_++, .limit = 1});
  Scope(body);
}

}  // namespace hone
