#include "worker/remote/remote_worker.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <random>
#include <thread>

#include "absl/cleanup/cleanup.h"
#include "absl/time/clock.h"
#include "base/log.h"
#include "base/rpc/channel.h"
#include "base/rpc/new_trials.h"
#include "base/status_macros.h"
#include "hone/v1/leases.grpc.pb.h"

namespace hone {
namespace {

using Stub = v1::Leases::Stub;

constexpr absl::Duration kCallLimit = absl::Seconds(10);
constexpr absl::Duration kCompleteLimit = absl::Minutes(2);
constexpr int kCompleteAttempts = 5;
constexpr absl::Duration kFirstBackoff = absl::Milliseconds(100);
constexpr absl::Duration kLongestBackoff = absl::Seconds(5);

bool IsRefusal(const absl::Status& status) {
  return absl::IsUnauthenticated(status) || absl::IsPermissionDenied(status) ||
         absl::IsFailedPrecondition(status) || absl::IsInvalidArgument(status) ||
         absl::IsUnimplemented(status);
}

class RemoteWorker {
 public:
  explicit RemoteWorker(const RemoteWorkerOptions& options)
      : options_(options), connection_(options.server) {
    registration_.set_instance(RandomId());
    registration_.set_name(ValidUtf8(options.name));
    *registration_.mutable_device() = options.device;
  }

  absl::Status Serve() {
    while (!IsDone()) {
      absl::Status status = ServeSession();
      if (status.ok() || IsRefusal(status)) return status;
      if (backoff_ == kFirstBackoff) LogWarning("disconnected", {{"cause", MessageOf(status)}});
      BackOff();
    }
    return absl::OkStatus();
  }

 private:
  template <typename Request, typename Response>
  absl::StatusOr<Response> Call(grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&,
                                                             Response*),
                                const Request& request, absl::Duration limit = kCallLimit) {
    Response response;
    HONE_RETURN_IF_ERROR(
        connection_.Call(limit, [&](const auto& channel, grpc::ClientContext* context) {
          return (Stub(channel).*method)(context, request, &response);
        }));
    return response;
  }

  bool IsDone() const {
    return options_.draining() || absl::Now() - last_work_ > options_.max_idle;
  }

  // With jitter, so that a fleet does not return to a restarted server all at once.
  void BackOff() {
    const absl::Time end =
        absl::Now() + backoff_ * std::uniform_real_distribution(0.5, 1.0)(random_);
    while (absl::Now() < end && !IsDone()) absl::SleepFor(kFirstBackoff / 2);
    backoff_ = std::min(2 * backoff_, kLongestBackoff);
  }

  // From one registration until the worker has drained or lost the server.
  absl::Status ServeSession() {
    HONE_ASSIGN_OR_RETURN(const v1::RegisterResponse session, Call(&Stub::Register, registration_));
    LogInfo("registered", {{"server", options_.server.address.ToString()},
                           {"class", options_.device.device_class().name()}});
    std::promise<void> ended;
    const std::jthread heart([&, end = ended.get_future()] { SendHeartbeats(session, end); });
    const absl::Cleanup stop_heart = [&] { ended.set_value(); };

    v1::TakeLeaseRequest request;
    request.set_worker(session.worker());
    while (!IsDone()) {
      HONE_ASSIGN_OR_RETURN(const v1::Lease lease, Call(&Stub::TakeLease, request));
      backoff_ = kFirstBackoff;
      if (lease.id() != 0 && !options_.draining()) {
        HONE_RETURN_IF_ERROR(Work(session.worker(), lease));
      }
    }
    v1::LeaveRequest leave;
    leave.set_worker(session.worker());
    Call(&Stub::Leave, leave).IgnoreError();  // the server notices in any case
    LogInfo("drained");
    return absl::OkStatus();
  }

  void SendHeartbeats(const v1::RegisterResponse& session, const std::future<void>& end) {
    v1::HeartbeatRequest request;
    request.set_worker(session.worker());
    const std::chrono::duration<double> period(session.heartbeat_seconds());
    while (end.wait_for(period) == std::future_status::timeout) {
      request.set_lease(lease_);
      request.set_draining(options_.draining());
      const absl::StatusOr<v1::HeartbeatResponse> response = Call(&Stub::Heartbeat, request);
      if (response.ok() ? !response->lease_wanted() : absl::IsNotFound(response.status())) {
        unwanted_lease_ = request.lease();
      }
    }
  }

  absl::Status Work(const std::string& worker, const v1::Lease& lease) {
    lease_ = lease.id();
    const absl::Cleanup release = [&] {
      lease_ = 0;
      last_work_ = absl::Now();
    };
    const auto unwanted = [&] { return unwanted_lease_ == lease.id(); };
    absl::StatusOr<v1::MeasureResult> result = options_.measure(lease.request(), unwanted);
    if (unwanted()) return absl::OkStatus();

    v1::CompleteLeaseRequest request;
    request.set_worker(worker);
    request.set_lease(lease.id());
    if (result.ok()) {
      *request.mutable_result() = *std::move(result);
    } else {
      request.set_error(MessageOf(result.status()));
      LogWarning("lease_failed", {{"cause", request.error()}});
    }
    for (int attempt = 1;; ++attempt, BackOff()) {
      const auto response = Call(&Stub::CompleteLease, request, kCompleteLimit);
      if (response.ok()) {
        LogInfo(
            response->stored() ? "result_stored" : "result_not_stored",
            {{"lease", lease.id()}, {"trials", CountNewTrials(lease.request(), request.result())}});
      }
      if (!IsOutage(response.status()) || attempt == kCompleteAttempts) return response.status();
    }
  }

  const RemoteWorkerOptions& options_;
  Connection connection_;
  v1::RegisterRequest registration_;
  std::minstd_rand random_{std::random_device()()};
  absl::Duration backoff_ = kFirstBackoff;
  absl::Time last_work_ = absl::Now();
  // Shared with the thread that sends heartbeats.
  std::atomic<int64_t> lease_ = 0;
  std::atomic<int64_t> unwanted_lease_ = 0;
};

}  // namespace

absl::Status ServeLeases(const RemoteWorkerOptions& options) {
  SetUpRpc(/*keep_logs=*/true);
  return RemoteWorker(options).Serve();
}

}  // namespace hone
