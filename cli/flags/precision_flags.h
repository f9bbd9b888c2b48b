#pragma once

#include <optional>
#include <string>

#include "cli/flags/command.h"
#include "compiler/calibrate/choose_mix.h"
#include "hone/v1/trial.pb.h"

namespace hone {

struct PrecisionFlags {
  void AddTo(Command& command);
  // Whether they allow anything but the file's own arithmetic.
  bool lowers() const { return Lowest() != v1::PRECISION_FP32; }
  v1::Precision Lowest() const;
  // Refuses a bound that the samples are too few to check.
  absl::Status Check(const std::string& samples) const;
  // Refuses a recorded mix that they do not allow, or that lacks what they ask for.
  absl::Status CheckAgreement(const v1::PrecisionMix& mix, const std::string& file) const;

  // With gains as the machine model predicts them for these devices, until a timer is added.
  absl::StatusOr<MixRequest> Request(const std::string& samples,
                                     std::span<const v1::DeviceClass> classes,
                                     std::optional<absl::Duration> budget) const;

  std::optional<v1::Precision> precision;
  double max_error = 0;  // 0 if it is not given
};

}  // namespace hone
