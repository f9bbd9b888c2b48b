#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <future>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "hone/v1/fleet.pb.h"
#include "hone/v1/leases.pb.h"
#include "server/leases/worker_record.h"

namespace hone {

// Never steps back, unlike the time of day.
absl::Time SteadyNow();

struct LeaseOptions {
  absl::Duration worker_timeout = absl::Seconds(15);  // of silence, after which its lease moves on
  std::function<absl::Time()> now = SteadyNow;
};

// The workers of one device class and the requests that wait for them. Each request is leased until
// one result for it has been delivered. Thread-safe.
class LeaseQueue {
 public:
  // One job's requests.
  struct Tenant;

  // Its worker waits until `stored` is set.
  struct Delivery {
    v1::MeasureResult result;
    std::promise<bool> stored;
  };

  struct Counters {
    int64_t leases = 0;
    int64_t retries = 0;
    int64_t trials = 0;
    double busy_seconds = 0;
  };

  LeaseQueue(v1::Device device, LeaseOptions options);
  ~LeaseQueue();
  const v1::DeviceClass& device_class() const { return device_.device_class(); }
  // With the highest peak rates of any of its workers, since a slow worker's roofline would end
  // searches too early.
  v1::Device BestDevice();

  // For workers, as in leases.proto.
  void Register(const std::string& id, const v1::RegisterRequest& request);
  absl::StatusOr<v1::Lease> Take(const std::string& id, absl::Duration patience);
  absl::StatusOr<bool> Heartbeat(const v1::HeartbeatRequest& request);
  // Whether the result was stored, once its job has said so.
  absl::StatusOr<std::future<bool>> Complete(const v1::CompleteLeaseRequest& request);
  // Requeues the worker's lease, without counting a failed attempt.
  void Release(const std::string& id);
  void Leave(const std::string& id);
  void DropSilentWorkers();

  // For jobs, as in Measurer. A tenant lives from Join to Quit.
  Tenant& Join(int priority);
  void Quit(Tenant& tenant);
  int Capacity(Tenant& tenant);
  void Submit(Tenant& tenant, v1::MeasureRequest request);
  absl::StatusOr<std::optional<Delivery>> Next(Tenant& tenant, absl::Duration patience);
  void CancelAll(Tenant& tenant);
  absl::Duration Elapsed(Tenant& tenant);

  // Why no request can be leased; empty if one can.
  std::string WaitingFor();
  int IdleWorkers();
  v1::ListDevicesResponse::Class Describe();
  Counters counters();

 private:
  struct Work;
  struct Worker;
  struct LostWorker {
    WorkerRecord record;
    absl::Time lost_at;
  };

  // Also brings the tenants' clocks up to date, which must precede any change.
  std::unique_lock<std::mutex> Lock();
  void AdvanceClocks();

  // These need the lock.
  absl::StatusOr<Worker*> Find(const std::string& id);
  bool IsUsable(const Worker& worker) const;
  bool HasFreshWorker(const Work& work) const;
  bool Lease(const std::string& id, Worker& worker);
  std::unique_ptr<Work> EndLease(Worker& worker);
  void Requeue(std::unique_ptr<Work> work);
  void Retry(const std::string& id, std::unique_ptr<Work> work, const std::string& cause);
  void Blame(const std::string& id, const std::string& cause);
  std::future<bool> Judge(const std::string& id, std::unique_ptr<Work> work,
                          const v1::MeasureResult& result);
  void Cancel(Tenant& tenant);

  const v1::Device device_;
  const LeaseOptions options_;

  std::mutex mutex_;  // guards all below
  std::condition_variable work_queued_;
  // Quarantined workers wait here, or they would swallow notifications meant for usable ones.
  std::condition_variable quarantine_;
  std::map<std::string, std::unique_ptr<Worker>> workers_;
  std::map<std::string, LostWorker> lost_;  // in case they return
  v1::Roofline roofline_;
  std::list<std::unique_ptr<Tenant>> tenants_;
  absl::Time now_;
  int64_t last_lease_;
  double virtual_time_ = 0;
  double mean_lease_seconds_ = 1;
  Counters counters_;
};

}  // namespace hone
