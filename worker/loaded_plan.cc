#include "worker/loaded_plan.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "base/integers.h"
#include "base/parallel.h"
#include "base/status_macros.h"
#include "worker/synthetic_forest.h"
#include "worker/synthetic_inputs.h"

namespace hone {
namespace {

constexpr double kWeightScale = 0.03;

absl::Status Malformed() { return absl::InvalidArgumentError("the plan is malformed"); }

int64_t PaddedBytes(const Subgraph& prepared) { return RoundUp(prepared.result().bytes(), 64); }

Bytes ContentsOf(const v1::Plan::Buffer& buffer, DType type) {
  if (std::ssize(buffer.value()) == buffer.bytes()) {
    return Bytes::Copy(buffer.value().data(), buffer.bytes());
  }
  const bool is_weight = buffer.kind() == v1::Plan::Buffer::KIND_CONSTANT;
  const double high = IsFloat(type) ? (is_weight ? kWeightScale : 1) : 2;
  return SyntheticValues(type, CeilDiv(buffer.bytes(), ByteSize(type)), -high, high, 1)
      .Slice(0, buffer.bytes());
}

}  // namespace

absl::Status LoadedPlan::Compile(const std::vector<std::vector<std::string>>& schedules) {
  std::vector<std::pair<int, int>> jobs;
  for (int task = 0; task < plan_.tasks_size(); ++task) {
    HONE_ASSIGN_OR_RETURN(subgraphs_.emplace_back(), ParseSubgraph(plan_.tasks(task).subgraph()));
    kernels_.emplace_back(schedules[task].size());
    for (int i = 0; i < schedules[task].size(); ++i) jobs.emplace_back(task, i);
  }
  const std::vector<Subgraph> ranged = subgraphs_;
  for (Subgraph& subgraph : subgraphs_) subgraph = Specialize(std::move(subgraph));
  return ParallelFor(std::ssize(jobs), device_.load_threads(), [&](int64_t i) -> absl::Status {
    const auto [task, choice] = jobs[i];
    watchdog_.AllowCompilation();
    HONE_ASSIGN_OR_RETURN(kernels_[task][choice],
                          device_.Load(ranged[task], schedules[task][choice]));
    return absl::OkStatus();
  });
}

absl::StatusOr<DeviceMemory> LoadedPlan::MemoryOf(const v1::Plan::Operand& operand, int64_t bytes) {
  if (operand.buffer() < 0 || operand.buffer() >= plan_.buffers_size()) return Malformed();
  const v1::Plan::Buffer& buffer = plan_.buffers(operand.buffer());
  const std::optional<DType> type = DTypeFromNumber(buffer.dtype());
  if (!type || operand.byte_offset() < 0 || operand.byte_offset() + bytes > buffer.bytes()) {
    return Malformed();
  }
  if (buffer.kind() == v1::Plan::Buffer::KIND_ARENA) {
    return arena_.Slice(buffer.arena_offset() + operand.byte_offset(), bytes);
  }
  const auto [place, is_new] = buffers_.try_emplace(operand.buffer());
  if (is_new) place->second = device_.Allocate(buffer.bytes(), ContentsOf(buffer, *type));
  return place->second.Slice(operand.byte_offset(), bytes);
}

// Shared by all the schedules of the call, so that the model takes as much memory as its library.
DeviceMemory LoadedPlan::PreparedMemory(const v1::Plan::Call& call) {
  int64_t most = 0;
  bool is_narrow = false;
  for (const auto& kernel : kernels_[call.task()]) {
    int64_t bytes = 0;
    for (const Subgraph& prepared : kernel->prepared) {
      bytes += PaddedBytes(prepared);
      is_narrow = is_narrow || ByteSize(prepared.result().type) < 4;
    }
    most = std::max(most, bytes);
  }
  if (most == 0) return {};
  // The variants of a call share their weights, as they do in a library.
  std::string key = absl::StrCat(call.variants().empty() ? call.task() : -1, " ", most);
  for (int id = 0; id < call.operands_size(); ++id) {
    if (subgraphs_[call.task()].tensors[id].kind != TensorKind::kConstant) continue;
    absl::StrAppend(&key, " ", call.operands(id).buffer(), "+", call.operands(id).byte_offset());
  }
  const auto [place, is_new] = prepared_.try_emplace(key);
  if (is_new) {
    // As narrow weights, the bits of floats would be NaN here and there, or would seem to overflow.
    const double high = is_narrow ? 0 : kWeightScale;
    place->second =
        device_.Allocate(most, SyntheticValues(DType::kFloat32, most / 4, 0 - high, high, 2));
  }
  return place->second;
}

absl::StatusOr<std::vector<DeviceCall>> LoadedPlan::Bind(const v1::Plan::Call& call) {
  if (call.task() < 0 || call.task() >= plan_.tasks_size()) return Malformed();
  const Subgraph& subgraph = subgraphs_[call.task()];
  if (call.operands_size() != subgraph.operand_count()) return Malformed();
  watchdog_.Allow(SlowRunSeconds(subgraph));
  slow_run_seconds_ += SlowRunSeconds(subgraph);
  HONE_ASSIGN_OR_RETURN(const DeviceMemory result,
                        MemoryOf(call.result(), subgraph.result().bytes()));
  const DeviceMemory packed = PreparedMemory(call);
  std::map<TensorId, DeviceMemory> tables;
  for (const auto& [id, data] : SyntheticForest(subgraph)) {
    tables[id] = device_.Allocate(std::ssize(data), data);
  }
  std::vector<DeviceCall> bound;
  for (const auto& kernel : kernels_[call.task()]) {
    std::vector<DeviceMemory> inputs(call.operands_size());
    for (int id = 0; id < call.operands_size(); ++id) {
      if (!kernel->reads_operand[id]) continue;
      HONE_ASSIGN_OR_RETURN(inputs[id],
                            tables.contains(id)
                                ? tables[id]
                                : MemoryOf(call.operands(id), subgraph.tensors[id].bytes()));
    }
    int64_t offset = 0;
    for (const Subgraph& prepared : kernel->prepared) {
      inputs.push_back(packed.Slice(offset, prepared.result().bytes()));
      offset += PaddedBytes(prepared);
    }
    bound.push_back({kernel, std::move(inputs), result});
  }
  return bound;
}

absl::StatusOr<LoadedPlan> LoadedPlan::Load(const v1::Plan& plan,
                                            const std::vector<std::vector<std::string>>& schedules,
                                            Device& device, Watchdog watchdog) {
  LoadedPlan loaded(plan, device, watchdog);
  HONE_RETURN_IF_ERROR(loaded.Compile(schedules));
  loaded.arena_ = device.Allocate(plan.arena_bytes(), {});
  for (const v1::Plan::Call& call : plan.calls()) {
    HONE_ASSIGN_OR_RETURN(loaded.calls_.emplace_back(), loaded.Bind(call));
  }
  return loaded;
}

Device::Timing LoadedPlan::Run(const std::vector<int>& choices) {
  std::vector<DeviceCall> calls(calls_.size());
  for (size_t i = 0; i < calls.size(); ++i) calls[i] = calls_[i][choices[i]];
  watchdog_.Allow(slow_run_seconds_);
  return device_.Time(calls, /*model_weight_bytes=*/0);
}

}  // namespace hone
