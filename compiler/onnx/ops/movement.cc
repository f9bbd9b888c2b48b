#include <algorithm>

#include "base/integers.h"
#include "compiler/onnx/ops/operators.h"

namespace hone::onnx {
namespace {

// The axes that a list of `count` amounts belongs to.
std::vector<int> AxesFor(const std::optional<std::vector<int64_t>>& axes, size_t count, int rank) {
  Require(axes ? axes->size() == count : count <= rank,
          "its lists differ in length, or are longer ", "than the rank, ", rank);
  return axes ? AxesIn(*axes, rank) : AxisRange(0, static_cast<int>(count));
}

Array Sliced(const Node& node) {
  const Array x = node.Input(0);
  const Indices starts = node.RequiredSizes("starts", 1);
  const Indices ends = node.RequiredSizes("ends", 2);
  const std::vector<int> axes = AxesFor(node.IntsFrom("axes", 3), starts.size(), x.rank());
  const std::vector<int64_t> steps =
      node.Has(4) ? node.KnownInts(4) : std::vector<int64_t>(starts.size(), 1);
  Require(ends.size() == starts.size() && steps.size() == starts.size(),
          "its starts, ends and steps differ in length");
  Sizes& sizes = node.sizes();
  Shape shape = x.shape;
  Indices firsts(x.rank());
  Indices strides(x.rank(), 1);
  for (size_t k = 0; k < axes.size(); ++k) {
    Require(steps[k] != 0, "a step is 0");
    const Index& extent = x.shape[axes[k]];
    const auto bounded = [](int64_t value) {
      return std::clamp(value, -2 * kMaxTensorBytes, 2 * kMaxTensorBytes);
    };
    const auto place = [&](const Index& given, const Index& least, const Index& most) {
      const Index value = given.is_constant() ? bounded(given.value()) : given;
      const Index is_negative = sizes.Min(sizes.Max(-value, 0), 1);
      return sizes.Min(sizes.Max(value + extent * is_negative, least), most);
    };
    const int64_t step = bounded(steps[k]);
    const Index first = place(starts[k], 0, step > 0 ? extent : extent - 1);
    // Exporters write the largest integer for "no end", also when they step backwards.
    const bool is_open = ends[k] == INT64_MAX || ends[k] == INT32_MAX;
    const Index distance = step > 0 ? place(ends[k], 0, extent) - first
                                    : first - (is_open ? -1 : place(ends[k], -1, extent - 1));
    shape[axes[k]] = sizes.Max(CeilDiv(distance, std::abs(step)), 0);
    firsts[axes[k]] = first;
    strides[axes[k]] = step;
  }
  if (shape == x.shape && firsts == Indices(x.rank())) return x;
  return View(x, shape, [&](Indices i) {
    for (int axis = 0; axis < x.rank(); ++axis) i[axis] = i[axis] * strides[axis] + firsts[axis];
    return i;
  });
}

Values Split(const Node& node) {
  const Array x = node.Input(0);
  const int axis = AxisIn(node.Int("axis", 0), x.rank());
  Indices sizes = node.Has(1) || node.Has("split") ? node.RequiredSizes("split", 1) : Indices();
  if (sizes.empty()) {
    const int64_t count = node.output_count();
    const Index& extent = x.shape[axis];
    Require(node.Int("num_outputs", count) == count, "it has ", count, " outputs, not num_outputs");
    if (node.opset() < 18) {
      node.sizes().Agree(extent % count, 0, extent, " does not divide into ", count,
                         " equal parts");
    }
    const Index size = node.opset() < 18 ? extent / count : CeilDiv(extent, count);
    for (int64_t k = 0; k < count; ++k) {
      const Index left = node.sizes().Max(extent - size * k, 0);
      sizes.push_back(node.opset() < 18 ? size : node.sizes().Min(left, size));
    }
  }
  const std::vector<Array> parts = SplitAlong(x, axis, sizes);
  return {parts.begin(), parts.end()};
}

Array Concatenated(const Node& node) {
  std::vector<Array> parts = node.Inputs(Types::kAny);
  // PyTorch lets a tensor of the shape [0] join any other.
  const auto is_placeholder = [](const Array& part) { return part.shape == Shape{0}; };
  if (!std::ranges::all_of(parts, is_placeholder)) std::erase_if(parts, is_placeholder);
  return Concat(parts,
                AxisIn(node.opset() < 4 ? node.Int("axis", 1) : node.Int("axis"), parts[0].rank()));
}

// Where a cell outside [0, extent) takes its value from.
Index Folded(Sizes& sizes, const Index& cell, const Index& extent, std::string_view mode) {
  if (mode == "wrap") return cell % Max(extent, 1);
  if (mode == "edge" || extent == 1) return Min(Max(cell, 0), extent - 1);
  const Index last = extent - 1;
  const bool bounces_once =
      sizes.Bounds(cell + last).min >= 0 && sizes.Bounds(last * 2 - cell).min >= 0;
  const Index outward = bounces_once ? Max(cell, -cell) : cell % Max(last * 2, 1);
  return Min(outward, last * 2 - outward);
}

Array Padded(const Node& node) {
  const Array x = node.Input(0);
  const Indices pads = node.RequiredSizes("pads", 1);
  const size_t count = pads.size() / 2;
  const std::vector<int> axes = AxesFor(node.IntsFrom("axes", 3), count, x.rank());
  Require(pads.size() == 2 * (node.Has(3) ? count : x.rank()), "the pads ", pads, " do not fit ",
          x.shape);
  for (const Index& pad : pads) {
    Require(pad.range().min >= -kMaxTensorBytes && pad.range().max <= kMaxTensorBytes, "the pad ",
            pad, " is too large");
  }
  Indices before(x.rank());
  Indices after(x.rank());
  Shape shape = x.shape;
  for (size_t k = 0; k < count; ++k) {
    before[axes[k]] = pads[k];
    after[axes[k]] = pads[count + k];
    shape[axes[k]] = shape[axes[k]] + pads[k] + pads[count + k];
  }
  const std::string_view mode = node.Choice("mode", {"constant", "reflect", "edge", "wrap"});
  if (mode == "constant") {
    const Expr fill = node.Has(2) && !node.Input(2).empty()
                          ? Cast(node.ScalarInput(2, Types::kAny), x.type)
                          : Constant(x.type, node.Float("value", 0));
    return Pad(x, before, after, fill);
  }
  // Negative pads crop first.
  Sizes& sizes = node.sizes();
  return View(x, shape, [&](Indices i) {
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (before[axis] == 0 && after[axis] == 0) continue;
      const Index first = -sizes.Min(before[axis], 0);
      const Index extent = x.shape[axis] - first + sizes.Min(after[axis], 0);
      sizes.AtLeast(extent, 1, "nothing of ", x.shape, " is left to pad with");
      i[axis] = Folded(sizes, i[axis] - sizes.Max(before[axis], 0), extent, mode) + first;
    }
    return i;
  });
}

Array CenterCropPad(const Node& node) {
  const Array x = node.Input(0);
  const Shape sizes = node.KnownShape(1);
  const std::vector<int> axes = AxesFor(node.IntsFrom("axes", 2), sizes.size(), x.rank());
  Indices before(x.rank());
  Indices after(x.rank());
  for (size_t k = 0; k < axes.size(); ++k) {
    const Index change = sizes[k] - x.shape[axes[k]];
    before[axes[k]] = node.sizes().Max(change, 0) / 2 - node.sizes().Max(-change, 0) / 2;
    after[axes[k]] = change - before[axes[k]];
  }
  return Pad(x, before, after, Constant(x.type, 0));
}

Array Trilu(const Node& node) {
  const Array x = node.Input(0);
  RequireRank(x, 2, kMaxRank, "the input");
  const Expr k =
      node.Has(1) ? Cast(node.ScalarInput(1, Types::kIntegers), DType::kInt64) : IndexValue(0);
  return node.builder().Map(x.shape, [&](const Indices& i) {
    const Expr diagonal = IndexValue(i.back() - i[x.rank() - 2]);
    const Expr is_kept = node.Flag("upper", true) ? LessEqual(k, diagonal) : LessEqual(diagonal, k);
    return Select(is_kept, x(i), Constant(x.type, 0));
  });
}

Array ReverseSequence(const Node& node) {
  const Array x = node.Input(0);
  const Array lengths = node.Input(1, Types::kIntegers);
  const std::vector<int> axes =
      AxesIn({node.Int("batch_axis", 1), node.Int("time_axis", 0)}, x.rank());
  RequireShape(lengths, {x.shape[axes[0]]}, "sequence_lens");
  return node.builder().Map(x.shape, [&](const Indices& i) {
    const Expr length = CheckedOffset(lengths({i[axes[0]]}), x.shape[axes[1]] + 1);
    const Expr time = IndexValue(i[axes[1]]);
    return x.Gathered(i, {axes[1]},
                      {Select(Less(time, length), length - IndexValue(i[axes[1]] + 1), time)});
  });
}

}  // namespace

Operators MovementOperators() {
  return {
      {"CenterCropPad", 2, "axes", CenterCropPad},
      {"Concat", kMany, "axis", Concatenated},
      {"Pad", 4, "mode pads value", Padded},
      {"ReverseSequence", 2, "batch_axis time_axis", ReverseSequence},
      {"Slice", 5, "axes ends starts", Sliced},
      {"Split", 2, "axis num_outputs split", Split},
      {"Trilu", 2, "upper", Trilu},
  };
}

}  // namespace hone::onnx
