#include "compiler/onnx/ml/labels.h"

#include <algorithm>
#include <span>

#include "compiler/onnx/ml/operators.h"
#include "compiler/onnx/ml/scores.h"

namespace hone::onnx {
namespace {

using Strings = ClassLabels::Strings;

[[noreturn]] void RefuseComputing(const ClassLabels& labels) {
  Unsupported("it computes with ", labels.is_zipmap ? "the dictionaries of a ZipMap" : "strings",
              ", which Hone can only give as outputs");
}

Value ZipMap(const Node& node) {
  node.Input(0, Types::kFloats);
  const Array scores = FeatureRows(node);
  const int64_t classes = ClassCount(node);
  node.sizes().Agree(scores.shape[1], classes, "the input has ", scores.shape[1],
                     " columns, but there are ", classes, " labels");
  return Labelled(scores, {ReadClasses(node).names, /*is_zipmap=*/true});
}

// A model with several targets joins their labels, and each may have its own classes.
Value JoinedStrings(const Node& node) {
  Strings all;
  Values parts;
  for (int k = 0; k < node.inputs().size(); ++k) {
    const std::shared_ptr<const ClassLabels>& labels = node.inputs()[k].labels;
    Require(labels != nullptr && !labels->is_zipmap, "it can join strings only with strings");
    const auto& names = std::get<Strings>(labels->names);
    const int64_t first = names == all ? 0 : std::ssize(all);
    for (const std::string& name : names) node.builder().Spend(std::ssize(name) + 1);
    if (names != all) all.insert(all.end(), names.begin(), names.end());
    parts.emplace_back(
        Each(node.Input(k), [&](const Expr& position) { return position + IndexValue(first); }));
  }
  return Labelled(LowerAs("Concat", node.With(std::move(parts))), {std::move(all)});
}

}  // namespace

bool TakesNoNumbers(const NodeProto& node) {
  constexpr std::string_view kNames[] = {"CastMap", "CategoryMapper", "DictVectorizer"};
  return node.domain == kMlDomain && std::ranges::count(kNames, node.op_type) > 0;
}

ClassLabels ReadClasses(const Node& node) {
  Strings strings = node.Strings("classlabels_strings");
  std::vector<int64_t> numbers =
      node.Ints(node.Has("classlabels_ints") ? "classlabels_ints" : "classlabels_int64s");
  Require(strings.empty() != numbers.empty(),
          "it must have class labels, either as strings or as integers");
  return strings.empty() ? ClassLabels{std::move(numbers)} : ClassLabels{std::move(strings)};
}

Value Labelled(const Array& array, ClassLabels labels) {
  if (const auto* strings = std::get_if<Strings>(&labels.names)) {
    for (const std::string& name : *strings) {
      array.builder->Spend(std::ssize(name) + 1);
      if (!IsText(name)) Refuse("the label ", Quoted{name}, " is not UTF-8 text");
    }
  }
  Value value(array);
  value.labels = std::make_shared<const ClassLabels>(std::move(labels));
  return value;
}

Value StringConstant(Builder& builder, const TensorProto& tensor) {
  const Shape shape = ToShape(tensor.dims);
  Require(ElementCount(shape) == std::ssize(tensor.strings), "the constant ", Quoted{tensor.name},
          " has the shape ", shape, ", but ", tensor.strings.size(), " strings");
  const Array positions = builder.Table(
      DType::kInt64, shape, [](int64_t k) { return Scalar::FromInteger(DType::kInt64, k); });
  return Labelled(positions, {Strings(tensor.strings.begin(), tensor.strings.end())});
}

Values LowerWithLabels(const Operator& known, const Node& node) {
  constexpr std::string_view kMovers[] = {"ArrayFeatureExtractor",
                                          "Flatten",
                                          "Gather",
                                          "Reshape",
                                          "Slice",
                                          "Squeeze",
                                          "Transpose",
                                          "Unsqueeze"};
  if (known.name == "Concat") return {JoinedStrings(node)};
  for (const Value& other : std::span(node.inputs()).subspan(1)) {
    if (other.labels != nullptr) RefuseComputing(*other.labels);
  }
  const Value& input = node.inputs()[0];
  if (known.name == "Identity") return {input};
  if (input.labels->is_zipmap) RefuseComputing(*input.labels);
  if (known.name == "Cast" && node.Int("to") == kStringType) return {input};
  if (std::ranges::count(kMovers, known.name) == 0) RefuseComputing(*input.labels);
  Values outputs = known.lower(node);
  outputs[0].labels = input.labels;
  return outputs;
}

Operators LabelOperators() {
  return {{"ZipMap", 1, "classlabels_int64s classlabels_strings", ZipMap}};
}

}  // namespace hone::onnx
