// The rates are round figures from NVIDIA's documents and from published microbenchmarks. None has
// been fitted to timings.

#include "compiler/gpu/space/machine_model.h"

#include <algorithm>
#include <cmath>

#include "compiler/ir/op_info.h"
#include "compiler/ir/scan_order.h"

namespace hone::gpu {
namespace {

constexpr double kLaunchCycles = 3500;
constexpr double kLoadCycles = 350;  // from level 2
constexpr double kBarrierCycles = 40;
constexpr double kSectorBytes = 32;
// In a cycle of one multiprocessor.
constexpr double kSharedBytes = 128;
constexpr double kCacheBytes = 24;
constexpr double kMemoryBytes = 12;
constexpr double kRegisters = 65536;
constexpr double kWarpsAtPeak = 8;
constexpr double kDoubtOfSplit = 1.2;  // another launch is a sure cost, for a gain that is a guess

double LanesOf(const Target& target) { return target.sm == 75 || target.sm == 80 ? 64 : 128; }
double TensorRateOf(const Target& target) {
  return target.sm == 80 || target.sm >= 90 ? 1024 : 512;
}

double WorkOf(const Expr& root) {
  double work = 0;
  ForEachNode(root, [&](const Expr& expr) {
    work += expr->op == Op::kLoad ? 2 : InstructionsOf(expr->op, expr.type(), 1);
  });
  return work;
}

// The last of these axes with more than one point, or -1.
int LastAxis(const StageGraph& graph, const Shape& extents, int first, int end) {
  while (end > first && graph.AtPoint(extents[end - 1]) == 1) --end;
  return end > first ? end - 1 : -1;
}

// For each thread, where neighbours differ along this axis.
double SectorBytes(const StageGraph& graph, const Tensor& stage, const Expr& root, int axis) {
  double bytes = 0;
  for (const Expr& load : LoadsIn(root)) {
    const Index address =
        Flatten(load->indices, graph.tensors[load->tensor].shape).BindSizes(graph.point);
    std::vector<int64_t> point(stage.IterationShape().size());
    const int64_t start = address.Evaluate(point);
    if (axis >= 0) point[axis] = 1;
    const auto stride = static_cast<double>(std::abs(address.Evaluate(point) - start));
    bytes += std::clamp(stride * ByteSize(load.type()), 1.0, kSectorBytes);
  }
  return bytes;
}

void EstimateThreads(const Demand& demand, const StageSchedule& schedule, Estimate& estimate) {
  const double elements = schedule.block * schedule.vector;
  const double addressing = 16.0 / schedule.vector;
  estimate.blocks = std::ceil(demand.elements / elements);
  estimate.arithmetic =
      elements * (demand.terms * demand.term_work + demand.element_work + addressing);
  // Most of the terms come from level 1.
  estimate.traffic = elements * (demand.terms * demand.bytes_across / 4 + 8);
  estimate.latency = kLoadCycles * (1 + demand.terms / 8) + estimate.arithmetic / schedule.block;
}

void EstimateRows(const Demand& demand, const StageSchedule& schedule, Estimate& estimate) {
  const double rows = schedule.block / schedule.team;  // NOLINT(bugprone-integer-division)
  const double steps =
      std::ceil(demand.terms / demand.passes / schedule.team / schedule.split) * demand.passes;
  const bool is_across = schedule.across != 0 || schedule.team == 1;
  const double together = is_across ? rows : schedule.team;
  const double bytes =
      std::max(is_across ? demand.bytes_across : demand.bytes_along, kSectorBytes / together);
  const double exchanges = demand.passes * std::log2(schedule.team);
  estimate.blocks = std::ceil(demand.rows / rows) * schedule.split;
  estimate.arithmetic = schedule.block * (steps * demand.term_work + 3 * exchanges + 30);
  estimate.traffic = schedule.block * steps * bytes;
  estimate.latency =
      kLoadCycles * (demand.passes + steps / 4) + exchanges * (schedule.team > kWarp ? 40 : 25);
}

// Loads of shared memory take the place of so many multiply-adds, and overlap with them.
double TileWork(const StageSchedule& schedule, double columns, double part_columns, double depth,
                double lanes) {
  const double products = schedule.rows * columns * depth;
  const double loads =
      products * (0.5 / part_columns + 0.5 / schedule.part_rows) * 4 / kSharedBytes * lanes;
  return std::max(products, loads) + 0.3 * std::min(products, loads);
}

void EstimateProduct(const Demand& demand, const StageSchedule& schedule, const Target& target,
                     Estimate& estimate) {
  const double passes = std::ceil(demand.terms / schedule.depth / schedule.split);
  const double depth = passes * schedule.depth;
  const double sums = schedule.rows * schedule.columns;
  const double lanes = LanesOf(target);
  estimate.blocks = demand.batch * std::ceil(demand.product_rows / schedule.rows) *
                    std::ceil(demand.columns / schedule.columns) * schedule.split;
  estimate.arithmetic =
      schedule.kind == Kind::kProduct
          ? TileWork(schedule, schedule.columns, schedule.part_columns, depth, lanes)
          : sums * depth * lanes *
                (1 / TensorRateOf(target) +
                 (1.0 / schedule.part_rows + 1.0 / schedule.part_columns) / kSharedBytes);
  estimate.arithmetic +=
      depth * (schedule.rows * demand.left_work + schedule.columns * demand.right_work) / 2 +
      sums * (demand.element_work + 6) + estimate.footprint.threads * (60 + 12 * passes);
  estimate.traffic = (schedule.rows + schedule.columns) * depth * demand.element_bytes + 4 * sums;
  const double waiting =
      schedule.stages == 1 ? kLoadCycles + kBarrierCycles : kLoadCycles / schedule.stages / 2;
  estimate.latency = 2 * kLoadCycles + passes * (waiting + kBarrierCycles) + 20 * schedule.stages;
}

void EstimateAttention(const Demand& demand, const StageSchedule& schedule, const Target& target,
                       Estimate& estimate) {
  const double passes = std::ceil(demand.terms / schedule.columns);
  const double across =
      schedule.columns / schedule.part_columns;  // NOLINT(bugprone-integer-division)
  const double columns = std::ceil(demand.columns / across) * across;
  const double loaded = schedule.columns * (demand.head + columns);
  estimate.blocks = demand.batch * std::ceil(demand.product_rows / schedule.rows);
  estimate.arithmetic =
      passes *
      (TileWork(schedule, schedule.columns, schedule.part_columns, demand.head, LanesOf(target)) +
       TileWork(schedule, columns, columns / across, schedule.columns, LanesOf(target)) +
       4 * loaded +
       schedule.rows * (30 * schedule.columns + across * (24 + 4 * std::log2(across)) + columns));
  estimate.traffic = 4 * passes * loaded;
  estimate.latency = (2 + 2 * passes) * (kLoadCycles + 2 * kBarrierCycles);
}

void EstimateSerial(const Demand& demand, const StageSchedule& schedule, Estimate& estimate) {
  const double steps =
      std::ceil(demand.terms / schedule.team) * (schedule.team > 1 ? 2 : 1) + schedule.team;
  estimate.blocks = std::ceil(demand.rows * schedule.team / schedule.block);
  estimate.arithmetic = schedule.block * steps * 8;
  estimate.traffic = schedule.block * steps * 4;
  estimate.latency = kLoadCycles + steps * 50;
}

}  // namespace

Demand::Demand(const Nest& nest, const Launch& launch) {
  const StageGraph& graph = nest.graph;
  const Tensor& stage = graph.tensors[launch.id];
  const auto count = [&](const Shape& shape) {
    double points = 1;
    for (const Index& extent : shape)
      points *= static_cast<double>(std::max<int64_t>(graph.AtPoint(extent), 1));
    return points;
  };
  rows = elements = count(stage.shape);
  terms = count(stage.inner_shape);
  term_work = stage.term ? WorkOf(stage.term) + 1 : 0;
  element_work = WorkOf(stage.value);
  unique_bytes = elements * ByteSize(stage.type);
  for (const Expr& load : stage.Loads()) {
    unique_bytes += std::min(count(graph.tensors[load->tensor].shape), elements * terms) *
                    ByteSize(load.type());
  }
  const Tensor& first = graph.tensors[launch.fused.empty() ? launch.id : launch.fused[0]];
  const Shape extents = first.IterationShape();
  const Expr& read = first.term ? first.term : first.value;
  bytes_across = SectorBytes(graph, first, read, LastAxis(graph, extents, 0, first.rank()));
  bytes_along = SectorBytes(
      graph, first, read, LastAxis(graph, extents, first.rank(), static_cast<int>(extents.size())));
  if (launch.attention) {
    const AttentionForm& form = *launch.attention;
    batch = count(form.batch.shape);
    product_rows = count(form.rows.shape);
    columns = count(form.columns.shape);
    head = HeadDepth(form);
    unique_bytes = 4 * batch * (product_rows + terms) * (head + columns);
  } else if (launch.product) {
    const ProductForm& form = *launch.product;
    batch = count(form.batch.shape);
    product_rows = count(form.rows.shape);
    columns = count(form.columns.shape);
    left_work = form.left.is_constant ? 2 : WorkOf(form.left.value);
    right_work = form.right.is_constant ? 2 : WorkOf(form.right.value);
    element_bytes = (ByteSize(form.left.stored.type()) + ByteSize(form.right.stored.type())) / 2.0;
  } else if (!launch.fused.empty()) {
    rows = count(launch.rows->rows.shape);
    if (stage.kind == TensorKind::kMap) terms = count(launch.rows->rest.shape);
    double work = terms * (stage.term ? term_work : element_work);
    for (const TensorId id : launch.fused) {
      const Tensor& reduction = graph.tensors[id];
      terms += count(reduction.inner_shape);
      work += count(reduction.inner_shape) * (WorkOf(reduction.term) + 1);
      ++passes;
    }
    term_work = work / terms;
  } else if (stage.kind == TensorKind::kScan) {
    terms = count({stage.shape[OrderOf(stage)->axis]});
    rows = elements / terms;
  }
}

Estimate EstimateOf(const Demand& demand, const StageSchedule& schedule, const Footprint& footprint,
                    const Target& target) {
  Estimate estimate{footprint};
  if (schedule.kind == Kind::kThreads) EstimateThreads(demand, schedule, estimate);
  if (schedule.kind == Kind::kRows) EstimateRows(demand, schedule, estimate);
  if (schedule.kind == Kind::kProduct || schedule.kind == Kind::kMma)
    EstimateProduct(demand, schedule, target, estimate);
  if (schedule.kind == Kind::kAttention) EstimateAttention(demand, schedule, target, estimate);
  if (schedule.kind == Kind::kSerial) EstimateSerial(demand, schedule, estimate);
  estimate.arithmetic /= LanesOf(target);
  estimate.traffic /= kCacheBytes;

  const double queued = std::ceil(estimate.blocks / target.multiprocessors);
  const double shared =
      static_cast<double>(target.shared_bytes) * (target.sm == 80 || target.sm >= 90 ? 1.7 : 1);
  estimate.resident =
      std::floor(std::min({queued, 16.0, (target.sm == 75 ? 1024.0 : 1536.0) / footprint.threads,
                           kRegisters / footprint.registers / footprint.threads,
                           shared / static_cast<double>(footprint.shared_bytes + 1)}));
  estimate.resident = std::max(estimate.resident, 1.0);
  const double warps = estimate.resident * footprint.threads / kWarp;
  const double busy = std::max(
      {queued * estimate.arithmetic *
           std::max(4 / warps, std::sqrt(std::max(kWarpsAtPeak / warps, 1.0))),
       queued * estimate.traffic, demand.unique_bytes / kMemoryBytes / target.multiprocessors});
  const double waiting = std::ceil(queued / estimate.resident) * estimate.latency;
  estimate.cycles = kLaunchCycles + std::max(busy, waiting) + 0.5 * std::min(busy, waiting);
  if (schedule.split > 1) {
    estimate.cycles += kLaunchCycles + 2 * kLoadCycles +
                       demand.elements * schedule.split * 8 / kMemoryBytes / target.multiprocessors;
    estimate.cycles *= kDoubtOfSplit;
  }
  return estimate;
}

}  // namespace hone::gpu
