#include "server/client/client.h"

#include <algorithm>
#include <atomic>
#include <map>

#include "absl/strings/match.h"
#include "absl/time/clock.h"
#include "base/draft_file.h"
#include "base/rpc/channel.h"
#include "base/sha256.h"
#include "base/status_macros.h"
#include "compiler/library/build_library.h"
#include "compiler/onnx/import.h"
#include "hone/v1/fleet.grpc.pb.h"
#include "server/jobs/job_state.h"

namespace hone {
namespace {

namespace fs = std::filesystem;
using Stub = v1::Fleet::Stub;

constexpr size_t kChunkBytes = 1 << 20;
constexpr absl::Duration kCallLimit = absl::Minutes(5);
constexpr absl::Duration kLongestOutage = absl::Minutes(10);
constexpr absl::Duration kRetryPeriod = absl::Milliseconds(200);

v1::GetJobRequest JobRequest(const std::string& id) {
  v1::GetJobRequest request;
  request.set_id(ValidUtf8(id));
  return request;
}

}  // namespace

class FleetClient::Calls {
 public:
  Calls(Endpoint endpoint, std::function<void()> on_outage)
      : connection_(std::move(endpoint)), on_outage_(std::move(on_outage)) {}

  absl::Status Retrying(const std::function<absl::Status()>& attempt) {
    absl::Time give_up;
    for (int64_t answers_at_outage = -1;; absl::SleepFor(kRetryPeriod)) {
      absl::Status status = attempt();
      if (!IsOutage(status)) ++answers_;
      if (!IsOutage(status) || answers_ == 0) return status;
      if (std::exchange(answers_at_outage, answers_) != answers_) {
        give_up = absl::Now() + kLongestOutage;
        on_outage_();
      }
      if (absl::Now() > give_up) return status;
    }
  }

  template <typename Request, typename Response>
  absl::StatusOr<Response> Unary(grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&,
                                                              Response*),
                                 const Request& request) {
    Response response;
    HONE_RETURN_IF_ERROR(Retrying([&] {
      return connection_.Call(kCallLimit, [&](const auto& channel, grpc::ClientContext* context) {
        return (Stub(channel).*method)(context, request, &response);
      });
    }));
    return response;
  }

  // One attempt.
  template <typename Request, typename Response, typename Sink>
  absl::Status Receive(std::unique_ptr<grpc::ClientReader<Response>> (Stub::*method)(
                           grpc::ClientContext*, const Request&),
                       const Request& request, const Sink& sink) {
    absl::Status status;
    const auto receive = [&](const auto& channel, grpc::ClientContext* context) {
      const auto reader = (Stub(channel).*method)(context, request);
      for (Response response; status.ok() && reader->Read(&response); ++answers_) {
        status = sink(response);
      }
      if (!status.ok()) context->TryCancel();
      return reader->Finish();
    };
    status.Update(connection_.Call(absl::InfiniteDuration(), receive));
    return status;
  }

  // Sends message(0) to message(count - 1).
  template <typename Request, typename Response, typename Source>
  absl::StatusOr<Response> Send(
      std::unique_ptr<grpc::ClientWriter<Request>> (Stub::*method)(grpc::ClientContext*, Response*),
      size_t count, const Source& message) {
    Response response;
    const auto send = [&](const auto& channel, grpc::ClientContext* context) {
      const auto writer = (Stub(channel).*method)(context, &response);
      size_t sent = 0;
      while (sent < count && writer->Write(message(sent))) ++sent;
      if (sent == count) writer->WritesDone();
      return writer->Finish();
    };
    HONE_RETURN_IF_ERROR(
        Retrying([&] { return connection_.Call(absl::InfiniteDuration(), send); }));
    return response;
  }

  absl::Status Upload(const Bytes& contents) {
    const auto chunk_at = [&](size_t index) {
      v1::Chunk chunk;
      *chunk.mutable_data() = contents.view().substr(index * kChunkBytes, kChunkBytes);
      return chunk;
    };
    return Send(&Stub::UploadFile, contents.size() / kChunkBytes + 1, chunk_at).status();
  }

  absl::Status Download(const v1::DownloadResultRequest& request, const v1::File& expected,
                        const DraftFile& file) {
    return Retrying([&]() -> absl::Status {
      Sha256 hash;
      int64_t size = 0;
      HONE_RETURN_IF_ERROR(Receive(&Stub::DownloadResult, request, [&](const v1::Chunk& chunk) {
        hash.Update(chunk.data());
        return file.WriteAt(std::exchange(size, size + std::ssize(chunk.data())), chunk.data());
      }));
      if (hash.HexDigest() == expected.sha256()) return absl::OkStatus();
      return absl::DataLossError("the result of job " + request.id() +
                                 " is damaged on the server\nsubmit the model again");
    });
  }

 private:
  Connection connection_;
  const std::function<void()> on_outage_;
  std::atomic<int64_t> answers_ = 0;
};

FleetClient::FleetClient(Endpoint endpoint, std::function<void()> on_outage) {
  SetUpRpc(/*keep_logs=*/false);
  calls_ = std::make_unique<Calls>(std::move(endpoint), std::move(on_outage));
}
FleetClient::FleetClient(FleetClient&&) noexcept = default;
FleetClient::~FleetClient() = default;

absl::StatusOr<v1::Job> FleetClient::Submit(v1::JobSpec spec, const fs::path& model,
                                            const std::map<std::string, Bytes>& extra_files) {
  HONE_ASSIGN_OR_RETURN(const OnnxFiles files, ReadOnnxFiles(model));
  std::map<std::string, Bytes> unsent;  // by hash
  const auto add = [&](const std::string& name, const Bytes& contents, v1::File& file) {
    file.set_name(name);
    file.set_sha256(Sha256Hex(contents.view()));
    unsent.emplace(file.sha256(), contents);
  };
  add(ValidUtf8(model.filename()), files.model, *spec.mutable_model());
  for (const auto& [name, contents] : files.side_files) add(name, contents, *spec.add_side_files());
  for (const auto& [name, contents] : extra_files) add(name, contents, *spec.add_side_files());
  v1::SubmitJobRequest request;
  request.set_request_id(RandomId());
  *request.mutable_spec() = std::move(spec);
  for (;;) {
    absl::StatusOr<v1::Job> job = calls_->Unary(&Stub::SubmitJob, request);
    if (!absl::IsNotFound(job.status())) return job;
    const auto missing = std::ranges::find_if(unsent, [&](const auto& file) {
      return absl::StrContains(job.status().message(), file.first);
    });
    if (missing == unsent.end()) return job;
    HONE_RETURN_IF_ERROR(calls_->Upload(missing->second));
    unsent.erase(missing);
  }
}

absl::StatusOr<v1::Job> FleetClient::Get(const std::string& id) {
  return calls_->Unary(&Stub::GetJob, JobRequest(id));
}

absl::StatusOr<v1::ListJobsResponse> FleetClient::List(const v1::ListJobsRequest& request) {
  return calls_->Unary(&Stub::ListJobs, request);
}

absl::StatusOr<v1::Job> FleetClient::Watch(const std::string& id,
                                           const std::function<void(const v1::Job&)>& changed) {
  v1::Job last;
  HONE_RETURN_IF_ERROR(calls_->Retrying([&] {
    return calls_->Receive(&Stub::WatchJob, JobRequest(id), [&](const v1::Job& job) {
      changed(last = job);
      return absl::OkStatus();
    });
  }));
  return last;
}

absl::StatusOr<v1::Job> FleetClient::Cancel(const std::string& id, bool keep_best) {
  v1::CancelJobRequest request;
  request.set_id(ValidUtf8(id));
  request.set_keep_best(keep_best);
  return calls_->Unary(&Stub::CancelJob, request);
}

absl::Status FleetClient::Delete(const std::string& id) {
  return calls_->Unary(&Stub::DeleteJob, JobRequest(id)).status();
}

absl::Status FleetClient::Download(const v1::Job& job, const v1::Job::Run& run,
                                   const fs::path& output) {
  v1::DownloadResultRequest request;
  request.set_id(job.id());
  request.set_device_class(run.device_class());
  HONE_ASSIGN_OR_RETURN(DraftFile library, DraftFile::Create(output, 0777));
  HONE_RETURN_IF_ERROR(calls_->Download(request, run.library(), library));
  request.set_header(true);
  HONE_ASSIGN_OR_RETURN(DraftFile header, DraftFile::Create(HeaderPath(output)));
  HONE_RETURN_IF_ERROR(calls_->Download(request, run.header(), header));
  HONE_RETURN_IF_ERROR(library.Commit());
  return header.Commit();
}

absl::StatusOr<v1::ListDevicesResponse> FleetClient::Devices() {
  return calls_->Unary(&Stub::ListDevices, v1::ListDevicesRequest());
}

absl::Status FleetClient::Export(bool best_only,
                                 const std::function<absl::Status(const v1::TrialRecord&)>& sink) {
  v1::ExportTrialsRequest request;
  request.set_best_only(best_only);
  return calls_->Receive(&Stub::ExportTrials, request, sink);
}

absl::StatusOr<v1::ImportTrialsResponse> FleetClient::Import(
    std::span<const v1::TrialRecord> records) {
  return calls_->Send(&Stub::ImportTrials, records.size() + 1, [&](size_t index) {
    v1::ImportTrialsRequest part;
    part.set_end(true);
    if (index < records.size()) *part.mutable_record() = records[index];
    return part;
  });
}

absl::StatusOr<v1::CacheStats> FleetClient::Stats() {
  return calls_->Unary(&Stub::GetCacheStats, v1::GetCacheStatsRequest());
}

absl::StatusOr<v1::PruneResult> FleetClient::Prune(const v1::PruneRule& rule) {
  return calls_->Unary(&Stub::PruneCache, rule);
}

}  // namespace hone
