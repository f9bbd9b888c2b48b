#include "compiler/calibrate/outliers.h"

#include <algorithm>
#include <numeric>

#include "base/statistics.h"
#include "compiler/quantize/graph_editor.h"

namespace hone {
namespace {

constexpr size_t kMostOutliers = 256;  // of a layer, which keeps a schedules file small
constexpr double kOutlier = 1.25;      // times the reach of the median channel
// Of its excess, the power that moves from a channel's activations to its weights.
constexpr double kMoved = 0.5;

// Few digits print short, and hardly depend on the machine that ran the samples.
float Coarse(double value) {
  if (value == 0) return 0;
  const double unit = std::pow(10, std::floor(std::log10(std::abs(value))) - 1);
  return static_cast<float>(std::round(value / unit) * unit);
}

}  // namespace

OutlierFinder::OutlierFinder(Graph& graph, std::span<const Layer> layers)
    : own_outputs_(graph.outputs.size()), channels_(layers.size()) {
  GraphEditor editor(graph);
  for (size_t i = 0; i < layers.size(); ++i) {
    // What a branch or a loop computes cannot be an output.
    const std::optional<Activations>& x = layers[i].activations;
    if (!x || x->channels == 0 || graph.blocks[layers[i].stage.block].body != 0) continue;
    const AxisSet others = AxesIn(x->value) & ~x->channels;
    Expr count = Constant(DType::kFloat32, 1);
    for (int axis = 0; axis < x->space.size(); ++axis) {
      if (Has(others, axis)) count = count * Cast(IndexValue(x->space[axis]), count.type());
    }
    const auto mean = [&](const Expr& sum) { return sum / count; };
    editor.PlaceBefore(layers[i].id);
    for (const Expr& statistic :
         {editor.Reduce(x->space, others, Reducer::kSum, x->value, mean),
          editor.Reduce(x->space, others, Reducer::kSum, x->value * x->value, mean),
          editor.Reduce(x->space, others, Reducer::kMin, x->value),
          editor.Reduce(x->space, others, Reducer::kMax, x->value)}) {
      graph.outputs.push_back(
          {"statistic " + std::to_string(graph.outputs.size()), statistic->tensor});
    }
    channels_[i].resize(MostElements(x->ChannelShape()));
  }
  std::move(editor).Finish();
  // Two layers may have the same statistics, and each output needs a tensor of its own.
  std::vector<TensorId> taken;
  for (Port& port : std::span(graph.outputs).subspan(own_outputs_)) {
    port.shape = graph[port.tensor].shape;
    if (std::ranges::count(taken, port.tensor) > 0) {
      const BlockId block = graph[port.tensor].block;
      port.tensor = graph.Add(MapTensor(port.shape, graph.At(port.tensor, AxesOf(port.shape))));
      graph[port.tensor].block = block;
    }
    taken.push_back(port.tensor);
  }
}

void OutlierFinder::Take(std::vector<TensorData>& outputs, bool counts) {
  size_t next = own_outputs_;
  for (std::vector<Channel>& channels : channels_) {
    if (!counts || channels.empty()) continue;
    for (int64_t i = 0; i < channels.size(); ++i) {
      const auto statistic = [&](int which) {
        return Scalar::Read(DType::kFloat32, outputs[next + which].data.data(), i).AsDouble();
      };
      Channel& channel = channels[i];
      channel = {channel.mean + statistic(0), channel.mean_square + statistic(1),
                 std::min(channel.least, statistic(2)), std::max(channel.most, statistic(3))};
    }
    next += 4;
  }
  runs_ += counts ? 1 : 0;
  outputs.resize(own_outputs_);
}

void OutlierFinder::Describe(size_t layer, v1::PrecisionMix::Layer& choice) const {
  std::vector<double> centers;
  std::vector<double> reaches;   // from the centre
  std::vector<double> extremes;  // from zero
  for (const Channel& channel : channels_[layer]) {
    const double mean = channel.mean / runs_;
    if (!std::isfinite(channel.mean_square)) return;
    // Only where the mean is most of the value. After a ReLU, zeros are exact as they are.
    const double center = 2 * mean * mean > channel.mean_square / runs_ ? Coarse(mean) : 0;
    centers.push_back(center);
    reaches.push_back(std::max(channel.most - center, center - channel.least));
    extremes.push_back(std::max(channel.most, -channel.least));
  }
  std::vector<double> live = reaches;
  std::erase(live, 0);
  if (live.empty()) return;
  const double usual = Median(live);
  std::vector<int> order(reaches.size());
  std::iota(order.begin(), order.end(), 0);
  std::erase_if(order, [&](int i) { return extremes[i] <= kOutlier * usual; });
  std::ranges::sort(order, {}, [&](int i) { return std::pair{-extremes[i], i}; });
  order.resize(std::min(order.size(), kMostOutliers));
  if (order.empty()) return;
  // The channels that are left alone set the range, so no other need come below them.
  const double level = std::max(usual, extremes[order.back()] / kOutlier);
  std::ranges::sort(order);
  for (const int i : order) {
    choice.add_channels(i);
    choice.add_centers(static_cast<float>(centers[i]));
    choice.add_scales(Coarse(std::pow(level / std::max(reaches[i], level), kMoved)));
  }
}

}  // namespace hone
