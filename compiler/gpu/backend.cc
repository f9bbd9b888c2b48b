#include "compiler/gpu/backend.h"

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "compiler/gpu/emit/emit.h"
#include "compiler/gpu/lower/lower.h"
#include "compiler/gpu/space/space.h"
#include "llvm/Config/llvm-config.h"

namespace hone::gpu {
namespace {

// Raise it with any change to the generated code, since cached timings belong to one revision.
constexpr int kCodegenRevision = 1;

class Gpu : public Backend {
 public:
  explicit Gpu(const Target& target) : target_(target) {}

  absl::StatusOr<std::unique_ptr<Backend>> ForClass(const v1::DeviceClass& other) const override {
    HONE_ASSIGN_OR_RETURN(const Target target, TargetOf(other));
    if (target.api != target_.api)
      return absl::InvalidArgumentError(other.name() + " is another kind of GPU");
    return MakeBackend(target);
  }

  std::string codegen_version() const override { return CodegenVersion(target_.api); }
  FeatureSet feature_set() const override { return {.version = kFeatureVersion}; }

  std::unique_ptr<Space> SpaceOf(const Subgraph& subgraph) const override {
    return gpu::SpaceOf(subgraph, target_);
  }

  absl::StatusOr<std::string> Canonical(const std::string& schedule) const override {
    HONE_ASSIGN_OR_RETURN(const Schedule parsed, ParseSchedule(schedule));
    return ToText(parsed);
  }

  // The roofline's peak is that of float32, which tensor cores exceed this many times at most.
  double RooflineSeconds(const Workload& work, const v1::Roofline& roofline,
                         int64_t model_weight_bytes) const override {
    constexpr double kOfTensorCores = 16;
    const auto seconds = [](double amount, double rate) { return rate > 0 ? amount / rate : 0; };
    const double on_tensor_cores = target_.is_cuda() ? work.half_weight_share : 0;
    return std::max(seconds(work.flops * (1 - on_tensor_cores * (1 - 1 / kOfTensorCores)),
                            roofline.flops_per_second()),
                    seconds(model_weight_bytes > target_.cache_bytes ? work.constant_bytes : 0,
                            roofline.memory_bytes_per_second()));
  }

  absl::StatusOr<CompiledKernel> Compile(const Subgraph& subgraph, const std::string& schedule,
                                         std::string_view name, const IrDump& dump) const override {
    if (dump) dump("subgraph", ToText(subgraph) + "\n" + schedule + "\n");
    HONE_ASSIGN_OR_RETURN(const Schedule parsed, ParseSchedule(schedule));
    HONE_ASSIGN_OR_RETURN(LoopKernel loops, Lower(subgraph, parsed, target_));
    if (dump) dump("loops", ToText(loops));
    CompiledKernel kernel{.prepared = loops.prepared,
                          .reads_operand = loops.reads_operand,
                          .shared_scratch_bytes = loops.shared_scratch_bytes};
    std::vector<std::string> symbols;
    for (const LoopStep& step : loops.steps) {
      symbols.push_back(absl::StrCat(std::string(name), "_", symbols.size()));
      kernel.steps.push_back({symbols.back(), step.work_items, step.threads, step.shared_bytes});
    }
    kernel.object =
        target_.is_cuda() ? EmitPtx(loops, symbols, target_, dump) : EmitOpenCl(loops, symbols);
    if (dump) dump(target_.is_cuda() ? "ptx" : "opencl", kernel.object);
    return kernel;
  }

 private:
  Target target_;
};

}  // namespace

std::string CodegenVersion(Api api) {
  return api == Api::kCuda ? absl::StrCat("cuda", kCodegenRevision, "-llvm", LLVM_VERSION_MAJOR)
                           : absl::StrCat("opencl", kCodegenRevision);
}

std::unique_ptr<Backend> MakeBackend(const Target& target) { return std::make_unique<Gpu>(target); }

}  // namespace hone::gpu
