#include "compiler/gpu/lower/lower.h"

#include "base/integers.h"
#include "base/status_macros.h"
#include "compiler/gpu/lower/launches.h"

namespace hone::gpu {
namespace {

constexpr int64_t kScratchAlignment = 64;
constexpr int64_t kPackedTerms = 8;  // a whole access of the narrowest tile
constexpr int kHelperThreads = 128;

class KernelLowering {
 public:
  KernelLowering(StageGraph graph, const Target& target)
      : graph_(std::move(graph)), target_(target) {}

  void Add(const Launch& launch, const StageSchedule& schedule, int threads) {
    const Tensor stage = graph_.tensors[launch.id];
    if (stage.elements() == 0) return;
    Work work{stage, launch.id, schedule, threads, launch};
    if (schedule.kind == Kind::kProduct || schedule.kind == Kind::kMma) {
      for (Side* side : {&work.launch.product->left, &work.launch.product->right}) Pack(*side);
    }
    if (schedule.kind == Kind::kThreads && !launch.product) PackTermsFirst(work.stage, launch.id);
    if (stage.kind == TensorKind::kScatter)
      AddHelper(MapTensor(stage.shape, stage.value), launch.id);
    if (stage.kind == TensorKind::kSort) work.stage.value = KeysOf(stage);
    if (schedule.split == 1) return works_.push_back(std::move(work));

    Shape shape = stage.shape;
    shape.insert(shape.begin(), schedule.split);
    work.result = graph_.Add({.kind = TensorKind::kMap, .type = stage.term.type(), .shape = shape});
    work.stage.value = Accumulator(stage.term.type());
    Tensor total = stage;
    total.inner_shape = {schedule.split};
    Indices subscripts = AxesOf(total.IterationShape());
    std::ranges::rotate(subscripts, subscripts.end() - 1);
    total.term = Load(work.result, stage.term.type(), subscripts);
    works_.push_back(std::move(work));
    AddHelper(std::move(total), launch.id);
  }

  LoopKernel Finish() && {
    PlaceTensors();
    for (const Work& work : works_) {
      Block block(kernel_, storage_, target_, work);
      if (work.stage.kind == TensorKind::kScan) LowerScan(block);
      if (work.stage.kind == TensorKind::kSort) LowerSort(block);
      if (work.stage.kind == TensorKind::kScatter) LowerScatter(block);
      if (work.schedule.kind == Kind::kThreads) LowerThreads(block);
      if (work.schedule.kind == Kind::kRows) LowerRows(block, graph_);
      if (work.schedule.kind == Kind::kProduct || work.schedule.kind == Kind::kMma)
        LowerProduct(block);
      if (work.schedule.kind == Kind::kAttention) LowerAttention(block, graph_);
    }
    kernel_.reads_operand.resize(graph_.operand_count);
    for (const LoopStep& step : kernel_.steps) {
      for (const Instruction& instruction : step.instructions) {
        const int read = instruction.action == Action::kCopyAsync ? instruction.source
                         : instruction.action == Action::kLoad    ? instruction.slot
                                                                  : graph_.operand_count;
        if (read < graph_.operand_count) kernel_.reads_operand[read] = true;
      }
    }
    return std::move(kernel_);
  }

 private:
  void AddHelper(Tensor stage, TensorId result) {
    works_.push_back({std::move(stage), result, {.kind = Kind::kThreads}, kHelperThreads});
  }

  // The same layout suits every tile, so the variants of a call share their weights.
  void Pack(Side& side) {
    if (!side.is_constant) return;
    const Index terms = side.shape[2];
    side.shape[2] = RoundUp(terms.value(), kPackedTerms);
    const Indices axes = AxesOf(side.shape);
    const DType type = side.stored.type();
    const Expr padded =
        Guard({terms - 1 - axes[2]}, Substitute(side.stored, axes), Constant(type, 0));
    side.stored = Load(graph_.AddPrepared(MapTensor(side.shape, padded)), type, axes);
    side.value = Cast(side.stored, side.value.type());
  }

  // So that neighbouring threads of a depthwise convolution read neighbouring weights.
  void PackTermsFirst(Tensor& stage, TensorId id) {
    const std::optional<Contraction> product = graph_.ContractionOf(id);
    if (!product || !product->has_constant_weight()) return;
    const Contraction::Operand& weight = product->right();
    const Shape extents = stage.IterationShape();
    const Axes terms(extents, weight.axes & product->depth);
    const Axes lines(extents, weight.axes & ~product->depth);
    const Shape shape = {terms.count(), lines.count()};
    const Tensor& source = graph_.tensors[LoadsIn(weight.stored)[0]->tensor];
    if (!Has(weight.axes, stage.rank() - 1) || DependsOnSizes(shape) || MostElements(shape) == 0 ||
        MostElements(shape) > source.elements()) {
      return;
    }
    Indices variables(extents.size());
    terms.Place(AxesOf(shape)[0], variables);
    lines.Place(AxesOf(shape)[1], variables);
    const TensorId packed =
        graph_.AddPrepared(MapTensor(shape, Substitute(weight.stored, variables)));
    const Indices axes = AxesOf(extents);
    const Expr load =
        Load(packed, weight.stored.type(), {terms.PositionOf(axes), lines.PositionOf(axes)});
    std::vector<Expr> factors = stage.term->operands;
    factors[product->right_side()] = Cast(load, weight.value.type());
    stage.term = factors[0] * factors[1];
  }

  // Computes a sort's keys once, and gives their load.
  Expr KeysOf(const Tensor& sort) {
    Shape shape = sort.shape;
    shape.back() = sort.IterationShape().back();
    Indices variables = AxesOf(shape);
    variables.push_back(variables.back());
    const Tensor keys = MapTensor(shape, Substitute(sort.value, variables));
    const TensorId id = graph_.Add(keys);
    if (keys.elements() > 0) AddHelper(keys, id);
    return Load(id, keys.type, AxesOf(shape));
  }

  void PlaceTensors() {
    for (const Tensor& tensor : graph_.tensors) {
      const Shape& shape = tensor.shape;
      Storage storage{Indices(shape.size()), shape, Indices(shape.size()), /*is_dense=*/true};
      Index stride = 1;
      for (size_t axis = shape.size(); axis-- > 0; stride = stride * shape[axis]) {
        storage.strides[axis] = stride;
      }
      storage_.push_back(std::move(storage));
      kernel_.buffers.push_back({.elements = stride.range()});
    }
    int argument = 0;
    for (TensorId id = 0; id < graph_.tensors.size(); ++id) {
      if (graph_.notes[id].prepared) kernel_.prepared.push_back(graph_.Recipe(id));
      if (graph_.notes[id].prepared || id < graph_.operand_count)
        kernel_.buffers[id].argument = argument++;
    }
    kernel_.buffers[graph_.order.back()].argument = argument++;
    for (TensorId id = 0; id < graph_.tensors.size(); ++id) {
      LoopBuffer& buffer = kernel_.buffers[id];
      if (buffer.argument != LoopBuffer::kThreadScratch) continue;
      buffer.argument = argument;
      if (std::ranges::count(works_, id, &Work::result) == 0) continue;
      buffer.byte_offset = kernel_.shared_scratch_bytes;
      const Index bytes =
          ElementCount(graph_.tensors[id].shape) * ByteSize(graph_.tensors[id].type);
      kernel_.shared_scratch_bytes =
          buffer.byte_offset + CeilDiv(bytes, kScratchAlignment) * kScratchAlignment;
    }
    kernel_.sizes_argument = argument + 1;
  }

  StageGraph graph_;
  const Target& target_;
  std::vector<Work> works_;
  LoopKernel kernel_;
  std::vector<Storage> storage_;  // by tensor
};

}  // namespace

absl::StatusOr<LoopKernel> Lower(const Subgraph& subgraph, const Schedule& schedule,
                                 const Target& target) {
  if (subgraph.result().kind == TensorKind::kForest) {
    return absl::UnimplementedError("tree ensembles are only for CPUs");
  }
  HONE_ASSIGN_OR_RETURN(const Nest nest, Nest::Create(AsComputed(subgraph, target), schedule));
  HONE_RETURN_IF_ERROR(CheckLaunches(nest, schedule, target));
  KernelLowering lowering(nest.graph, target);
  for (const Launch& launch : nest.launches) {
    const StageSchedule& stage = schedule[nest.NumberOf(launch.id)];
    lowering.Add(launch, stage, FootprintOf(nest, launch, stage, target)->threads);
  }
  LoopKernel kernel = std::move(lowering).Finish();
  for (const SizeUse& size : subgraph.sizes) kernel.sizes.push_back(size.id);
  return kernel;
}

}  // namespace hone::gpu
