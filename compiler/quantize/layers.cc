#include "compiler/quantize/layers.h"

#include <algorithm>
#include <map>

#include "base/sha256.h"
#include "compiler/passes/axes.h"

namespace hone {
namespace {

// Less has nothing to gain.
constexpr int64_t kLeastDepth = 16;
constexpr int64_t kLeastChannels = 8;
constexpr int64_t kMostTermsInInt32 = INT32_MAX / (255 * 128);

std::optional<Activations> ActivationsOf(const Graph& graph, const Tensor& stage,
                                         const Contraction& product) {
  const Expr& left = product.left().value;
  const Indices axes = AxesOf(stage.IterationShape());
  if (stage.inner_shape.back().value() < kLeastChannels) return std::nullopt;
  const auto slides = [&](const Index& index) {
    return (AxesIn(index) & product.depth) != 0 && (AxesIn(index) & ~product.depth) != 0;
  };
  if (left->op != Op::kLoad || std::ranges::none_of(left->indices, slides)) {
    if ((product.left().axes & product.depth) != product.depth) return std::nullopt;
    return Activations{stage.IterationShape(), left, axes, product.depth, product.depth};
  }
  const Index& last = left->indices.back();
  if (!left->operands.empty() || (AxesIn(last) & product.rows) != 0 ||
      last.FactorOf(static_cast<int>(axes.size()) - 1) != 1) {
    return std::nullopt;
  }
  // Padding is read three times, and is not worth a copy.
  const Tensor& image = graph[left->tensor];
  const bool is_padding = image.is_view() && image.block == stage.block;
  Activations found{image.shape,
                    is_padding ? image.value : graph.At(left->tensor, AxesOf(image.shape)),
                    left->indices};
  for (int axis = 0; axis < image.rank(); ++axis) {
    const Index& index = left->indices[axis];
    if ((AxesIn(index) & product.depth) == 0) continue;
    found.summed |= AxisBit(axis);
    if (std::ranges::count(axes, index) > 0 && image.shape[axis].is_constant()) {
      found.channels |= AxisBit(axis);
    }
  }
  return found;
}

}  // namespace

Shape Activations::ChannelShape() const {
  Shape shape;
  for (int axis = 0; axis < space.size(); ++axis) {
    if (Has(channels, axis)) shape.push_back(space[axis]);
  }
  return shape;
}

bool Layer::Takes(v1::Precision precision) const {
  const int64_t depth = ElementCount(stage.inner_shape).value();
  switch (precision) {
    case v1::PRECISION_BF16:
      return weight_bits > 16 && activations;
    case v1::PRECISION_FP16:
      return weight_bits > 16;
    case v1::PRECISION_INT8:
      return activations && depth <= kMostTermsInInt32;
    case v1::PRECISION_INT4:
      return stage.inner_shape.size() == 1 && depth % kBlockOfWeights == 0 &&
             depth > kBlockOfWeights && activations &&
             activations->summed == activations->channels &&
             UsesVariable(weight, stage.rank() - 1) && !UsesVariable(activation, stage.rank() - 1);
    default:
      return precision == v1::PRECISION_FP32;
  }
}

std::vector<Layer> LayersOf(const Graph& graph) {
  std::vector<Layer> layers;
  std::map<std::string, int> earlier;
  for (TensorId id = 0; id < graph.size(); ++id) {
    if (!graph[id].is_contraction() || graph[id].nodes.empty()) continue;
    Tensor stage = graph[id];
    AxisEditor(stage, graph.tensors).MergeNeighbours(/*inner_only=*/true);
    const std::optional<Contraction> product = ContractionOf(stage, graph.tensors);
    if (!product || !product->has_constant_weight() || product->accumulator != DType::kFloat32 ||
        product->right().bits < 16 || (product->right().axes & product->columns) == 0 ||
        DependsOnSizes(stage.inner_shape) || MostElements(stage.inner_shape) < kLeastDepth ||
        (product->right().axes & product->depth) != product->depth) {
      continue;
    }
    const std::string& name = graph.nodes[stage.nodes.front()].name;
    const std::string identity = name + ToString(stage.inner_shape);
    layers.push_back(
        {.id = id,
         .key = Sha256Hex(identity + std::to_string(earlier[identity]++)).substr(0, 12),
         .name = name,
         .stage = stage,
         .activation = product->left().value,
         .weight = product->right().value,
         .weight_bits = product->right().bits,
         .activations = ActivationsOf(graph, stage, *product)});
  }
  return layers;
}

}  // namespace hone
