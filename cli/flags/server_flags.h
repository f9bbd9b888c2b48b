#pragma once

#include <string>

#include "cli/flags/command.h"
#include "server/client/client.h"

namespace hone {

// --server and the flags that say how to reach it.
struct ServerFlags {
  void AddTo(Command& command);
  bool given() const { return !address.empty(); }
  absl::StatusOr<Endpoint> Resolve() const;
  absl::StatusOr<FleetClient> Connect() const;

  std::string address;
  std::string token_file;
  std::string tls_ca;
  bool insecure = false;
};

}  // namespace hone
