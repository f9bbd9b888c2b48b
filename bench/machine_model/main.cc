// hone-machine-model TABLE
//   reports how well the machine model fits a table of timings, and the costs that fit it better.
// hone-machine-model TABLE GIGAHERTZ > NEW_TABLE
//   times its subgraphs on this machine, which must be idle. GIGAHERTZ is a busy core's clock.

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <set>
#include <utility>

#include "base/status_macros.h"
#include "bench/machine_model/recorded_timings.h"
#include "compiler/cpu/space/space.h"
#include "compiler/cpu/targets.h"
#include "worker/cpu/host.h"
#include "worker/devices/open_device.h"
#include "worker/local_worker.h"
#include "worker/trial_child.h"

namespace hone {
namespace {

// Those that one thread exercises, and that a CPU's manual does not give.
constexpr std::pair<const char*, double MachineCosts::*> kFitted[] = {
    {"port_conflict", &MachineCosts::port_conflict},
    {"loop_entry", &MachineCosts::loop_entry},
    {"l2_byte", &MachineCosts::l2_byte},
    {"l3_byte", &MachineCosts::l3_byte},
    {"memory_byte", &MachineCosts::memory_byte},
    {"run_start_bytes", &MachineCosts::run_start_bytes},
    {"work_item", &MachineCosts::work_item},
};

double ErrorOf(const RecordedTimings& table) {
  double sum = 0;
  const std::vector<Fit> fits = table.Fits();
  for (const Fit& fit : fits) sum += fit.squared_error;
  return std::sqrt(sum / static_cast<double>(fits.size()));
}

void Report(const RecordedTimings& table) {
  std::printf("%-36s %16s %20s\n", "subgraph", "rank correlation", "predicted/measured");
  for (const Fit& fit : table.Fits()) {
    std::printf("%-36s %16.2f %20.2f\n", fit.label.c_str(), fit.rank_correlation, fit.median_ratio);
  }
  std::printf("root mean square of the log ratio: %.3f\n\n", ErrorOf(table));
}

// Coordinate descent. A step must gain 1%, so costs that the table says little about stay.
void FitCosts(RecordedTimings& table) {
  double least = ErrorOf(table);
  for (bool improved = true; std::exchange(improved, false);) {
    for (const auto& [name, field] : kFitted) {
      for (const double factor : {0.8, 1.25}) {
        const double before = table.target.costs.*field;
        table.target.costs.*field *= factor;
        if (const double error = ErrorOf(table); error < 0.99 * least) {
          least = error;
          improved = true;
        } else {
          table.target.costs.*field = before;
        }
      }
    }
  }
  for (const auto& [name, field] : kFitted) {
    std::printf(".%s = %.3g,\n", name, table.target.costs.*field);
  }
}

// A random sample. A search's own trials would not do: they are all predicted to be about as fast.
absl::Status Record(const RecordedTimings& table, double gigahertz) {
  constexpr size_t kSchedules = 32;
  constexpr int kBatchSize = 8;
  HONE_ASSIGN_OR_RETURN(const Target target, ResolveTarget("host"));
  HONE_ASSIGN_OR_RETURN(LocalWorker worker,
                        LocalWorker::Create({DescribeDevice(target, 1), OpenDevice}));
  std::printf("%s %ld %ld %ld\n", target.name.c_str(), target.l1_bytes, target.l2_bytes,
              target.l3_bytes);
  for (const auto& [subgraph, earlier] : table.subgraphs) {
    const ScheduleSpace space(subgraph, target, 1);
    std::mt19937_64 random(0);  // NOLINT(cert-msc32-c,cert-msc51-cpp): tables are repeatable.
    std::set<std::string> sample;
    for (size_t i = 0; i < 8 * kSchedules && sample.size() < kSchedules; ++i) {
      sample.insert(ToText(space.Sample(random)));
    }
    std::printf("\n%stimings\n", ToText(subgraph).c_str());
    while (!sample.empty()) {
      v1::MeasureRequest request;
      v1::BatchRequest& batch = *request.mutable_batch();
      batch.set_subgraph(ToText(subgraph));
      batch.set_baseline(ToText(space.Default()));
      batch.set_model_weight_bytes(target.l3_bytes);  // The model has weights come from memory.
      while (!sample.empty() && batch.candidates_size() < kBatchSize) {
        batch.add_candidates(sample.extract(sample.begin()).value());
      }
      HONE_ASSIGN_OR_RETURN(const v1::MeasureResult result, worker.Measure(request));
      for (const v1::Trial& trial : result.batch().trials()) {
        if (trial.outcome() != v1::Trial::OUTCOME_OK) return absl::InternalError(trial.message());
        std::printf("%.0f %s\n", trial.seconds() * gigahertz * 1e9, trial.schedule().c_str());
      }
    }
  }
  return absl::OkStatus();
}

absl::Status Run(int argc, char** argv) {
  const double gigahertz = argc == 3 ? std::strtod(argv[2], nullptr) : 0;
  if (argc != 2 && !(gigahertz > 0)) {
    return absl::InvalidArgumentError("usage: hone-machine-model TABLE [GIGAHERTZ]");
  }
  HONE_ASSIGN_OR_RETURN(RecordedTimings table, RecordedTimings::Read(argv[1]));
  if (argc == 3) return Record(table, gigahertz);
  Report(table);
  FitCosts(table);
  Report(table);
  return absl::OkStatus();
}

}  // namespace
}  // namespace hone

int main(int argc, char** argv) {
  if (const std::optional<int> status = hone::ServeTrials(argc, argv, hone::OpenDevice))
    return *status;
  const absl::Status status = hone::Run(argc, argv);
  if (!status.ok()) std::fprintf(stderr, "%s\n", std::string(status.message()).c_str());
  return status.ok() ? 0 : 1;
}
