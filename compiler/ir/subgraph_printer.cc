#include <algorithm>
#include <charconv>
#include <unordered_map>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "compiler/ir/index/index_text.h"
#include "compiler/ir/subgraph.h"
#include "compiler/ir/subgraph_text.h"

namespace hone {
namespace {

using subgraph_text::HasReducer;
using subgraph_text::kHeaders;
using subgraph_text::kKinds;
using subgraph_text::kReducers;

bool NeedsVersion4(const Tensor& tensor) {
  return (tensor.kind == TensorKind::kSort && !tensor.inner_shape.empty()) ||
         (tensor.kind == TensorKind::kScan && tensor.position);
}

bool NeedsVersion5(const Tensor& tensor) {
  bool found = IsCode(tensor.type);
  tensor.ForEachNode(
      [&](const Expr& expr) { found = found || IsCode(expr.type()) || expr->op == Op::kQuantize; });
  return found;
}

std::string PrintScalar(const Scalar& scalar) {
  if (!IsFloat(scalar.type())) return std::to_string(scalar.AsInteger());
  char text[32];
  const double value = scalar.AsDouble();
  const auto end = scalar.type() == DType::kFloat64
                       ? std::to_chars(text, std::end(text), value)
                       : std::to_chars(text, std::end(text), static_cast<float>(value));
  return {text, end.ptr};
}

std::string PrintNode(const ExprNode& node, const std::unordered_map<uint64_t, size_t>& numbers) {
  std::string text(OpName(node.op));
  if (node.op == Op::kConstant || node.op == Op::kAccumulator || node.op == Op::kCast ||
      node.op == Op::kBitcast) {
    text.append(" ").append(DTypeName(node.type));
  }
  if (node.op == Op::kConstant) text += " " + PrintScalar(node.constant);
  if (node.op == Op::kLoad) text += " t" + std::to_string(node.tensor);
  if (node.op == Op::kLoad || !node.indices.empty()) text += " " + ToString(node.indices);
  if (!node.gathered_axes.empty()) {
    text += " " + ToString(Indices(node.gathered_axes.begin(), node.gathered_axes.end()));
  }
  for (const Expr& operand : node.operands)
    text += " e" + std::to_string(numbers.at(operand->hash));
  return text;
}

std::string Print(const std::vector<Tensor>& tensors, bool with_names) {
  std::string text;
  for (size_t id = 0; id < tensors.size(); ++id) {
    const Tensor& tensor = tensors[id];
    absl::StrAppend(&text, "t", id, " ", std::string(kKinds[static_cast<int>(tensor.kind)]), " ",
                    std::string(DTypeName(tensor.type)), " ", ToString(tensor.shape));
    if (HasReducer(tensor.kind)) {
      absl::StrAppend(&text, " ", std::string(kReducers[static_cast<int>(tensor.reducer)]), " ",
                      ToString(tensor.inner_shape));
    } else if (!tensor.inner_shape.empty()) {
      absl::StrAppend(&text, " ", ToString(tensor.inner_shape));
    }
    if (with_names && !tensor.name.empty()) {
      absl::StrAppend(&text, "  # ", absl::Utf8SafeCEscape(tensor.name));
    }
    text += "\n";
    std::unordered_map<uint64_t, size_t> numbers;
    std::string roles;
    for (const auto& [role, root] :
         {std::pair{"term", tensor.term}, {"position", tensor.position}, {"value", tensor.value}}) {
      ForEachNode(root, [&](const Expr& expr) {
        if (!numbers.emplace(expr->hash, numbers.size()).second) return;
        absl::StrAppend(&text, " e", numbers.size() - 1, " ", PrintNode(*expr, numbers), "\n");
      });
      if (root) absl::StrAppend(&roles, " ", role, " e", numbers[root->hash], "\n");
    }
    text += roles;
  }
  return text;
}

}  // namespace

std::string ToText(const Subgraph& subgraph) {
  int version = subgraph.strictness != Strictness{} ? 3 : subgraph.sizes.empty() ? 1 : 2;
  if (std::ranges::any_of(subgraph.tensors, NeedsVersion4)) version = 4;
  for (const SizeUse& size : subgraph.sizes) {
    if (IsOpen(size.range) || size.range.min < 0) version = 4;
  }
  if (subgraph.headroom > 0 || std::ranges::any_of(subgraph.tensors, NeedsVersion5)) version = 5;
  if (subgraph.result().kind == TensorKind::kForest) version = 6;
  std::string text = absl::StrCat(kHeaders[version - 1], "\n");
  if (subgraph.headroom > 0) absl::StrAppend(&text, "headroom ", subgraph.headroom, "\n");
  if (subgraph.strictness.forbids_mixing) text += "no mixing\n";
  if (subgraph.strictness.keeps_subnormals) text += "no flushing\n";
  for (const SizeUse& size : subgraph.sizes) {
    absl::StrAppend(&text, "n", size.id, " size ", size.range.min, " to ", size.range.max,
                    " tuned ", size.tuned_at, " packed ", size.packed_at, "\n");
  }
  return text + Print(subgraph.tensors, false);
}

std::string PrintTensors(const std::vector<Tensor>& tensors) { return Print(tensors, true); }

}  // namespace hone
