#pragma once

#include "compiler/onnx/node.h"

namespace hone::onnx {

// A window that slides over the spatial axes of an [N, C, ...] tensor. Each list has one entry for
// each spatial axis.
struct Window {
  Shape kernel;
  Indices strides;
  Indices dilations;
  Indices before;  // padding
  Indices after;
  Shape output;

  int rank() const { return static_cast<int>(kernel.size()); }
  // From the first cell to the last.
  Index Span(int axis) const { return (kernel[axis] - 1) * dilations[axis] + 1; }
  // Where, in the padded input, the window at `places` has the cell `taps`.
  Indices Cells(const Indices& places, const Indices& taps) const;
};

// The node's strides, dilations and explicit pads, without `output`.
Window ReadWindow(const Node& node, const Shape& kernel);
// The node's window over `spatial`, with automatic padding and `output` worked out.
Window SlideWindow(const Node& node, const Shape& kernel, const Shape& spatial);
std::string_view AutoPad(const Node& node);
// Splits `total` padding between the two ends of an axis. The odd cell goes last if `is_upper`.
void SplitPadding(Window& window, int axis, const Index& total, bool is_upper);

}  // namespace hone::onnx
