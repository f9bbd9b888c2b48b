#include "worker/loaded_plan.h"

#include "absl/strings/str_cat.h"
#include "base/integers.h"
#include "base/parallel.h"
#include "base/status_macros.h"
#include "base/stopwatch.h"
#include "worker/synthetic_inputs.h"

namespace hone {
namespace {

constexpr double kWeightScale = 0.03;

absl::Status Malformed() { return absl::InvalidArgumentError("the plan is malformed"); }

int64_t PaddedBytes(const Subgraph& preparation) {
  return RoundUp(preparation.result().bytes(), 64);
}

}  // namespace

absl::Status LoadedPlan::Compile(const std::vector<std::vector<std::string>>& schedules) {
  std::vector<std::pair<int, int>> jobs;
  for (int task = 0; task < plan_.tasks_size(); ++task) {
    HONE_ASSIGN_OR_RETURN(subgraphs_.emplace_back(), ParseSubgraph(plan_.tasks(task).subgraph()));
    kernels_.emplace_back(schedules[task].size());
    for (int variant = 0; variant < schedules[task].size(); ++variant) {
      jobs.emplace_back(task, variant);
    }
  }
  const std::vector<Subgraph> compiled = subgraphs_;
  for (Subgraph& subgraph : subgraphs_) subgraph = Specialize(std::move(subgraph));
  return ParallelFor(std::ssize(jobs), bench_.cores(), [&](int64_t i) -> absl::Status {
    const auto [task, variant] = jobs[i];
    HONE_ASSIGN_OR_RETURN(kernels_[task][variant],
                          bench_.Compile(compiled[task], schedules[task][variant]));
    return absl::OkStatus();
  });
}

absl::StatusOr<char*> LoadedPlan::AddressOf(const v1::Plan::Operand& operand, int64_t bytes) {
  if (operand.buffer() < 0 || operand.buffer() >= plan_.buffers_size()) return Malformed();
  const v1::Plan::Buffer& buffer = plan_.buffers(operand.buffer());
  const std::optional<DType> type = DTypeFromNumber(buffer.dtype());
  if (!type || operand.byte_offset() < 0 || operand.byte_offset() + bytes > buffer.bytes()) {
    return Malformed();
  }
  if (buffer.kind() == v1::Plan::Buffer::KIND_ARENA) {
    return arena_.data() + buffer.arena_offset() + operand.byte_offset();
  }
  const auto [place, is_new] = buffers_.try_emplace(operand.buffer());
  if (is_new && std::ssize(buffer.value()) == buffer.bytes()) {
    place->second = Bytes::Copy(buffer.value().data(), buffer.bytes());
  } else if (is_new) {
    const bool is_weight = buffer.kind() == v1::Plan::Buffer::KIND_CONSTANT && IsFloat(*type);
    const double high = IsFloat(*type) ? (is_weight ? kWeightScale : 1) : 2;
    place->second =
        SyntheticValues(*type, CeilDiv(buffer.bytes(), ByteSize(*type)), -high, high, 1);
  }
  return place->second.mutable_data() + operand.byte_offset();
}

char* LoadedPlan::PreparedMemory(const v1::Plan::Call& call) {
  int64_t most = 0;
  for (const std::optional<ReadyKernel>& kernel : kernels_[call.task()]) {
    int64_t bytes = 0;
    for (const Subgraph& preparation : kernel->compiled.prepared) bytes += PaddedBytes(preparation);
    most = std::max(most, bytes);
  }
  // The tasks for the points of a range share their weights, as they do in a library.
  std::string key = absl::StrCat(call.variants().empty() ? call.task() : -1, " ", most);
  for (int id = 0; id < call.operands_size(); ++id) {
    if (subgraphs_[call.task()].tensors[id].kind != TensorKind::kConstant) continue;
    absl::StrAppend(&key, " ", call.operands(id).buffer(), "+", call.operands(id).byte_offset());
  }
  const auto [place, is_new] = prepared_.try_emplace(key);
  if (is_new) {
    place->second = SyntheticValues(DType::kFloat32, most / 4, -kWeightScale, kWeightScale, 2);
  }
  return place->second.mutable_data();
}

absl::StatusOr<LoadedPlan::Call> LoadedPlan::Bind(const v1::Plan::Call& call) {
  if (call.task() < 0 || call.task() >= plan_.tasks_size()) return Malformed();
  const Subgraph& subgraph = subgraphs_[call.task()];
  if (call.operands_size() != subgraph.operand_count()) return Malformed();
  bench_.Allow(SlowRunSeconds(subgraph));
  slow_run_seconds_ += SlowRunSeconds(subgraph);
  Call bound;
  HONE_ASSIGN_OR_RETURN(bound.result, AddressOf(call.result(), subgraph.result().bytes()));
  for (const std::optional<ReadyKernel>& kernel : kernels_[call.task()]) {
    std::vector<const void*>& inputs = bound.inputs.emplace_back(call.operands_size());
    for (int id = 0; id < call.operands_size(); ++id) {
      if (!kernel->compiled.reads_operand[id]) continue;
      HONE_ASSIGN_OR_RETURN(inputs[id], AddressOf(call.operands(id), subgraph.tensors[id].bytes()));
    }
    const char* next = PreparedMemory(call);
    for (const Subgraph& preparation : kernel->compiled.prepared) {
      inputs.push_back(next);
      next += PaddedBytes(preparation);
    }
  }
  return bound;
}

absl::StatusOr<LoadedPlan> LoadedPlan::Load(const v1::Plan& plan,
                                            const std::vector<std::vector<std::string>>& schedules,
                                            TestBench& bench) {
  LoadedPlan loaded(plan, bench);
  HONE_RETURN_IF_ERROR(loaded.Compile(schedules));
  loaded.arena_.Reset(plan.arena_bytes());
  std::memset(loaded.arena_.data(), 0, plan.arena_bytes());
  for (const v1::Plan::Call& call : plan.calls()) {
    HONE_ASSIGN_OR_RETURN(loaded.calls_.emplace_back(), loaded.Bind(call));
  }
  return loaded;
}

Sample LoadedPlan::Run(const std::vector<int>& variants, std::vector<double>& call_seconds) {
  call_seconds.resize(calls_.size());
  bench_.Allow(slow_run_seconds_);
  return bench_.Time([&] {
    const Stopwatch watch;
    double before = 0;
    for (int i = 0; i < calls_.size(); ++i) {
      const LoadedKernel& code = kernels_[plan_.calls(i).task()][variants[i]]->code;
      // A synthetic index may be out of range, which does not change the work.
      code.Run(calls_[i].inputs[variants[i]], calls_[i].result, bench_.pool()).IgnoreError();
      const double now = watch.Seconds();
      call_seconds[i] = std::max(now - std::exchange(before, now), 1e-9);
    }
  });
}

}  // namespace hone
