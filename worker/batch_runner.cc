#include "worker/batch_runner.h"

#include <algorithm>

#include "base/parallel.h"
#include "base/status_macros.h"
#include "worker/output_check.h"
#include "worker/race.h"
#include "worker/synthetic_inputs.h"

namespace hone {
namespace {

constexpr int64_t kKeptBytes = 320 << 20;

void Fail(v1::Trial& trial, v1::Trial::Outcome outcome, const absl::Status& cause) {
  trial.set_outcome(outcome);
  trial.set_message(std::string(cause.message()));
}

}  // namespace

// The baseline or a candidate.
struct BatchRunner::Entry {
  bool ok() const { return trial->outcome() == v1::Trial::OUTCOME_OK; }

  v1::Trial* trial;
  DeviceCall call;
  double first_seconds = 0;
};

int64_t BatchRunner::Fixture::bytes() const {
  int64_t total = expected ? static_cast<int64_t>(expected->size()) : 0;
  for (const DeviceMemory& operand : device_operands) total += operand.bytes;
  for (const auto& [name, memory] : prepared) total += memory.bytes;
  return total;
}

absl::StatusOr<BatchRunner::Fixture*> BatchRunner::FixtureFor(const v1::BatchRequest& request) {
  const auto found = std::ranges::find(fixtures_, request.subgraph(), &Fixture::text);
  if (found != fixtures_.end()) fixtures_.splice(fixtures_.begin(), fixtures_, found);
  const bool known = found != fixtures_.end();
  // Beyond kKeptBytes, the least recently used lose their packed weights, and then all.
  int64_t kept = 0;
  for (auto fixture = fixtures_.begin(); fixture != fixtures_.end();) {
    if (kept + fixture->bytes() > kKeptBytes) fixture->prepared.clear();
    const bool keep = kept + fixture->bytes() <= kKeptBytes || (known && kept == 0);
    if (keep) kept += fixture->bytes() + (1 << 20);  // Its kernels count too.
    fixture = keep ? std::next(fixture) : fixtures_.erase(fixture);
  }
  if (known) return &fixtures_.front();

  Fixture fixture{.text = request.subgraph()};
  HONE_ASSIGN_OR_RETURN(fixture.ranged, ParseSubgraph(fixture.text));
  fixture.subgraph = Specialize(device_.AsComputed(fixture.ranged));
  watchdog_.Allow(SlowRunSeconds(fixture.subgraph));
  fixture.operands = SyntheticOperands(fixture.subgraph);
  for (const auto& [operand, value] : request.operand_values()) {
    if (operand < 0 || operand >= fixture.operands.size() ||
        value.size() != fixture.operands[operand].size()) {
      return absl::InvalidArgumentError("a constant's value does not fit its subgraph");
    }
    fixture.operands[operand] = Bytes::Copy(value.data(), value.size());
  }
  for (const Bytes& operand : fixture.operands) {
    fixture.device_operands.push_back(
        device_.Allocate(static_cast<int64_t>(operand.size()), operand));
  }
  return &fixtures_.emplace_front(std::move(fixture));
}

void BatchRunner::CompileAll(Fixture& fixture, std::vector<Entry>& entries) {
  ParallelFor(std::ssize(entries), device_.load_threads(), [&](int64_t i) {
    Entry& entry = entries[i];
    const auto kept = fixture.kernels.find(entry.trial->schedule());
    watchdog_.AllowCompilation();
    const absl::StatusOr<std::shared_ptr<const DeviceKernel>> kernel =
        kept != fixture.kernels.end() ? kept->second
                                      : device_.Load(fixture.ranged, entry.trial->schedule());
    if (kernel.ok()) {
      entry.call.kernel = *kernel;
    } else {
      Fail(*entry.trial, v1::Trial::OUTCOME_REJECTED, kernel.status());
    }
    return absl::OkStatus();
  }).IgnoreError();
}

absl::Status BatchRunner::Bind(Fixture& fixture, Entry& entry) {
  entry.call.inputs = fixture.device_operands;
  for (const Subgraph& prepared : entry.call.kernel->prepared) {
    const std::string text = ToText(prepared);
    if (!fixture.prepared.contains(text)) {
      watchdog_.Allow(10 + SlowRunSeconds(prepared));
      HONE_ASSIGN_OR_RETURN(const DeviceMemory memory, device_.Prepare(prepared, fixture.operands));
      fixture.prepared[text] = memory;
    }
    entry.call.inputs.push_back(fixture.prepared[text]);
  }
  return absl::OkStatus();
}

absl::Status BatchRunner::Check(Fixture& fixture, Entry& entry) {
  watchdog_.Allow(SlowRunSeconds(fixture.subgraph));
  HONE_ASSIGN_OR_RETURN(const Device::Output output, device_.Run(entry.call));
  entry.first_seconds = output.seconds;
  if (fixture.expected) return CompareOutputs(fixture.subgraph, *fixture.expected, output.result);

  watchdog_.Allow(100 * SlowRunSeconds(fixture.subgraph));
  HONE_RETURN_IF_ERROR(SpotCheck(fixture.subgraph, fixture.operands, output.result));
  fixture.expected = Bytes::Copy(output.result.data(), output.result.size());
  return absl::OkStatus();
}

void BatchRunner::TimeAll(Fixture& fixture, std::vector<Entry>& entries,
                          int64_t model_weight_bytes) {
  std::erase_if(entries, [](const Entry& entry) { return !entry.ok(); });
  std::vector<double> first_seconds(entries.size());
  std::ranges::transform(entries, first_seconds.begin(), &Entry::first_seconds);
  const double slow_run = SlowRunSeconds(fixture.subgraph);
  const RaceResult race = Race(first_seconds, [&](int i) {
    watchdog_.Allow(slow_run);
    const Device::Timing timing = device_.Time({&entries[i].call, 1}, model_weight_bytes);
    return Sample{timing.total(), timing.disturbed};
  });
  for (size_t i = 0; i < entries.size(); ++i) {
    entries[i].trial->set_seconds(race.seconds[i]);
    entries[i].trial->set_noisy(race.noisy);
  }
  const Entry& baseline = entries.front();
  const Entry& best = entries[std::ranges::min_element(race.seconds) - race.seconds.begin()];
  fixture.kernels = {{best.trial->schedule(), best.call.kernel},
                     {baseline.trial->schedule(), baseline.call.kernel}};
}

absl::StatusOr<v1::BatchResult> BatchRunner::Run(const v1::BatchRequest& request) {
  HONE_ASSIGN_OR_RETURN(Fixture * fixture, FixtureFor(request));
  v1::BatchResult result;
  std::vector<Entry> entries;
  const DeviceMemory output = device_.Allocate(fixture->subgraph.result().bytes(), {});
  const auto enter = [&](v1::Trial* trial, const std::string& schedule) {
    trial->set_schedule(schedule);
    trial->set_outcome(v1::Trial::OUTCOME_OK);
    entries.push_back({.trial = trial, .call = {.result = output}});
  };
  enter(result.mutable_baseline(), request.baseline());
  for (const std::string& schedule : request.candidates()) enter(result.add_trials(), schedule);

  CompileAll(*fixture, entries);
  for (Entry& entry : entries) {
    if (entry.ok()) {
      if (const absl::Status bound = Bind(*fixture, entry); !bound.ok()) {
        Fail(*entry.trial, v1::Trial::OUTCOME_REJECTED, bound);
      } else if (const absl::Status checked = Check(*fixture, entry); !checked.ok()) {
        Fail(*entry.trial, v1::Trial::OUTCOME_WRONG, checked);
      }
    }
    if (!entries.front().ok()) {
      result.clear_trials();
      return result;
    }
  }
  TimeAll(*fixture, entries, request.model_weight_bytes());
  return result;
}

}  // namespace hone
