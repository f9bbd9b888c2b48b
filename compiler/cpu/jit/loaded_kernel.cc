#include "compiler/cpu/jit/loaded_kernel.h"

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <mutex>

#include "absl/container/inlined_vector.h"
#include "absl/strings/str_cat.h"
#include "base/integers.h"
#include "llvm/ExecutionEngine/Orc/ObjectLinkingLayer.h"
#include "runtime/cpu/machine.h"
#include "runtime/cpu/pool.h"

namespace hone {
namespace {

namespace orc = llvm::orc;

constexpr int64_t kScratchAlignment = 64;

// Offers what a built library can count on and no more, so that a kernel which needs anything else
// fails here too.
class RuntimeSymbols : public orc::DefinitionGenerator {
 public:
  llvm::Error tryToGenerate(orc::LookupState& /*state*/, orc::LookupKind /*kind*/,
                            orc::JITDylib& library, orc::JITDylibLookupFlags /*flags*/,
                            const orc::SymbolLookupSet& wanted) override {
    orc::SymbolMap found;
    for (const auto& [name, flags] : wanted) {
      void* address = *name == "hone_argsort" ? reinterpret_cast<void*>(&hone_argsort)
                                              : dlsym(glibc_, (*name).str().c_str());
      if (address == nullptr) continue;
      found[name] = {orc::ExecutorAddr::fromPtr(address), llvm::JITSymbolFlags::Exported};
    }
    if (found.empty()) return llvm::Error::success();
    return library.define(orc::absoluteSymbols(std::move(found)));
  }

 private:
  void* glibc_ = dlopen("libm.so.6", RTLD_NOW);  // searches libc too
};

// Linking happens on the thread that asks for a symbol.
thread_local std::string link_error;

struct Jit {
  Jit() {
    runtime.addGenerator(std::make_unique<RuntimeSymbols>());
    session.setErrorReporter([](llvm::Error error) { link_error = toString(std::move(error)); });
  }

  static Jit& Get() {
    static Jit* const jit = new Jit;  // kernels may outlive static destructors
    return *jit;
  }

  std::mutex mutex;
  int64_t loaded = 0;
  orc::ExecutionSession session{cantFail(orc::SelfExecutorProcessControl::Create(
      nullptr, std::make_unique<orc::InPlaceTaskDispatcher>()))};
  orc::ObjectLinkingLayer linker{session};
  orc::JITDylib& runtime = session.createBareJITDylib("runtime");
};

absl::Status LoadError(llvm::Error error) {
  return absl::InternalError(absl::StrCat("cannot load a kernel: ", toString(std::move(error)), " ",
                                          std::exchange(link_error, "")));
}

}  // namespace

ThreadPool::ThreadPool(int threads) : threads_(threads), pool_(nullptr, hone_pool_destroy) {
  HONE_CHECK(threads >= 1 && threads <= kHoneMaxThreads);
  pool_.reset(hone_pool_create(threads, /*spin=*/true));
  HONE_CHECK(pool_ != nullptr);
}

struct LoadedKernel::Code {
  struct Step {
    HoneStepFunction* function;
    int64_t tasks;
  };

  Code() = default;
  Code(const Code&) = delete;
  Code& operator=(const Code&) = delete;
  ~Code() {
    Jit& jit = Jit::Get();
    const std::lock_guard lock(jit.mutex);
    consumeError(jit.session.removeJITDylib(*library));
    jit.session.getSymbolStringPool()->clearDeadEntries();
  }

  orc::JITDylib* library = nullptr;
  std::vector<Step> steps;
  size_t inputs = 0;
  std::vector<int64_t> sizes;
  int64_t shared_scratch_bytes = 0;
  int64_t thread_scratch_bytes = 0;
};

LoadedKernel::LoadedKernel(std::unique_ptr<Code> code) : code_(std::move(code)) {}
LoadedKernel::LoadedKernel(LoadedKernel&&) noexcept = default;
LoadedKernel& LoadedKernel::operator=(LoadedKernel&&) noexcept = default;
LoadedKernel::~LoadedKernel() = default;

absl::StatusOr<LoadedKernel> LoadedKernel::Load(const CompiledKernel& kernel) {
  auto code = std::make_unique<Code>();
  code->inputs = kernel.reads_operand.size() + kernel.prepared.size();
  code->shared_scratch_bytes = RoundUp(kernel.shared_scratch_bytes.value(), kScratchAlignment);
  code->thread_scratch_bytes = RoundUp(kernel.thread_scratch_bytes.value(), kScratchAlignment);
  code->sizes = kernel.sizes;

  Jit& jit = Jit::Get();
  const std::lock_guard lock(jit.mutex);
  code->library = &jit.session.createBareJITDylib(absl::StrCat("kernel", jit.loaded++));
  code->library->addToLinkOrder(jit.runtime);
  if (kernel.steps.empty()) return LoadedKernel(std::move(code));
  if (llvm::Error error =
          jit.linker.add(*code->library, llvm::MemoryBuffer::getMemBufferCopy(kernel.object))) {
    return LoadError(std::move(error));
  }
  const orc::JITDylibSearchOrder order =
      orc::makeJITDylibSearchOrder(code->library, orc::JITDylibLookupFlags::MatchAllSymbols);
  for (const CompiledKernel::Step& step : kernel.steps) {
    auto symbol = jit.session.lookup(order, jit.session.intern(step.symbol));
    if (!symbol) return LoadError(symbol.takeError());
    code->steps.push_back({symbol->getAddress().toPtr<HoneStepFunction*>(), step.tasks.value()});
  }
  return LoadedKernel(std::move(code));
}

absl::Status LoadedKernel::Run(std::span<const void* const> inputs, void* result,
                               ThreadPool& pool) const {
  const int64_t shared = code_->shared_scratch_bytes;
  const int64_t bytes = shared + pool.threads() * code_->thread_scratch_bytes;
  if (pool.scratch_.data() == nullptr || pool.scratch_.size() < bytes) {
    pool.scratch_ = {};
    void* memory = hone_map_memory(bytes);
    if (memory == nullptr) {
      return absl::ResourceExhaustedError(absl::StrCat("no memory for ", bytes, " scratch bytes"));
    }
    const std::shared_ptr<void> owner(memory, [=](void* data) { hone_unmap_memory(data, bytes); });
    pool.scratch_ = Bytes(owner, memory, bytes);
  }
  return Run(inputs, result, pool, pool.scratch_.mutable_data(),
             pool.scratch_.mutable_data() + shared);
}

absl::Status LoadedKernel::Run(std::span<const void* const> inputs, void* result, ThreadPool& pool,
                               void* shared_scratch, void* thread_scratch) const {
  HONE_CHECK(inputs.size() == code_->inputs);
  absl::InlinedVector<void*, 32> buffers;
  // A kernel may read the start of an empty tensor, and discard it.
  static constexpr int64_t kNothing = 0;
  for (const void* input : inputs)
    buffers.push_back(const_cast<void*>(input != nullptr ? input : &kNothing));
  buffers.push_back(result);
  buffers.push_back(shared_scratch);
  buffers.push_back(code_->sizes.data());

  // Hone never forks without exec, and a system call would distort the shortest timings.
  static const int32_t process = getpid();
  HonePool* threads = pool.pool_.get();
  hone_pool_begin(threads, process, static_cast<char*>(thread_scratch),
                  code_->thread_scratch_bytes);
  const uint64_t mode = hone_enter_float_mode();
  for (const Code::Step& step : code_->steps) {
    hone_pool_run(threads, step.function, buffers.data(), step.tasks);
  }
  hone_restore_float_mode(mode);

  HoneFault fault;
  if (!hone_pool_take_fault(threads, &fault)) return absl::OkStatus();
  if (fault.failed == kHoneUnsuitableData) {
    return absl::AbortedError("the data do not suit the schedule's algorithm");
  }
  return absl::OutOfRangeError(absl::StrCat("the index ", fault.value,
                                            " is outside the valid range [", -fault.extent, ", ",
                                            fault.extent - 1, "]"));
}

}  // namespace hone
