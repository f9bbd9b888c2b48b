#pragma once

#include <vector>

#include "compiler/backend.h"
#include "tuner/measurer.h"

namespace hone {

// By task, the seconds of one call inside the whole model, with the default schedules. The measurer
// must have no other request.
absl::StatusOr<std::vector<double>> TimeDefaults(v1::Plan plan, const Backend& backend,
                                                 Measurer& measurer, absl::Duration duration);

}  // namespace hone
