#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "base/rpc/endpoint.h"

namespace hone {

struct AccessOptions {
  // The default: the server is on loopback, and admits only the user who runs it.
  bool IsOwnerOnly() const { return client_tokens.empty() && !insecure; }

  std::vector<std::string> client_tokens;
  std::vector<std::string> worker_tokens;
  std::string tls_certificate;  // PEM files
  std::string tls_key;
  bool insecure = false;  // allows any address without TLS, and anyone if there are no tokens
};

struct ServerOptions {
  Address listen;
  std::optional<Address> http;
  std::filesystem::path cache;  // models and libraries go beside it
  AccessOptions access;

  int64_t max_upload_bytes = int64_t{8} << 30;
  int64_t max_stored_bytes = int64_t{100} << 30;
  int64_t max_import_bytes = int64_t{16} << 30;
  int64_t max_jobs = 100;
  absl::Duration keep_jobs = absl::Hours(30 * 24);
  absl::Duration worker_timeout = absl::Seconds(15);
};

// Serves until `stop` turns true. The log's "listening" event gives the ports, for when 0 was
// asked.
absl::Status RunServer(const ServerOptions& options, const std::function<bool()>& stop);

}  // namespace hone
