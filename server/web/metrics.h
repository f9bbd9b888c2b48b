#pragma once

#include <string>

#include "server/fleet.h"

namespace hone {

// In Prometheus's text format.
std::string MetricsOf(Fleet& fleet);

}  // namespace hone
