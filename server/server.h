#pragma once

#include <functional>

#include "absl/status/status.h"
#include "server/server_options.h"

namespace hone {

// Serves until `stop` turns true. The log's "listening" event gives the ports, for when 0 was
// asked.
absl::Status RunServer(const ServerOptions& options, const std::function<bool()>& stop);

}  // namespace hone
