#include "compiler/loops/lower_expr.h"

#include <algorithm>
#include <unordered_map>

#include "base/hash.h"

namespace hone {
namespace {

class ExprLowering {
 public:
  ExprLowering(const Element& element, const std::vector<Storage>& storage, LoopBuilder& builder,
               std::span<const Index> holding)
      : element_(element), storage_(storage), builder_(builder), holding_(holding) {}

  // Memory is touched only where `predicate` holds.
  ValueId Lower(const Expr& expr, ValueId predicate) {
    const uint64_t key = MixHash(expr->hash, predicate);
    if (const auto found = lowered_.find(key); found != lowered_.end()) return found->second;
    const ValueId value = LowerNode(*expr, predicate);
    lowered_[key] = value;
    return value;
  }

 private:
  int LanesOf(ValueId id) const { return id == kNoValue ? 1 : builder_[id].lanes; }
  int LanesOf(const Index& index) const { return index.Uses(kLaneVariable) ? element_.lanes : 1; }

  ValueId Integer(const Index& value) { return builder_.Integer(value); }

  ValueId Masked(ValueId predicate, int lanes) {
    return lanes == 1 || element_.mask == kNoValue ? predicate : Both(predicate, element_.mask);
  }

  ValueId Both(ValueId a, ValueId b) {
    return a == kNoValue ? b : builder_.Compute(Op::kAnd, DType::kBool, {a, b});
  }

  ValueId LowerNode(const ExprNode& node, ValueId predicate) {
    switch (node.op) {
      case Op::kConstant:
        return builder_.Constant(node.constant);
      case Op::kAccumulator:
        return element_.accumulator;
      case Op::kIndex: {
        const Index index = node.indices[0].Substitute(element_.variables);
        return builder_.Value(
            {.action = Action::kIndex, .type = node.type, .lanes = LanesOf(index), .index = index});
      }
      case Op::kLoad:
        return LowerLoad(node, predicate);
      case Op::kGuard:
        return LowerGuard(node, predicate);
      case Op::kCheckIndex: {
        const ValueId position = Lower(node.operands[0], predicate);
        const int lanes = std::max(LanesOf(position), LanesOf(predicate));
        return builder_.Value({.action = Action::kCheckIndex,
                               .type = node.type,
                               .lanes = lanes,
                               .active = std::min(lanes, element_.active),
                               .predicate = Masked(predicate, lanes),
                               .operands = {position},
                               .index = node.indices[0]});
      }
      default:
        std::vector<ValueId> operands;
        operands.reserve(node.operands.size());
        for (const Expr& operand : node.operands) operands.push_back(Lower(operand, predicate));
        return builder_.Compute(node.op, node.type, std::move(operands));
    }
  }

  ValueId LowerGuard(const ExprNode& node, ValueId predicate) {
    Indices open;
    for (const Index& condition : node.indices) {
      if (std::ranges::count(holding_, condition) > 0) continue;
      Index here = condition.Substitute(element_.variables);
      const Range range = here.range();
      if (range.max < 0) return Lower(node.operands[1], predicate);
      if (range.min < 0) open.push_back(std::move(here));
    }
    if (open.empty()) return Lower(node.operands[0], predicate);
    ValueId holds = kNoValue;
    for (const Index& index : open) holds = Both(holds, builder_.Holds(index, element_.lanes));
    const ValueId inside = Lower(node.operands[0], Both(predicate, holds));
    const ValueId fails = builder_.Compute(Op::kNot, DType::kBool, {holds});
    const ValueId outside = Lower(node.operands[1], Both(predicate, fails));
    return builder_.Compute(Op::kSelect, node.type, {holds, inside, outside});
  }

  ValueId LowerLoad(const ExprNode& node, ValueId predicate) {
    const Storage& storage = storage_[node.tensor];
    if (storage.held != kNoValue) return storage.held;
    const auto compute = [&](Op op, ValueId a, ValueId b) {
      return builder_.Compute(op, DType::kInt64, {a, b});
    };
    ValueId offset = kNoValue;
    for (size_t i = 0; i < node.operands.size(); ++i) {
      const int axis = node.gathered_axes[i];
      ValueId part = Lower(node.operands[i], predicate);
      part = compute(Op::kMin, part, Integer(storage.sizes[axis] - 1));
      part = compute(Op::kMul, compute(Op::kMax, part, Integer(0)), Integer(storage.strides[axis]));
      offset = offset == kNoValue ? part : compute(Op::kAdd, offset, part);
    }
    Indices subscripts;
    subscripts.reserve(node.indices.size());
    for (const Index& index : node.indices) {
      subscripts.push_back(index.Substitute(element_.variables));
    }
    const Index address = storage.Address(subscripts);
    const int lanes = std::max({LanesOf(address), LanesOf(offset), LanesOf(predicate)});
    const bool whole =
        storage.padded && address.IsLinearIn(kLaneVariable) && address.FactorOf(kLaneVariable) == 1;
    return builder_.Value({.action = Action::kLoad,
                           .type = node.type,
                           .lanes = lanes,
                           .active = whole ? lanes : std::min(lanes, element_.active),
                           .predicate = whole ? predicate : Masked(predicate, lanes),
                           .offset = offset,
                           .in_place = whole,
                           .slot = node.tensor,
                           .index = address});
  }

  const Element& element_;
  const std::vector<Storage>& storage_;
  LoopBuilder& builder_;
  std::span<const Index> holding_;
  std::unordered_map<uint64_t, ValueId> lowered_;
};

}  // namespace

Index Storage::Address(const Indices& subscripts) const {
  if (is_dense && DependsOnSizes(strides)) return Flatten(subscripts, sizes);
  Index address = 0;
  for (size_t axis = 0; axis < subscripts.size(); ++axis) {
    address = address + (subscripts[axis] - origin[axis]) * strides[axis];
  }
  return Flatten({address}, {1});  // joins the quotient and remainder of one value
}

ValueId LowerExpr(const Expr& expr, const Element& element, const std::vector<Storage>& storage,
                  LoopBuilder& builder, std::span<const Index> holding) {
  return ExprLowering(element, storage, builder, holding).Lower(expr, kNoValue);
}

}  // namespace hone
