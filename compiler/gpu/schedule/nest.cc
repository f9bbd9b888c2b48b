#include "compiler/gpu/schedule/nest.h"

#include <algorithm>
#include <bit>

#include "base/integers.h"

namespace hone::gpu {
namespace {

constexpr int kMostRegisters = 208;  // the limit is 255, and the estimates are rough
constexpr int kBaseRegisters = 32;
constexpr int kMostLoaded = 64;         // beyond which 64-bit addresses spill
constexpr int kLeastColumnThreads = 8;  // which store a whole sector

absl::Status Misfit(const std::string& cause) {
  return absl::InvalidArgumentError("the schedule does not fit its subgraph: " + cause);
}

int64_t TileBytes(int64_t lines, int64_t depth, int element_bytes) {
  return lines * (depth * element_bytes + kWidestAccess);
}

std::optional<Footprint> OfProduct(const ProductForm& form, const StageSchedule& schedule,
                                   const Target& target) {
  const bool is_mma = schedule.kind == Kind::kMma;
  const DType stored = form.left.stored.type();
  const bool has_mma = target.sm >= (stored == DType::kBfloat16 ? 80 : 75) && IsHalf(stored) &&
                       form.right.stored.type() == stored &&
                       form.left.value.type() == DType::kFloat32;
  const int across = schedule.columns / schedule.part_columns;
  const int threads = schedule.rows / schedule.part_rows * across * (is_mma ? kWarp : 1);
  if ((is_mma ? !has_mma : across < kLeastColumnThreads) || threads < kWarp ||
      (schedule.stages > 2 && !target.has_async_copies())) {
    return std::nullopt;
  }
  const int bytes = ByteSize(is_mma ? stored : form.left.value.type());
  const int lines = schedule.rows + schedule.columns;
  const int sums = schedule.part_rows * schedule.part_columns / (is_mma ? kWarp : 1);
  const int operands = (schedule.part_rows + schedule.part_columns) * (is_mma ? 1 : 8) / 2;
  // Elements on their way to shared memory, with their addresses.
  const int loaded = 2 * lines * schedule.depth / threads / (is_mma ? 2 : 1);
  if (loaded > kMostLoaded) return std::nullopt;
  return Footprint{threads, schedule.stages * TileBytes(lines, schedule.depth, bytes),
                   kBaseRegisters + operands + (sums + loaded) * std::max(bytes / 4, 1)};
}

std::optional<Footprint> OfAttention(const AttentionForm& form, const StageSchedule& schedule,
                                     const Target& target) {
  const int across = schedule.columns / schedule.part_columns;
  const int threads = schedule.rows / schedule.part_rows * across;
  if (across < kLeastColumnThreads || across > kWarp || threads < kWarp) return std::nullopt;
  const int columns = ColumnsOfBlock(form, schedule);
  // Without shuffles, the maxima and the sums pass through shared memory in up to two rounds.
  const int64_t exchanged = target.is_cuda() ? 0 : 4 * 4 * threads * schedule.part_rows;
  return Footprint{threads,
                   TileBytes(schedule.rows + schedule.columns, HeadDepth(form), 4) +
                       TileBytes(schedule.rows + columns, schedule.columns, 4) + exchanged,
                   2 * kBaseRegisters +
                       schedule.part_rows * (8 + 2 * schedule.part_columns + columns / across) +
                       (HeadDepth(form) + columns) * schedule.columns / threads};
}

std::optional<Footprint> OfAnyKind(const Tensor& stage, const Launch& launch,
                                   const StageSchedule& schedule, const Target& target) {
  const bool is_alone = launch.fused.empty();
  // Two rounds of the widest type for each reduction.
  const Footprint of_teams{schedule.block, 16 * schedule.block * (std::ssize(launch.fused) + 1),
                           kBaseRegisters};
  bool fits = schedule.team <= schedule.block;
  switch (schedule.kind) {
    case Kind::kThreads:
      fits = is_alone && stage.is_regular() && schedule.vector <= launch.widest_vector;
      return fits ? std::optional(Footprint{schedule.block, 0, kBaseRegisters}) : std::nullopt;
    case Kind::kRows:
      fits = fits && launch.rows && (is_alone || schedule.split == 1) &&
             (schedule.across == 0 || (schedule.team > 1 && schedule.team < schedule.block));
      return fits ? std::optional(of_teams) : std::nullopt;
    case Kind::kSerial:
      fits = fits && !stage.is_regular() && (schedule.team == 1 || stage.kind == TensorKind::kScan);
      return fits ? std::optional(of_teams) : std::nullopt;
    case Kind::kAttention:
      return launch.attention ? OfAttention(*launch.attention, schedule, target) : std::nullopt;
    default:
      return launch.product ? OfProduct(*launch.product, schedule, target) : std::nullopt;
  }
}

}  // namespace

absl::StatusOr<Nest> Nest::Create(const Subgraph& subgraph, const Schedule& schedule) {
  Nest nest{StageGraph(subgraph)};
  StageGraph& graph = nest.graph;
  if (graph.order.size() != schedule.size()) return Misfit("wrong number of stages");
  if (!schedule.back().is_launch()) return Misfit("the last stage needs a launch");
  for (const TensorId id : std::vector(graph.order)) {
    if (schedule[nest.NumberOf(id)].kind != Kind::kInline) continue;
    if (!graph.CanInline(id)) return Misfit("a stage cannot be inlined");
    graph.Inline(id);
  }
  std::vector<TensorId> fused;
  std::vector<bool> is_gone(graph.tensors.size());
  for (const TensorId id : graph.order) {
    const Tensor& stage = graph.tensors[id];
    for (const Expr& load : stage.Loads()) {
      if (is_gone[load->tensor]) return Misfit("a later launch reads a fused stage");
    }
    if (schedule[nest.NumberOf(id)].kind == Kind::kFused) {
      fused.push_back(id);
      continue;
    }
    Launch launch{id, fused, fused.empty() ? AsProduct(graph, id) : std::nullopt,
                  AsRows(graph, id, fused), AsAttention(graph, id, fused)};
    if (!fused.empty() && !launch.rows && !launch.attention)
      return Misfit("a stage cannot be fused");
    for (const int64_t vector : {2, 4}) {
      if (ElementCount(stage.shape) % vector == 0) launch.widest_vector = vector;
    }
    nest.launches.push_back(std::move(launch));
    for (const TensorId other : std::exchange(fused, {})) is_gone[other] = true;
  }
  return nest;
}

Subgraph AsComputed(Subgraph subgraph, const Target& target) {
  if (!target.is_cuda()) return subgraph;
  for (Tensor& stage : subgraph.tensors)
    RoundActivationsLikeWeights(stage, ContractionOf(stage, subgraph.tensors));
  return subgraph;
}

std::optional<Footprint> FootprintOf(const Nest& nest, const Launch& launch,
                                     const StageSchedule& schedule, const Target& target) {
  const auto footprint = OfAnyKind(nest.graph.tensors[launch.id], launch, schedule, target);
  const bool fits = footprint && footprint->threads <= kMostThreads &&
                    footprint->shared_bytes <= target.shared_bytes &&
                    footprint->registers <= kMostRegisters;
  return fits ? footprint : std::nullopt;
}

absl::Status CheckLaunches(const Nest& nest, const Schedule& schedule, const Target& target) {
  for (const Launch& launch : nest.launches) {
    const StageSchedule& stage = schedule[nest.NumberOf(launch.id)];
    if (!FootprintOf(nest, launch, stage, target)) return Misfit(ToText({stage}));
  }
  return absl::OkStatus();
}

int HeadDepth(const AttentionForm& form) {
  const auto depth = static_cast<unsigned>(form.queries.shape[2].value());
  return static_cast<int>(depth <= 32 ? std::bit_ceil(std::max(depth, 8U)) : RoundUp(depth, 32));
}

int ColumnsOfBlock(const AttentionForm& form, const StageSchedule& schedule) {
  constexpr int64_t kMostColumns = 128;
  return static_cast<int>(RoundUp(std::min(form.columns.count().range().max, kMostColumns),
                                  schedule.columns / schedule.part_columns));
}

}  // namespace hone::gpu
