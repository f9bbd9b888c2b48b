#pragma once

#include "absl/status/statusor.h"
#include "hone/v1/plan.pb.h"

namespace hone {

// A plan to time a model by, whose results mean nothing. It goes through the model as often as it
// takes to make each call with each of its variants, and has buffers only as large as their points
// need. Each of its calls has one variant, which says what share of requests make it.
absl::StatusOr<v1::Plan> TimingPlan(const v1::Plan& plan);

// The share of requests that make a call of a timing plan.
inline double ShareOf(const v1::Plan::Call& call) {
  return call.variants().empty() ? 1 : call.variants(0).share();
}

}  // namespace hone
