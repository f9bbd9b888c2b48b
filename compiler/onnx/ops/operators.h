#pragma once

#include <climits>
#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

#include "compiler/onnx/limits.h"
#include "compiler/onnx/node.h"

namespace hone::onnx {

constexpr int kMany = INT_MAX;

// How one ONNX operator, in all its opsets, becomes stages.
struct Operator {
  enum Trait : uint8_t {
    // Half inputs reach it as float32, and its float32 results are narrowed again.
    kComputes,
    // It sees half types as they are.
    kKeepsTypes,
  };

  // A function that gives one output, or all of them.
  struct Lowering : std::function<Values(const Node&)> {
    template <typename Function>
    Lowering(Function lower)  // NOLINT(google-explicit-constructor)
        : function([lower](const Node& node) { return Values{lower(node)}; }) {}
  };

  std::string_view name;
  int max_inputs;
  std::string_view attributes;  // of any opset, between spaces; another is refused
  Lowering lower;
  Trait trait = kComputes;
};

using Operators = std::vector<Operator>;

// Null if Hone lacks it.
const Operator* FindOperator(const NodeProto& node);

// Whether it converts codes, or only moves them.
bool TakesCodes(const Operator& known);
// The first output of the ONNX operator `name`, for a node that extends or renames it.
Array LowerAs(std::string_view name, const Node& node);

// One function, and one file, for each family.
Operators ActivationOperators();
Operators AttentionOperators();
Operators ControlOperators();
Operators ConvolutionOperators();
Operators DeterminantOperators();
Operators ElementwiseOperators();
Operators GeneratorOperators();
Operators IndexingOperators();
Operators LossOperators();
Operators MovementOperators();
Operators NormalizationOperators();
Operators PackedOperators();
Operators PoolOperators();
Operators ProductOperators();
Operators QuantizationOperators();
Operators RandomOperators();
Operators RecurrentOperators();
Operators ReductionOperators();
Operators ResizeOperators();
Operators RoiAlignOperators();
Operators SamplingOperators();
Operators SelectionOperators();
Operators SequenceOperators();
Operators SuppressionOperators();
Operators ShapeOperators();
Operators SignalOperators();
// Those that ONNX lacks, and ONNX Runtime has in the default domain.
Operators ExperimentalOperators();
// In the domain com.microsoft.
Operators FusedOperators();
Operators BlockQuantizedOperators();
Operators GroupQueryOperators();
Operators QuantizedOperators();
Operators TransformerOperators();

}  // namespace hone::onnx
