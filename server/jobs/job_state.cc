#include "server/jobs/job_state.h"

#include <algorithm>
#include <set>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "base/status_macros.h"
#include "compiler/backends.h"
#include "compiler/library/build_library.h"
#include "server/jobs/file_store.h"

namespace hone {
namespace {

constexpr size_t kMaxSpecBytes = 1 << 20;
constexpr int kMaxClasses = 64;
constexpr int kMaxPriority = 5;
constexpr double kMaxBudgetSeconds = 365 * 24 * 3600;

absl::Status Refuse(const std::string& text, const char* cause) {
  return absl::InvalidArgumentError(absl::StrCat("\"", absl::CEscape(text), "\" ", cause));
}

absl::Status NormalizeFile(v1::File& file, std::set<std::string>& names) {
  if (!IsSha256(file.sha256())) return Refuse(file.sha256(), "is not a hash that UploadFile gave");
  const std::filesystem::path path = file.name();
  if (path.is_absolute() || std::count(path.begin(), path.end(), "..") > 0 ||
      file.name().find('\0') != std::string::npos) {
    return Refuse(file.name(), "leaves the model's folder");
  }
  file.set_name(path.lexically_normal());
  if (!path.has_filename() || path.filename() == ".") return Refuse(path, "is not a file's name");
  if (!names.insert(file.name()).second) return Refuse(file.name(), "names two files");
  file.clear_bytes();
  return absl::OkStatus();
}

absl::Status NormalizeFiles(v1::JobSpec& spec) {
  v1::File& model = *spec.mutable_model();
  if (model.name().empty()) model.set_name("model.onnx");
  std::set<std::string> names;
  HONE_RETURN_IF_ERROR(NormalizeFile(model, names));
  if (model.name().find('/') != std::string::npos) return Refuse(model.name(), "has a folder");
  for (v1::File& file : *spec.mutable_side_files())
    HONE_RETURN_IF_ERROR(NormalizeFile(file, names));
  return absl::OkStatus();
}

template <typename JobOrRun>
void EndPart(JobOrRun& part, const absl::Status& cause) {
  if (IsFinished(part.state())) return;
  part.set_state(absl::IsCancelled(cause) ? v1::Job::STATE_CANCELLED : v1::Job::STATE_FAILED);
  part.clear_waiting_for();
  if (!absl::IsCancelled(cause)) *part.mutable_error() = ToJobError(cause);
}

}  // namespace

absl::StatusOr<int> FindRun(const v1::Job& job, const std::string& device_class) {
  std::vector<std::string> names;
  for (const v1::Job::Run& run : job.runs()) {
    if (device_class.empty() ? job.runs_size() == 1 : run.device_class() == device_class) {
      return static_cast<int>(names.size());
    }
    names.push_back(run.device_class());
  }
  if (names.empty()) return absl::FailedPreconditionError("job " + job.id() + " has no class yet");
  return absl::InvalidArgumentError(
      absl::StrCat("name one of the classes of job ", job.id(), ": ", absl::StrJoin(names, ", ")));
}

absl::Status CheckHasLibrary(const v1::Job& job, const v1::Job::Run& run) {
  if (run.state() == v1::Job::STATE_SUCCEEDED) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat("job ", job.id(), " has no library for ", run.device_class(), ": its state is ",
                   StateWord(run.state()), "\nsee hone jobs show ", job.id()));
}

void Summarize(v1::Job& job) {
  if (job.runs().empty() || IsFinished(job.state())) return;
  std::vector<std::string> waits;
  for (const v1::Job::Run& run : job.runs()) {
    if (run.state() == v1::Job::STATE_WAITING) waits.push_back(run.waiting_for());
  }
  job.set_waiting_for(absl::StrJoin(waits, "; "));
  for (const v1::Job::State state :
       {v1::Job::STATE_TUNING, v1::Job::STATE_BUILDING, v1::Job::STATE_PREPARING,
        v1::Job::STATE_WAITING, v1::Job::STATE_FAILED, v1::Job::STATE_CANCELLED,
        v1::Job::STATE_SUCCEEDED}) {
    const auto run = std::ranges::find(job.runs(), state, &v1::Job::Run::state);
    if (run == job.runs().end()) continue;
    job.set_state(state);
    if (run->has_error()) {
      *job.mutable_error() = run->error();
      job.mutable_error()->set_message(run->device_class() + ": " + run->error().message());
    }
    if (IsFinished(state)) job.set_finished(absl::ToUnixSeconds(absl::Now()));
    return;
  }
}

void AddRuns(v1::Job& job, const std::vector<std::string>& classes) {
  for (const std::string& name : classes) {
    v1::Job::Run& run = *job.add_runs();
    run.set_device_class(name);
    run.set_state(v1::Job::STATE_PREPARING);
  }
}

void End(v1::Job::Run& run, const absl::Status& cause) { EndPart(run, cause); }

void End(v1::Job& job, const absl::Status& cause) {
  EndPart(job, cause);
  for (v1::Job::Run& run : *job.mutable_runs()) EndPart(run, cause);
  job.set_finished(absl::ToUnixSeconds(absl::Now()));
}

absl::Status NormalizeSpec(v1::JobSpec& spec) {
  if (spec.ByteSizeLong() > kMaxSpecBytes || spec.device_classes_size() > kMaxClasses) {
    return absl::InvalidArgumentError("a job's spec is limited to 1 MiB and 64 classes");
  }
  HONE_RETURN_IF_ERROR(NormalizeFiles(spec));
  if (spec.library_name().empty()) spec.set_library_name("model");
  if (DefaultLibraryName(spec.library_name() + ".so") != spec.library_name()) {
    return Refuse(spec.library_name(), "is not a C identifier");
  }
  std::set<std::string> classes;
  for (const std::string& name : spec.device_classes()) {
    if (!IsClassName(name)) return Refuse(name, "cannot be a device class\nsee hone devices");
    if (!classes.insert(name).second) return Refuse(name, "is named twice");
  }
  if (!(spec.budget_seconds() >= 0 && spec.budget_seconds() <= kMaxBudgetSeconds)) {
    return absl::InvalidArgumentError("the budget must be from zero to a year");
  }
  if (spec.trials() < 0) return absl::InvalidArgumentError("the trials must not be negative");
  if (spec.priority() < -kMaxPriority || spec.priority() > kMaxPriority) {
    return absl::InvalidArgumentError("the priority must be from -5 to 5");
  }
  return absl::OkStatus();
}

}  // namespace hone
