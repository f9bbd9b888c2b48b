#include "compiler/calibrate/gains.h"

#include <algorithm>
#include <map>

#include "base/status_macros.h"
#include "compiler/model.h"

namespace hone {
namespace {

constexpr double kLeastGain = 1.05;  // a smaller one may be noise, and is not worth any error

// The model with one precision for all the layers that take it.
struct Uniform {
  v1::PrecisionMix mix;
  v1::Plan plan;
};

absl::StatusOr<Uniform> PlanUniform(const Graph& graph, std::span<const Layer> layers,
                                    v1::Precision precision) {
  Uniform uniform;
  uniform.mix.set_lowest(precision);
  for (const Layer& layer : layers) {
    if (precision == v1::PRECISION_FP32 || !layer.Takes(precision)) continue;
    v1::PrecisionMix::Layer& choice = *uniform.mix.add_layers();
    choice.set_key(layer.key);
    choice.set_precision(precision);
  }
  HONE_ASSIGN_OR_RETURN(Model model, PlanOptimized(graph, uniform.mix));
  uniform.plan = std::move(model.plan);
  return uniform;
}

// A layer has the calls that start with its node, or an equal share if several have that node.
absl::StatusOr<std::vector<double>> TimesOfLayers(const Uniform& uniform,
                                                  std::span<const Layer> layers,
                                                  const PlanTimer& timer) {
  HONE_ASSIGN_OR_RETURN(const std::vector<double> of_tasks, timer(uniform.plan, uniform.mix));
  std::map<std::string, double> of_nodes;
  for (const v1::Plan::Call& call : uniform.plan.calls()) {
    if (call.nodes().empty()) continue;
    for (const v1::Plan::Variant& variant : VariantsOf(call)) {
      of_nodes[call.nodes(0).name()] += variant.share() * of_tasks[variant.task()];
    }
  }
  std::vector<double> times;
  for (const Layer& layer : layers) {
    const auto sharing = static_cast<double>(std::ranges::count(layers, layer.name, &Layer::name));
    times.push_back(of_nodes[layer.name] / sharing);
  }
  return times;
}

// Says whether any layer has gained an option.
bool AddFaster(std::span<const Layer> layers, v1::Precision precision,
               std::span<const double> times, std::vector<std::vector<Option>>& options) {
  options.resize(layers.size());
  bool any = false;
  for (size_t i = 0; i < layers.size(); ++i) {
    const bool is_faster = options[i].empty() || times[i] * kLeastGain < options[i].back().time;
    if (!is_faster || !layers[i].Takes(precision)) continue;
    options[i].push_back({precision, times[i]});
    any = true;
  }
  return any;
}

}  // namespace

absl::StatusOr<std::vector<std::vector<Option>>> FasterOptions(
    const Graph& graph, std::span<const Layer> layers, std::span<const v1::Precision> precisions,
    const Timers& timers) {
  std::vector<std::vector<Option>> predicted;
  std::vector<std::vector<Option>> measured;
  std::vector all = {v1::PRECISION_FP32};
  all.insert(all.end(), precisions.begin(), precisions.end());
  for (const v1::Precision precision : all) {
    HONE_ASSIGN_OR_RETURN(const Uniform uniform, PlanUniform(graph, layers, precision));
    HONE_ASSIGN_OR_RETURN(std::vector<double> times,
                          TimesOfLayers(uniform, layers, timers.predict));
    // Timing takes seconds, so one of several precisions must look promising.
    const bool is_promising =
        AddFaster(layers, precision, times, predicted) || precisions.size() == 1;
    if (!timers.measure || !is_promising) continue;
    HONE_ASSIGN_OR_RETURN(times, TimesOfLayers(uniform, layers, timers.measure));
    AddFaster(layers, precision, times, measured);
  }
  return timers.measure ? measured : predicted;
}

}  // namespace hone
