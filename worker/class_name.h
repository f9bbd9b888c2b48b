#pragma once

#include <string>

#include "hone/v1/trial.pb.h"

namespace hone {

// From the class's maker and target, with a short hash of all else that sets it apart.
std::string ClassName(const v1::DeviceClass& kind, const std::string& identity,
                      const std::string& suffix);

}  // namespace hone
