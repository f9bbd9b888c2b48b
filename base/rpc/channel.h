// Includes gRPC, which is slow to compile: keep it out of other headers.
#pragma once

#include <grpcpp/channel.h>
#include <grpcpp/client_context.h>

#include <memory>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "base/rpc/endpoint.h"

namespace hone {

// Large enough for the plan of any model that can be imported.
inline constexpr int kMaxMessageBytes = 64 << 20;

// Call it before using gRPC. What that has to say goes to the structured log, or nowhere.
void SetUpRpc(bool keep_logs);

// Connects on first use, and again with backoff whenever the connection is lost.
std::shared_ptr<grpc::Channel> OpenChannel(const Endpoint& endpoint);

// For one call, with the endpoint's token.
std::unique_ptr<grpc::ClientContext> NewCall(const Endpoint& endpoint,
                                             absl::Duration limit = absl::InfiniteDuration());

grpc::Status ToRpcStatus(const absl::Status& status);
// Says which server could not be reached, or refused the token, and what to do.
absl::Status FromRpcStatus(const grpc::Status& status, const Endpoint& endpoint);

// Whether the call may succeed when the server is back.
inline bool IsOutage(const absl::Status& status) {
  return absl::IsUnavailable(status) || absl::IsDeadlineExceeded(status);
}

}  // namespace hone
