#include "compiler/cpu/lower/lower.h"

#include <algorithm>

#include "base/integers.h"
#include "base/status_macros.h"
#include "compiler/cpu/lower/cache_tiles.h"
#include "compiler/cpu/lower/lower_forest.h"
#include "compiler/cpu/lower/lower_stage.h"
#include "compiler/cpu/lower/packing.h"
#include "compiler/cpu/lower/range_check.h"
#include "compiler/loops/lower_sequential.h"

namespace hone {
namespace {

// Rows this far apart fall into so few cache sets that a tile of them evicts itself.
constexpr int64_t kCollidingStrideBytes = 1024;
// Up to this size, rows of run-time length are padded to the longest, so strides are constants.
constexpr int64_t kMaxSpacedRowBytes = 4096;

class KernelLowering {
 public:
  KernelLowering(const Nest& nest, const StageSchedules& schedules)
      : nest_(nest), graph_(nest.graph), schedules_(schedules) {
    // One more buffer than tensors, for the scratch of a scan or a sort.
    kernel_.buffers.resize(graph_.tensors.size() + 1);
    storage_.resize(graph_.tensors.size());
  }

  LoopKernel Run(const std::vector<StepStages>& steps) {
    PlaceWholeTensors();
    for (const StepStages& stages : steps) {
      if (graph_.tensors[stages.back()].elements() > 0) LowerStep(stages);
    }
    return std::move(kernel_);
  }

 private:
  // Gaps between rows would turn a reader's reshape into divisions.
  bool MayHaveGaps(TensorId id) const {
    if (!graph_.tensors[id].is_regular() || graph_.notes[id].padded) return false;
    bool reshaped = false;
    for (const TensorId reader : graph_.order) {
      for (const StageFacts::Access& access : nest_.facts[reader].accesses) {
        if (access.tensor != id) continue;
        for (const Index& index : access.indices) {
          index.ForEachAtom([&](const Atom& atom) {
            reshaped |= atom.kind == Atom::Kind::kMod && atom.is_irregular();
          });
        }
      }
    }
    return !reshaped;
  }

  // Returns the bytes that it takes, in whole cache lines.
  Index Place(TensorId id, const Region& region, LoopBuffer buffer, bool with_gaps) {
    const int64_t element_bytes = ByteSize(graph_.tensors[id].type);
    const int64_t line = kCacheLineBytes / element_bytes;
    const bool is_tile = buffer.argument == LoopBuffer::kThreadScratch;
    Storage storage{.strides = Indices(region.size()),
                    .is_dense = !with_gaps && !is_tile,
                    .padded = graph_.notes[id].padded};
    Index stride = 1;
    for (size_t axis = region.size(); axis-- > 0;) {
      const int64_t most = stride.range().max;
      if (with_gaps && (stride.is_constant() || most <= kMaxSpacedRowBytes / element_bytes)) {
        const int64_t aligned = most > 4 * line ? RoundUp(most, line) : most;
        stride = aligned + (aligned * element_bytes % kCollidingStrideBytes == 0 ? line : 0);
      }
      storage.strides[axis] = stride;
      // The span of an empty reader may be negative.
      stride = stride * (is_tile ? Max(region[axis].size.Greatest(), 0) : region[axis].size);
    }
    for (const Span& span : region) {
      storage.origin.push_back(span.origin);
      storage.sizes.push_back(span.size);
    }
    storage_[id] = std::move(storage);
    buffer.elements = stride.range();
    kernel_.buffers[id] = buffer;
    // A dot instruction may read whole words, past the last byte.
    const int64_t slack = IsByte(graph_.tensors[id].type) ? 3 : 0;
    return CeilDiv(stride * element_bytes + slack, kCacheLineBytes) * kCacheLineBytes;
  }

  Region All(TensorId id) const {
    Region region;
    for (const Index& extent : graph_.tensors[id].shape) region.push_back({0, extent});
    return region;
  }

  void PlaceWholeTensors() {
    std::vector<bool> is_read(graph_.tensors.size());
    for (const TensorId id : graph_.order) {
      for (const StageFacts::Access& access : nest_.facts[id].accesses) {
        is_read[access.tensor] = true;
      }
    }
    kernel_.reads_operand.assign(is_read.begin(), is_read.begin() + graph_.operand_count);
    int argument = 0;
    for (TensorId id = 0; id < graph_.tensors.size(); ++id) {
      const bool prepared = graph_.notes[id].prepared && is_read[id];
      if (prepared) kernel_.prepared.push_back(graph_.Recipe(id));
      if (prepared || id < graph_.operand_count) Place(id, All(id), {argument++}, false);
    }
    const TensorId result = graph_.order.back();
    Place(result, All(result), {argument++}, false);
    for (const TensorId id : graph_.order) {
      if (id == result || schedules_[id].placement != Placement::kWhole) continue;
      kernel_.shared_scratch_bytes =
          kernel_.shared_scratch_bytes +
          Place(id, All(id), {argument, kernel_.shared_scratch_bytes}, MayHaveGaps(id));
    }
    kernel_.sizes_argument = argument + 1;
  }

  // Returns the bytes of scratch that it takes.
  Index LowerTile(const StepStages& stages, const Region& tile, const KeyBlock& block,
                  LoopBuilder& builder) {
    const std::vector<Region> regions =
        RegionsOf(nest_, schedules_, stages, tile, block.keys, Extents::kAny);
    Index bytes = 0;
    for (const TensorId id : stages) {
      if (id != stages.back()) {
        bytes = bytes + Place(id, regions[id], {.byte_offset = bytes}, MayHaveGaps(id));
      }
      StageSchedule schedule = schedules_[id];
      if (const Expr& rescale = graph_.notes[id].rescale) {
        schedule.reduction_block = KeyBlocksOf(nest_, schedules_).length;
        if (graph_.tensors[id].reducer == Reducer::kMax) {
          bytes = bytes + Place(rescale->tensor, regions[id], {.byte_offset = bytes}, false);
        }
      }
      LowerRegularStage(nest_, id, schedule, regions[id], block, storage_, builder);
    }
    return bytes;
  }

  void LowerStep(const StepStages& stages) {
    LoopStep& step = kernel_.steps.emplace_back();
    LoopBuilder builder(step);
    const TensorId root = stages.back();
    Index scratch_bytes = 0;
    if (const Tensor& stage = graph_.tensors[root]; stage.kind == TensorKind::kForest) {
      scratch_bytes = LowerForest(nest_, root, schedules_[root], storage_, kernel_, builder);
    } else if (!stage.is_regular()) {
      const auto scratch = static_cast<int>(graph_.tensors.size());
      const int lanes = nest_.facts[root].lanes;
      const Index elements = SequentialScratch(stage, lanes);
      Range& held = kernel_.buffers[scratch].elements;
      held.max = std::max(held.max, elements.range().max);
      scratch_bytes = elements * ByteSize(DType::kInt64);
      LowerSequentialStage(stage, root, scratch, lanes, storage_, builder);
    } else {
      const Region tile = SplitIntoWorkItems(nest_, schedules_, stages, step, builder);
      const auto lower = [&](const KeyBlock& block) {
        scratch_bytes = LowerTile(stages, tile, block, builder);
      };
      if (root == graph_.streamed) {
        ForEachKeyBlock(nest_, schedules_, tile, storage_, builder, lower);
      } else {
        lower({});
      }
    }
    kernel_.thread_scratch_bytes = Max(kernel_.thread_scratch_bytes, scratch_bytes);
  }

  const Nest& nest_;
  const StageGraph& graph_;
  const StageSchedules& schedules_;
  LoopKernel kernel_;
  std::vector<Storage> storage_;  // by tensor
};

}  // namespace

absl::StatusOr<LoopKernel> Lower(const Subgraph& subgraph, const Schedule& schedule,
                                 const Target& target) {
  HONE_ASSIGN_OR_RETURN(Nest nest, Nest::Create(subgraph, schedule, target));
  StageSchedules schedules = ByTensor(nest, schedule);
  HONE_RETURN_IF_ERROR(CheckSchedule(nest, schedules));
  // Packing adds stages, so it comes before they are grouped into steps.
  PackOperands(nest, schedules, target);
  ScheduleChecks(nest, schedules, target);
  HONE_ASSIGN_OR_RETURN(const std::vector<StepStages> steps, StepsOf(nest, schedules));
  LoopKernel kernel = KernelLowering(nest, schedules).Run(steps);
  for (const SizeUse& size : subgraph.sizes) kernel.sizes.push_back(size.id);
  for (const TensorId id : nest.graph.order) {
    const DotInstruction* wide = nest.facts[id].WideDot(schedules[id]);
    if (wide != nullptr && std::ranges::count(target.dot_features, wide->feature) > 0) {
      kernel.features.emplace(wide->feature);
    }
  }
  kernel.may_flush_subnormals = subgraph.MayFlushSubnormals();
  return kernel;
}

}  // namespace hone
