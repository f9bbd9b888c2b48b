#pragma once

#include "worker/device.h"

namespace hone::gpu {

// The rates of a map that only multiplies and adds, and of one that only copies.
v1::Roofline MeasureByKernels(Device& device);

}  // namespace hone::gpu
