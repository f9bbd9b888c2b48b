#include "compiler/ir/expr.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "base/hash.h"

namespace hone {
namespace {

bool IsConstant(const Expr& expr, double value) {
  return expr->op == Op::kConstant && expr->constant.AsDouble() == value;
}

Expr FoldOrBuild(Op op, DType type, std::vector<Expr> operands) {
  std::vector<Scalar> values;
  for (const Expr& operand : operands) {
    if (operand->op != Op::kConstant) {
      return Expr({.op = op, .type = type, .operands = std::move(operands)});
    }
    values.push_back(operand->constant);
  }
  return Constant(EvaluateOp(op, type, values));
}

// Each rule keeps NaN and infinities; some change the last bit or the sign of a zero.
Expr Simplified(Op op, const std::vector<Expr>& operands) {
  const Expr& a = operands.front();
  const Expr& b = operands.back();
  if (op == Op::kSelect && a->op == Op::kConstant) return IsConstant(a, 0) ? b : operands[1];
  if ((op == Op::kAdd || op == Op::kSub) && IsConstant(b, 0)) return a;
  if ((op == Op::kMul || op == Op::kDiv || op == Op::kPow) && IsConstant(b, 1)) return a;
  if ((op == Op::kAdd && IsConstant(a, 0)) || (op == Op::kMul && IsConstant(a, 1))) return b;
  if (op == Op::kPow && IsConstant(b, 2)) return a * a;
  if (op == Op::kPow && IsConstant(b, 3)) return a * a * a;
  return {};
}

using Memo = std::unordered_map<uint64_t, Expr>;

Expr RewriteNode(const Expr& expr, const std::function<Expr(const Expr&)>& rewrite, Memo& memo) {
  if (const auto known = memo.find(expr->hash); known != memo.end()) return known->second;
  std::vector<Expr> operands;
  operands.reserve(expr->operands.size());
  for (const Expr& operand : expr->operands) {
    operands.push_back(RewriteNode(operand, rewrite, memo));
  }
  if (operands == expr->operands) return memo[expr->hash] = rewrite(expr);
  ExprNode node = *expr;
  node.operands = operands;
  const Expr rebuilt = Rebuild(std::move(node));
  // A node that folded into one of its operands must not be rewritten a second time.
  const bool folded = std::find(operands.begin(), operands.end(), rebuilt) != operands.end();
  return memo[expr->hash] = folded ? rebuilt : rewrite(rebuilt);
}

Expr SubstituteNode(const Expr& expr, std::span<const Index> values, Memo& memo) {
  if (expr->op == Op::kConstant) return expr;
  if (const auto known = memo.find(expr->hash); known != memo.end()) return known->second;
  ExprNode node = *expr;
  for (Index& index : node.indices) index = index.Substitute(values);
  if (node.op == Op::kGuard) {
    // Deciding first skips the side that is not taken.
    const Expr decided = Guard(node.indices, node.operands[0], node.operands[1]);
    for (const Expr& side : node.operands) {
      if (decided.get() == side.get()) return memo[expr->hash] = SubstituteNode(side, values, memo);
    }
  }
  for (Expr& operand : node.operands) operand = SubstituteNode(operand, values, memo);
  return memo[expr->hash] = Rebuild(std::move(node));
}

void VisitNode(const Expr& expr, const std::function<void(const Expr&)>& visit,
               std::unordered_set<uint64_t>& seen) {
  if (!seen.insert(expr->hash).second) return;
  for (const Expr& operand : expr->operands) VisitNode(operand, visit, seen);
  visit(expr);
}

}  // namespace

Expr::Expr(ExprNode node) {
  uint64_t hash = MixHash(static_cast<int>(node.op), static_cast<int>(node.type));
  hash = MixHash(MixHash(hash, node.constant.bits()), node.tensor);
  node.depth = 0;
  for (const Expr& operand : node.operands) {
    hash = MixHash(hash, operand->hash);
    node.depth = std::max(node.depth, operand->depth + 1);
  }
  for (const Index& index : node.indices) hash = MixHash(hash, index.hash());
  for (const int axis : node.gathered_axes) hash = MixHash(hash, axis);
  node.hash = hash;
  node_ = std::make_shared<ExprNode>(std::move(node));
}

DType Expr::type() const { return node_->type; }

bool operator==(const Expr& a, const Expr& b) { return a && b ? a->hash == b->hash : !a && !b; }

Expr Constant(Scalar value) {
  return Expr({.op = Op::kConstant, .type = value.type(), .constant = value});
}

Expr Constant(DType type, double value) { return Constant(Scalar::FromDouble(type, value)); }

Expr IndexValue(const Index& index) {
  if (index.is_constant()) return Constant(Scalar::FromInteger(DType::kInt64, index.value()));
  return Expr({.op = Op::kIndex, .type = DType::kInt64, .indices = {index}});
}

Expr Load(TensorId tensor, DType type, Indices indices) {
  return Gather(tensor, type, std::move(indices), {}, {});
}

Expr Gather(TensorId tensor, DType type, Indices indices, std::vector<int> axes,
            std::vector<Expr> positions) {
  HONE_CHECK(axes.size() == positions.size());
  for (const Expr& position : positions) HONE_CHECK(position.type() == DType::kInt64);
  return Expr({.op = Op::kLoad,
               .type = type,
               .operands = std::move(positions),
               .indices = std::move(indices),
               .tensor = tensor,
               .gathered_axes = std::move(axes)});
}

Expr Accumulator(DType type) { return Expr({.op = Op::kAccumulator, .type = type}); }

Expr Guard(const Indices& conditions, const Expr& inside, const Expr& outside) {
  HONE_CHECK(inside.type() == outside.type());
  Indices open;
  for (const Index& condition : conditions) {
    Range range = condition.range();
    if (condition.DependsOnSizes()) {
      range = {std::max(range.min, condition.Least().range().min),
               std::min(range.max, condition.Greatest().range().max)};
    }
    if (range.max < 0) return outside;
    if (range.min < 0 && std::find(open.begin(), open.end(), condition) == open.end()) {
      open.push_back(condition);
    }
  }
  if (open.empty() || (inside->op == Op::kConstant && inside == outside)) return inside;
  return Expr({.op = Op::kGuard,
               .type = inside.type(),
               .operands = {inside, outside},
               .indices = std::move(open)});
}

Expr CheckIndex(const Expr& position, const Index& extent) {
  HONE_CHECK(position.type() == DType::kInt64);
  if (position->op == Op::kConstant && extent.is_constant()) {
    const int64_t value = position->constant.AsInteger();
    if (value >= -extent.value() && value < extent.value()) return IndexValue(value % extent);
  }
  return Expr(
      {.op = Op::kCheckIndex, .type = DType::kInt64, .operands = {position}, .indices = {extent}});
}

Expr Cast(const Expr& value, DType type) {
  return value.type() == type ? value : FoldOrBuild(Op::kCast, type, {value});
}

Expr Bitcast(const Expr& value, DType type) {
  HONE_CHECK(ByteSize(value.type()) == ByteSize(type) && IsFloat(value.type()) != IsFloat(type));
  return FoldOrBuild(Op::kBitcast, type, {value});
}

Expr Apply(Op op, std::vector<Expr> operands) {
  std::vector<DType> types;
  types.reserve(operands.size());
  for (const Expr& operand : operands) types.push_back(operand.type());
  const std::optional<DType> type = ResultType(op, types);
  HONE_CHECK(type.has_value());
  if (Expr simpler = Simplified(op, operands)) return simpler;
  return FoldOrBuild(op, *type, std::move(operands));
}

Expr Flipped(const Expr& byte) {
  const Expr top_bit = Constant(Scalar::FromBits(byte.type(), 0x80));
  return Cast(Apply(Op::kXor, {byte, top_bit}),
              byte.type() == DType::kUint8 ? DType::kInt8 : DType::kUint8);
}

Expr Rebuild(ExprNode node) {
  switch (node.op) {
    case Op::kConstant:
    case Op::kLoad:
    case Op::kAccumulator:
      return Expr(std::move(node));
    case Op::kIndex:
      return IndexValue(node.indices[0]);
    case Op::kGuard:
      return Guard(node.indices, node.operands[0], node.operands[1]);
    case Op::kCheckIndex:
      return CheckIndex(node.operands[0], node.indices[0]);
    case Op::kCast:
      return Cast(node.operands[0], node.type);
    case Op::kBitcast:
      return Bitcast(node.operands[0], node.type);
    default:
      return Apply(node.op, std::move(node.operands));
  }
}

void ForEachNode(const Expr& root, const std::function<void(const Expr&)>& visit) {
  std::unordered_set<uint64_t> seen;
  if (root) VisitNode(root, visit, seen);
}

Expr Rewrite(const Expr& root, const std::function<Expr(const Expr&)>& rewrite) {
  Memo memo;
  return root ? RewriteNode(root, rewrite, memo) : root;
}

Expr Substitute(const Expr& root, std::span<const Index> values) {
  Memo memo;
  return root ? SubstituteNode(root, values, memo) : root;
}

Expr BindSizes(const Expr& root, std::span<const int64_t> values) {
  return Rewrite(root, [&](const Expr& expr) {
    if (!DependsOnSizes(expr->indices)) return expr;
    ExprNode node = *expr;
    node.indices = BindSizes(std::move(node.indices), values);
    return Rebuild(std::move(node));
  });
}

Expr ReplaceAccumulator(const Expr& root, const Expr& value) {
  return Rewrite(root,
                 [&](const Expr& expr) { return expr->op == Op::kAccumulator ? value : expr; });
}

std::vector<Expr> LoadsIn(const Expr& root) {
  std::vector<Expr> loads;
  ForEachNode(root, [&](const Expr& expr) {
    if (expr->op == Op::kLoad) loads.push_back(expr);
  });
  return loads;
}

bool UsesVariable(const Expr& root, int variable) {
  bool used = false;
  ForEachNode(root, [&](const Expr& expr) {
    for (const Index& index : expr->indices) used = used || index.Uses(variable);
  });
  return used;
}

bool DependsOnSizes(const Expr& root) {
  bool depends = false;
  ForEachNode(root, [&](const Expr& expr) { depends = depends || DependsOnSizes(expr->indices); });
  return depends;
}

}  // namespace hone
