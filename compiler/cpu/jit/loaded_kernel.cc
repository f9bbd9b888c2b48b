#include "compiler/cpu/jit/loaded_kernel.h"

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <mutex>

#include "absl/strings/str_cat.h"
#include "base/integers.h"
#include "llvm/ExecutionEngine/Orc/ObjectLinkingLayer.h"
#include "runtime/cpu/machine.h"
#include "runtime/executor.h"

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

void Unload(orc::JITDylib* library) {
  Jit& jit = Jit::Get();
  const std::lock_guard lock(jit.mutex);
  consumeError(jit.session.removeJITDylib(*library));
  jit.session.getSymbolStringPool()->clearDeadEntries();
}

absl::Status StatusOf(const HoneFault& fault) {
  if (fault.failed == kHoneUnsuitableData) {
    return absl::AbortedError("the data do not suit the schedule's algorithm");
  }
  return absl::OutOfRangeError(absl::StrCat("the index ", fault.value,
                                            " is outside the valid range [", -fault.extent, ", ",
                                            fault.extent - 1, "]"));
}

}  // namespace

absl::StatusOr<LoadedKernel> LoadedKernel::Load(const CompiledKernel& kernel) {
  LoadedKernel loaded;  // declared before the lock, since its destructor takes the lock too
  loaded.shared_scratch_bytes_ = RoundUp(kernel.shared_scratch_bytes.value(), kScratchAlignment);
  loaded.thread_scratch_bytes_ = RoundUp(kernel.thread_scratch_bytes.value(), kScratchAlignment);
  loaded.sizes_ = kernel.sizes;
  if (kernel.steps.empty()) return loaded;

  Jit& jit = Jit::Get();
  const std::lock_guard lock(jit.mutex);
  orc::JITDylib& library = jit.session.createBareJITDylib(absl::StrCat("kernel", jit.loaded++));
  loaded.code_.reset(&library, Unload);
  library.addToLinkOrder(jit.runtime);
  if (llvm::Error error =
          jit.linker.add(library, llvm::MemoryBuffer::getMemBufferCopy(kernel.object))) {
    return LoadError(std::move(error));
  }
  const orc::JITDylibSearchOrder order =
      orc::makeJITDylibSearchOrder(&library, orc::JITDylibLookupFlags::MatchAllSymbols);
  for (const CompiledKernel::Step& step : kernel.steps) {
    auto symbol = jit.session.lookup(order, jit.session.intern(step.symbol));
    if (!symbol) return LoadError(symbol.takeError());
    loaded.steps_.emplace_back(symbol->getAddress().toPtr<HoneStepFunction*>(),
                               step.work_items.value());
  }
  return loaded;
}

ThreadPool::ThreadPool(int threads) : threads_(threads), pool_(nullptr, hone_pool_destroy) {
  HONE_CHECK(threads >= 1 && threads <= kHoneMaxThreads);
  pool_.reset(hone_pool_create(threads, /*spin=*/true));
  HONE_CHECK(pool_ != nullptr);
}

ThreadPool::ScratchBytes ThreadPool::ScratchFor(std::span<const KernelCall> calls) const {
  ScratchBytes most;
  for (const KernelCall& call : calls) {
    most.shared = std::max(most.shared, call.kernel->shared_scratch_bytes_);
    most.threads = std::max(most.threads, call.kernel->thread_scratch_bytes_ * threads_);
  }
  return most;
}

void ThreadPool::Distribute(char* data, int64_t bytes) {
  const auto rewrite = [](void* const* buffers, int64_t begin, int64_t end, void*, HoneFault*) {
    volatile char* lines = static_cast<char*>(buffers[0]);
    for (int64_t at = begin * kCacheLineBytes; at < end * kCacheLineBytes; at += kCacheLineBytes) {
      lines[at] = lines[at];
    }
  };
  void* const buffer = data;
  hone_pool_run(pool_.get(), rewrite, &buffer, bytes / kCacheLineBytes);
}

absl::Status ThreadPool::Run(std::span<const KernelCall> calls, char* shared_scratch,
                             char* thread_scratch, double* seconds) {
  // A kernel may read the start of an empty tensor, and discard it.
  static constexpr int64_t kNothing = 0;
  const int64_t count = std::ssize(calls);
  std::vector<std::vector<HoneStep>> steps(count);
  std::vector<HoneVariant> variants(count);
  std::vector<HoneCall> table(count);
  std::vector<int64_t> values;
  std::vector<const void*> buffers;
  for (int64_t i = 0; i < count; ++i) {
    const auto& [kernel, inputs, result] = calls[i];
    for (const auto& [function, work_items] : kernel->steps_) {
      steps[i].push_back({.function = function, .work_items = std::ssize(values)});
      values.push_back(work_items);
    }
    variants[i] = {.steps = steps[i].data(),
                   .num_steps = std::ssize(steps[i]),
                   .first_address = std::ssize(buffers),
                   .timer = i};
    table[i] = {.variants = &variants[i], .num_variants = 1};
    for (const void* input : inputs) buffers.push_back(input != nullptr ? input : &kNothing);
    buffers.insert(buffers.end(), {result, shared_scratch, kernel->sizes_.data()});
  }
  const HoneFrame frame = {.pool = pool_.get(),
                           .process = getpid(),
                           .thread_scratch = thread_scratch,
                           .thread_scratch_bytes = ScratchFor(calls).threads / threads_,
                           .buffers = const_cast<void* const*>(buffers.data()),
                           .values = values.data(),
                           .seconds = seconds};
  absl::Status status;
  for (int64_t next = 0; next < count; ++next) {
    HoneFault fault;
    next += hone_execute(&frame, &table[next], count - next, &fault);
    if (next < count) status.Update(StatusOf(fault));
  }
  return status;
}

}  // namespace hone
