#pragma once

#include "compiler/kernel/target.h"
#include "hone/v1/trial.pb.h"

namespace hone {

// This machine as it runs code for the target, without a roofline. Times nothing.
v1::Device DescribeDevice(const Target& target, int threads);

// Takes about a tenth of a second. The host must be able to run the target.
v1::Roofline MeasureRoofline(const Target& target, int threads);

}  // namespace hone
