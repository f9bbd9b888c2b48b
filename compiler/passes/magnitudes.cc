#include "compiler/passes/magnitudes.h"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace hone {
namespace {

template <typename Read>
Magnitude OfNumbers(int64_t count, const Read& read) {
  Magnitude all{.least = INFINITY, .scale = 0, .is_nonnegative = true, .is_bounded = true};
  for (int64_t i = 0; i < count; ++i) {
    const double value = read(i);
    all.least = std::min(all.least, std::abs(value));
    all.scale = std::max(all.scale, std::abs(value));
    all.is_nonnegative &= value >= 0;
  }
  return all;
}

Magnitude OfConstant(const Tensor& constant) {
  const char* data = constant.data.data();
  if (const int bytes = ByteSize(constant.type); bytes <= 2) {
    // Narrow weights are many, and take few values.
    std::vector<uint8_t> is_taken(size_t{1} << 8 * bytes);
    for (int64_t i = 0, count = constant.elements(); i < count; ++i) {
      uint16_t bits = static_cast<uint8_t>(data[i * bytes]);
      if (bytes == 2) std::memcpy(&bits, data + i * bytes, sizeof bits);
      is_taken[bits] = 1;
    }
    std::vector<double> values;
    for (size_t bits = 0; bits < is_taken.size(); ++bits) {
      if (is_taken[bits] != 0) values.push_back(Scalar::FromBits(constant.type, bits).AsDouble());
    }
    return OfNumbers(std::ssize(values), [&](int64_t i) { return values[i]; });
  }
  if (constant.type != DType::kFloat32) {
    return OfNumbers(constant.elements(),
                     [&](int64_t i) { return Scalar::Read(constant.type, data, i).AsDouble(); });
  }
  return OfNumbers(constant.elements(), [&](int64_t i) {
    float value = 0;
    std::memcpy(&value, data + i * sizeof value, sizeof value);
    return value;
  });
}

Magnitude Either(const Magnitude& a, const Magnitude& b) {
  return {std::min(a.least, b.least), std::max(a.scale, b.scale),
          a.is_nonnegative && b.is_nonnegative, a.is_bounded && b.is_bounded};
}

// Zero wins over infinity.
double Times(double a, double b) { return a == 0 || b == 0 ? 0 : a * b; }

// Looks through loads of maps, since the importer makes a stage of each step.
Expr Definition(const Graph& graph, Expr expr) {
  while (expr->op == Op::kLoad && expr->operands.empty() &&
         graph[expr->tensor].kind == TensorKind::kMap) {
    expr = Substitute(graph[expr->tensor].value, expr->indices);
  }
  return expr;
}

// Attention replaces the totals of a row whose keys are all hidden.
bool IsPlainReduction(const Tensor& stage, Reducer reducer) {
  if (stage.kind != TensorKind::kReduce || stage.reducer != reducer) return false;
  const Expr total = Accumulator(stage.term.type());
  if (stage.value == total) return true;
  if (!IsFloat(total.type())) return false;
  const bool sums = reducer == Reducer::kSum;
  const Expr is_hidden = Apply(Op::kEqual, {total, Constant(IdentityOf(reducer, total.type()))});
  return stage.value == Select(is_hidden, Constant(total.type(), sums ? 1 : 0), total);
}

}  // namespace

std::optional<double> LeastOfSoftmaxSum(const Graph& graph, const Tensor& stage) {
  if (!IsPlainReduction(stage, Reducer::kSum)) return std::nullopt;
  const Expr term = Definition(graph, stage.term);
  const bool is_scaled = term->op == Op::kMul && term->operands[1]->op == Op::kConstant;
  const double factor = is_scaled ? term->operands[1]->constant.AsDouble() : 1;
  const Expr& power = is_scaled ? term->operands[0] : term;
  if (power->op != Op::kExp || !(factor > 0)) return std::nullopt;
  const Expr shifted = Definition(graph, power->operands[0]);
  if (shifted->op != Op::kSub || shifted->operands[1]->op != Op::kLoad) return std::nullopt;
  const Expr& top = shifted->operands[1];
  const Tensor& maximum = graph[top->tensor];
  if (!IsPlainReduction(maximum, Reducer::kMax) || maximum.inner_shape != stage.inner_shape) {
    return std::nullopt;
  }
  Indices variables = top->indices;
  for (const Index& axis : AxesOf(stage.inner_shape, stage.rank())) variables.push_back(axis);
  if (Substitute(maximum.term, variables) != shifted->operands[0]) return std::nullopt;
  return factor;
}

Magnitudes::Magnitudes(const Graph& graph) : graph_(graph), tensors_(graph.size()) {
  // In order, so that a deep graph needs no deep recursion.
  for (TensorId id = 0; id < graph.size(); ++id) {
    if (graph[id].is_stage()) OfTensor(id);
  }
}

Magnitude Magnitudes::OfTensor(TensorId id) {
  if (tensors_[id]) return *tensors_[id];
  const Tensor& tensor = graph_[id];
  Magnitude magnitude;
  if (tensor.kind == TensorKind::kConstant) {
    magnitude = OfConstant(tensor);
  } else if (const std::optional<double> least = LeastOfSoftmaxSum(graph_, tensor)) {
    magnitude = {.least = *least, .is_nonnegative = true};
  } else if (tensor.is_regular()) {
    magnitude = Of(ValueOf(tensor));
  }
  return *(tensors_[id] = magnitude);
}

Expr Magnitudes::ValueOf(const Tensor& stage) {
  const bool has_no_sign = stage.kind == TensorKind::kReduce && IsFloat(stage.term.type()) &&
                           !stage.is_contraction() && Of(stage.term).is_nonnegative;
  if (!has_no_sign) return stage.value;
  return ReplaceAccumulator(stage.value, Apply(Op::kAbs, {Accumulator(stage.term.type())}));
}

Magnitude Magnitudes::Of(const Expr& expr) {
  if (const auto known = nodes_.find(expr->hash); known != nodes_.end()) return known->second;
  const Magnitude magnitude = OfNode(*expr);
  return nodes_[expr->hash] = magnitude;
}

bool Magnitudes::IsLessItsMaximum(const Expr& expr) const {
  const Expr shifted = Definition(graph_, expr);
  return shifted->op == Op::kSub && shifted->operands[1]->op == Op::kLoad &&
         IsPlainReduction(graph_[shifted->operands[1]->tensor], Reducer::kMax);
}

Magnitude Magnitudes::OfNode(const ExprNode& node) {
  if (node.op == Op::kLoad) return OfTensor(node.tensor);
  if (node.op == Op::kConstant)
    return OfNumbers(1, [&](int64_t) { return node.constant.AsDouble(); });
  if (!IsFloat(node.type) || node.operands.empty()) {
    return {.is_nonnegative = node.type == DType::kBool, .is_bounded = node.type == DType::kBool};
  }
  const Magnitude a = Of(node.operands[node.op == Op::kSelect ? 1 : 0]);
  const Magnitude b = Of(node.operands.back());
  const bool both_nonnegative = a.is_nonnegative && b.is_nonnegative;
  switch (node.op) {
    case Op::kCast:
    case Op::kGuard:
    case Op::kSelect:
    case Op::kMin:
      return Either(a, b);
    case Op::kMax:
      return {std::max(a.is_nonnegative ? a.least : 0, b.is_nonnegative ? b.least : 0),
              std::max(a.scale, b.scale), a.is_nonnegative || b.is_nonnegative};
    case Op::kAdd:
      return {.least = both_nonnegative ? a.least + b.least : 0,
              .is_nonnegative = both_nonnegative};
    case Op::kMul:
      return {Times(a.least, b.least), Times(a.scale, b.scale),
              both_nonnegative || node.operands[0] == node.operands[1],
              a.is_bounded && b.is_bounded};
    case Op::kDiv:
      return {0, Times(a.scale, 1 / b.least), both_nonnegative, a.is_bounded && b.least > 0};
    case Op::kNeg:
    case Op::kAbs:
      return {a.least, a.scale, node.op == Op::kAbs};
    case Op::kSqrt:
      return {std::sqrt(a.least), std::sqrt(a.scale), true};
    case Op::kExp:
      return {.is_nonnegative = true, .is_bounded = IsLessItsMaximum(node.operands[0])};
    default:
      return {};
  }
}

}  // namespace hone
