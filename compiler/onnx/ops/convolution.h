#pragma once

#include <utility>

#include "compiler/onnx/ops/window.h"

// The parts of Conv that other convolutions share.
namespace hone::onnx {

// Inputs 0 and 1, of one rank, and with a first axis of weights that divides into the groups.
std::pair<Array, Array> InputAndWeights(const Node& node);
void RequireChannels(const Array& x, const Array& weights, const Index& channels);
// `weights` is [M, C / groups, kernel...].
Array Convolve(const Array& x, const Array& weights, const Index& groups, const Window& window);
// The same with the groups and the window that the attributes of Conv give.
Array ConvolveAsNodeSays(const Node& node, const Array& x, const Array& weights);
// Adds this input to the channels, if the node has it.
Array WithBias(const Node& node, int input, const Array& y);

}  // namespace hone::onnx
