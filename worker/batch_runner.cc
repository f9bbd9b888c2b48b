#include "worker/batch_runner.h"

#include <algorithm>

#include "base/integers.h"
#include "base/parallel.h"
#include "base/status_macros.h"
#include "compiler/cpu/jit/run_once.h"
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

struct BatchRunner::Runner {
  bool ok() const { return trial->outcome() == v1::Trial::OUTCOME_OK; }

  v1::Trial* trial;
  std::shared_ptr<const ReadyKernel> kernel;
  std::vector<const void*> inputs;
  std::vector<Bytes> weights;  // those that it reads whole
  std::vector<Bytes> activations;
  double first_seconds = 0;
};

int64_t BatchRunner::Fixture::bytes() const {
  size_t total = expected ? expected->size() : 0;
  for (const Bytes& operand : operands) total += operand.size();
  for (const auto& [name, data] : prepared) total += data.size();
  return static_cast<int64_t>(total);
}

absl::StatusOr<BatchRunner::Fixture*> BatchRunner::FixtureFor(const v1::BatchRequest& request) {
  const auto found = std::ranges::find(fixtures_, request.subgraph(), &Fixture::text);
  if (found != fixtures_.end()) fixtures_.splice(fixtures_.begin(), fixtures_, found);
  const bool known = found != fixtures_.end();
  int64_t kept = 0;
  for (auto fixture = fixtures_.begin(); fixture != fixtures_.end();) {
    if (kept + fixture->bytes() > kKeptBytes) fixture->prepared.clear();
    const bool keep = kept + fixture->bytes() <= kKeptBytes || (known && kept == 0);
    if (keep) kept += fixture->bytes() + (1 << 20);  // Its kernels count too.
    fixture = keep ? std::next(fixture) : fixtures_.erase(fixture);
  }
  if (known) return &fixtures_.front();

  Fixture fixture{.text = request.subgraph()};
  HONE_ASSIGN_OR_RETURN(fixture.compiled, ParseSubgraph(fixture.text));
  fixture.subgraph = Specialize(fixture.compiled);
  bench_.Allow(SlowRunSeconds(fixture.subgraph));
  fixture.operands = SyntheticOperands(fixture.subgraph);
  for (const auto& [operand, value] : request.operand_values()) {
    if (operand < 0 || operand >= fixture.operands.size() ||
        value.size() != fixture.operands[operand].size()) {
      return absl::InvalidArgumentError("a constant's value does not fit its subgraph");
    }
    fixture.operands[operand] = Bytes::Copy(value.data(), value.size());
  }
  return &fixtures_.emplace_front(std::move(fixture));
}

void BatchRunner::CompileAll(Fixture& fixture, std::vector<Runner>& runners) {
  ParallelFor(std::ssize(runners), bench_.cores(), [&](int64_t i) {
    Runner& runner = runners[i];
    const auto kept = fixture.kernels.find(runner.trial->schedule());
    if (kept != fixture.kernels.end()) runner.kernel = kept->second;
    if (runner.kernel != nullptr) return absl::OkStatus();
    absl::StatusOr<ReadyKernel> kernel = bench_.Compile(fixture.compiled, runner.trial->schedule());
    if (kernel.ok()) {
      runner.kernel = std::make_shared<ReadyKernel>(*std::move(kernel));
    } else {
      Fail(*runner.trial, v1::Trial::OUTCOME_REJECTED, kernel.status());
    }
    return absl::OkStatus();
  }).IgnoreError();
}

absl::Status BatchRunner::Bind(Fixture& fixture, Runner& runner) {
  const CompiledKernel& kernel = runner.kernel->compiled;
  const double weights_read = WorkloadOf(fixture.subgraph).constant_bytes;
  for (TensorId id = 0; id < fixture.operands.size(); ++id) {
    const Bytes& operand = fixture.operands[id];
    runner.inputs.push_back(operand.data());
    if (!kernel.reads_operand[id]) continue;
    if (fixture.subgraph.tensors[id].kind != TensorKind::kConstant) {
      runner.activations.push_back(operand);
    } else if (static_cast<double>(operand.size()) <= 4 * weights_read) {
      runner.weights.push_back(operand);  // Evicting all of a lookup table would take too long.
    }
  }
  for (const Subgraph& preparation : kernel.prepared) {
    const std::string text = ToText(preparation);
    if (!fixture.prepared.contains(text)) {
      bench_.Allow(10 + SlowRunSeconds(preparation));
      HONE_ASSIGN_OR_RETURN(Bytes data, RunOnce(preparation, fixture.operands));
      fixture.prepared[text] = std::move(data);
    }
    runner.weights.push_back(fixture.prepared[text]);
    runner.inputs.push_back(runner.weights.back().data());
  }
  return absl::OkStatus();
}

Sample BatchRunner::RunOnBench(const Runner& runner) {
  return bench_.Time([&] {
    // Its only failure is a synthetic index out of range, which changes neither work nor result.
    runner.kernel->code
        .Run(runner.inputs, output_.data(), bench_.pool(), shared_scratch_.data(),
             thread_scratch_.data())
        .IgnoreError();
  });
}

absl::Status BatchRunner::Check(Fixture& fixture, Runner& runner) {
  const CompiledKernel& kernel = runner.kernel->compiled;
  output_.Reset(fixture.subgraph.result().bytes());
  shared_scratch_.Reset(RoundUp(kernel.shared_scratch_bytes.value(), 64));
  thread_scratch_.Reset(RoundUp(kernel.thread_scratch_bytes.value(), 64) * bench_.pool().threads());
  bench_.Allow(SlowRunSeconds(fixture.subgraph));
  runner.first_seconds = RunOnBench(runner).seconds;
  if (!output_.GuardsAreIntact() || !shared_scratch_.GuardsAreIntact() ||
      !thread_scratch_.GuardsAreIntact()) {
    return absl::InternalError("it wrote outside its buffers");
  }
  const Bytes output = output_.contents();
  if (fixture.expected) return CompareOutputs(fixture.subgraph, *fixture.expected, output);

  bench_.Allow(100 * SlowRunSeconds(fixture.subgraph));
  HONE_RETURN_IF_ERROR(SpotCheck(fixture.subgraph, fixture.operands, output));
  fixture.expected = Bytes::Copy(output.data(), output.size());
  return absl::OkStatus();
}

void BatchRunner::TimeAll(Fixture& fixture, std::vector<Runner>& runners,
                          int64_t model_weight_bytes) {
  std::erase_if(runners, [](const Runner& runner) { return !runner.ok(); });
  std::vector<double> first_seconds;
  first_seconds.reserve(runners.size());
  for (const Runner& runner : runners) first_seconds.push_back(runner.first_seconds);
  const double slow_run = SlowRunSeconds(fixture.subgraph);
  // The scratch buffers never shrink, so they fit every runner.
  const RaceResult race = Race(first_seconds, [&](int i) {
    bench_.Allow(slow_run);
    bench_.EvictCaches(runners[i].weights, runners[i].activations, model_weight_bytes);
    return RunOnBench(runners[i]);
  });
  for (size_t i = 0; i < runners.size(); ++i) {
    runners[i].trial->set_seconds(race.seconds[i]);
    runners[i].trial->set_noisy(race.noisy);
  }
  const Runner& best = runners[std::ranges::min_element(race.seconds) - race.seconds.begin()];
  fixture.kernels = {{best.trial->schedule(), best.kernel},
                     {runners.front().trial->schedule(), runners.front().kernel}};
}

absl::StatusOr<v1::BatchResult> BatchRunner::Run(const v1::BatchRequest& request) {
  HONE_ASSIGN_OR_RETURN(Fixture * fixture, FixtureFor(request));
  v1::BatchResult result;
  std::vector<Runner> runners;
  const auto enter = [&](v1::Trial* trial, const std::string& schedule) {
    trial->set_schedule(schedule);
    trial->set_outcome(v1::Trial::OUTCOME_OK);
    runners.push_back({.trial = trial});
  };
  enter(result.mutable_baseline(), request.baseline());
  for (const std::string& schedule : request.candidates()) enter(result.add_trials(), schedule);

  CompileAll(*fixture, runners);
  for (Runner& runner : runners) {
    if (runner.ok()) {
      if (const absl::Status bound = Bind(*fixture, runner); !bound.ok()) {
        Fail(*runner.trial, v1::Trial::OUTCOME_REJECTED, bound);
      } else if (const absl::Status checked = Check(*fixture, runner); !checked.ok()) {
        Fail(*runner.trial, v1::Trial::OUTCOME_WRONG, checked);
      }
    }
    if (!runners.front().ok()) {
      result.clear_trials();
      return result;
    }
  }
  TimeAll(*fixture, runners, request.model_weight_bytes());
  return result;
}

}  // namespace hone
