#include "tests/compiler/gpu/run_on_gpu.h"

#include <fstream>

#include "base/status_macros.h"
#include "compiler/cpu/jit/run_once.h"
#include "compiler/gpu/backend.h"

namespace hone::gpu {
namespace {

// Oclgrind reports in a file, which it starts again for each context.
absl::Status StatusOfOclgrind() {
  const char* log = std::getenv("OCLGRIND_LOG");
  std::ifstream file(log != nullptr ? log : "");
  const std::string text(std::istreambuf_iterator<char>(file), {});
  return text.empty() ? absl::OkStatus() : absl::InternalError(text.substr(0, 1000));
}

}  // namespace

int OpenClSeeds() {
  const char* seeds = std::getenv("HONE_TEST_OPENCL");
  return seeds == nullptr ? 0 : std::atoi(seeds);
}

std::vector<Target> TargetsToTest() {
  if (OpenClSeeds() > 0) return {*ResolveTarget("opencl:1.2")};
  return {*ResolveTarget("cuda:sm_80"), *ResolveTarget("cuda:sm_75")};
}

CompiledKernel Compile(const Subgraph& subgraph, const std::string& schedule,
                       const Target& target) {
  return MakeBackend(target)->Compile(subgraph, schedule, "test", {}).value();
}

absl::StatusOr<Bytes> RunOnGpu(const CompiledKernel& kernel, int64_t result_bytes,
                               std::span<const Bytes> operands) {
  HONE_ASSIGN_OR_RETURN(const auto queue,
                        Queue::Open(OpenClSeeds() > 0 ? Api::kOpenCl : Api::kCuda, 0));
  const auto holding = [&](std::string_view bytes) {
    const DeviceMemory memory = queue->Allocate(std::ssize(bytes));
    queue->Upload(memory, bytes);
    return memory;
  };
  HONE_ASSIGN_OR_RETURN(const auto loaded, queue->Load(kernel));
  DeviceCall call{loaded, {}, holding(std::string(result_bytes, kPoison))};
  for (const Bytes& operand : operands) call.inputs.push_back(holding(operand.view()));
  for (const Subgraph& recipe : kernel.prepared)
    call.inputs.push_back(holding(RunOnce(recipe, operands)->view()));
  const DeviceMemory scratch = holding(std::string(kernel.shared_scratch_bytes.value(), kPoison));
  const DeviceMemory status = holding(std::string(sizeof(HoneGpuStatus), 0));
  queue->Launch(call, scratch, status);
  const Bytes result = queue->Download(call.result);
  HONE_RETURN_IF_ERROR(queue->TakeStatus());
  HONE_RETURN_IF_ERROR(StatusOfOclgrind());
  return result;
}

}  // namespace hone::gpu
