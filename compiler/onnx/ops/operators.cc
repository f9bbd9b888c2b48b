#include "compiler/onnx/ops/operators.h"

#include <unordered_map>

#include "compiler/onnx/ml/operators.h"

namespace hone::onnx {

namespace {

using OperatorTable = std::unordered_map<std::string_view, Operator>;

OperatorTable ByName(std::initializer_list<Operators (*)()> families) {
  OperatorTable table;
  for (const auto family : families) {
    for (const Operator& entry : family()) table.emplace(entry.name, entry);
  }
  return table;
}

const OperatorTable& DefaultDomain() {
  static const OperatorTable kTable = ByName(
      {ActivationOperators,  AttentionOperators,    ControlOperators,      ConvolutionOperators,
       DeterminantOperators, ElementwiseOperators,  ExperimentalOperators, GeneratorOperators,
       IndexingOperators,    LossOperators,         MovementOperators,     NormalizationOperators,
       PoolOperators,        ProductOperators,      RecurrentOperators,    ReductionOperators,
       ResizeOperators,      RoiAlignOperators,     SamplingOperators,     SequenceOperators,
       ShapeOperators,       SignalOperators,       RandomOperators,       SelectionOperators,
       SuppressionOperators, QuantizationOperators, PackedOperators});
  return kTable;
}

const OperatorTable& MicrosoftDomain() {
  static const OperatorTable kTable =
      ByName({BlockQuantizedOperators, FusedOperators, GroupQueryOperators, QuantizedOperators,
              TransformerOperators});
  return kTable;
}

const OperatorTable& MlDomain() {
  static const OperatorTable kTable =
      ByName({EncoderOperators, FeatureOperators, LabelOperators, LinearOperators,
              SupportVectorOperators, TreeOperators});
  return kTable;
}

}  // namespace

const Operator* FindOperator(const NodeProto& node) {
  const auto find_in = [&](const OperatorTable& table) {
    const auto found = table.find(node.op_type);
    return found != table.end() ? &found->second : nullptr;
  };
  if (node.domain.empty()) return find_in(DefaultDomain());
  if (node.domain == kMlDomain) return find_in(MlDomain());
  return node.domain == "com.microsoft" ? find_in(MicrosoftDomain()) : nullptr;
}

bool TakesCodes(const Operator& known) {
  constexpr std::string_view kNames[] = {"Cast",
                                         "CastLike",
                                         "Concat",
                                         "DequantizeLinear",
                                         "Flatten",
                                         "Gather",
                                         "GatherBlockQuantized",
                                         "Identity",
                                         "QLinearMatMul",
                                         "QuantizeLinear",
                                         "Reshape",
                                         "Shape",
                                         "Size",
                                         "Slice",
                                         "Split",
                                         "Squeeze",
                                         "Transpose",
                                         "Unsqueeze"};
  return std::ranges::count(kNames, known.name) > 0;
}

Array LowerAs(std::string_view name, const Node& node) {
  const std::optional<Array> output = DefaultDomain().at(name).lower(node).front().array;
  HONE_CHECK(output.has_value());
  return *output;
}

}  // namespace hone::onnx
