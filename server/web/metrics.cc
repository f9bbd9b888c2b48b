#include "server/web/metrics.h"

#include <unistd.h>

#include <fstream>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "server/jobs/job_state.h"

namespace hone {
namespace {

// No label's value needs escaping.
class Metrics {
 public:
  void Add(const std::string& name, const char* help, const std::string& labels, double value) {
    std::string& text = families_[name];
    if (text.empty()) {
      text = absl::StrCat("# HELP ", name, " ", help, "\n# TYPE ", name,
                          name.ends_with("_total") ? " counter\n" : " gauge\n");
    }
    absl::StrAppendFormat(&text, "%s%s %.15g\n", name, labels.empty() ? "" : "{" + labels + "}",
                          value);
  }

  std::string Text() const {
    std::string all;
    for (const auto& [name, text] : families_) all += text;
    return all;
  }

 private:
  std::map<std::string, std::string> families_;
};

void AddClass(LeaseQueue& queue, Metrics& metrics) {
  const v1::ListDevicesResponse::Class description = queue.Describe();
  const std::string label = absl::StrCat("class=\"", description.device_class().name(), "\"");
  for (int state = 1; state <= v1::WorkerStatus::State_MAX; ++state) {
    metrics.Add(
        "hone_workers", "Connected workers.",
        absl::StrCat(label, ",state=\"", StateWord(v1::WorkerStatus::State_Name(state)), "\""),
        std::ranges::count(description.workers(), state, &v1::WorkerStatus::state));
  }
  const LeaseQueue::Counters counters = queue.counters();
  metrics.Add("hone_queued_requests", "Requests that wait for a worker.", label,
              description.queued_requests());
  metrics.Add("hone_leases_total", "Leases given out.", label, counters.leases);
  metrics.Add("hone_lease_retries_total", "Requests that went back into the queue.", label,
              counters.retries);
  metrics.Add("hone_trials_total", "Trials received.", label, counters.trials);
  metrics.Add("hone_busy_seconds_total", "Time for which workers held leases.", label,
              counters.busy_seconds);
}

}  // namespace

std::string MetricsOf(Fleet& fleet) {
  Metrics metrics;
  for (LeaseQueue* queue : fleet.devices().Queues()) AddClass(*queue, metrics);
  const std::vector<v1::Job> jobs = fleet.jobs().Unfinished();
  for (int state = 1; state < v1::Job::STATE_SUCCEEDED; ++state) {
    metrics.Add("hone_jobs", "Unfinished jobs.",
                absl::StrCat("state=\"", StateWord(v1::Job::State_Name(state)), "\""),
                std::ranges::count(jobs, state, &v1::Job::state));
  }
  metrics.Add("hone_stored_bytes", "Models and libraries on disk.", "", fleet.files().bytes());
  double mapped_pages = 0;
  double resident_pages = 0;
  std::ifstream("/proc/self/statm") >> mapped_pages >> resident_pages;
  metrics.Add("process_resident_memory_bytes", "The server's memory.", "",
              resident_pages * getpagesize());
  metrics.Add("process_cpu_seconds_total", "The server's processor time.", "",
              static_cast<double>(std::clock()) / CLOCKS_PER_SEC);
  return metrics.Text();
}

}  // namespace hone
