#pragma once

#include "absl/status/statusor.h"
#include "compiler/cpu/target.h"
#include "hone/v1/trial.pb.h"

namespace hone {

// Whether it is short, and safe as a folder's name.
bool IsClassName(const std::string& name);

// The target that a class's code is built for, on any machine. InvalidArgument if the class, which
// may come from a file or a worker, is malformed.
absl::StatusOr<Target> TargetOf(const v1::DeviceClass& device_class);

}  // namespace hone
