#include "compiler/plan/timing_plan.h"

#include <algorithm>
#include <vector>

#include "base/status_macros.h"
#include "compiler/ir/subgraph.h"
#include "compiler/plan/arena.h"
#include "compiler/plan/make_plan.h"

namespace hone {
namespace {

absl::Status FitBuffersToPoints(v1::Plan& plan) {
  std::vector<Subgraph> subgraphs;
  for (const v1::Plan::Task& task : plan.tasks()) {
    HONE_ASSIGN_OR_RETURN(Subgraph subgraph, ParseSubgraph(task.subgraph()));
    subgraphs.push_back(Specialize(std::move(subgraph)));
  }
  std::vector<int64_t> needed(plan.buffers_size());
  const auto need = [&](const v1::Plan::Operand& operand, const Tensor& tensor) {
    if (operand.buffer() < 0 || operand.buffer() >= needed.size()) return false;
    int64_t& bytes = needed[operand.buffer()];
    bytes = std::max(bytes, operand.byte_offset() + tensor.bytes());
    return true;
  };
  for (const v1::Plan::Call& call : plan.calls()) {
    for (const v1::Plan::Variant& variant : VariantsOf(call)) {
      bool fits = variant.task() >= 0 && variant.task() < subgraphs.size() &&
                  call.operands_size() == subgraphs[variant.task()].operand_count() &&
                  need(call.result(), subgraphs[variant.task()].result());
      for (int id = 0; fits && id < call.operands_size(); ++id) {
        fits = need(call.operands(id), subgraphs[variant.task()].tensors[id]);
      }
      if (!fits) return absl::InvalidArgumentError("the plan is malformed");
    }
  }
  for (int id = 0; id < plan.buffers_size(); ++id) {
    v1::Plan::Buffer& buffer = *plan.mutable_buffers(id);
    if (buffer.kind() != v1::Plan::Buffer::KIND_CONSTANT) buffer.set_bytes(needed[id]);
  }
  PlaceInArena(plan);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<v1::Plan> TimingPlan(const v1::Plan& plan) {
  if (plan.sizes().empty()) return plan;
  // As one block, since synthetic data would not steer it as real data do.
  v1::Plan timing = plan;
  timing.clear_blocks();
  for (v1::Plan::Call& call : *timing.mutable_calls()) call.clear_block();
  HONE_RETURN_IF_ERROR(FitBuffersToPoints(timing));
  timing.clear_calls();
  for (size_t pass = 0, passes = 1; pass < passes; ++pass) {
    for (const v1::Plan::Call& call : plan.calls()) {
      const std::vector<v1::Plan::Variant> variants = VariantsOf(call);
      passes = std::max(passes, variants.size());
      if (pass >= variants.size() || variants[pass].share() == 0) continue;
      v1::Plan::Call& added = *timing.add_calls() = call;
      added.set_task(variants[pass].task());
      added.clear_block();
      added.clear_variants();
      *added.add_variants() = variants[pass];
    }
  }
  return timing;
}

}  // namespace hone
