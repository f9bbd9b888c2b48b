#pragma once

#include "compiler/onnx/ml/tree_ensemble.h"

namespace hone::onnx {

// The [rows, targets] totals of the leaves that the rows of `x`, in float32 or float64, reach. A
// target that gets no vote has the reducer's identity.
Array TreeTotals(const TreeEnsemble& ensemble, const Array& x, Reducer reducer);

}  // namespace hone::onnx
