// TCP between processes of this machine, where the kernel knows the user at each end.
#pragma once

#include <sys/types.h>

#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "base/rpc/endpoint.h"

namespace hone {

// The user who holds the other end of a connection, if a process of this network namespace does.
// Both hosts are numeric.
std::optional<uid_t> PeerUser(const Address& local, const Address& peer);
std::optional<uid_t> PeerUser(int socket);

// A connection to a server of this user's or root's, on which nothing has been sent. The caller
// closes it. PermissionDenied for anyone else's, and Unavailable if there is none.
absl::StatusOr<int> ConnectToTrustedServer(const Address& address);

// Non-blocking sockets, two for "localhost". The caller closes them. Sets the port if it is 0.
absl::StatusOr<std::vector<int>> ListenOnLoopback(Address& address);

}  // namespace hone
