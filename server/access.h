#pragma once

#include <string_view>

#include "absl/status/status.h"
#include "server/server_options.h"

namespace hone {

// Refuses incomplete or weak secrets, and any address but loopback without TLS and tokens.
absl::Status CheckAccessOptions(const ServerOptions& options);

// Whether a caller with this "authorization" header may use a path: "/hone.v1.Fleet/GetJob", say.
// Health is open and leases need a worker token. Every other path, known or not, needs a client's.
absl::Status Authorize(const AccessOptions& access, std::string_view path,
                       std::string_view authorization);

}  // namespace hone
