#include "costmodel/features.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"

namespace hone {
namespace {

constexpr int kStages = 3;  // the costliest are described one by one

double Log(double value) { return std::log2(std::max(value, 1e-6)); }

template <typename Number>
double Real(Number value) {
  return static_cast<double>(value);
}

struct Subject {
  const Schedule& schedule;
  const Estimate& estimate;
  const Workload& work;
  const Target& target;
  int threads;
};

// Each Describe function calls add(name, value) for the same names, whatever the subject.
template <typename Add>
void DescribeWhole(const Subject& subject, const Add& add) {
  const auto& [schedule, estimate, work, target, threads] = subject;
  double code_size = 0;
  double far_bytes = 0;
  double whole_stages = 0;
  for (const StageEstimate& stage : estimate.stages) {
    code_size += stage.code_size;
    far_bytes += stage.far_bytes;
    whole_stages += stage.schedule.placement == Placement::kWhole ? 1 : 0;
  }
  const double l2 = Real(target.l2_bytes);
  const double bytes = work.constant_bytes + work.activation_bytes + 1;
  add("algorithm", Real(schedule.algorithm));
  add("pair_period", schedule.pair_period);
  add("threads", threads);
  add("vector_bytes", target.vector_bytes);
  add("flops", Log(work.flops));
  add("flops_per_byte", Log(work.flops / bytes));
  add("activations_over_l2", Log(work.activation_bytes / l2));
  add("weights_over_l2", Log(estimate.weight_bytes / l2));
  add("weight_bytes_per_cycle", Log(estimate.weight_bytes / (estimate.cycles + 1)));
  add("multiplies_per_flop", 2 * estimate.multiply_adds / (work.flops + 1));
  add("share_of_peak", work.flops / (estimate.cycles * threads * target.vector_bytes + 1));
  add("stages", Real(estimate.stages.size()));
  add("whole_stages", whole_stages);
  add("code_size", Log(code_size));
  add("far_bytes_over_needed", Log(far_bytes / bytes));
  add("far_bytes_per_cycle", Log(far_bytes / (estimate.cycles + 1)));
}

template <typename Add>
void DescribeStage(const Subject& subject, const StageEstimate& stage, const Add& add) {
  const StageSchedule& schedule = stage.schedule;
  const Target& target = subject.target;
  const int rank = static_cast<int>(schedule.registers.size());
  const bool along_output = schedule.vector_axis >= 0 && schedule.vector_axis < rank;
  add("share_of_cycles", stage.cycles / (subject.estimate.cycles * subject.threads + 1));
  add("placement", Real(schedule.placement));
  add("vector_axis_from_end", schedule.vector_axis < 0 ? -2 : rank - 1 - schedule.vector_axis);
  add("vectors_in_tile", along_output ? Real(schedule.registers[schedule.vector_axis]) : 0);
  add("vector_outer", Real(schedule.vector_outer));
  add("tiles_vector_outer", Real(schedule.tiles_vector_outer));
  add("unroll", Real(schedule.unroll));
  add("reduction_block", Real(schedule.reduction_block));
  add("packing", Real(schedule.packing));
  add("prefetch", Real(schedule.prefetch));
  add("accumulators", stage.accumulators);
  add("register_use", stage.registers / target.vector_registers);
  add("memory_per_arithmetic", stage.memory_operations / (stage.vector_operations + 1));
  add("lane_use", stage.lane_use);
  add("recompute", stage.recompute);
  add("inner_trips", Log(stage.inner_trips));
  add("code_size", Log(stage.code_size));
  add("reused_over_l1", Log(stage.reused_bytes / Real(target.l1_bytes)));
  add("streamed_over_l2", Log(stage.streamed_bytes / Real(target.l2_bytes)));
  add("tile_over_l2", Log(stage.tile_bytes / Real(target.l2_bytes)));
  add("far_bytes_per_cycle", Log(stage.far_bytes / (stage.cycles + 1)));
  add("tasks_per_thread", Log(stage.tasks / subject.threads));
  add("balance", stage.balance);
}

}  // namespace

std::vector<std::string> FeatureNames() {
  std::vector<std::string> names;
  std::string prefix;
  const auto add = [&](const char* name, double /*value*/) { names.push_back(prefix + name); };
  const Subject subject{Schedule(), Estimate(), Workload(), Target(), 1};
  DescribeWhole(subject, add);
  for (int stage = 0; stage < kStages; ++stage) {
    prefix = absl::StrCat("stage", stage, "_");
    DescribeStage(subject, {}, add);
  }
  return names;
}

DescribedSpace::DescribedSpace(const Subgraph& subgraph, const Target& target, int threads)
    : ScheduleSpace(subgraph, target, threads),
      workload_(WorkloadOf(subgraph)),
      target_(target),
      threads_(threads) {}

Features DescribedSpace::FeaturesOf(const Schedule& schedule) const {
  Estimate estimate = EstimateOf(schedule);
  std::ranges::sort(estimate.stages, std::greater(), &StageEstimate::cycles);
  Features features{.prior = static_cast<float>(std::log(estimate.cycles + 1))};
  features.values.fill(-100);  // stands for a stage that is not there
  size_t next = 0;
  const auto add = [&](const char* /*name*/, double value) {
    features.values.at(next++) = std::isfinite(value) ? static_cast<float>(value) : 0;
  };
  const Subject subject{schedule, estimate, workload_, target_, threads_};
  DescribeWhole(subject, add);
  for (size_t stage = 0; stage < std::min<size_t>(kStages, estimate.stages.size()); ++stage) {
    DescribeStage(subject, estimate.stages[stage], add);
  }
  return features;
}

}  // namespace hone
