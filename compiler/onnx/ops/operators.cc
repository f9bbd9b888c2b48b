#include "compiler/onnx/ops/operators.h"

#include <unordered_map>

namespace hone::onnx {

const Operator* FindOperator(const NodeProto& node) {
  static const auto kByName = [] {
    std::unordered_map<std::string_view, Operator> all;
    for (const auto family :
         {ActivationOperators, AttentionOperators, ControlOperators, ConvolutionOperators,
          ElementwiseOperators, GeneratorOperators, IndexingOperators, LossOperators,
          MovementOperators, NormalizationOperators, PoolOperators, ProductOperators,
          RecurrentOperators, ReductionOperators, ResizeOperators, SamplingOperators,
          SequenceOperators, ShapeOperators}) {
      for (const Operator& entry : family()) all.emplace(entry.name, entry);
    }
    return all;
  }();
  const auto found = kByName.find(node.op_type);
  return node.domain.empty() && found != kByName.end() ? &found->second : nullptr;
}

}  // namespace hone::onnx
