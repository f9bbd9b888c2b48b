#include "compiler/cpu/cost/features.h"

#include <algorithm>
#include <cmath>

#include "base/hash.h"

__asm__(
    ".pushsection .rodata\n"
    "hone_trees: .incbin \"" HONE_MODELS
    "/pretrained.model\"\n"
    "hone_avx512_trees: .incbin \"" HONE_MODELS
    "/pretrained_avx512.model\"\n"
    "hone_trees_end:\n"
    ".popsection\n");
extern "C" [[gnu::visibility("hidden")]] const char hone_trees[], hone_avx512_trees[],
    hone_trees_end[];

namespace hone {
namespace {

// Raise it with any change to what a feature means, and make the pretrained model anew.
constexpr int kFeatureVersion = 4;
constexpr size_t kMostStages = 8;
constexpr double kLeastUsesOfByte = 4;  // of weights, for arithmetic to outlast their reading
constexpr double kWholeAxis = 1024;     // stands for a cache tile that takes all of an axis

double Log(double value) { return std::log2(std::max(value, 1e-6)); }

template <typename Number>
double Real(Number value) {
  return static_cast<double>(value);
}

// Each Describe function calls add(name, value) for the same names, whatever the subject.
template <typename Add>
void DescribeWhole(const Subject& subject, const Add& add) {
  const auto& [schedule, estimate, work, target, threads] = subject;
  double code_size = 0;
  double whole_stages = 0;
  for (const StageEstimate& stage : estimate.stages) {
    code_size += stage.code_size;
    whole_stages += stage.schedule.placement == Placement::kWhole ? 1 : 0;
  }
  const double l2 = Real(target.l2_bytes);
  add("algorithm", Real(schedule.algorithm));
  add("threads", threads);
  add("vector_bytes", target.vector_bytes);
  add("flops", Log(work.flops));
  add("activations_over_l2", Log(work.activation_bytes / l2));
  add("weights_over_l2", Log(estimate.weight_bytes / l2));
  add("weight_bytes_per_cycle", Log(estimate.weight_bytes / (estimate.cycles + 1)));
  add("multiplies_per_flop", 2 * estimate.multiply_adds / (work.flops + 1));
  add("stages", Real(estimate.stages.size()));
  add("whole_stages", whole_stages);
  add("all_code_size", Log(code_size));
  add("all_code_per_cycle", Log(code_size / (estimate.cycles + 1)));
}

template <typename Add>
void DescribeChoices(const StageSchedule& schedule, double dot_depth, const Add& add) {
  const int rank = static_cast<int>(schedule.registers.size());
  double vectors = 0;
  double rows = 1;
  double tile_columns = 0;
  double tile_rows = 0;
  for (int axis = 0; axis < rank; ++axis) {
    const double count = Real(schedule.registers[axis]);
    const bool whole = axis >= schedule.tile.size() || schedule.tile[axis] == 0;
    const double tile = whole ? kWholeAxis : count * Real(schedule.tile[axis]);
    if (axis == schedule.vector_axis) {
      vectors = count;
      tile_columns = tile;
    } else {
      rows *= count;
      tile_rows = tile_rows == 0 ? tile : std::min(tile_rows, tile);
    }
  }
  add("placement", Real(schedule.placement));
  add("rank", rank);
  add("vector_axis_from_end", schedule.vector_axis < 0 ? -2 : rank - 1 - schedule.vector_axis);
  add("vectors_in_registers", vectors);
  add("rows_in_registers", rows);
  add("vectors_in_tile", tile_columns);
  add("rows_in_tile", tile_rows);
  add("vector_outer", Real(schedule.vector_outer));
  add("tiles_vector_outer", Real(schedule.tiles_vector_outer));
  add("unroll", Real(schedule.unroll) / dot_depth);
  add("reduction_block", Real(schedule.reduction_block));
  add("packing", Real(schedule.packing));
  add("prefetch", Real(schedule.prefetch));
}

template <typename Add>
void DescribeStage(const Subject& subject, const StageEstimate& stage, const Add& add) {
  const Target& target = subject.target;
  const double cycles = stage.cycles + 1;
  // Counted in instructions, a product of bytes looks like a shallower one of floats.
  const double unroll = Real(stage.schedule.unroll) / stage.dot_depth;
  const double terms = stage.inner_trips * unroll;
  // With the tiles of the stages that run in its step.
  double step_bytes = 0;
  for (const StageEstimate& other : subject.estimate.stages) {
    if (other.work_items == stage.work_items) step_bytes += other.tile_bytes;
  }
  DescribeWhole(subject, add);
  DescribeChoices(stage.schedule, stage.dot_depth, add);
  add("share_of_cycles", stage.cycles / (subject.estimate.cycles * subject.threads + 1));
  add("accumulators", stage.accumulators);
  add("register_use", stage.registers / target.vector_registers);
  add("arithmetic_per_cycle", stage.vector_operations / cycles);
  add("memory_per_cycle", stage.memory_operations / cycles);
  add("memory_per_arithmetic", stage.memory_operations / (stage.vector_operations + 1));
  add("lane_use", stage.lane_use);
  add("recompute", stage.recompute);
  add("terms", Log(terms));
  add("inner_trips", Log(stage.inner_trips));
  add("terms_in_pass", stage.accumulators * unroll);
  add("code_size", Log(stage.code_size));
  add("reused_over_l1", Log(stage.reused_bytes / Real(target.l1_bytes)));
  add("streamed_over_l2", Log(stage.streamed_bytes / Real(target.l2_bytes)));
  add("tile_over_l2", Log(stage.tile_bytes / Real(target.l2_bytes)));
  add("step_over_l2", Log(step_bytes / Real(target.l2_bytes)));
  add("tile_bytes_per_cycle", Log(stage.tile_bytes * stage.work_items / cycles));
  add("far_bytes_per_cycle", Log(stage.far_bytes / cycles));
  add("cycles_per_work_item", Log(cycles / stage.work_items));
  add("work_items_per_thread", Log(stage.work_items / subject.threads));
  add("balance", stage.balance);
}

}  // namespace

std::vector<std::string> FeatureNames() {
  std::vector<std::string> names;
  DescribeStage({Schedule(), Estimate(), Workload(), Target(), 1}, {},
                [&](const char* name, double /*value*/) { names.emplace_back(name); });
  return names;
}

FeatureSet CpuFeatureSet(const Target& target) {
  // Zen 4 takes two cycles for 512 bits, so its trees favour tiles with a load for each
  // multiplication. Those starve a core that takes one.
  if (target.vector_bytes == 64 && target.llvm_cpu != "znver4") {
    return {kFeatureVersion, {hone_avx512_trees, hone_trees_end}, target.llvm_cpu == "znver5"};
  }
  return {kFeatureVersion, {hone_trees, hone_avx512_trees}, target.vector_registers == 16};
}

Features CpuFeatures(const Subject& subject) {
  const auto& [schedule, estimate, work, target, threads] = subject;
  Features features{.prior = static_cast<float>(std::log(estimate.cycles + 1)),
                    .flops = Mixes(schedule.algorithm) ? 2 * estimate.multiply_adds : work.flops,
                    .family = static_cast<uint64_t>(schedule.algorithm)};
  features.structure = features.family;
  for (const StageSchedule& stage : schedule.stages) {
    features.structure = MixHash(features.structure, static_cast<int>(stage.placement));
    // The trees know no one instruction from another.
    features.family = MixHash(features.family, std::hash<std::string_view>()(stage.dot));
  }
  // They have seen no forest, and few products that wait for memory, as a decoder's step does. Only
  // a timing may replace those defaults.
  const bool waits = estimate.multiply_adds < kLeastUsesOfByte * estimate.weight_bytes &&
                     estimate.multiply_adds > 0;
  if (estimate.has_forest || waits) features.family = std::hash<std::string>()(ToText(schedule));
  static const size_t count = FeatureNames().size();
  for (const StageEstimate& stage : estimate.stages) {
    Features::Stage& row = features.stages.emplace_back();
    row.share = static_cast<float>((stage.cycles + 1) / stage.balance);
    row.values.reserve(count);
    DescribeStage(subject, stage, [&](const char* /*name*/, double value) {
      row.values.push_back(std::isfinite(value) ? static_cast<float>(value) : 0);
    });
  }
  if (features.stages.size() > kMostStages) {
    std::ranges::sort(features.stages, std::greater(), &Features::Stage::share);
    features.stages.resize(kMostStages);
  }
  float total = 0;
  for (const Features::Stage& row : features.stages) total += row.share;
  for (Features::Stage& row : features.stages) row.share /= total;
  return features;
}

}  // namespace hone
