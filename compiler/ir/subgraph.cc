#include "compiler/ir/subgraph.h"

#include <algorithm>

#include "base/sha256.h"
#include "compiler/ir/contraction.h"
#include "compiler/ir/op_info.h"

namespace hone {
namespace {

double Points(const Shape& shape) { return static_cast<double>(ManyElements(shape)); }

double FlopsOf(const Tensor& stage) {
  if (stage.kind == TensorKind::kForest) {
    const double walks = Points({stage.shape[0], stage.shape[1], stage.inner_shape[1]});
    return walks * (Points({stage.inner_shape[2]}) + Points({stage.shape[2]}));
  }
  const double reductions = stage.kind == TensorKind::kReduce ? Points(stage.inner_shape) : 0;
  // Decoding a weight is no work of the model's.
  const int in_term = stage.is_contraction() ? 1 : CountArithmetic(stage.term);
  return Points(stage.shape) * (CountArithmetic(stage.value) + reductions * (in_term + 1));
}

// At most one element for each point of the axes that the load depends on.
double ElementsRead(const Expr& load, const Tensor& stage) {
  if (stage.kind == TensorKind::kForest) return FlopsOf(stage) * Points({stage.inner_shape[3]});
  const Shape extents = stage.IterationShape();
  double elements = 1;
  for (int axis = 0; axis < extents.size(); ++axis) {
    if (UsesVariable(load, axis)) elements *= static_cast<double>(extents[axis].value());
  }
  return elements;
}

std::string Sizes(const Shape& shape, std::span<const int64_t> point) {
  std::string text;
  for (const Index& extent : shape) {
    if (!text.empty()) text += "x";
    text += (extent.is_constant() ? "" : "~") + extent.BindSizes(point).ToString();
  }
  return text.empty() ? "1" : text;
}

}  // namespace

int Subgraph::operand_count() const {
  return static_cast<int>(std::count_if(tensors.begin(), tensors.end(),
                                        [](const Tensor& tensor) { return !tensor.is_stage(); }));
}

bool Subgraph::MayFlushSubnormals() const {
  return !strictness.keeps_subnormals && std::ranges::any_of(tensors, [](const Tensor& tensor) {
    return tensor.is_contraction() && tensor.term.type() == DType::kFloat32;
  });
}

std::vector<int64_t> Subgraph::Point() const {
  std::vector<int64_t> point(sizes.empty() ? 0 : sizes.back().id + 1);
  for (const SizeUse& size : sizes) point[size.id] = size.tuned_at;
  return point;
}

Subgraph Specialize(Subgraph subgraph) {
  if (subgraph.sizes.empty()) return subgraph;
  const std::vector<int64_t> point = subgraph.Point();
  for (Tensor& tensor : subgraph.tensors) tensor.BindSizes(point);
  subgraph.sizes.clear();
  return subgraph;
}

std::string SubgraphKey(std::string_view text) { return Sha256Hex(text).substr(0, 32); }

std::string Describe(const Subgraph& subgraph) {
  constexpr const char* kVerbs[] = {"", "", "map", "reduce", "scan", "sort", "scatter", "forest"};
  const int operands = subgraph.operand_count();
  const Tensor& main =
      *std::max_element(subgraph.tensors.begin() + operands, subgraph.tensors.end(),
                        [](const Tensor& a, const Tensor& b) { return FlopsOf(a) < FlopsOf(b); });
  std::string text = kVerbs[static_cast<int>(main.kind)];
  if (main.is_contraction()) text = "contract";
  if (main.is_view()) text = "copy";
  text += " " + Sizes(main.shape, subgraph.Point());
  if (main.kind == TensorKind::kReduce)
    text += " over " + Sizes(main.inner_shape, subgraph.Point());
  if (main.kind == TensorKind::kForest)
    text += " over " + main.inner_shape[1].ToString() + " trees";
  const size_t others = subgraph.tensors.size() - operands - 1;
  return others == 0 ? text : text + " +" + std::to_string(others);
}

std::string PrecisionOf(const Subgraph& subgraph) {
  for (const Tensor& stage : subgraph.tensors) {
    const std::optional<Contraction> product = ContractionOf(stage, subgraph.tensors);
    if (!product) continue;
    for (const Expr& load : LoadsIn(product->right().value)) {
      const DType type = load.type();
      if (BitWidth(type) != product->right().bits || BitWidth(type) > 16) continue;
      if (type == DType::kBfloat16) return "bf16";
      return (DTypeName(type).starts_with("float") ? "fp" : "int") + std::to_string(BitWidth(type));
    }
  }
  return "fp32";
}

Workload WorkloadOf(const Subgraph& subgraph) {
  if (!subgraph.sizes.empty()) return WorkloadOf(Specialize(subgraph));
  Workload workload{.activation_bytes = static_cast<double>(subgraph.result().bytes())};
  std::vector<double> read(subgraph.tensors.size());
  for (const Tensor& stage : subgraph.tensors) {
    if (!stage.is_stage()) continue;
    workload.flops += FlopsOf(stage);
    if (const std::optional<Contraction> product = ContractionOf(stage, subgraph.tensors)) {
      const DType left = product->left().stored.type();
      const DType right = product->right().stored.type();
      if (IsByte(left) && IsByte(right)) workload.byte_share += FlopsOf(stage);
      if (left == DType::kBfloat16 && right == left) workload.bfloat16_share += FlopsOf(stage);
      if (IsHalf(right)) workload.half_weight_share += FlopsOf(stage);
    }
    for (const Expr& load : stage.Loads()) read[load->tensor] += ElementsRead(load, stage);
  }
  for (TensorId id = 0; id < subgraph.operand_count(); ++id) {
    const Tensor& operand = subgraph.tensors[id];
    (operand.kind == TensorKind::kConstant ? workload.constant_bytes : workload.activation_bytes) +=
        std::min(read[id], Points(operand.shape)) * BitWidth(operand.type) / 8;
  }
  workload.byte_share /= std::max(workload.flops, 1.0);
  workload.bfloat16_share /= std::max(workload.flops, 1.0);
  workload.half_weight_share /= std::max(workload.flops, 1.0);
  return workload;
}

}  // namespace hone
