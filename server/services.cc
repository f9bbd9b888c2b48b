#include "server/services.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/cgroup_memory.h"
#include "base/rpc/channel.h"
#include "base/status_macros.h"
#include "compiler/cpu/emit/compile_kernel.h"
#include "hone/v1/fleet.grpc.pb.h"
#include "hone/v1/leases.grpc.pb.h"
#include "server/jobs/job_state.h"
#include "store/cache_upkeep.h"
#include "store/tuning_log.h"

namespace hone {
namespace {

using grpc::ServerContext;
using grpc::ServerReader;
using grpc::ServerWriter;

constexpr size_t kChunkBytes = 1 << 20;
constexpr absl::Duration kWatchPeriod = absl::Milliseconds(100);
constexpr absl::Duration kLeasePatience = absl::Seconds(1);

template <typename Message>
grpc::Status Reply(absl::StatusOr<Message> result, Message* response) {
  if (!result.ok()) return ToRpcStatus(result.status());
  *response = *std::move(result);
  return grpc::Status::OK;
}

class FleetService : public v1::Fleet::Service {
 public:
  explicit FleetService(Fleet& fleet) : fleet_(fleet) {}

  grpc::Status UploadFile(ServerContext* context, ServerReader<v1::Chunk>* reader,
                          v1::File* file) override {
    const int64_t limit = fleet_.options().max_upload_bytes;
    int64_t received = 0;
    v1::Chunk chunk;
    const auto next = [&]() -> absl::StatusOr<std::string_view> {
      do {
        if (reader->Read(&chunk)) continue;
        // If this misses a broken upload, nobody knows the part's hash, and it is swept away.
        if (context->IsCancelled()) return absl::CancelledError();
        return "";
      } while (chunk.data().empty());
      if ((received += std::ssize(chunk.data())) <= limit) return chunk.data();
      return absl::ResourceExhaustedError(absl::StrCat("the server takes files of at most ", limit,
                                                       " bytes\nraise its --max-upload"));
    };
    return Reply(fleet_.files().Add(next), file);
  }

  grpc::Status SubmitJob(ServerContext* /*context*/, const v1::SubmitJobRequest* request,
                         v1::Job* job) override {
    return Reply(fleet_.Submit(*request), job);
  }

  grpc::Status GetJob(ServerContext* /*context*/, const v1::GetJobRequest* request,
                      v1::Job* job) override {
    return Reply(fleet_.jobs().Get(request->id()), job);
  }

  grpc::Status ListJobs(ServerContext* /*context*/, const v1::ListJobsRequest* request,
                        v1::ListJobsResponse* response) override {
    return Reply(fleet_.jobs().List(*request), response);
  }

  grpc::Status WatchJob(ServerContext* context, const v1::GetJobRequest* request,
                        ServerWriter<v1::Job>* writer) override {
    for (std::string sent; !context->IsCancelled(); absl::SleepFor(kWatchPeriod)) {
      const absl::StatusOr<v1::Job> job = fleet_.jobs().Get(request->id());
      if (!job.ok()) return ToRpcStatus(job.status());
      const std::string before = std::exchange(sent, job->SerializeAsString());
      if (sent != before && !writer->Write(*job)) break;
      if (IsFinished(job->state())) return grpc::Status::OK;
    }
    return grpc::Status::CANCELLED;
  }

  grpc::Status CancelJob(ServerContext* /*context*/, const v1::CancelJobRequest* request,
                         v1::Job* job) override {
    return Reply(fleet_.Cancel(*request), job);
  }

  grpc::Status DeleteJob(ServerContext* /*context*/, const v1::GetJobRequest* request,
                         v1::DeleteJobResponse* /*response*/) override {
    return ToRpcStatus(fleet_.Delete(request->id()));
  }

  grpc::Status DownloadResult(ServerContext* /*context*/, const v1::DownloadResultRequest* request,
                              ServerWriter<v1::Chunk>* writer) override {
    const absl::StatusOr<Bytes> file = fleet_.Result(*request);
    if (!file.ok()) return ToRpcStatus(file.status());
    v1::Chunk chunk;
    for (size_t sent = 0; sent < file->size(); sent += kChunkBytes) {
      *chunk.mutable_data() = file->view().substr(sent, kChunkBytes);
      if (!writer->Write(chunk)) return grpc::Status::CANCELLED;
    }
    return grpc::Status::OK;
  }

  grpc::Status ListDevices(ServerContext* /*context*/, const v1::ListDevicesRequest* /*request*/,
                           v1::ListDevicesResponse* response) override {
    for (LeaseQueue* queue : fleet_.devices().Queues())
      *response->add_classes() = queue->Describe();
    response->set_codegen_version(CodegenVersion());
    return grpc::Status::OK;
  }

  grpc::Status ExportTrials(ServerContext* /*context*/, const v1::ExportTrialsRequest* request,
                            ServerWriter<v1::TrialRecord>* writer) override {
    return ToRpcStatus(hone::ExportTrials(
        fleet_.cache(), request->best_only(), [&](const v1::TrialRecord& record) {
          return writer->Write(record) ? absl::OkStatus() : absl::CancelledError();
        }));
  }

  grpc::Status ImportTrials(ServerContext* /*context*/,
                            ServerReader<v1::ImportTrialsRequest>* reader,
                            v1::ImportTrialsResponse* response) override {
    const auto next = [&]() -> absl::StatusOr<std::optional<v1::TrialRecord>> {
      v1::ImportTrialsRequest part;
      if (!reader->Read(&part)) return absl::InvalidArgumentError("the stream has no `end`");
      if (part.end()) return std::nullopt;
      return std::move(*part.mutable_record());
    };
    // Half, since the import counts only the records' own bytes.
    const int64_t limit =
        std::min(fleet_.options().max_import_bytes, CgroupMemory().SpareBytes() / 2);
    const absl::StatusOr<ImportCounts> counts = hone::ImportTrials(fleet_.cache(), next, {}, limit);
    if (!counts.ok()) return ToRpcStatus(counts.status());
    response->set_added(counts->added);
    response->set_known(counts->known);
    return ToRpcStatus(fleet_.cache().database().Sync());
  }

  grpc::Status GetCacheStats(ServerContext* /*context*/,
                             const v1::GetCacheStatsRequest* /*request*/,
                             v1::CacheStats* stats) override {
    return Reply(StatsOf(fleet_.cache()), stats);
  }

  grpc::Status PruneCache(ServerContext* /*context*/, const v1::PruneRule* rule,
                          v1::PruneResult* result) override {
    return Reply(Prune(fleet_.cache(), *rule), result);
  }

 private:
  Fleet& fleet_;
};

class LeasesService : public v1::Leases::Service {
 public:
  explicit LeasesService(DeviceRegistry& devices) : devices_(devices) {}

  grpc::Status Register(ServerContext* /*context*/, const v1::RegisterRequest* request,
                        v1::RegisterResponse* response) override {
    return Reply(devices_.Register(*request), response);
  }

  grpc::Status TakeLease(ServerContext* context, const v1::TakeLeaseRequest* request,
                         v1::Lease* lease) override {
    return WithQueue(request->worker(), [&](LeaseQueue& queue) -> absl::Status {
      HONE_ASSIGN_OR_RETURN(*lease, queue.Take(request->worker(), kLeasePatience));
      if (lease->id() != 0 && context->IsCancelled()) queue.Release(request->worker());
      return absl::OkStatus();
    });
  }

  grpc::Status Heartbeat(ServerContext* /*context*/, const v1::HeartbeatRequest* request,
                         v1::HeartbeatResponse* response) override {
    return WithQueue(request->worker(), [&](LeaseQueue& queue) -> absl::Status {
      HONE_ASSIGN_OR_RETURN(const bool wanted, queue.Heartbeat(*request));
      response->set_lease_wanted(wanted);
      return absl::OkStatus();
    });
  }

  grpc::Status CompleteLease(ServerContext* /*context*/, const v1::CompleteLeaseRequest* request,
                             v1::CompleteLeaseResponse* response) override {
    return WithQueue(request->worker(), [&](LeaseQueue& queue) -> absl::Status {
      HONE_ASSIGN_OR_RETURN(std::future<bool> stored, queue.Complete(*request));
      response->set_stored(stored.get());
      return absl::OkStatus();
    });
  }

  grpc::Status Leave(ServerContext* /*context*/, const v1::LeaveRequest* request,
                     v1::LeaveResponse* /*response*/) override {
    return WithQueue(request->worker(), [&](LeaseQueue& queue) {
      queue.Leave(request->worker());
      return absl::OkStatus();
    });
  }

 private:
  grpc::Status WithQueue(const std::string& worker,
                         const std::function<absl::Status(LeaseQueue&)>& action) {
    const absl::StatusOr<LeaseQueue*> queue = devices_.QueueOfWorker(worker);
    return ToRpcStatus(queue.ok() ? action(**queue) : queue.status());
  }

  DeviceRegistry& devices_;
};

}  // namespace

std::unique_ptr<grpc::Service> NewFleetService(Fleet& fleet) {
  return std::make_unique<FleetService>(fleet);
}

std::unique_ptr<grpc::Service> NewLeasesService(DeviceRegistry& devices) {
  return std::make_unique<LeasesService>(devices);
}

}  // namespace hone
