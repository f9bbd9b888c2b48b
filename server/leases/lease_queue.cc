#include "server/leases/lease_queue.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "absl/strings/str_cat.h"
#include "base/log.h"
#include "base/rpc/new_trials.h"
#include "base/status_macros.h"

namespace hone {
namespace {

constexpr int kMaxAttempts = 8;
// A worker limits its own trials, so one that takes this long is stuck.
constexpr absl::Duration kLongestLease = absl::Minutes(30);
constexpr absl::Duration kLostRecordKept = absl::Hours(1);

void Raise(v1::Roofline& roofline, const v1::Roofline& other) {
  roofline.set_flops_per_second(std::max(roofline.flops_per_second(), other.flops_per_second()));
  roofline.set_memory_bytes_per_second(
      std::max(roofline.memory_bytes_per_second(), other.memory_bytes_per_second()));
  roofline.set_cache_bytes_per_second(
      std::max(roofline.cache_bytes_per_second(), other.cache_bytes_per_second()));
}

std::future<bool> NotStored() {
  std::promise<bool> stored;
  stored.set_value(false);
  return stored.get_future();
}

}  // namespace

absl::Time SteadyNow() {
  return absl::UnixEpoch() + absl::FromChrono(std::chrono::steady_clock::now().time_since_epoch());
}

struct LeaseQueue::Work {
  Tenant* tenant;
  v1::MeasureRequest request;
  int attempts = 0;
  std::set<std::string> tried_by;
  // A result with failures, held back until another worker has tried.
  std::optional<v1::MeasureResult> doubted;
  std::string doubted_worker;
};

struct LeaseQueue::Worker {
  v1::WorkerStatus status;
  WorkerRecord record;
  absl::Time last_seen;
  bool draining = false;

  std::unique_ptr<Work> work;  // null without a lease; the fields below describe it
  int64_t lease = 0;
  absl::Time leased_at;
  double charged_seconds = 0;
};

struct LeaseQueue::Tenant {
  double weight = 1;
  // Device seconds over weight. The next lease goes to the tenant with the least.
  double virtual_time = 0;
  std::deque<std::unique_ptr<Work>> queued;
  int leased = 0;
  std::deque<Delivery> results;
  absl::Status failure;
  std::condition_variable has_news;
  absl::Duration elapsed;
  absl::Time served_at = absl::InfinitePast();  // when a live worker last held its lease
};

LeaseQueue::LeaseQueue(v1::Device device, LeaseOptions options)
    : device_(std::move(device)),
      options_(std::move(options)),
      roofline_(device_.roofline()),
      now_(options_.now()),
      // So that a lease from before a restart is not taken for a new one.
      last_lease_(int64_t{std::random_device()()} << 30) {}

LeaseQueue::~LeaseQueue() = default;

std::unique_lock<std::mutex> LeaseQueue::Lock() {
  std::unique_lock lock(mutex_);
  AdvanceClocks();
  return lock;
}

void LeaseQueue::AdvanceClocks() {
  const absl::Time before = std::exchange(now_, options_.now());
  // A worker that has missed a heartbeat is probably gone, long before it is given up.
  const absl::Time recent = now_ - options_.worker_timeout / 4;
  bool online = false;
  for (const auto& [id, worker] : workers_) {
    if (worker->last_seen < recent) continue;
    online = online || IsUsable(*worker);
    if (worker->work) worker->work->tenant->served_at = now_;
  }
  for (const auto& tenant : tenants_) {
    const bool thinking = online && tenant->queued.empty() && tenant->leased == 0;
    if (thinking || tenant->served_at == now_) tenant->elapsed += now_ - before;
  }
}

bool LeaseQueue::IsUsable(const Worker& worker) const {
  return !worker.draining && !worker.record.IsQuarantined(now_);
}

bool LeaseQueue::HasFreshWorker(const Work& work) const {
  return std::ranges::any_of(workers_, [&](const auto& entry) {
    return IsUsable(*entry.second) && !work.tried_by.contains(entry.first);
  });
}

absl::StatusOr<LeaseQueue::Worker*> LeaseQueue::Find(const std::string& id) {
  const auto found = workers_.find(id);
  if (found == workers_.end()) return absl::NotFoundError("this worker is not registered");
  found->second->last_seen = now_;
  return found->second.get();
}

void LeaseQueue::Register(const std::string& id, const v1::RegisterRequest& request) {
  const auto lock = Lock();
  std::unique_ptr<Worker>& worker = workers_[id];
  if (!worker) worker = std::make_unique<Worker>();
  worker->status.set_name(request.name());
  *worker->status.mutable_roofline() = request.device().roofline();
  worker->last_seen = now_;
  if (const auto lost = lost_.extract(id)) worker->record = lost.mapped().record;
  Raise(roofline_, request.device().roofline());
}

v1::Device LeaseQueue::BestDevice() {
  const auto lock = Lock();
  v1::Device device = device_;
  *device.mutable_roofline() = roofline_;
  return device;
}

bool LeaseQueue::Lease(const std::string& id, Worker& worker) {
  const auto may_take = [&](const std::unique_ptr<Work>& work) {
    return !work->tried_by.contains(id) || !HasFreshWorker(*work);
  };
  Tenant* next = nullptr;
  for (const auto& tenant : tenants_) {
    if (next != nullptr && tenant->virtual_time >= next->virtual_time) continue;
    if (std::ranges::any_of(tenant->queued, may_take)) next = tenant.get();
  }
  if (next == nullptr) return false;
  const auto work = std::ranges::find_if(next->queued, may_take);
  worker.work = std::move(*work);
  next->queued.erase(work);
  ++next->leased;
  // Charged in advance, or one tenant would get every worker that is free at the same moment.
  virtual_time_ = std::max(virtual_time_, next->virtual_time);
  next->virtual_time += mean_lease_seconds_ / next->weight;
  worker.charged_seconds = mean_lease_seconds_;
  worker.lease = ++last_lease_;
  worker.leased_at = now_;
  ++counters_.leases;
  return true;
}

std::unique_ptr<LeaseQueue::Work> LeaseQueue::EndLease(Worker& worker) {
  if (!worker.work) return nullptr;
  Tenant& tenant = *worker.work->tenant;
  const double seconds = absl::ToDoubleSeconds(now_ - worker.leased_at);
  tenant.virtual_time += (seconds - worker.charged_seconds) / tenant.weight;
  --tenant.leased;
  mean_lease_seconds_ += (seconds - mean_lease_seconds_) / 16;
  counters_.busy_seconds += seconds;
  return std::move(worker.work);
}

void LeaseQueue::Requeue(std::unique_ptr<Work> work) {
  if (!work) return;
  ++counters_.retries;
  Tenant& tenant = *work->tenant;
  tenant.queued.push_front(std::move(work));
  work_queued_.notify_all();  // not every worker may take it
}

void LeaseQueue::Retry(const std::string& id, std::unique_ptr<Work> work,
                       const std::string& cause) {
  if (!work) return;
  work->tried_by.insert(id);
  if (++work->attempts < kMaxAttempts) return Requeue(std::move(work));
  work->tenant->failure = absl::AbortedError(
      absl::StrCat("workers failed ", kMaxAttempts, " times on one request; the last: ", cause));
  work->tenant->has_news.notify_one();
}

void LeaseQueue::Blame(const std::string& id, const std::string& cause) {
  const auto found = workers_.find(id);
  if (found == workers_.end()) return;
  WorkerRecord& record = found->second->record;
  record.NoteFault(cause, now_);
  LogWarning(record.IsQuarantined(now_) ? "worker_quarantined" : "worker_fault",
             {{"worker", found->second->status.name()}, {"cause", record.last_fault()}});
}

absl::StatusOr<v1::Lease> LeaseQueue::Take(const std::string& id, absl::Duration patience) {
  Release(id);
  auto lock = Lock();
  const auto deadline = std::chrono::steady_clock::now() + absl::ToChronoNanoseconds(patience);
  for (bool expired = false;; AdvanceClocks()) {
    HONE_ASSIGN_OR_RETURN(Worker* const worker, Find(id));
    v1::Lease lease;
    if (!worker->work && IsUsable(*worker) && Lease(id, *worker)) {
      lease.set_id(worker->lease);
      *lease.mutable_request() = worker->work->request;
      return lease;
    }
    if (expired) return lease;
    std::condition_variable& event = IsUsable(*worker) ? work_queued_ : quarantine_;
    expired = event.wait_until(lock, deadline) == std::cv_status::timeout;
  }
}

absl::StatusOr<bool> LeaseQueue::Heartbeat(const v1::HeartbeatRequest& request) {
  const auto lock = Lock();
  HONE_ASSIGN_OR_RETURN(Worker* const worker, Find(request.worker()));
  worker->draining = request.draining();
  return worker->work && worker->lease == request.lease();
}

absl::StatusOr<std::future<bool>> LeaseQueue::Complete(const v1::CompleteLeaseRequest& request) {
  const auto lock = Lock();
  const std::string& id = request.worker();
  HONE_ASSIGN_OR_RETURN(Worker* const worker, Find(id));
  if (!worker->work || worker->lease != request.lease()) return NotStored();
  std::unique_ptr<Work> work = EndLease(*worker);
  if (request.has_result() && Answers(request.result(), work->request)) {
    return Judge(id, std::move(work), request.result());
  }
  Blame(id, request.has_error() ? request.error() : "its result did not match the request");
  Retry(id, std::move(work), worker->record.last_fault());
  return NotStored();
}

// A failure enters the cache for good, so where it can be, it is confirmed on a second machine.
std::future<bool> LeaseQueue::Judge(const std::string& id, std::unique_ptr<Work> work,
                                    const v1::MeasureResult& result) {
  Worker& worker = *workers_.at(id);
  const int failures = CountFailures(result);
  work->tried_by.insert(id);
  if (failures > 0 && !work->doubted && HasFreshWorker(*work)) {
    work->doubted = result;
    work->doubted_worker = id;
    Requeue(std::move(work));
    return NotStored();
  }
  const bool compared = work->doubted && work->doubted_worker != id;
  const int earlier = compared ? CountFailures(*work->doubted) : failures;
  if (earlier != failures) {
    Blame(earlier > failures ? work->doubted_worker : id,
          "code that works on another worker failed or gave wrong outputs");
  } else if (failures == kNothingWorked && !compared) {
    worker.record.NoteDoubt("even the best schedules so far keep failing", now_);
  }
  if (failures == 0) worker.record.NoteSuccess();

  const bool keep_earlier = earlier < failures;
  Delivery& delivery = work->tenant->results.emplace_back(keep_earlier ? *work->doubted : result);
  work->tenant->has_news.notify_one();
  const int trials = CountNewTrials(work->request, delivery.result);
  counters_.trials += trials;
  if (keep_earlier) return NotStored();
  worker.status.set_trials(worker.status.trials() + trials);
  return delivery.stored.get_future();
}

void LeaseQueue::Release(const std::string& id) {
  const auto lock = Lock();
  if (const auto worker = Find(id); worker.ok()) Requeue(EndLease(**worker));
}

void LeaseQueue::Leave(const std::string& id) {
  const auto lock = Lock();
  if (const auto left = workers_.extract(id)) {
    LogInfo("worker_left", {{"worker", left.mapped()->status.name()}});
    Requeue(EndLease(*left.mapped()));
  }
}

void LeaseQueue::DropSilentWorkers() {
  const auto lock = Lock();
  std::erase_if(workers_, [&](const auto& entry) {
    Worker& worker = *entry.second;
    const bool stuck = worker.work && now_ - worker.leased_at > kLongestLease;
    if (!stuck && now_ - worker.last_seen <= options_.worker_timeout) return false;
    LogWarning("worker_lost", {{"worker", worker.status.name()}});
    if (worker.work) worker.record.NoteFault("it stopped answering during a lease", now_);
    lost_[entry.first] = {worker.record, now_};
    Retry(entry.first, EndLease(worker), worker.status.name() + " stopped answering");
    return true;
  });
  std::erase_if(lost_,
                [&](const auto& entry) { return now_ - entry.second.lost_at > kLostRecordKept; });
}

LeaseQueue::Tenant& LeaseQueue::Join(int priority) {
  const auto lock = Lock();
  Tenant& tenant = *tenants_.emplace_back(std::make_unique<Tenant>());
  tenant.weight = std::ldexp(1.0, priority);
  return tenant;
}

void LeaseQueue::Quit(Tenant& tenant) {
  const auto lock = Lock();
  Cancel(tenant);
  tenants_.remove_if([&](const auto& other) { return other.get() == &tenant; });
}

int LeaseQueue::IdleWorkers() {
  const auto lock = Lock();
  return static_cast<int>(std::ranges::count_if(
      workers_, [&](const auto& entry) { return IsUsable(*entry.second) && !entry.second->work; }));
}

int LeaseQueue::Capacity(Tenant& tenant) {
  const int idle = IdleWorkers();
  const auto lock = Lock();
  // Results come first, since their workers wait until they are stored.
  if (!tenant.results.empty()) return 1;
  // Queue more than the workers can take now, so that they have work while the tuning loop proposes
  // more, and so that this tenant can get more of them.
  return tenant.leased + idle + 1 + tenant.leased / 2;
}

void LeaseQueue::Submit(Tenant& tenant, v1::MeasureRequest request) {
  const auto lock = Lock();
  // A tenant that was idle rejoins at the current virtual time, so it cannot hog the workers.
  if (tenant.queued.empty() && tenant.leased == 0) {
    tenant.virtual_time = std::max(tenant.virtual_time, virtual_time_);
  }
  tenant.queued.push_back(std::make_unique<Work>(&tenant, std::move(request)));
  work_queued_.notify_one();
}

absl::StatusOr<std::optional<LeaseQueue::Delivery>> LeaseQueue::Next(Tenant& tenant,
                                                                     absl::Duration patience) {
  auto lock = Lock();
  tenant.has_news.wait_for(lock, absl::ToChronoNanoseconds(std::min(patience, kLongestLease)),
                           [&] { return !tenant.results.empty() || !tenant.failure.ok(); });
  HONE_RETURN_IF_ERROR(tenant.failure);
  if (tenant.results.empty()) return std::nullopt;
  Delivery delivery = std::move(tenant.results.front());
  tenant.results.pop_front();
  return delivery;
}

void LeaseQueue::Cancel(Tenant& tenant) {
  tenant.queued.clear();
  for (const auto& [id, worker] : workers_) {
    if (worker->work && worker->work->tenant == &tenant) EndLease(*worker);
  }
  for (Delivery& delivery : tenant.results) delivery.stored.set_value(false);
  tenant.results.clear();
}

void LeaseQueue::CancelAll(Tenant& tenant) {
  const auto lock = Lock();
  Cancel(tenant);
}

absl::Duration LeaseQueue::Elapsed(Tenant& tenant) {
  const auto lock = Lock();
  return tenant.elapsed;
}

std::string LeaseQueue::WaitingFor() {
  const auto lock = Lock();
  bool quarantined = false;
  for (const auto& [id, worker] : workers_) {
    if (IsUsable(*worker)) return "";
    quarantined |= worker->record.IsQuarantined(now_);
  }
  return absl::StrCat("a worker of class ", device_.device_class().name(),
                      quarantined ? " that is not quarantined" : "");
}

v1::ListDevicesResponse::Class LeaseQueue::Describe() {
  const auto lock = Lock();
  v1::ListDevicesResponse::Class description;
  *description.mutable_device_class() = device_.device_class();
  description.set_codegen_version(device_.codegen_version());
  for (const auto& [id, worker] : workers_) {
    v1::WorkerStatus& status = *description.add_workers() = worker->status;
    status.set_last_fault(worker->record.last_fault());
    status.set_state(worker->work ? v1::WorkerStatus::STATE_BUSY : v1::WorkerStatus::STATE_IDLE);
    if (worker->draining) status.set_state(v1::WorkerStatus::STATE_DRAINING);
    if (worker->record.IsQuarantined(now_)) status.set_state(v1::WorkerStatus::STATE_QUARANTINED);
  }
  size_t queued = 0;
  for (const auto& tenant : tenants_) queued += tenant->queued.size();
  description.set_jobs(static_cast<int>(tenants_.size()));
  description.set_queued_requests(static_cast<int>(queued));
  return description;
}

LeaseQueue::Counters LeaseQueue::counters() {
  const auto lock = Lock();
  return counters_;
}

}  // namespace hone
