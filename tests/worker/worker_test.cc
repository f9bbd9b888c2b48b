#include <gtest/gtest.h>
#include <unistd.h>

#include <cmath>
#include <random>

#include "base/status_macros.h"
#include "compiler/cpu/space/space.h"
#include "compiler/cpu/targets.h"
#include "compiler/model.h"
#include "tests/compiler/support/network.h"
#include "worker/cpu/host.h"
#include "worker/devices/open_device.h"
#include "worker/output_check.h"
#include "worker/race.h"
#include "worker/synthetic_inputs.h"
#include "worker/trial_child.h"

namespace hone {
namespace {

// The CPU, with some more schedules that misbehave.
class FaultyDevice : public Device {
 public:
  static absl::StatusOr<std::unique_ptr<Device>> Open(const v1::DeviceClass& device_class,
                                                      int /*gpu*/) {
    auto device = std::make_unique<FaultyDevice>();
    HONE_ASSIGN_OR_RETURN(device->cpu_, OpenDevice(device_class));
    return device;
  }

  absl::StatusOr<std::shared_ptr<const DeviceKernel>> Load(const Subgraph& subgraph,
                                                           const std::string& schedule) override {
    if (schedule == "crash") std::abort();
    std::vector<std::string> hoard;
    if (schedule == "hog") hoard.assign(900, std::string(1 << 20, 'x'));
    if (schedule == "hang")
      ualarm(200'000, 0);  // Only to spare the test the wait for the watchdog.
    while (schedule == "hang" || schedule == "hog") pause();
    Subgraph other = subgraph;
    Tensor& result = other.tensors.back();
    if (schedule == "wrong") {
      result.value = result.value * Constant(DType::kFloat32, 1.01);
    } else if (schedule == "short") {
      result.shape[0] = result.shape[0] - 1;
    } else if (schedule == "overrun") {
      result = MapTensor({result.elements() + 1}, Constant(DType::kFloat32, 0.0));
    } else {
      return cpu_->Load(subgraph, schedule);
    }
    return cpu_->Load(other, ToText(PlainSchedule(other, *ResolveTarget("host"))));
  }

  DeviceMemory Allocate(int64_t bytes, const Bytes& contents) override {
    return cpu_->Allocate(bytes, contents);
  }
  absl::StatusOr<DeviceMemory> Prepare(const Subgraph& prepared,
                                       std::span<const Bytes> operands) override {
    return cpu_->Prepare(prepared, operands);
  }
  absl::StatusOr<Output> Run(const DeviceCall& call) override { return cpu_->Run(call); }
  Timing Time(std::span<const DeviceCall> calls, int64_t model_weight_bytes) override {
    return cpu_->Time(calls, model_weight_bytes);
  }
  v1::Roofline MeasureRoofline() override { return {}; }

 private:
  std::unique_ptr<Device> cpu_;
};

v1::Plan TwoLayerPlan() {
  Network net(1);
  const TensorId input = net.Input({37, 29});
  const TensorId hidden = net.Relu(net.MatMul(input, net.Weight({29, 43})));
  return PlanModel(net.Finish({hidden, net.MatMul(hidden, net.Weight({43, 19}))})).value().plan;
}

class WorkerTest : public testing::Test {
 protected:
  v1::MeasureRequest Batch(const std::string& baseline,
                           const std::vector<std::string>& candidates) {
    v1::MeasureRequest request;
    request.set_id(7);
    request.mutable_batch()->set_subgraph(plan.tasks(0).subgraph());
    request.mutable_batch()->set_baseline(baseline);
    request.mutable_batch()->set_model_weight_bytes(1 << 30);
    request.mutable_batch()->mutable_candidates()->Assign(candidates.begin(), candidates.end());
    return request;
  }

  v1::Plan plan = TwoLayerPlan();
  const Target target = ResolveTarget("host").value();
  const Subgraph subgraph = ParseSubgraph(plan.tasks(0).subgraph()).value();
  const std::string standard = ToText(ScheduleSpace(subgraph, target, 1).Default());
  const std::string plain = ToText(PlainSchedule(subgraph, target));
  LocalWorker worker = LocalWorker::Create({.device = DescribeDevice(target, 1),
                                            .open = FaultyDevice::Open,
                                            .memory_limit_bytes = 800 << 20})
                           .value();
};

TEST_F(WorkerTest, EachFaultIsAResultAndSparesTheRestOfItsBatch) {
  const v1::MeasureResult result =
      worker.Measure(Batch(standard, {"crash", "hang", "hog", "wrong", "short", "nonsense", plain}))
          .value();
  EXPECT_EQ(result.id(), 7);
  EXPECT_GT(result.batch().baseline().seconds(), 0);
  std::vector<v1::Trial::Outcome> outcomes;
  for (const v1::Trial& trial : result.batch().trials()) {
    outcomes.push_back(trial.outcome());
    EXPECT_EQ(trial.seconds() > 0, trial.outcome() == v1::Trial::OUTCOME_OK) << trial.message();
  }
  using T = v1::Trial;
  EXPECT_EQ(outcomes,
            (std::vector{T::OUTCOME_CRASHED, T::OUTCOME_TIMED_OUT, T::OUTCOME_OUT_OF_MEMORY,
                         T::OUTCOME_WRONG, T::OUTCOME_WRONG, T::OUTCOME_REJECTED, T::OUTCOME_OK}));
}

TEST_F(WorkerTest, ItTellsAnOverrunFromAnUnwrittenElement) {
  const v1::BatchResult result = worker.Measure(Batch(standard, {"overrun", "short"}))->batch();
  EXPECT_EQ(result.trials(0).message(), "it wrote outside its buffers");
  EXPECT_TRUE(result.trials(1).message().ends_with("was not computed"));
}

TEST_F(WorkerTest, TheInterpreterCatchesAWrongBaseline) {
  const v1::BatchResult result = worker.Measure(Batch("wrong", {plain}))->batch();
  EXPECT_EQ(result.baseline().outcome(), v1::Trial::OUTCOME_WRONG);
  EXPECT_TRUE(result.trials().empty());
  EXPECT_EQ(worker.Measure(Batch(plain, {}))->batch().baseline().outcome(), v1::Trial::OUTCOME_OK);
}

TEST_F(WorkerTest, TheWatchdogEndsWorkThatPassesTheTimeLimit) {
  worker = LocalWorker::Create({.device = DescribeDevice(target, 1),
                                .open = FaultyDevice::Open,
                                .time_limit = absl::Microseconds(10)})
               .value();
  EXPECT_EQ(worker.Measure(Batch(standard, {}))->batch().baseline().outcome(),
            v1::Trial::OUTCOME_TIMED_OUT);
}

TEST_F(WorkerTest, ItWorksOnAfterBeingCancelled) {
  EXPECT_TRUE(absl::IsCancelled(worker.Measure(Batch("hog", {}), [] { return true; }).status()));
  EXPECT_EQ(worker.Measure(Batch(standard, {plain}))->batch().trials_size(), 1);
}

TEST_F(WorkerTest, ItTimesAWholePlanOrSaysWhyNot) {
  v1::MeasureRequest request;
  for (v1::Plan::Task& task : *plan.mutable_tasks()) {
    task.set_schedule(ToText(PlainSchedule(*ParseSubgraph(task.subgraph()), target)));
    request.mutable_plan()->add_finalists()->add_schedules(task.schedule());
  }
  *request.mutable_plan()->mutable_plan() = plan;
  request.mutable_plan()->mutable_finalists(0)->set_schedules(0, standard);
  const v1::PlanResult result = worker.Measure(request)->plan();
  ASSERT_EQ(result.tasks_size(), plan.tasks_size()) << result.failure();
  EXPECT_EQ(result.tasks(0).schedule(), standard);
  EXPECT_GT(result.default_seconds(), result.tasks(0).default_seconds());

  request.mutable_plan()->mutable_finalists(0)->add_schedules("crash");
  EXPECT_NE(worker.Measure(request)->plan().failure(), "");
}

TEST_F(WorkerTest, ItMeasuresEachVariantOfASubgraphWithSizesAtItsPoint) {
  Network net(1);
  const TensorId rows = net.Input({net.Size({0, 300}, 5), 29});
  plan = PlanModel(net.Finish({net.MatMul(rows, net.Weight({29, 43}))})).value().plan;
  ASSERT_GT(plan.tasks_size(), 1);
  v1::MeasureRequest request;
  for (v1::Plan::Task& task : *plan.mutable_tasks()) {
    task.set_schedule(ToText(PlainSchedule(*ParseSubgraph(task.subgraph()), target)));
    request.mutable_plan()->add_finalists()->add_schedules(task.schedule());
  }
  const v1::BatchResult batch = worker.Measure(Batch(plan.tasks(0).schedule(), {}))->batch();
  EXPECT_EQ(batch.baseline().outcome(), v1::Trial::OUTCOME_OK) << batch.baseline().message();
  *request.mutable_plan()->mutable_plan() = plan;
  const v1::PlanResult result = worker.Measure(request)->plan();
  ASSERT_EQ(result.tasks_size(), plan.tasks_size()) << result.failure();
  for (const v1::PlanResult::Task& task : result.tasks()) EXPECT_GT(task.tuned_seconds(), 0);
}

TEST(DeviceTest, TheClassNameTellsThreadsAndCachesApart) {
  Target target = ResolveTarget("x86-64-v2").value();
  const auto name = [&](int threads) {
    return DescribeDevice(target, threads).device_class().name();
  };
  const std::string first = name(1);
  EXPECT_TRUE(first.ends_with("_x86-64-v2_1t")) << first;
  EXPECT_NE(name(2), first);
  target.l2_bytes *= 2;
  EXPECT_NE(name(1), first);
}

TEST(DeviceTest, ACpuDoesNotOpenForAnotherArchitecture) {
  const bool on_x86 = ResolveTarget("host")->architecture == Architecture::kX86;
  const Target other = ResolveTarget(on_x86 ? "aarch64" : "x86-64-v2").value();
  EXPECT_TRUE(
      absl::IsInvalidArgument(OpenDevice(DescribeDevice(other, 1).device_class()).status()));
}

TEST(OutputCheckTest, TheToleranceFollowsTheScaleOfTheOutput) {
  const Subgraph subgraph = ParseSubgraph(TwoLayerPlan().tasks(0).subgraph()).value();
  for (const float scale : {1e-2F, 1e6F}) {
    const Bytes expected =
        SyntheticValues(DType::kFloat32, subgraph.result().elements(), -scale, scale, 1);
    const auto accepts = [&](float change) {
      Bytes actual = Bytes::Copy(expected.data(), expected.size());
      reinterpret_cast<float*>(actual.mutable_data())[5] += change;
      return CompareOutputs(subgraph, expected, actual).ok();
    };
    EXPECT_TRUE(accepts(1e-4F * scale));
    EXPECT_FALSE(accepts(1e-2F * scale));
    EXPECT_FALSE(accepts(NAN));
  }
}

// Runs that drift, with 3% of noise and a long tail.
class FakeRuns {
 public:
  FakeRuns(std::vector<double> truth, int seed) : truth_(std::move(truth)), random_(seed) {}

  RaceResult Race(double disturbed_share = 0) {
    counts.assign(truth_.size(), 0);
    return hone::Race(truth_, [&](int kernel) {
      ++counts[kernel];
      drift_ *= 1.001;
      const bool disturbed = std::bernoulli_distribution(disturbed_share)(random_);
      const double noise = 1 + std::exponential_distribution(1 / 0.03)(random_);
      return Sample{truth_[kernel] * drift_ * noise * (disturbed ? 3 : 1), disturbed};
    });
  }

  std::vector<int> counts;

 private:
  std::vector<double> truth_;
  std::mt19937 random_;
  double drift_ = 1;
};

TEST(RaceTest, TheBestOfManyEqualsSeldomPassesForAWinner) {
  int false_winners = 0;
  for (int seed = 0; seed < 200; ++seed) {
    const RaceResult result = FakeRuns(std::vector(9, 2e-3), seed).Race();
    false_winners += std::ranges::min(result.seconds) < result.seconds[0] ? 1 : 0;
  }
  EXPECT_LT(false_winners, 16);
}

TEST(RaceTest, ARealGainIsFoundAndSlowCandidatesDropOutEarly) {
  int found = 0;
  for (int seed = 0; seed < 50; ++seed) {
    FakeRuns runs({2e-3, 4e-3, 1.85e-3, 2.1e-3, 1}, seed);
    const RaceResult result = runs.Race();
    found += std::abs(result.seconds[2] / result.seconds[0] - 0.925) < 0.04 ? 1 : 0;
    EXPECT_EQ(runs.counts[1], 1);
    EXPECT_EQ(runs.counts[4], 0);
    EXPECT_FALSE(result.noisy);
  }
  EXPECT_GE(found, 45);
}

TEST(RaceTest, ABusyNeighbourIsNoticed) {
  EXPECT_TRUE(FakeRuns({2e-3, 2e-3, 2e-3}, 1).Race(0.4).noisy);
}

}  // namespace
}  // namespace hone

int main(int argc, char** argv) {
  if (const std::optional<int> status = hone::ServeTrials(argc, argv, hone::FaultyDevice::Open)) {
    return *status;
  }
  testing::InitGoogleTest(&argc, argv);
  return RUN_ALL_TESTS();
}
