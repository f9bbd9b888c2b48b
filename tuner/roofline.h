#pragma once

#include <algorithm>

#include "compiler/ir/subgraph.h"
#include "hone/v1/trial.pb.h"

namespace hone {

// The least time for this work inside a model with so many bytes of weights; 0 without a roofline.
inline double RooflineSeconds(const Workload& work, const v1::Device& device,
                              int64_t model_weight_bytes) {
  const auto seconds = [](double amount, double rate) { return rate > 0 ? amount / rate : 0; };
  const v1::Roofline& roofline = device.roofline();
  const bool from_memory = model_weight_bytes > device.device_class().l3_bytes();
  return std::max(
      {seconds(work.flops, roofline.flops_per_second()),
       seconds(from_memory ? work.constant_bytes : 0, roofline.memory_bytes_per_second()),
       seconds(work.constant_bytes + work.activation_bytes, roofline.cache_bytes_per_second())});
}

}  // namespace hone
