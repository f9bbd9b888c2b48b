#pragma once

#include <cstdint>

#include "compiler/onnx/node.h"

// What the models of ai.onnx.ml share. Scores are a float [rows, classes].
namespace hone::onnx {

// The node's first input as [rows, features]. A vector is one row.
Array FeatureRows(const Node& node);

// In the order of TreeEnsemble's integer attribute.
enum class PostTransform : uint8_t { kNone, kSoftmax, kLogistic, kSoftmaxZero, kProbit };

// From the text attribute post_transform.
PostTransform ReadPostTransform(const Node& node);
Array Transformed(const Array& scores, PostTransform transform);
// For a [rows, 1], the two columns `total` - score and score.
Array WithComplement(const Array& score, double total);

// The length of classlabels_strings, classlabels_int64s or classlabels_ints: at least 1.
int64_t ClassCount(const Node& node);
// An int64 [rows]: where each row's first largest score is.
Array BestClass(const Array& scores);
// The node's label output for int64 positions, of any shape, among its classes.
Value LabelsOf(const Node& node, const Array& classes);

}  // namespace hone::onnx
