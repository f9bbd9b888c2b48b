#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compiler/ir/contraction.h"
#include "compiler/ir/graph.h"
#include "hone/v1/precision.pb.h"

namespace hone {

// What a product reads for its activations, with each element once.
struct Activations {
  Shape space;
  Expr value;            // over the axes of `space`
  Indices subscripts;    // those axes, by the product's
  AxisSet summed = 0;    // the axes along which elements meet in a sum, and so must share a scale
  AxisSet channels = 0;  // those of them that are just an inner axis of the product

  Shape ChannelShape() const;
};

// A product of an optimised graph whose precision can be lowered.
struct Layer {
  TensorId id;
  std::string key;   // as in PrecisionMix
  std::string name;  // likewise
  Tensor stage;      // with as few inner axes as it can have
  Expr activation;
  Expr weight;
  int weight_bits;
  std::optional<Activations> activations;  // unless they cannot be laid out for a dot instruction

  bool Takes(v1::Precision precision) const;
};

// Terms that share the scale of their 4-bit weights.
inline constexpr int64_t kBlockOfWeights = 32;

std::vector<Layer> LayersOf(const Graph& graph);

}  // namespace hone
