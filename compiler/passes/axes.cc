#include "compiler/passes/axes.h"

#include <algorithm>
#include <optional>

namespace hone {
namespace {

constexpr size_t kMaxAxes = 24;

int Divisions(const Index& index) {
  int count = 0;
  index.ForEachAtom([&](const Atom& atom) { count += atom.is_irregular() ? 1 : 0; });
  return count;
}

// The variable's stride, whatever else the index does with it.
Index PlainStride(const Index& index, int variable) {
  return index.StrideOf(variable).value_or(index.FactorOf(variable));
}

std::optional<Index> ExactQuotient(const Index& a, const Index& b) {
  if (b.range().max <= 0) return std::nullopt;
  const Index quotient = a / b;
  return quotient * b == a ? std::optional(quotient) : std::nullopt;
}

}  // namespace

Index AddressOf(const Expr& load, const std::vector<Tensor>& tensors) {
  return Flatten(load->indices, tensors[load->tensor].shape);
}

AxisEditor::AxisEditor(Tensor& stage, const std::vector<Tensor>& tensors)
    : stage_(stage), tensors_(tensors), subscripts_(AxesOf(stage.shape)) {}

void AxisEditor::Apply(const Shape& extents, int rank, const Indices& old_axes) {
  stage_.shape.assign(extents.begin(), extents.begin() + rank);
  stage_.inner_shape.assign(extents.begin() + rank, extents.end());
  stage_.Transform([&](const Expr& expr) { return Substitute(expr, old_axes); });
}

Indices AxisEditor::Addresses() const {
  Indices addresses;
  for (const Expr& load : stage_.Loads()) addresses.push_back(AddressOf(load, tensors_));
  return addresses;
}

bool AxisEditor::TrySplit(const Index& address, int first_axis) {
  std::vector<std::pair<int, Index>> candidates;  // an axis, and the extent of its low part
  const size_t axis_count = stage_.shape.size() + stage_.inner_shape.size();
  address.ForEachAtom([&](const Atom& atom) {
    const bool divides = atom.kind == Atom::Kind::kDiv || atom.kind == Atom::Kind::kMod;
    if (!divides || atom.right.HasVariables()) return;
    for (int axis = 0; axis < axis_count; ++axis) {
      const Index stride = PlainStride(atom.left, axis);
      if (const auto low = ExactQuotient(atom.right, stride)) candidates.emplace_back(axis, *low);
    }
  });
  for (const auto& [axis, low] : candidates) {
    Shape extents = stage_.IterationShape();
    const std::optional<Index> high = ExactQuotient(extents[axis], low);
    if (axis < first_axis || low == 1 || !high || *high == 1 || *high == 0) continue;
    extents[axis] = low;
    extents.insert(extents.begin() + axis, *high);
    Indices old_axes = AxesOf(extents);
    old_axes[axis] = old_axes[axis] * low + old_axes[axis + 1];
    old_axes.erase(old_axes.begin() + axis + 1);
    if (Divisions(address.Substitute(old_axes)) >= Divisions(address)) continue;

    const bool is_output = axis < stage_.rank();
    Apply(extents, stage_.rank() + (is_output ? 1 : 0), old_axes);
    if (is_output) {
      const Index whole = subscripts_[axis];
      subscripts_[axis] = whole % low;
      subscripts_.insert(subscripts_.begin() + axis, whole / low);
    }
    return true;
  }
  return false;
}

void AxisEditor::SplitForAddresses(bool inner_only) {
  const auto try_split = [&](const Index& address) {
    return TrySplit(address, inner_only ? stage_.rank() : 0);
  };
  while (stage_.IterationShape().size() < kMaxAxes && std::ranges::any_of(Addresses(), try_split)) {
  }
}

void AxisEditor::Reorder(std::span<const int> axes, std::span<const int> inner_axes) {
  const Shape old_extents = stage_.IterationShape();
  Shape extents;
  Indices old_axes(old_extents.size());
  Indices subscripts;
  for (const std::span<const int> list : {axes, inner_axes}) {
    for (const int axis : list) {
      old_axes[axis] = AxesOf({old_extents[axis]}, static_cast<int>(extents.size()))[0];
      extents.push_back(old_extents[axis]);
      if (axis < stage_.rank()) subscripts.push_back(subscripts_[axis]);
    }
  }
  subscripts_ = std::move(subscripts);
  Apply(extents, static_cast<int>(axes.size()), old_axes);
}

bool AxisEditor::CanMerge(int axis) const {
  const Index low = stage_.IterationShape()[axis + 1];
  bool as_one = true;
  stage_.ForEachNode([&](const Expr& expr) {
    for (const Index& index : expr->indices) {
      const std::optional<Index> step = index.StrideOf(axis + 1);
      as_one = as_one && step && index.StrideOf(axis) == *step * low;
    }
  });
  return as_one;
}

void AxisEditor::MergeNeighbours(bool inner_only) {
  const int first = inner_only ? stage_.rank() : 0;
  for (auto axis = static_cast<int>(stage_.IterationShape().size()) - 2; axis >= first; --axis) {
    Shape extents = stage_.IterationShape();
    const Index low = extents[axis + 1];
    if (axis == stage_.rank() - 1 || !CanMerge(axis)) continue;
    extents[axis] = extents[axis] * low;
    extents.erase(extents.begin() + axis + 1);
    // The factors agree, so the low axis can stand for both.
    Indices old_axes = AxesOf(extents);
    old_axes.insert(old_axes.begin() + axis, 0);
    const bool is_output = axis < stage_.rank();
    Apply(extents, stage_.rank() - (is_output ? 1 : 0), old_axes);
    if (is_output) {
      subscripts_[axis] = subscripts_[axis] * low + subscripts_[axis + 1];
      subscripts_.erase(subscripts_.begin() + axis + 1);
    }
  }
}

}  // namespace hone
