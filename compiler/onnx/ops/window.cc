#include "compiler/onnx/ops/window.h"

#include "compiler/onnx/limits.h"

namespace hone::onnx {

Indices Window::Cells(const Indices& places, const Indices& taps) const {
  Indices cells;
  for (int axis = 0; axis < rank(); ++axis) {
    cells.push_back(places[axis] * strides[axis] + taps[axis] * dilations[axis]);
  }
  return cells;
}

std::string_view AutoPad(const Node& node) {
  return node.Choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
}

void SplitPadding(Window& window, int axis, const Index& total, bool is_upper) {
  window.before[axis] = is_upper ? total / 2 : total - total / 2;
  window.after[axis] = total - window.before[axis];
}

Window ReadWindow(const Node& node, const Shape& kernel) {
  const int rank = static_cast<int>(kernel.size());
  const auto steps = [&](const char* name, int count, int64_t least) {
    const std::vector<int64_t> values = node.Steps(name, count, least);
    return Indices(values.begin(), values.end());
  };
  for (const Index& extent : kernel) {
    node.sizes().AtLeast(extent, 1, "the kernel has the shape ", kernel);
    node.sizes().AtLeast(kMaxStep, extent, "the kernel has the shape ", kernel);
  }
  Require(node.Ints("kernel_shape").empty() || steps("kernel_shape", rank, 1) == kernel,
          "the attribute kernel_shape is ", node.Ints("kernel_shape"), ", but the kernel is ",
          kernel);
  const Indices pads = AutoPad(node) == "NOTSET" ? steps("pads", 2 * rank, 0) : Indices(2L * rank);
  return {kernel, steps("strides", rank, 1), steps("dilations", rank, 1), Part(pads, 0, rank),
          Tail(pads, rank)};
}

Window SlideWindow(const Node& node, const Shape& kernel, const Shape& spatial) {
  Window window = ReadWindow(node, kernel);
  for (int axis = 0; axis < window.rank(); ++axis) {
    const Index& extent = spatial[axis];
    const Index& stride = window.strides[axis];
    if (AutoPad(node).starts_with("SAME")) {
      const Index total = (CeilDiv(extent, stride) - 1) * stride + window.Span(axis) - extent;
      SplitPadding(window, axis, node.sizes().Max(total, 0), AutoPad(node) == "SAME_UPPER");
    }
    const Index room = extent + window.before[axis] + window.after[axis] - window.Span(axis);
    // Rounding up never adds a window that starts beyond the input.
    const Index last =
        node.Flag("ceil_mode")
            ? node.sizes().Min(CeilDiv(room, stride), (extent + window.before[axis] - 1) / stride)
            : room / stride;
    node.sizes().AtLeast(last + 1, 1, "the kernel ", kernel, " does not fit the padded input ",
                         spatial);
    window.output.push_back(last + 1);
  }
  return window;
}

}  // namespace hone::onnx
