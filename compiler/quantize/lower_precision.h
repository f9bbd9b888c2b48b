#pragma once

#include "absl/status/status.h"
#include "compiler/quantize/graph_editor.h"
#include "compiler/quantize/layers.h"

namespace hone {

// The layer's stage at a precision that it takes. It adds what that stage reads.
Tensor Lowered(GraphEditor& editor, const Layer& layer, const v1::PrecisionMix::Layer& choice);

// For an optimised graph. It leaves constants to fold. InvalidArgument if the mix does not fit.
absl::Status LowerPrecision(Graph& graph, const v1::PrecisionMix& mix);

}  // namespace hone
