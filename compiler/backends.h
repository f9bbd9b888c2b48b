#pragma once

#include "compiler/backend.h"

namespace hone {

// The back end that the class's target names, on any machine. InvalidArgument if the class, which
// may come from a file or a worker, is malformed.
absl::StatusOr<std::unique_ptr<Backend>> BackendFor(const v1::DeviceClass& device_class);

// Whether it is short, and safe as a folder's name.
bool IsClassName(const std::string& name);

// The codegen_version of each back end.
std::vector<std::string> CodegenVersions();

}  // namespace hone
