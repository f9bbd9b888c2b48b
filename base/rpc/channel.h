// Includes gRPC, which is slow to compile: keep it out of other headers.
#pragma once

#include <grpcpp/channel.h>
#include <grpcpp/client_context.h>

#include <functional>
#include <memory>
#include <mutex>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/rpc/endpoint.h"

namespace hone {

// Large enough for the plan of any model that can be imported.
inline constexpr int kMaxMessageBytes = 64 << 20;

// Call it before using gRPC. What that has to say goes to the structured log, or nowhere.
void SetUpRpc(bool keep_logs);

// A client's way to its server. It connects on first use, and again after a loss. Thread-safe.
class Connection {
 public:
  using Channel = std::shared_ptr<grpc::Channel>;

  explicit Connection(Endpoint endpoint) : endpoint_(std::move(endpoint)) {}

  // Makes one call, with the endpoint's token. An error says which server could not be reached, or
  // refused, and what to do.
  absl::Status Call(absl::Duration limit,
                    const std::function<grpc::Status(const Channel&, grpc::ClientContext*)>& call);

 private:
  absl::StatusOr<Channel> Open();

  const Endpoint endpoint_;
  std::mutex mutex_;  // for the two below
  Channel channel_;
  bool must_connect_ = true;
};

grpc::Status ToRpcStatus(const absl::Status& status);

// Whether the call may succeed when the server is back.
inline bool IsOutage(const absl::Status& status) {
  return absl::IsUnavailable(status) || absl::IsDeadlineExceeded(status);
}

}  // namespace hone
