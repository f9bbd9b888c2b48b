#include "compiler/quantize/integer_products.h"

#include <algorithm>
#include <optional>

#include "compiler/quantize/graph_editor.h"

namespace hone {
namespace {

using enum DType;

constexpr int64_t kLargestTerm = 255 * 255;
constexpr int64_t kMostTermsInInt32 = INT32_MAX / kLargestTerm;
constexpr int64_t kMostTermsInFloat = (1 << 24) / kLargestTerm;
constexpr int kMaxScaleNodes = 8;

// (stored - zero_point) * scale, in the axes of the map that says so.
struct Dequantized {
  Expr centered;    // the difference, as int32
  Expr stored;      // a byte
  Expr zero_point;  // of the same type
  Expr scale;       // empty if the operand is an integer
  Expr load;        // of the map
  Expr padding;     // the product's load of a map that puts zeros around that, or empty

  Expr InProduct(const Expr& expr) const {
    const Expr moved = Substitute(expr, load->indices);
    return padding ? Substitute(moved, padding->indices) : moved;
  }
};

Expr ByteOf(const Expr& expr) {
  const bool widens = expr->op == Op::kCast && expr.type() == kInt32;
  return widens && IsByte(expr->operands[0].type()) ? expr->operands[0] : Expr();
}

// Whether a product has no columns, or no axis of channels that neighbouring terms could lie along.
bool IsDepthwise(const Tensor& stage, const Contraction& product, const Expr& left) {
  if (!product.weight) return false;
  if ((product.right().axes & product.columns) == 0) return true;
  return std::ranges::none_of(left->indices, [&](const Index& index) {
    const AxisSet axes = AxesIn(index);
    return (axes & InnerAxesOf(stage)) != 0 && (axes & product.rows) == 0;
  });
}

class Hoister {
 public:
  explicit Hoister(Graph& graph) : graph_(graph), editor_(graph) {}

  void Run() && {
    for (TensorId id = 0, count = graph_.size(); id < count; ++id) {
      editor_.PlaceBefore(id);
      InlineRunTimeScales(id);
      if (const std::optional<Contraction> product = editor_.ContractionOf(id)) Hoist(id, *product);
    }
    std::move(editor_).Finish();
  }

 private:
  bool IsMap(const Expr& load) const {
    return load->op == Op::kLoad && load->operands.empty() &&
           graph_[load->tensor].kind == TensorKind::kMap;
  }

  Expr Resolved(const Expr& expr) const {
    return IsMap(expr) ? Substitute(graph_[expr->tensor].value, expr->indices) : expr;
  }

  // A map of a few operations on one value that a run has found, such as its scale times that of
  // the weights, is not worth a call.
  bool IsRunTimeScale(const Tensor& map) const {
    if (map.kind != TensorKind::kMap) return false;
    int nodes = 0;
    int found = 0;
    bool has_others = false;
    map.ForEachNode([&](const Expr& expr) {
      ++nodes;
      if (expr->op != Op::kLoad || editor_.IsConstant(expr->tensor)) return;
      ++found;
      has_others |= !graph_[expr->tensor].is_parameter || AxesIn(expr) != 0;
    });
    return found == 1 && !has_others && nodes <= kMaxScaleNodes;
  }

  void InlineRunTimeScales(TensorId id) {
    if (!graph_[id].is_stage()) return;
    graph_[id].RewriteLoads([&](const Expr& load) {
      const bool is_scale = IsMap(load) && IsRunTimeScale(graph_[load->tensor]) &&
                            graph_[load->tensor].block == graph_[id].block;
      return is_scale ? Resolved(load) : load;
    });
    if (!IsRunTimeScale(graph_[id]) || graph_[id].value->op != Op::kMul) return;
    std::vector<Expr> factors = graph_[id].value->operands;
    for (Expr& factor : factors) {
      if (factor->op == Op::kConstant) factor = editor_.Parameter(factor->constant);
    }
    graph_[id].value = factors[0] * factors[1];
  }

  std::optional<Dequantized> Match(const Expr& operand) const {
    if (!IsMap(operand)) return std::nullopt;
    Dequantized found{.load = operand};
    if (const Expr& value = graph_[operand->tensor].value; value->op == Op::kGuard) {
      if (value->operands[1] != Constant(value.type(), 0) || !IsMap(value->operands[0])) {
        return std::nullopt;
      }
      found = {.load = value->operands[0], .padding = operand};
    }
    Expr centered = graph_[found.load->tensor].value;
    if (centered.type() == kFloat32) {
      if (centered->op != Op::kMul || centered->operands[0]->op != Op::kCast) return std::nullopt;
      found.scale = centered->operands[1];
      centered = Resolved(centered->operands[0]->operands[0]);
    }
    found.centered = centered;
    const bool is_difference = centered->op == Op::kSub;
    found.stored = ByteOf(is_difference ? centered->operands[0] : centered);
    if (!found.stored) return std::nullopt;
    const Expr zero = is_difference ? centered->operands[1] : Constant(kInt32, 0);
    found.zero_point = ByteOf(zero) ? ByteOf(zero) : Cast(zero, found.stored.type());
    const bool fits =
        found.zero_point.type() == found.stored.type() && Cast(found.zero_point, kInt32) == zero;
    return fits ? std::optional(found) : std::nullopt;
  }

  // The operand as the product reads it, with `value` in the place of its map's, and `fill` in that
  // of any padding.
  Expr Replaced(const Dequantized& operand, const Expr& value, const Expr& fill) {
    const Expr inside = Substitute(value, operand.load->indices);
    if (!operand.padding) return inside;
    const Tensor padded = graph_[operand.padding->tensor];
    const Expr guarded =
        Guard(padded.value->indices, inside, Substitute(fill, operand.load->indices));
    return Load(editor_.Add(MapTensor(padded.shape, guarded)), inside.type(),
                operand.padding->indices);
  }

  // Every partial sum is a whole number that float32 holds, so the result is that of integers. One
  // multiply-add is quicker than any instruction on integers that lie so far apart.
  Expr SumInFloats(TensorId id, const Dequantized& left, const Dequantized& right) {
    const auto whole = [&](const Dequantized& operand) {
      const Shape shape = graph_[operand.load->tensor].shape;
      const TensorId map = editor_.Add(MapTensor(shape, Cast(operand.centered, kFloat32)));
      return Replaced(operand, Load(map, kFloat32, AxesOf(shape)), Constant(kFloat32, 0));
    };
    const Expr activation = whole(left);
    const Expr weight = whole(right);
    graph_[id].term = activation * weight;
    return Accumulator(kFloat32);
  }

  // The sum of (a - za) (w - zw) is that of a w, less za times that of w - zw, less zw times that
  // of a.
  Expr SumInIntegers(TensorId id, Dequantized left, Dequantized right) {
    const auto bytes = [&](Dequantized& operand, DType type) {
      if (operand.stored.type() != type) {
        operand.stored = Flipped(operand.stored);
        operand.zero_point = Flipped(operand.zero_point);
      }
      return Cast(Replaced(operand, operand.stored, operand.zero_point), kInt32);
    };
    const Expr a = bytes(left, kUint8);
    const Expr w = bytes(right, kInt8);
    const Expr za = Cast(left.InProduct(left.zero_point), kInt32);
    const Expr zw = Cast(right.InProduct(right.zero_point), kInt32);
    const Shape space = graph_[id].IterationShape();
    const AxisSet inner = InnerAxesOf(graph_[id]);
    const Expr zero = Constant(kInt32, 0);
    Expr sum = Accumulator(kInt32);
    if (za != zero)
      sum = sum - Folded(space, za * editor_.Reduce(space, inner, Reducer::kSum, w - zw));
    if (zw != zero) sum = sum - zw * editor_.Reduce(space, inner, Reducer::kSum, a);
    graph_[id].term = a * w;
    return sum;
  }

  Expr Folded(const Shape& space, const Expr& value) {
    return editor_.IsConstant(value) ? editor_.TabulateParameter(space, value) : value;
  }

  void Hoist(TensorId id, const Contraction& product) {
    const std::optional<Dequantized> left = Match(product.left().value);
    const std::optional<Dequantized> right = Match(product.right().value);
    if (!left || !right) return;
    const Tensor stage = graph_[id];
    for (const Dequantized* operand : {&*left, &*right}) {
      for (const Expr& part : {operand->zero_point, operand->scale}) {
        if ((AxesIn(operand->InProduct(part)) & InnerAxesOf(stage)) != 0) return;
      }
    }
    const int64_t terms = MostElements(stage.inner_shape);
    if (left->scale && (terms > kMostTermsInInt32 || DependsOnSizes(stage.inner_shape))) return;
    const bool in_floats =
        terms <= kMostTermsInFloat && IsDepthwise(stage, product, product.left().value);
    Expr sum = Cast(in_floats ? SumInFloats(id, *left, *right) : SumInIntegers(id, *left, *right),
                    product.accumulator);
    if (left->scale) {
      sum = sum * Folded(stage.IterationShape(),
                         left->InProduct(left->scale) * right->InProduct(right->scale));
    }
    graph_[id].value = ReplaceAccumulator(stage.value, sum);
  }

  Graph& graph_;
  GraphEditor editor_;
};

}  // namespace

void HoistScales(Graph& graph) { Hoister(graph).Run(); }

}  // namespace hone
