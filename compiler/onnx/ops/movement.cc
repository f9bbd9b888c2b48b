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

// Exporters write such numbers for "to the end".
constexpr int64_t kFarBeyond = 1'000'000'000;

// A start or an end of a slice, as a position from `least` to `most`.
Index PlaceOf(Sizes& sizes, const Index& given, const Index& extent, const Index& least,
              const Index& most) {
  if (given.is_constant() && (given.value() >= kFarBeyond || given.value() <= -kFarBeyond)) {
    const int64_t reach = std::abs(std::clamp(given.value(), -2 * kMaxElements, 2 * kMaxElements));
    if (!extent.is_constant() || extent.value() < reach) {
      if (reach <= kMaxElements)
        sizes.AtLeast(reach - 1, extent, "a slice would not reach the end");
      return given.value() > 0 ? most : least;
    }
  }
  return sizes.Min(sizes.Max(given + extent * sizes.IsPositive(-given), least), most);
}

Array Sliced(const Node& node) {
  const Array x = node.Input(0);
  const Indices starts = node.RequiredSizes("starts", 1, {.guess = 0});
  const Indices ends = node.RequiredSizes("ends", 2, {.guess = 64});
  const Indices steps = node.Has(4) ? node.KnownSizes(4) : Indices(starts.size(), 1);
  const std::vector<int> axes =
      AxesFor(node.AxesFrom("axes", 3, x.rank()), starts.size(), x.rank());
  Require(ends.size() == starts.size() && steps.size() == starts.size(),
          "its starts, ends and steps differ in length");
  Sizes& sizes = node.sizes();
  Flow& flow = node.builder().flow();
  Shape shape = x.shape;
  Indices firsts(x.rank());
  Indices strides(x.rank(), 1);
  for (size_t k = 0; k < axes.size(); ++k) {
    const Index& extent = x.shape[axes[k]];
    const Index step = Min(Max(steps[k], -2 * kMaxElements), 2 * kMaxElements);
    const bool is_forward = flow.Decide(step);
    const Index stride = is_forward ? step : -step;
    sizes.AtLeast(stride, 1, "a step is 0");
    // Only what data give gets a size of its own: other formulas must keep their relations.
    const auto named = [&](const Index& formula, const char* name) {
      const bool is_signed =
          std::ranges::any_of(Indices{starts[k], ends[k], step}, [&](const Index& given) {
            return sizes.IsLate(given) && given.range().min < -kMaxElements;
          });
      return is_signed ? flow.Named(formula, name) : formula;
    };
    const Index first = named(
        PlaceOf(sizes, starts[k], extent, 0, is_forward ? extent : extent - 1), "a slice's start");
    Index distance = PlaceOf(sizes, ends[k], extent, 0, extent) - first;
    if (!is_forward) {
      // Exporters write the largest integer for "no end", also when they step backwards.
      const Index is_open = ends[k].is_constant()
                                ? (ends[k] == INT64_MAX || ends[k] == INT32_MAX ? 1 : 0)
                                : sizes.IsPositive(ends[k] - (INT32_MAX - 1));
      distance = first + 1 - (1 - is_open) * (PlaceOf(sizes, ends[k], extent, -1, extent - 1) + 1);
    }
    shape[axes[k]] = named(sizes.Max(CeilDiv(distance, Max(stride, 1)), 0), "a slice's length");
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
  Indices sizes =
      node.HasList("split", 1) ? node.RequiredSizes("split", 1, ExpectedExtent(1)) : Indices();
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
  const int axis =
      AxisIn(node.opset() < 4 ? node.Int("axis", 1) : node.Int("axis"), parts[0].rank());
  const bool may_extend = parts.size() == 2 && node.inputs().size() == 2;
  return may_extend ? node.Extended(0, parts[0], parts[1], axis) : Concat(parts, axis);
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
  const std::vector<int> axes = AxesFor(node.AxesFrom("axes", 3, x.rank()), count, x.rank());
  Require(pads.size() == 2 * (node.Has(3) ? count : x.rank()), "the pads ", pads, " do not fit ",
          x.shape);
  for (const Index& pad : pads) {
    Require(Magnitude(pad) <= kMaxElements, "the pad ", pad, " is too large");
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
  const std::vector<int> axes = AxesFor(node.AxesFrom("axes", 2, x.rank()), sizes.size(), x.rank());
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
