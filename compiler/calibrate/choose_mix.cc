#include "compiler/calibrate/choose_mix.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/hash.h"
#include "base/status_macros.h"
#include "base/stopwatch.h"
#include "compiler/calibrate/outliers.h"
#include "compiler/quantize/lower_precision.h"

namespace hone {
namespace {

// Requests that were never seen must keep to the bound too, so the samples' errors must leave room
// for this many of their standard deviations, and for a margin that is wider the fewer they are.
constexpr double kDeviations = 3.5;
constexpr double kMargin = 0.25;
constexpr size_t kMostSamples = 96;
constexpr int kLikelyChecks = 6;  // of whole mixes

using Picks = std::vector<int32_t>;  // by layer, which of its options

double LikelyWorst(std::span<const double> errors) {
  const auto count = static_cast<double>(errors.size());
  const double worst = std::ranges::max(errors);
  if (!std::isfinite(worst)) return INFINITY;
  const double mean = std::accumulate(errors.begin(), errors.end(), 0.0) / count;
  double squares = 0;
  for (const double error : errors) squares += (error - mean) * (error - mean);
  const double deviation = std::sqrt(squares / std::max(count - 1, 1.0));
  return std::max(worst, mean + kDeviations * deviation) * (1 + kMargin / std::sqrt(count));
}

class Chooser {
 public:
  Chooser(Graph graph, const MixRequest& request)
      : graph_(std::move(graph)), request_(request), layers_(LayersOf(graph_)) {
    mix_.set_lowest(request.lowest);
    for (const Layer& layer : layers_) {
      v1::PrecisionMix::Layer& choice = *mix_.add_layers();
      choice.set_key(layer.key);
      choice.set_name(layer.name);
    }
  }

  absl::StatusOr<v1::PrecisionMix> Run() && {
    if (request_.max_error) mix_.set_max_error(*request_.max_error);
    if (layers_.empty()) return mix_;
    // First, since it finds what is wrong with the samples.
    if (request_.max_error ||
        (!request_.samples.empty() && request_.lowest >= v1::PRECISION_INT8)) {
      HONE_RETURN_IF_ERROR(RunAsItIs());
    }
    HONE_ASSIGN_OR_RETURN(options_, FasterOptions(graph_, layers_, Precisions(), request_.timers));
    Picks picks = PicksAt(0);
    if (request_.max_error && picks != Picks(layers_.size())) {
      HONE_ASSIGN_OR_RETURN(picks, PicksWithin(*request_.max_error));
    }
    for (size_t i = 0; i < layers_.size(); ++i) {
      const Option& option = options_[i][picks[i]];
      v1::PrecisionMix::Layer& choice = *mix_.mutable_layers(static_cast<int>(i));
      choice = ChoiceOf(i, option);
      choice.set_speedup(picks[i] == 0 ? 1 : static_cast<float>(options_[i][0].time / option.time));
      if (option.error) choice.set_error(static_cast<float>(*option.error));
    }
    return mix_;
  }

 private:
  struct Case {
    const SampleRequest* sample;
    std::vector<TensorData> expected;
  };

  // From the most exact on.
  std::vector<v1::Precision> Precisions() const {
    if (request_.lowest <= v1::PRECISION_FP16) return {request_.lowest};
    std::vector precisions = {v1::PRECISION_FP16};
    if (request_.has_bfloat16_dots) precisions.push_back(v1::PRECISION_BF16);
    precisions.push_back(v1::PRECISION_INT8);
    if (request_.lowest == v1::PRECISION_INT4) precisions.push_back(v1::PRECISION_INT4);
    return precisions;
  }

  v1::PrecisionMix::Layer ChoiceOf(size_t layer, const Option& option) const {
    v1::PrecisionMix::Layer choice = mix_.layers(static_cast<int>(layer));
    choice.set_precision(option.precision);
    if (option.precision == v1::PRECISION_INT8 && outliers_) outliers_->Describe(layer, choice);
    return choice;
  }

  // A probe needs kernels for only one size.
  Graph GraphToProbe() const {
    Graph graph = graph_;
    graph.samples.resize(std::min<size_t>(graph.samples.size(), 1));
    return graph;
  }

  // Gets the expected outputs and the outliers. Every third sample is held out of the second.
  absl::Status RunAsItIs() {
    Graph graph = GraphToProbe();
    OutlierFinder& outliers = outliers_.emplace(graph, layers_);
    HONE_ASSIGN_OR_RETURN(Probe probe, Probe::Build(std::move(graph)));
    // In a mixed order, since the time may not be enough for all, and files may be sorted by kind.
    std::vector<size_t> order(request_.samples.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [](size_t i) { return MixHash(1, i); });
    const Stopwatch watch;
    for (size_t k = 0; k < std::min(order.size(), kMostSamples); ++k) {
      // A run with all the options takes about twice as long as this one.
      if (k >= 3 && watch.Seconds() * 2 * kLikelyChecks > request_.seconds / 2) break;
      const SampleRequest& sample = request_.samples[order[k]];
      HONE_ASSIGN_OR_RETURN(std::vector<TensorData> outputs, probe.Run(sample));
      const bool is_held_out = request_.max_error && k % 3 == 1;
      outliers.Take(outputs, !is_held_out);
      (is_held_out ? held_out_ : calibration_).push_back({&sample, std::move(outputs)});
    }
    return absl::OkStatus();
  }

  // It computes each layer in every way, and an input picks among the results.
  absl::StatusOr<Probe> BuildSwitchboard() const {
    Graph graph = GraphToProbe();
    GraphEditor editor(graph);
    editor.PlaceBefore(0);
    const TensorId picks = editor.Add({.type = DType::kInt32, .shape = {std::ssize(layers_)}});
    graph.inputs.push_back({"the precisions of Hone's probe", picks});
    for (size_t i = 0; i < layers_.size(); ++i) {
      if (options_[i].size() == 1) continue;
      const Indices axes = AxesOf(layers_[i].stage.shape);
      const Expr pick = graph.At(picks, {static_cast<int64_t>(i)});
      Expr value;
      for (int k = 0; const Option& option : options_[i]) {
        Tensor lowered = Lowered(editor, layers_[i], ChoiceOf(i, option));
        if (request_.has_tensor_cores) {
          RoundActivationsLikeWeights(
              lowered, ContractionOf(lowered, [&](TensorId id) { return editor.IsConstant(id); }));
        }
        const TensorId way = editor.Add(std::move(lowered));
        const Expr is_picked = Apply(Op::kEqual, {pick, Constant(pick.type(), k++)});
        value = value ? Select(is_picked, graph.At(way, axes), value) : graph.At(way, axes);
      }
      Tensor& stage = graph[layers_[i].id];
      stage.kind = TensorKind::kMap;
      stage.inner_shape.clear();
      stage.term = {};
      stage.value = value;
    }
    std::move(editor).Finish();
    return Probe::Build(std::move(graph));
  }

  absl::StatusOr<std::vector<double>> Errors(Probe& probe, const Picks& picks,
                                             std::span<const Case> cases) const {
    const TensorData input{DType::kInt32,
                           {std::ssize(picks)},
                           Bytes::Copy(picks.data(), picks.size() * sizeof picks[0])};
    std::vector<double> errors;
    for (const Case& request : cases) {
      if (request_.interrupted && request_.interrupted())
        return absl::CancelledError("interrupted");
      HONE_ASSIGN_OR_RETURN(const auto outputs, probe.Run(*request.sample, input));
      errors.push_back(ErrorOf(outputs, request.expected));
    }
    return errors;
  }

  // Each option alone, on as many samples as there is time for.
  absl::Status MeasureHarm(Probe& probe, double run_seconds) {
    double count = 0;
    for (const std::vector<Option>& options : options_)
      count += static_cast<double>(options.size() - 1);
    const double runs = request_.seconds / 2 / (count * run_seconds);
    const auto samples =
        static_cast<size_t>(std::clamp(runs, 1.0, static_cast<double>(calibration_.size())));
    for (size_t i = 0; i < layers_.size(); ++i) {
      Picks picks(layers_.size());
      for (picks[i] = 1; picks[i] < options_[i].size(); ++picks[i]) {
        HONE_ASSIGN_OR_RETURN(const std::vector<double> errors,
                              Errors(probe, picks, std::span(calibration_).first(samples)));
        const double squares =
            std::inner_product(errors.begin(), errors.end(), errors.begin(), 0.0);
        Option& option = options_[i][picks[i]];
        option.error = std::sqrt(squares / static_cast<double>(samples));
        // The samples do not reach the layer, or give it only zeros, so its harm is unknown.
        if (option.error == 0) option.time = INFINITY;
      }
    }
    return absl::OkStatus();
  }

  // The errors of layers are nearly independent, so their squares add up. One that changes a
  // discrete output counts as large.
  static double HarmOf(const Option& option) {
    return std::pow(std::min(option.error.value_or(0), 1e3), 2) +
           (option.precision == v1::PRECISION_FP32 ? 0 : 1e-14);
  }

  // The best if a unit of harm is worth this much time.
  Picks PicksAt(double price) const {
    Picks picks;
    for (const std::vector<Option>& options : options_) {
      const auto cost = [&](const Option& option) { return option.time + price * HarmOf(option); };
      picks.push_back(
          static_cast<int32_t>(std::ranges::min_element(options, {}, cost) - options.begin()));
    }
    return picks;
  }

  // Every mix that is best at some price, from the fastest to the model as it is.
  std::vector<Picks> Frontier() const {
    std::vector<double> prices = {0};
    for (const std::vector<Option>& options : options_) {
      for (const Option& slow : options) {
        for (const Option& fast : options) {
          if (std::isinf(slow.time) || fast.time >= slow.time || HarmOf(fast) <= HarmOf(slow))
            continue;
          prices.push_back((slow.time - fast.time) / (HarmOf(fast) - HarmOf(slow)) * (1 + 1e-6));
        }
      }
    }
    std::ranges::sort(prices);
    std::vector<Picks> mixes;
    for (const double price : prices) mixes.push_back(PicksAt(price));
    mixes.emplace_back(layers_.size());
    mixes.erase(std::unique(mixes.begin(), mixes.end()), mixes.end());
    return mixes;
  }

  absl::StatusOr<Picks> PicksWithin(double bound) {
    HONE_ASSIGN_OR_RETURN(Probe probe, BuildSwitchboard());
    const Stopwatch watch;
    std::map<Picks, std::vector<double>> seen;
    HONE_ASSIGN_OR_RETURN(seen[PicksAt(0)], Errors(probe, PicksAt(0), calibration_));
    HONE_RETURN_IF_ERROR(
        MeasureHarm(probe, watch.Seconds() / static_cast<double>(calibration_.size())));
    const std::vector<Picks> mixes = Frontier();
    const auto see = [&](const Picks& picks) -> absl::Status {
      if (seen.contains(picks)) return absl::OkStatus();
      HONE_ASSIGN_OR_RETURN(seen[picks], Errors(probe, picks, calibration_));
      return absl::OkStatus();
    };
    HONE_RETURN_IF_ERROR(see(mixes[0]));
    size_t first = 0;
    for (size_t last = mixes.size() - 1; first < last;) {
      const size_t middle =
          first == 0 && LikelyWorst(seen[mixes[0]]) <= bound ? 0 : (first + last) / 2;
      HONE_RETURN_IF_ERROR(see(mixes[middle]));
      if (LikelyWorst(seen[mixes[middle]]) <= bound) {
        last = middle;
      } else {
        first = middle + 1;
      }
    }
    // The samples that were held out can only make it more careful, in ever longer steps.
    mix_.set_held_out(static_cast<int>(held_out_.size()));
    for (size_t step = 1; first + 1 < mixes.size(); first += step, step *= 2) {
      HONE_RETURN_IF_ERROR(see(mixes[first]));
      HONE_ASSIGN_OR_RETURN(std::vector<double> errors, Errors(probe, mixes[first], held_out_));
      const double worst = std::ranges::max(errors);
      errors.insert(errors.end(), seen[mixes[first]].begin(), seen[mixes[first]].end());
      if (LikelyWorst(errors) > bound) continue;
      mix_.set_error(worst);
      return mixes[first];
    }
    return mixes.back();
  }

  Graph graph_;
  const MixRequest& request_;
  std::vector<Layer> layers_;
  std::vector<std::vector<Option>> options_;  // by layer
  std::optional<OutlierFinder> outliers_;
  std::vector<Case> calibration_;
  std::vector<Case> held_out_;
  v1::PrecisionMix mix_;
};

}  // namespace

absl::StatusOr<v1::PrecisionMix> ChooseMix(Graph graph, const MixRequest& request) {
  return Chooser(std::move(graph), request).Run();
}

}  // namespace hone
