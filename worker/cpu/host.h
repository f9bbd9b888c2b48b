#pragma once

#include <string>
#include <vector>

#include "base/cpus.h"
#include "compiler/cpu/target.h"
#include "hone/v1/trial.pb.h"

namespace hone {

// The maker's name for these CPUs. Where the machine has cores of several kinds, it also tells
// which kinds these are, and for a mixture how many cores of each. `cpus` are in rising order.
std::string CpuName(const CpuTopology& topology, const std::vector<int>& cpus);

// This machine as it runs code for the target, without a roofline. Times nothing.
v1::Device DescribeDevice(const Target& target, int threads);

// Takes about a tenth of a second. The host must be able to run the target.
v1::Roofline MeasureRoofline(const Target& target, int threads);

}  // namespace hone
