#include "compiler/quantize/requantize.h"

#include <algorithm>
#include <cmath>

#include "compiler/ir/interpreter.h"
#include "compiler/quantize/graph_editor.h"

namespace hone {
namespace {

using enum DType;

class Shortener {
 public:
  explicit Shortener(Graph& graph) : graph_(graph), editor_(graph) {}

  void Run() && {
    for (TensorId id = 0, count = graph_.size(); id < count; ++id) {
      if (!graph_[id].is_regular()) continue;
      editor_.PlaceBefore(id);
      space_ = graph_[id].shape;
      is_product_ = graph_[id].is_contraction();
      const Expr value = graph_[id].value;
      const Expr shorter = Rewrite(value, [&](const Expr& expr) { return Shortened(expr); });
      graph_[id].value = shorter;
    }
    std::move(editor_).Finish();
  }

 private:
  // Whether it is a sum times the scale that HoistScales gave it.
  bool IsScaledSum(const Expr& expr) const {
    if (!is_product_ || expr->op != Op::kMul || expr.type() != kFloat32) return false;
    const Expr& scale = expr->operands[1];
    return scale->op == Op::kLoad && graph_[scale->tensor].is_parameter &&
           editor_.IsConstant(scale) && IsWhole(expr->operands[0]);
  }

  // Whether it is the stage's sum, give or take constants.
  bool IsWhole(const Expr& expr) const {
    if (expr->op == Op::kCast)
      return expr->operands[0].type() == kInt32 && IsWhole(expr->operands[0]);
    if (expr->op == Op::kSub && expr.type() == kInt32) return IsWhole(expr->operands[0]);
    if (expr->op == Op::kAdd)
      return IsWhole(expr->operands[0]) && editor_.IsConstant(expr->operands[1]);
    return expr->op == Op::kAccumulator;
  }

  Expr Parameter(const Expr& value) { return editor_.TabulateParameter(space_, value); }

  // As far as the rounding of the bias lets one tell, and small enough to add to any sum.
  bool AreWholeNumbers(const Expr& quotient) {
    const Expr load = Parameter(quotient);
    if (load->op != Op::kLoad) return false;
    const absl::StatusOr<Bytes> data = Interpreter(graph_.tensors).Evaluate(load->tensor);
    for (int64_t i = 0; data.ok() && i < graph_[load->tensor].elements(); ++i) {
      const double value = Scalar::Read(kFloat32, data->data(), i).AsDouble();
      if (!(std::abs(value - std::round(value)) <= std::abs(value) * 0x1p-22) ||
          std::abs(value) > 0x1p24) {
        return false;
      }
    }
    return data.ok();
  }

  Expr WithBias(const Expr& sum, const Expr& units) {
    if (sum->op != Op::kCast) return sum + Parameter(units);
    Expr integer = sum->operands[0];
    Expr offset = Cast(units, kInt32);
    if (integer->op == Op::kSub && editor_.IsConstant(integer->operands[1])) {
      offset = offset - integer->operands[1];
      integer = Expr(integer->operands[0]);
    }
    return Cast(integer + Parameter(offset), kFloat32);
  }

  Expr Shortened(const Expr& expr) {
    if (expr->op == Op::kCast) return WithoutRoundTrip(expr);
    if (expr->operands.size() != 2 || !editor_.IsConstant(expr->operands[1])) return expr;
    const Expr& left = expr->operands[0];
    const Expr& constant = expr->operands[1];
    if (expr->op == Op::kAdd && IsScaledSum(left)) {
      const Expr& scale = left->operands[1];
      if (!AreWholeNumbers(constant / scale)) return expr;
      return WithBias(left->operands[0], Apply(Op::kRoundEven, {constant / scale})) * scale;
    }
    const bool requantizes =
        expr->op == Op::kDiv && constant->op == Op::kLoad && graph_[constant->tensor].is_parameter;
    if (!requantizes || !IsScaledSum(left)) return expr;
    return left->operands[0] * Parameter(left->operands[1] / constant);
  }

  // Of a constant with one element.
  std::optional<Scalar> ValueOf(const Expr& expr) const {
    if (expr->op == Op::kConstant) return expr->constant;
    if (expr->op != Op::kLoad) return std::nullopt;
    const Tensor& source = graph_[expr->tensor];
    if (source.kind != TensorKind::kConstant || source.elements() != 1) return std::nullopt;
    return Scalar::Read(source.type, source.data.data(), 0);
  }

  // A value that is quantised and at once dequantised need not leave float32.
  Expr WithoutRoundTrip(const Expr& cast) {
    const Expr& centered = cast->operands[0];
    const auto is_cast = [](const Expr& expr) { return expr->op == Op::kCast; };
    if (cast.type() != kFloat32 || centered.type() != kInt32 || centered->op != Op::kSub ||
        !std::ranges::all_of(centered->operands, is_cast)) {
      return cast;
    }
    const Expr& byte = centered->operands[0]->operands[0];
    if (byte->op != Op::kQuantize || !ValueOf(byte->operands[1]) ||
        ValueOf(byte->operands[1]) != ValueOf(centered->operands[1]->operands[0])) {
      return cast;
    }
    const Expr zero_point = Cast(byte->operands[1], kFloat32);
    const Expr least = Parameter(Constant(kFloat32, 0) - zero_point);
    const Expr most = Parameter(Constant(kFloat32, UINT8_MAX) - zero_point);
    // Unlike kMax, this takes NaN to the least value, as quantising does.
    Expr whole = Apply(Op::kRoundEven, {byte->operands[0]});
    whole = Select(Apply(Op::kLess, {least, whole}), whole, least);
    return Select(Apply(Op::kLess, {whole, most}), whole, most);
  }

  Graph& graph_;
  GraphEditor editor_;
  // Of the stage being rewritten.
  Shape space_;
  bool is_product_ = false;
};

}  // namespace

void ShortenRequantization(Graph& graph) { Shortener(graph).Run(); }

}  // namespace hone
