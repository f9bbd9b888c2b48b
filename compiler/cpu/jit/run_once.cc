#include "compiler/cpu/jit/run_once.h"

#include <memory>
#include <mutex>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "base/status_macros.h"
#include "compiler/cpu/jit/loaded_kernel.h"
#include "compiler/cpu/space/space.h"
#include "compiler/cpu/targets.h"
#include "compiler/usable_cores.h"

namespace hone {
namespace {

constexpr size_t kMaxKeptKernels = 512;
// Below this, starting threads costs more than they save.
constexpr double kMinFlopsForThreads = 1e7;

class PlainKernels {
 public:
  absl::StatusOr<std::shared_ptr<const LoadedKernel>> Get(const Subgraph& subgraph) {
    std::string text = ToText(subgraph);
    {
      const std::lock_guard lock(mutex_);
      if (const auto found = kernels_.find(text); found != kernels_.end()) return found->second;
    }
    HONE_ASSIGN_OR_RETURN(const Target host, ResolveTarget("host"));
    Subgraph strict = subgraph;
    strict.strictness.keeps_subnormals = true;
    HONE_ASSIGN_OR_RETURN(const CompiledKernel compiled,
                          CompileKernel(strict, PlainSchedule(subgraph, host), host, "plain"));
    HONE_CHECK(compiled.prepared.empty());
    HONE_ASSIGN_OR_RETURN(LoadedKernel loaded, LoadedKernel::Load(compiled));
    auto kernel = std::make_shared<const LoadedKernel>(std::move(loaded));
    const std::lock_guard lock(mutex_);
    if (kernels_.size() >= kMaxKeptKernels) kernels_.clear();
    kernels_.emplace(std::move(text), kernel);
    return kernel;
  }

 private:
  std::mutex mutex_;
  absl::flat_hash_map<std::string, std::shared_ptr<const LoadedKernel>> kernels_;  // by text
};

}  // namespace

absl::StatusOr<Bytes> RunOnce(const Subgraph& subgraph, std::span<const Bytes> operands) {
  static PlainKernels* const kernels = new PlainKernels;
  static const int cores = UsableCores();
  HONE_CHECK(operands.size() == subgraph.operand_count());
  Bytes result = Bytes::Allocate(subgraph.result().bytes());
  if (result.size() == 0) return result;

  HONE_ASSIGN_OR_RETURN(const auto kernel, kernels->Get(subgraph));
  KernelCall call{.kernel = kernel.get(), .result = result.mutable_data()};
  for (const Bytes& operand : operands) call.inputs.push_back(operand.data());
  ThreadPool pool(WorkloadOf(subgraph).flops < kMinFlopsForThreads ? 1 : cores);
  const auto [shared, threads] = pool.ScratchFor({&call, 1});
  Bytes scratch = Bytes::Allocate(shared + threads);
  HONE_RETURN_IF_ERROR(
      pool.Run({&call, 1}, scratch.mutable_data(), scratch.mutable_data() + shared));
  return result;
}

}  // namespace hone
