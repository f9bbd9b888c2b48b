#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "base/sqlite/sqlite.h"
#include "server/leases/lease_queue.h"

namespace hone {

// Every device class that has ever connected, each with its queue, which lives as long as the
// registry. Classes are stored, so that a cached model needs no worker. Thread-safe.
class DeviceRegistry {
 public:
  DeviceRegistry(Database& database, LeaseOptions options)
      : database_(database), options_(std::move(options)) {}
  absl::Status Load();

  absl::StatusOr<v1::RegisterResponse> Register(const v1::RegisterRequest& request);
  // NotFound for an unknown worker, which tells it to register again.
  absl::StatusOr<LeaseQueue*> QueueOfWorker(const std::string& worker);
  // Null for an unknown class.
  LeaseQueue* QueueOfClass(const std::string& name);
  std::vector<LeaseQueue*> Queues();
  // Those with a worker that can take a lease.
  std::vector<std::string> OnlineClasses();

 private:
  absl::Status Save(const v1::Device& device);
  absl::StatusOr<LeaseQueue*> FindOrAdd(const v1::Device& device);

  Database& database_;
  const LeaseOptions options_;
  std::mutex mutex_;
  std::map<std::string, std::unique_ptr<LeaseQueue>> queues_;  // by class; guarded by mutex_
};

}  // namespace hone
