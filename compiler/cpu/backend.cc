#include "compiler/cpu/backend.h"

#include <algorithm>

#include "base/status_macros.h"
#include "compiler/cpu/cost/features.h"
#include "compiler/cpu/emit/compile_kernel.h"
#include "compiler/cpu/space/space.h"
#include "compiler/cpu/targets.h"

namespace hone {
namespace {

class CpuSpace : public Space {
 public:
  CpuSpace(const Subgraph& subgraph, const Target& target, int threads)
      : space_(subgraph, target, threads),
        workload_(WorkloadOf(subgraph)),
        target_(target),
        threads_(threads) {}

  std::vector<std::string> Seeds() const override {
    std::vector<std::string> seeds;
    for (const Schedule& seed : space_.Seeds()) seeds.push_back(ToText(seed));
    return seeds;
  }

  std::string Sample(std::mt19937_64& random) const override {
    return ToText(space_.Sample(random));
  }

  std::string Neighbour(const std::string& schedule, Reach reach,
                        std::mt19937_64& random) const override {
    const Schedule parsed = ParseSchedule(schedule).value();
    return ToText(space_.Mutate(parsed, random, /*may_move=*/reach == Reach::kAnyChange));
  }

  std::optional<std::string> Adapt(const std::string& foreign) const override {
    const absl::StatusOr<Schedule> parsed = ParseSchedule(foreign);
    const std::optional<Schedule> adapted = parsed.ok() ? space_.Adapt(*parsed) : std::nullopt;
    return adapted ? std::optional(ToText(*adapted)) : std::nullopt;
  }

  absl::StatusOr<Features> FeaturesOf(const std::string& schedule) const override {
    HONE_ASSIGN_OR_RETURN(const Schedule parsed, ParseSchedule(schedule));
    HONE_RETURN_IF_ERROR(space_.Validate(parsed));
    return CpuFeatures({parsed, space_.EstimateOf(parsed), workload_, target_, threads_});
  }

 private:
  ScheduleSpace space_;
  Workload workload_;
  Target target_;
  int threads_;
};

class Cpu : public Backend {
 public:
  Cpu(Target target, int threads) : target_(std::move(target)), threads_(threads) {}

  absl::StatusOr<std::unique_ptr<Backend>> ForClass(const v1::DeviceClass& other) const override {
    HONE_ASSIGN_OR_RETURN(Target target, TargetOf(other));
    return CpuBackend(std::move(target), other.threads());
  }

  std::string codegen_version() const override { return CodegenVersion(); }
  FeatureSet feature_set() const override { return CpuFeatureSet(target_); }

  std::unique_ptr<Space> SpaceOf(const Subgraph& subgraph) const override {
    return std::make_unique<CpuSpace>(subgraph, target_, threads_);
  }

  absl::StatusOr<std::string> Canonical(const std::string& schedule) const override {
    HONE_ASSIGN_OR_RETURN(const Schedule parsed, ParseSchedule(schedule));
    return ToText(parsed);
  }

  double RooflineSeconds(const Workload& work, const v1::Roofline& roofline,
                         int64_t model_weight_bytes) const override {
    const auto seconds = [](double amount, double rate) { return rate > 0 ? amount / rate : 0; };
    const bool from_memory = model_weight_bytes > target_.l3_bytes;
    const auto saved = [&](double share, DType left, DType right) {
      return share * (1 - 1 / PeakOverFloat32(target_.dots, left, right));
    };
    const double flops =
        work.flops * (1 - saved(work.byte_share, DType::kUint8, DType::kInt8) -
                      saved(work.bfloat16_share, DType::kBfloat16, DType::kBfloat16));
    return std::max(
        {seconds(flops, roofline.flops_per_second()),
         seconds(from_memory ? work.constant_bytes : 0, roofline.memory_bytes_per_second()),
         seconds(work.constant_bytes + work.activation_bytes, roofline.cache_bytes_per_second())});
  }

  absl::StatusOr<CompiledKernel> Compile(const Subgraph& subgraph, const std::string& schedule,
                                         std::string_view name, const IrDump& dump) const override {
    HONE_ASSIGN_OR_RETURN(const Schedule parsed, ParseSchedule(schedule));
    return CompileKernel(subgraph, parsed, target_, name, dump);
  }

  std::optional<std::string> FallbackFor(const Subgraph& subgraph,
                                         const std::string& schedule) const override {
    if (!Mixes(ParseSchedule(schedule).value_or(Schedule()).algorithm)) return std::nullopt;
    return ToText(ScheduleSpace(subgraph, target_, threads_).DirectDefault());
  }

 private:
  Target target_;
  int threads_;
};

}  // namespace

std::unique_ptr<Backend> CpuBackend(Target target, int threads) {
  return std::make_unique<Cpu>(std::move(target), threads);
}

absl::StatusOr<Target> TargetOf(const v1::DeviceClass& device_class) {
  const auto is_size = [](int64_t bytes) { return bytes >= 1024 && bytes <= int64_t{1} << 40; };
  if (device_class.target() == "host" || device_class.threads() < 1 ||
      device_class.threads() > 1024 || !is_size(device_class.l1_bytes()) ||
      !is_size(device_class.l2_bytes()) || !is_size(device_class.l3_bytes())) {
    return absl::InvalidArgumentError("the device class " + device_class.name() +
                                      " needs a named target, a thread count and cache sizes");
  }
  HONE_ASSIGN_OR_RETURN(Target target, ResolveTarget(device_class.target()));
  target.l1_bytes = device_class.l1_bytes();
  target.l2_bytes = device_class.l2_bytes();
  target.l3_bytes = device_class.l3_bytes();
  return target;
}

}  // namespace hone
