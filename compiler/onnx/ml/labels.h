#pragma once

#include <string_view>

#include "compiler/class_labels.h"
#include "compiler/onnx/ops/operators.h"

// A library computes only numbers. A tensor of strings is their int64 positions in a list that is
// known at compile time, and a ZipMap's dictionaries are its input.
namespace hone::onnx {

constexpr int kStringType = 8;  // in ONNX's numbering

// Ends the refusal of a model that takes strings or dictionaries.
constexpr std::string_view kEncodeFirst =
    "\nHone takes only tensors of numbers: run the steps that encode text or dictionaries "
    "yourself, and export the rest of the pipeline";

// Whether it is an operator of ai.onnx.ml that needs strings or dictionaries.
bool TakesNoNumbers(const NodeProto& node);

// From classlabels_strings, classlabels_int64s or classlabels_ints. There is at least one.
ClassLabels ReadClasses(const Node& node);
// Refuses strings that are not UTF-8 text.
Value Labelled(const Array& array, ClassLabels labels);
Value StringConstant(Builder& builder, const TensorProto& tensor);

// Lowers a node that has an input with labels, if it only moves their elements.
Values LowerWithLabels(const Operator& known, const Node& node);

}  // namespace hone::onnx
