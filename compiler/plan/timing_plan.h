#pragma once

#include "absl/status/statusor.h"
#include "hone/v1/plan.pb.h"

namespace hone {

// Unrolls the variants of a plan with sizes, so that one run times them all: pass k over the model
// makes each call with its k-th variant, if it has one. Buffers shrink to what the points need. The
// outputs of the result are meaningless.
absl::StatusOr<v1::Plan> TimingPlan(const v1::Plan& plan);

// How often a request makes a call of a timing plan.
inline double ShareOf(const v1::Plan::Call& call) {
  return call.variants().empty() ? 1 : call.variants(0).share();
}

}  // namespace hone
