#include "server/jobs/model_sandbox.h"

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <thread>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "base/cgroup_memory.h"
#include "base/child_process.h"
#include "base/status_macros.h"
#include "compiler/cpu/space/space.h"
#include "compiler/cpu/targets.h"
#include "compiler/library/choices.h"
#include "compiler/onnx/import.h"
#include "server/jobs/job_state.h"
#include "server/leases/lease_queue.h"

namespace hone {
namespace {

namespace fs = std::filesystem;

constexpr char kModelChildArgument[] = "--serve-model";
// A build uses every core, so a second slot only keeps small models from waiting for a large one.
constexpr int kSlots = 2;
constexpr absl::Duration kPollPeriod = absl::Milliseconds(10);
constexpr absl::Duration kTimeLimit = absl::Minutes(30);
constexpr size_t kMaxPlanBytes = 48 << 20;  // it must fit in a lease

std::vector<std::string> ToVector(const google::protobuf::RepeatedPtrField<std::string>& strings) {
  return {strings.begin(), strings.end()};
}

absl::StatusOr<ImportOptions> OptionsOf(const v1::JobSpec& spec) {
  // A client may name only what it has uploaded.
  const auto read_upload = [&](const fs::path& path) -> absl::StatusOr<TensorData> {
    if (std::ranges::count(spec.side_files(), path.native(), &v1::File::name) == 0) {
      return absl::NotFoundError(path.native());
    }
    return ReadTensorFile(path);
  };
  const ImportFlags flags{ToVector(spec.dims()),      ToVector(spec.shapes()),
                          ToVector(spec.outputs()),   ToVector(spec.typical()),
                          ToVector(spec.constants()), ToVector(spec.states())};
  HONE_ASSIGN_OR_RETURN(ImportOptions options, ParseImportOptions(flags, read_upload));
  for (const v1::JobSpec::Sample& given : spec.samples()) {
    ImportOptions::Sample& sample = options.samples.emplace_back();
    sample.label = absl::StrCat("sample ", options.samples.size());
    for (const v1::JobSpec::Sample::Input& input : given.inputs()) {
      sample.shapes[input.name()].assign(input.shape().begin(), input.shape().end());
    }
  }
  return options;
}

// The server searches these subgraphs itself, so any crash should happen here first.
absl::Status TryScheduling(const v1::Plan& plan) {
  HONE_ASSIGN_OR_RETURN(const Target host, ResolveTarget("host"));
  for (const v1::Plan::Task& task : plan.tasks()) {
    HONE_ASSIGN_OR_RETURN(Subgraph subgraph, ParseSubgraph(task.subgraph()));
    const ScheduleSpace space(std::move(subgraph), host, /*threads=*/1);
    HONE_RETURN_IF_ERROR(space.Validate(space.Default()));
  }
  return absl::OkStatus();
}

absl::Status Perform(const v1::ModelTask& task, v1::ModelTaskResult& result) {
  const v1::JobSpec& spec = task.spec();
  // Messages then name the model as its user did.
  if (chdir(task.folder().c_str()) != 0) return absl::ErrnoToStatus(errno, task.folder());
  HONE_ASSIGN_OR_RETURN(const ImportOptions options, OptionsOf(spec));
  HONE_ASSIGN_OR_RETURN(ImportedModel imported, ImportOnnx(spec.model().name(), options));
  HONE_ASSIGN_OR_RETURN(Model model, PlanModel(std::move(imported.graph), spec.mix()));
  if (task.has_build()) {
    const v1::ModelTask::Build& build = task.build();
    const std::vector<v1::Choice> choices(build.choices().begin(), build.choices().end());
    return BuildWithChoices(std::move(model), choices, build.device_class(),
                            {.name = spec.library_name(),
                             .model_hash = imported.hash,
                             .mix = spec.mix(),
                             .labels = imported.labels},
                            build.output());
  }
  if (model.plan.ByteSizeLong() > kMaxPlanBytes) {
    return absl::ResourceExhaustedError(spec.model().name() + ": its plan is over 48 MiB");
  }
  HONE_RETURN_IF_ERROR(TryScheduling(model.plan));
  *result.mutable_plan() = std::move(model.plan);
  return absl::OkStatus();
}

absl::Status LinkInto(const fs::path& folder, const v1::File& file, const FileStore& files) {
  HONE_ASSIGN_OR_RETURN(const fs::path stored, files.PathOf(file.sha256()));
  const fs::path link = folder / file.name();
  std::error_code error;
  fs::create_directories(link.parent_path(), error);
  if (!error) fs::create_hard_link(stored, link, error);
  return absl::ErrnoToStatus(error.value(), file.name());
}

std::string DescribeEnd(int status) {
  return WIFSIGNALED(status) ? strsignal(WTERMSIG(status))
                             : absl::StrCat("exit status ", WEXITSTATUS(status));
}

}  // namespace

std::optional<int> ServeModelTask(int argc, char** argv) {
  if (argc != 2 || std::strcmp(argv[1], kModelChildArgument) != 0) return std::nullopt;
  const std::optional<std::string> message = ReceiveMessage(kParentSocket);
  v1::ModelTask task;
  if (!message || !task.ParseFromString(*message)) return 1;
  std::ofstream("/proc/self/oom_score_adj") << 1000;  // The kernel should spare the server.
  // Nothing more arrives, so this wakes only if the server has died.
  std::thread([] {
    ReceiveMessage(kParentSocket);
    _exit(1);
  }).detach();
  v1::ModelTaskResult result;
  if (const absl::Status status = Perform(task, result); !status.ok()) {
    *result.mutable_error() = ToJobError(status);
  }
  return SendMessage(kParentSocket, result.SerializeAsString()) ? 0 : 1;
}

ModelSandbox::ModelSandbox(FileStore& files, int64_t max_memory_bytes)
    : files_(files), max_memory_bytes_(max_memory_bytes), free_slots_(kSlots) {}

absl::StatusOr<v1::Plan> ModelSandbox::Plan(const v1::JobSpec& spec, const Cancelled& cancelled) {
  v1::ModelTask task;
  *task.mutable_spec() = spec;
  HONE_ASSIGN_OR_RETURN(v1::ModelTaskResult result, Run(std::move(task), cancelled));
  return std::move(*result.mutable_plan());
}

absl::Status ModelSandbox::Build(const v1::JobSpec& spec, v1::ModelTask::Build build,
                                 const Cancelled& cancelled) {
  v1::ModelTask task;
  *task.mutable_spec() = spec;
  *task.mutable_build() = std::move(build);
  return Run(std::move(task), cancelled).status();
}

absl::StatusOr<v1::ModelTaskResult> ModelSandbox::Run(v1::ModelTask task,
                                                      const Cancelled& cancelled) {
  while (!free_slots_.try_acquire()) {
    if (cancelled()) return absl::CancelledError();
    std::this_thread::sleep_for(absl::ToChronoMilliseconds(5 * kPollPeriod));
  }
  const absl::Cleanup release = [&] { free_slots_.release(); };
  HONE_ASSIGN_OR_RETURN(const ScratchFolder folder, files_.NewScratch());
  task.set_folder(folder.path());
  HONE_RETURN_IF_ERROR(LinkInto(folder.path(), task.spec().model(), files_));
  for (const v1::File& file : task.spec().side_files()) {
    HONE_RETURN_IF_ERROR(LinkInto(folder.path(), file, files_));
  }

  HONE_ASSIGN_OR_RETURN(const std::unique_ptr<ChildProcess> child,
                        ChildProcess::Start({"/proc/self/exe", kModelChildArgument}));
  SendMessage(child->socket(), task.SerializeAsString());  // a failure shows below
  const std::string& name = task.spec().model().name();
  const absl::Time deadline = SteadyNow() + kTimeLimit;
  CgroupMemory cgroup;
  int64_t resident = 0;
  const absl::Cleanup uncount = [&] { resident_bytes_ -= resident; };
  for (absl::Duration period; !child->WaitForMessage(period);) {
    if (cancelled()) return absl::CancelledError();
    const int64_t before = std::exchange(resident, child->ResidentBytes());
    const int64_t of_all = resident_bytes_ += resident - before;
    const absl::Duration memory_lasts = cgroup.TimeLeft();
    period = std::clamp(memory_lasts, absl::Milliseconds(1), kPollPeriod);
    // Only the larger child goes.
    if (memory_lasts == absl::ZeroDuration() && resident * kSlots >= of_all) {
      return absl::ResourceExhaustedError(
          name +
          ": compiling it would pass the memory limit of the server's container or "
          "cgroup\nraise that limit");
    }
    if (resident > max_memory_bytes_) {
      return absl::ResourceExhaustedError(
          absl::StrCat(name, ": compiling it takes more than ", max_memory_bytes_,
                       " bytes of memory\nraise the server's --max-import-memory"));
    }
    if (SteadyNow() > deadline)
      return absl::ResourceExhaustedError(name + ": takes over 30 minutes");
  }
  const std::optional<std::string> reply = ReceiveMessage(child->socket());
  v1::ModelTaskResult result;
  if (!reply || !result.ParseFromString(*reply)) {
    return absl::InternalError(
        absl::StrCat(name, ": the compiler crashed on it: ", DescribeEnd(child->Kill())));
  }
  HONE_RETURN_IF_ERROR(FromJobError(result.error()));
  return result;
}

}  // namespace hone
