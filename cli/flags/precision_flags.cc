#include "cli/flags/precision_flags.h"

#include "absl/strings/str_cat.h"
#include "base/parallel.h"
#include "base/status_macros.h"
#include "cli/interrupt.h"
#include "cli/samples.h"
#include "cli/terminal/output.h"
#include "compiler/backends.h"
#include "compiler/precision_name.h"
#include "compiler/usable_cores.h"
#include "tuner/tune.h"

namespace hone {
namespace {

constexpr double kShareOfBudget = 0.3;  // for running the samples

// In cycles, added up over the devices.
absl::StatusOr<std::vector<double>> Predict(const v1::Plan& plan,
                                            std::span<const v1::DeviceClass> classes) {
  std::vector<double> cycles(plan.tasks_size());
  for (const v1::DeviceClass& device_class : classes) {
    HONE_ASSIGN_OR_RETURN(const auto backend, BackendFor(device_class));
    HONE_RETURN_IF_ERROR(
        ParallelFor(plan.tasks_size(), UsableCores(), [&](int64_t i) -> absl::Status {
          HONE_ASSIGN_OR_RETURN(const Subgraph subgraph,
                                ParseSubgraph(plan.tasks(static_cast<int>(i)).subgraph()));
          const std::unique_ptr<Space> space = backend->SpaceOf(subgraph);
          HONE_ASSIGN_OR_RETURN(const Features features, space->FeaturesOf(space->Seeds().front()));
          cycles[i] += std::exp(features.prior);
          return absl::OkStatus();
        }));
  }
  return cycles;
}

bool HasBfloat16Dots(const Backend& backend) {
  v1::Roofline roofline;
  roofline.set_flops_per_second(1);
  return backend.RooflineSeconds({.flops = 1, .bfloat16_share = 1}, roofline, 0) < 1;
}

}  // namespace

void PrecisionFlags::AddTo(Command& command) {
  const auto set_precision = [this](const std::string& text) {
    precision = PrecisionNamed(text);
    return precision
               ? absl::OkStatus()
               : absl::InvalidArgumentError(absl::StrCat(
                     "expected fp32, bf16, fp16, int8 or int4, not \"", Printable(text), "\""));
  };
  command.arguments.insert(
      command.arguments.end(),
      {{"--precision", "P",
        "The lowest to use where it is faster: fp32 (default), bf16, fp16, int8 or int4",
        set_precision},
       PositiveNumber("--max-error",
                      "With --samples: pick the fastest precisions within this relative L2 error",
                      max_error)});
}

v1::Precision PrecisionFlags::Lowest() const {
  return precision.value_or(max_error > 0 ? v1::PRECISION_INT4 : v1::PRECISION_FP32);
}

absl::Status PrecisionFlags::Check(const std::string& samples) const {
  if (max_error == 0 || !lowers()) return absl::OkStatus();
  HONE_ASSIGN_OR_RETURN(const std::vector<std::string> files, SampleFiles(samples));
  if (files.size() >= 2) return absl::OkStatus();
  return absl::InvalidArgumentError(
      "--max-error needs at least two real requests, one to calibrate on and one to check\n"
      "give --samples a folder of .npz files; a few dozen are best");
}

absl::Status PrecisionFlags::CheckAgreement(const v1::PrecisionMix& mix,
                                            const std::string& file) const {
  if ((!precision || precision == mix.lowest()) &&
      (max_error == 0 || (mix.has_max_error() && mix.max_error() == max_error))) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(
      absl::StrCat(file, ": these schedules are for --precision ", PrecisionName(mix.lowest()),
                   mix.has_max_error() ? absl::StrCat(" --max-error ", mix.max_error()) : "",
                   "\nleave those flags out, or tune again with the ones that you want"));
}

absl::StatusOr<MixRequest> PrecisionFlags::Request(const std::string& samples,
                                                   std::span<const v1::DeviceClass> classes,
                                                   std::optional<absl::Duration> budget) const {
  MixRequest request{
      .lowest = Lowest(),
      .seconds = kShareOfBudget * absl::ToDoubleSeconds(budget.value_or(kDefaultBudget)),
      .interrupted = Interrupted};
  if (max_error > 0) request.max_error = max_error;
  HONE_ASSIGN_OR_RETURN(const std::vector<std::string> files, SampleFiles(samples));
  for (const std::string& file : files) {
    HONE_ASSIGN_OR_RETURN(auto arrays, ReadSample(file));
    request.samples.push_back({file, std::move(arrays)});
  }
  for (const v1::DeviceClass& device_class : classes) {
    HONE_ASSIGN_OR_RETURN(const auto backend, BackendFor(device_class));
    request.has_bfloat16_dots = request.has_bfloat16_dots || HasBfloat16Dots(*backend);
    request.has_tensor_cores =
        request.has_tensor_cores || device_class.target().starts_with("cuda");
  }
  request.timers.predict = [all = std::vector(classes.begin(), classes.end())](
                               const v1::Plan& plan, const v1::PrecisionMix&) {
    return Predict(plan, all);
  };
  return request;
}

}  // namespace hone
