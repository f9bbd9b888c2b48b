#include "worker/trial_child.h"

#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <fstream>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "worker/core_lock.h"
#include "worker/trial_runner.h"

namespace hone {
namespace {

constexpr char kArgument[] = "--serve-trials";

void ReportWait(const std::string& note) {
  v1::MeasureResult waiting;
  waiting.set_warning(note);
  SendMessage(kParentSocket, waiting.SerializeAsString());
}

void Serve(TrialRunner runner) {
  CoreLock lock;
  if (!SendMessage(kParentSocket, "ready")) return;
  while (const std::optional<std::string> message = ReceiveMessage(kParentSocket)) {
    v1::MeasureRequest request;
    HONE_CHECK(request.ParseFromString(*message));
    const std::string warning = lock.Acquire(kLongestTurn, ReportWait);
    v1::MeasureResult result = runner.Measure(request);
    lock.Release();
    result.set_warning(warning);
    if (!SendMessage(kParentSocket, result.SerializeAsString())) return;
  }
}

}  // namespace

std::vector<std::string> TrialChildCommand(const LocalWorkerOptions& options) {
  return {options.program, kArgument,
          absl::Base64Escape(options.device.device_class().SerializeAsString()),
          absl::StrCat(absl::ToDoubleSeconds(options.time_limit)), absl::StrCat(options.gpu)};
}

std::optional<int> ServeTrials(int argc, char** argv, const DeviceOpener& open) {
  if (argc != 5 || std::string_view(argv[1]) != kArgument) return std::nullopt;
  std::string serialized;
  v1::DeviceClass device_class;
  double time_limit = 0;
  int gpu = 0;
  if (!absl::Base64Unescape(argv[2], &serialized) || !device_class.ParseFromString(serialized) ||
      !absl::SimpleAtod(argv[3], &time_limit) || !absl::SimpleAtoi(argv[4], &gpu)) {
    return 2;
  }

  // A crash here is routine, and if memory runs out this process should be the one to go.
  const rlimit no_core_file{};
  setrlimit(RLIMIT_CORE, &no_core_file);
  std::ofstream("/proc/self/oom_score_adj") << 1000;
  prctl(PR_SET_NAME, "hone-trials");
  std::set_new_handler([] { _exit(kNoMemoryStatus); });
  try {
    const absl::StatusOr<std::unique_ptr<Device>> device = open(device_class, gpu);
    if (!device.ok()) return 2;
    Serve(TrialRunner(**device, Watchdog(time_limit)));
  } catch (const std::bad_alloc&) {
    return kNoMemoryStatus;
  }
  return 0;
}

}  // namespace hone
