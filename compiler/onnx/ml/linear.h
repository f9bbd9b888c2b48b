#pragma once

#include <string_view>

#include "compiler/onnx/ml/scores.h"

// What linear models and support vector machines share. Both compute in float32.
namespace hone::onnx {

// An attribute of exactly `count` floats.
Array FloatList(const Node& node, std::string_view name, int64_t count);
// An attribute as `count` rows, each with one float for each of the features of `x`.
Array WeightRows(const Node& node, std::string_view name, int64_t count, const Array& x);
// The dot product of each row of `x` with each row of `weights`.
Array RowProducts(const Array& x, const Array& weights);

// The scores of two classes from that of the second. As in ONNX Runtime, it is a logit for
// LOGISTIC and otherwise a probability, to which no softmax applies.
Array BothClasses(const Array& score, PostTransform transform);

}  // namespace hone::onnx
