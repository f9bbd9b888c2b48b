// Workers that speak the real protocol, each on its own connection, but sleep in place of timing.
// For each empty line of input it prints the trials done so far. See load.py.

#include <atomic>
#include <cstdio>
#include <fstream>
#include <map>
#include <thread>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "store/tuning_log.h"
#include "worker/remote/remote_worker.h"

namespace hone {
namespace {

// Real timings, each over the first of its subgraph. A schedule's hash picks one.
class Replay {
 public:
  explicit Replay(const char* path) {
    std::ifstream file(path);
    LogReader log(file, path);
    std::map<std::string, double> first;
    while (const std::optional<v1::TrialRecord> record = log.Next().value()) {
      *device_.mutable_device_class() = record->device_class();
      device_.set_codegen_version(record->codegen_version());
      const double seconds = record->trial().seconds();
      if (seconds == 0) continue;
      ratios_.push_back(seconds / first.try_emplace(record->subgraph(), seconds).first->second);
    }
    HONE_CHECK(!ratios_.empty());
  }

  const v1::Device& device() const { return device_; }

  v1::Trial TrialOf(const std::string& subgraph, const std::string& schedule) const {
    v1::Trial trial;
    trial.set_schedule(schedule);
    trial.set_outcome(v1::Trial::OUTCOME_OK);
    trial.set_seconds(1e-3 *
                      ratios_[std::hash<std::string>()(subgraph + schedule) % ratios_.size()]);
    return trial;
  }

 private:
  v1::Device device_;
  std::vector<double> ratios_;
};

[[noreturn]] void Simulate(const Address& server, const Replay& replay, int count,
                           absl::Duration trial_time) {
  std::atomic<int64_t> trials = 0;
  const auto measure = [&](const v1::MeasureRequest& request, const std::function<bool()>&) {
    v1::MeasureResult result;
    result.set_id(request.id());
    if (request.has_plan()) {
      result.mutable_plan()->set_failure("simulated workers time no whole model");
      return result;
    }
    const v1::BatchRequest& batch = request.batch();
    *result.mutable_batch()->mutable_baseline() =
        replay.TrialOf(batch.subgraph(), batch.baseline());
    for (const std::string& schedule : batch.candidates()) {
      absl::SleepFor(trial_time);
      ++trials;
      *result.mutable_batch()->add_trials() = replay.TrialOf(batch.subgraph(), schedule);
    }
    result.set_device_seconds(absl::ToDoubleSeconds(trial_time * batch.candidates_size()));
    return result;
  };
  std::vector<std::jthread> workers;
  for (int i = 0; i < count; ++i) {
    workers.emplace_back([&, i] {
      HONE_CHECK(ServeLeases({.server = {server},
                              .name = absl::StrCat("simulated-", i),
                              .device = replay.device(),
                              .measure = measure,
                              .draining = [] { return false; }})
                     .ok());
    });
  }
  while (std::getchar() != EOF) {
    std::printf("%ld\n", trials.load());
    std::fflush(stdout);
  }
  std::_Exit(0);
}

}  // namespace
}  // namespace hone

int main(int argc, char** argv) {
  if (argc != 5) {
    std::fputs("usage: simulated_workers HOST:PORT LOG.jsonl WORKERS MS_PER_TRIAL\n", stderr);
    return 2;
  }
  hone::Simulate(hone::Address::Parse(argv[1]).value(), hone::Replay(argv[2]), std::stoi(argv[3]),
                 absl::Milliseconds(std::stod(argv[4])));
}
