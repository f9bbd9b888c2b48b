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
    // The shape of its result depends on its inputs' elements, so its last input must be
    // a constant.
    kOnlyFolds,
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

// One function, and one file, for each family.
Operators ActivationOperators();
Operators AttentionOperators();
Operators ControlOperators();
Operators ConvolutionOperators();
Operators ElementwiseOperators();
Operators GeneratorOperators();
Operators IndexingOperators();
Operators LossOperators();
Operators MovementOperators();
Operators NormalizationOperators();
Operators PoolOperators();
Operators ProductOperators();
Operators RecurrentOperators();
Operators ReductionOperators();
Operators ResizeOperators();
Operators SamplingOperators();
Operators SequenceOperators();
Operators ShapeOperators();

}  // namespace hone::onnx
