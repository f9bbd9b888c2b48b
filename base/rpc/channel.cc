#include "base/rpc/channel.h"

#include <google/protobuf/stubs/logging.h>
#include <grpc/support/log.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/create_channel_posix.h>
#include <grpcpp/security/credentials.h>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/clock.h"
#include "base/log.h"
#include "base/rpc/loopback.h"
#include "base/status_macros.h"

namespace hone {
namespace {

// Statuses travel in headers, which are limited to 8 KiB and may triple in size when encoded.
constexpr size_t kMaxStatusBytes = 2000;

bool UsesTls(const Endpoint& endpoint) {
  return !endpoint.insecure && (!endpoint.tls_roots.empty() || !endpoint.address.IsLoopback());
}

// Without a certificate or token, only the port's owner shows that the server is the user's own.
bool ChecksServerUser(const Endpoint& endpoint) {
  return !endpoint.insecure && !UsesTls(endpoint) && endpoint.token.empty();
}

absl::Status FromRpcStatus(const grpc::Status& status, const Endpoint& endpoint) {
  if (status.ok()) return absl::OkStatus();
  const auto code = static_cast<absl::StatusCode>(status.error_code());
  const std::string where = endpoint.address.ToString() + ": ";
  switch (code) {
    // Hone's clients never cancel a call, so Cancelled means that the server is shutting down.
    case absl::StatusCode::kCancelled:
    case absl::StatusCode::kUnavailable:
      return absl::UnavailableError(
          absl::StrCat(where, "cannot reach the server: ", status.error_message(),
                       "\ncheck that it runs, and that it ",
                       UsesTls(endpoint) ? "uses TLS with a certificate that --tls-ca trusts"
                                         : "does not use TLS (or give --tls-ca)"));
    case absl::StatusCode::kDeadlineExceeded:
      return absl::DeadlineExceededError(where + "the server did not answer in time");
    case absl::StatusCode::kUnauthenticated:
    case absl::StatusCode::kPermissionDenied:
      if (absl::StrContains(status.error_message(), "\n")) {  // It has its own advice line.
        return {code, where + status.error_message()};
      }
      return {code, absl::StrCat(where, status.error_message(),
                                 "\ngive the right token in --token-file or HONE_TOKEN")};
    default:
      return {code, status.error_message()};
  }
}

}  // namespace

void SetUpRpc(bool keep_logs) {
  // Debian's Abseil has this debugging aid on, which puts one lock around all of gRPC's.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  google::protobuf::SetLogHandler(nullptr);  // its complaints come back as statuses too
  if (!keep_logs) return gpr_set_log_function([](gpr_log_func_args*) {});
  gpr_set_log_function([](gpr_log_func_args* entry) {
    // Lower levels are for tracing, which would show the tokens.
    if (entry->severity == GPR_LOG_SEVERITY_ERROR)
      LogWarning("grpc", {{"message", entry->message}});
  });
}

absl::StatusOr<Connection::Channel> Connection::Open() {
  const std::lock_guard lock(mutex_);
  if (!must_connect_) return channel_;
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(kMaxMessageBytes);
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 200);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 5000);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 30000);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_SERVICE_CONFIG_DISABLE_RESOLUTION, 1);
  if (endpoint_.address.IsLoopback()) arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  const std::string address = endpoint_.address.ToString();
  if (ChecksServerUser(endpoint_)) {
    // Use only the socket whose owner was checked. If gRPC reconnected by itself, it could reach
    // another user's server.
    const absl::StatusOr<int> socket = ConnectToTrustedServer(endpoint_.address);
    if (!socket.ok()) {
      return absl::Status(socket.status().code(),
                          absl::StrCat(address, ": ", socket.status().message()));
    }
    channel_ = grpc::CreateCustomInsecureChannelFromFd(address, *socket, arguments);
  } else {
    const auto credentials = UsesTls(endpoint_)
                                 ? grpc::SslCredentials({.pem_root_certs = endpoint_.tls_roots})
                                 : grpc::InsecureChannelCredentials();
    // With the scheme, a host named "unix" is still a host.
    channel_ = grpc::CreateCustomChannel("dns:///" + address, credentials, arguments);
  }
  must_connect_ = false;
  return channel_;
}

absl::Status Connection::Call(
    absl::Duration limit,
    const std::function<grpc::Status(const Channel&, grpc::ClientContext*)>& call) {
  HONE_ASSIGN_OR_RETURN(const Channel channel, Open());
  grpc::ClientContext context;
  if (!endpoint_.token.empty()) context.AddMetadata("authorization", "Bearer " + endpoint_.token);
  context.set_deadline(absl::ToChronoTime(absl::Now() + limit));
  const absl::Status status = FromRpcStatus(call(channel, &context), endpoint_);
  if (IsOutage(status) && ChecksServerUser(endpoint_)) {
    const std::lock_guard lock(mutex_);
    must_connect_ |= channel == channel_;
  }
  return status;
}

grpc::Status ToRpcStatus(const absl::Status& status) {
  if (status.ok()) return grpc::Status::OK;
  return {static_cast<grpc::StatusCode>(status.code()),
          ValidUtf8(std::string(status.message().substr(0, kMaxStatusBytes)))};
}

}  // namespace hone
