#include "server/leases/device_registry.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "base/log.h"
#include "base/status_macros.h"
#include "compiler/backends.h"

namespace hone {
namespace {

constexpr size_t kMaxNameBytes = 200;
constexpr size_t kMaxClasses = 1000;
constexpr absl::Duration kLongestHeartbeat = absl::Seconds(1);

absl::Status Validate(const v1::RegisterRequest& request) {
  const v1::Device& device = request.device();
  HONE_ASSIGN_OR_RETURN(const auto backend, BackendFor(device.device_class()));
  if (device.codegen_version() != backend->codegen_version()) {
    return absl::FailedPreconditionError(
        absl::StrCat("this worker has code generator ", device.codegen_version(),
                     " and the server has ", backend->codegen_version(),
                     ", so its timings would not apply\ninstall the server's version of Hone"));
  }
  if (request.instance().empty() || request.instance().size() > kMaxNameBytes ||
      request.name().empty() || request.name().size() > kMaxNameBytes) {
    return absl::InvalidArgumentError("a worker needs an instance and a name, of 1 to 200 bytes");
  }
  const v1::Roofline& roofline = device.roofline();
  for (const double rate : {roofline.flops_per_second(), roofline.memory_bytes_per_second(),
                            roofline.cache_bytes_per_second()}) {
    if (!std::isfinite(rate) || rate < 0) return absl::InvalidArgumentError("bad roofline");
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status DeviceRegistry::Load() {
  const std::lock_guard lock(mutex_);
  return database_.Query("SELECT device FROM fleet_classes", {}, [&](const SqlRow& row) {
    v1::Device device;
    if (!device.ParseFromString(row.Text(0))) return;  // its next worker replaces it
    const absl::StatusOr<std::unique_ptr<Backend>> backend = BackendFor(device.device_class());
    if (!backend.ok()) return;
    device.set_codegen_version((*backend)->codegen_version());
    queues_[device.device_class().name()] = std::make_unique<LeaseQueue>(device, options_);
  });
}

absl::Status DeviceRegistry::Save(const v1::Device& device) {
  return database_.Execute("INSERT OR REPLACE INTO fleet_classes VALUES (?, ?)",
                           {device.device_class().name(), SqlBlob{device.SerializeAsString()}});
}

absl::StatusOr<LeaseQueue*> DeviceRegistry::FindOrAdd(const v1::Device& device) {
  const std::string& name = device.device_class().name();
  const std::lock_guard lock(mutex_);
  if (const auto found = queues_.find(name); found != queues_.end()) return found->second.get();
  if (queues_.size() >= kMaxClasses)
    return absl::FailedPreconditionError(
        absl::StrCat("the server takes at most ", kMaxClasses, " device classes"));
  HONE_RETURN_IF_ERROR(Save(device));
  return (queues_[name] = std::make_unique<LeaseQueue>(device, options_)).get();
}

absl::StatusOr<v1::RegisterResponse> DeviceRegistry::Register(const v1::RegisterRequest& request) {
  HONE_RETURN_IF_ERROR(Validate(request));
  const v1::DeviceClass& device_class = request.device().device_class();
  HONE_ASSIGN_OR_RETURN(LeaseQueue* const queue, FindOrAdd(request.device()));
  if (queue->device_class().SerializeAsString() != device_class.SerializeAsString()) {
    return absl::InvalidArgumentError("other hardware has the class name " + device_class.name());
  }
  v1::RegisterResponse response;
  response.set_worker(absl::StrCat(device_class.name(), "/", request.instance()));
  response.set_heartbeat_seconds(
      absl::ToDoubleSeconds(std::min(kLongestHeartbeat, options_.worker_timeout / 5)));
  const std::string before = queue->BestDevice().SerializeAsString();
  queue->Register(response.worker(), request);
  if (const v1::Device best = queue->BestDevice(); best.SerializeAsString() != before) {
    Save(best).IgnoreError();  // If lost, workers report it again after a restart.
  }
  LogInfo("worker_registered", {{"worker", request.name()}, {"class", device_class.name()}});
  return response;
}

absl::StatusOr<LeaseQueue*> DeviceRegistry::QueueOfWorker(const std::string& worker) {
  LeaseQueue* queue = QueueOfClass(worker.substr(0, worker.find('/')));
  if (queue == nullptr) return absl::NotFoundError("this worker is not registered");
  return queue;
}

LeaseQueue* DeviceRegistry::QueueOfClass(const std::string& name) {
  const std::lock_guard lock(mutex_);
  const auto found = queues_.find(name);
  return found == queues_.end() ? nullptr : found->second.get();
}

std::vector<LeaseQueue*> DeviceRegistry::Queues() {
  const std::lock_guard lock(mutex_);
  std::vector<LeaseQueue*> queues;
  for (const auto& [name, queue] : queues_) queues.push_back(queue.get());
  return queues;
}

std::vector<std::string> DeviceRegistry::OnlineClasses() {
  std::vector<std::string> names;
  for (LeaseQueue* queue : Queues()) {
    if (queue->WaitingFor().empty()) names.push_back(queue->device_class().name());
  }
  return names;
}

}  // namespace hone
