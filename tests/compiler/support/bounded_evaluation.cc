#include "tests/compiler/support/bounded_evaluation.h"

#include <algorithm>
#include <array>
#include <cfloat>
#include <cmath>

#include "compiler/ir/op_info.h"

namespace hone {
namespace {

constexpr double kUnit = 0x1p-24;
constexpr double kPolynomialUnits = 4;
constexpr double kMixingUnits = 8;
constexpr double kMixedRange = 128;

double Exactly(Op op, double a, double b) {
  const std::array operands = {Scalar::FromDouble(DType::kFloat64, a),
                               Scalar::FromDouble(DType::kFloat64, b)};
  return EvaluateOp(op, DType::kFloat64, operands).AsDouble();
}

Bounded Rounded(double value, double bound, double units) {
  if (!std::isfinite(value)) return {value, bound == 0 ? 0 : INFINITY};
  if (!(std::abs(value) + bound < FLT_MAX)) return {value, INFINITY};
  if (bound == 0 && units == 1 && static_cast<float>(value) == value) return {value, 0};
  return {value, bound + units * std::max(kUnit * (std::abs(value) + bound), 0x1p-149)};
}

// Each operation is monotonic in each operand between the corners, unless a divisor passes zero.
Bounded Apply(Op op, const Bounded& a, const Bounded& b) {
  const double value = Exactly(op, a.value, b.value);
  if (std::isinf(a.bound + b.bound) ||
      (op == Op::kDiv && b.bound > 0 && b.bound >= std::abs(b.value))) {
    return {value, INFINITY};
  }
  double bound = 0;
  for (const double left : {a.value - a.bound, a.value + a.bound}) {
    for (const double right : {b.value - b.bound, b.value + b.bound}) {
      const double corner = Exactly(op, left, right);
      if (corner == value || (std::isnan(corner) && std::isnan(value))) continue;
      bound = std::isnan(corner - value) ? INFINITY : std::max(bound, std::abs(corner - value));
    }
  }
  if (op == Op::kMin || op == Op::kMax || op == Op::kAbs || op == Op::kLess) return {value, bound};
  return Rounded(value, bound, InfoOf(op).op_class == OpClass::kPolynomial ? kPolynomialUnits : 1);
}

class Evaluator {
 public:
  Evaluator(const Graph& graph, const std::set<TensorId>& mixed) : graph_(graph), mixed_(mixed) {}

  std::vector<std::vector<Bounded>> Run(std::span<const Bytes> inputs) {
    size_t next_input = 0;
    for (const Tensor& tensor : graph_.tensors) {
      std::vector<Bounded> elements(tensor.elements());
      const Bytes data = tensor.kind == TensorKind::kInput ? inputs[next_input++] : tensor.data;
      variables_.resize(tensor.IterationShape().size());
      mixed_input_ = MixedInputOf(tensor);
      for (int64_t i = 0; i < std::ssize(elements); ++i) {
        if (!tensor.is_stage()) {
          elements[i].value = Scalar::Read(tensor.type, data.data(), i).AsDouble();
          continue;
        }
        MoveTo(i, tensor.shape, 0);
        if (tensor.term) total_ = Reduce(tensor);
        elements[i] = Evaluate(tensor.value);
      }
      tensors_.push_back(std::move(elements));
    }
    return std::move(tensors_);
  }

 private:
  // The largest finite input of a product with mixed weights, or 0 for any other stage.
  double MixedInputOf(const Tensor& stage) const {
    double peak = 0;
    if (!stage.is_contraction() || !mixed_.contains(stage.term->operands[1]->tensor)) return peak;
    for (const Bounded& input : tensors_[stage.term->operands[0]->tensor]) {
      if (std::isfinite(input.value)) peak = std::max(peak, std::abs(input.value) + input.bound);
    }
    return peak;
  }

  void MoveTo(int64_t position, const Shape& shape, int first) {
    for (size_t axis = shape.size(); axis-- > 0; position /= shape[axis].value()) {
      variables_[first + axis] = position % shape[axis].value();
    }
  }

  Bounded Reduce(const Tensor& stage) {
    const int64_t count = MostElements(stage.inner_shape);
    Bounded total{IdentityOf(stage.reducer, DType::kFloat64).AsDouble()};
    double magnitudes = 0;
    double window_peak = 0;
    double weights = 0;
    bool all_whole = true;
    for (int64_t i = 0; i < count; ++i) {
      MoveTo(i, stage.inner_shape, stage.rank());
      const Bounded term = Evaluate(stage.term);
      if (stage.reducer != Reducer::kSum) {
        total = Apply(OpOf(stage.reducer), total, term);
        continue;
      }
      total = {total.value + term.value, total.bound + term.bound};
      if (std::isfinite(term.value)) magnitudes += std::abs(term.value) + term.bound;
      all_whole = all_whole && term.bound == 0 && term.value == std::floor(term.value);
      if (mixed_input_ == 0) continue;
      const Bounded input = Evaluate(stage.term->operands[0]);
      window_peak = std::max(window_peak, std::abs(input.value) + input.bound);
      weights += std::abs(Evaluate(stage.term->operands[1]).value);
    }
    if (!(magnitudes + total.bound < FLT_MAX)) return {total.value, INFINITY};
    if (!std::isfinite(total.value)) return {total.value, 0};
    if (stage.reducer != Reducer::kSum || (all_whole && magnitudes < 1 / kUnit)) return total;
    // Roundings mostly cancel, so this is tighter than the worst case by the root of the count.
    total.bound += kUnit * std::sqrt(static_cast<double>(count)) * magnitudes;
    total.bound +=
        kUnit * kMixingUnits * std::min(mixed_input_, kMixedRange * window_peak) * weights;
    return total;
  }

  Bounded Evaluate(const Expr& expr) {
    switch (expr->op) {
      case Op::kConstant:
        return {expr->constant.AsDouble()};
      case Op::kAccumulator:
        return total_;
      case Op::kLoad: {
        int64_t position = 0;
        for (size_t axis = 0; axis < expr->indices.size(); ++axis) {
          position = position * graph_[expr->tensor].shape[axis].value() +
                     expr->indices[axis].Evaluate(variables_);
        }
        return tensors_[expr->tensor][position];
      }
      case Op::kGuard: {
        const auto holds = [&](const Index& index) { return index.Evaluate(variables_) >= 0; };
        return Evaluate(expr->operands[std::ranges::all_of(expr->indices, holds) ? 0 : 1]);
      }
      case Op::kCast:
        return Evaluate(expr->operands[0]);
      default: {
        const Bounded first = Evaluate(expr->operands[0]);
        return Apply(expr->op, first,
                     expr->operands.size() > 1 ? Evaluate(expr->operands[1]) : Bounded{});
      }
    }
  }

  const Graph& graph_;
  const std::set<TensorId>& mixed_;
  std::vector<std::vector<Bounded>> tensors_;
  std::vector<int64_t> variables_;
  Bounded total_;
  double mixed_input_ = 0;
};

}  // namespace

std::vector<std::vector<Bounded>> EvaluateWithBounds(const Graph& graph,
                                                     std::span<const Bytes> inputs,
                                                     const std::set<TensorId>& mixed) {
  return Evaluator(graph, mixed).Run(inputs);
}

}  // namespace hone
