#include "tests/worker/fake_device.h"

#include <gtest/gtest.h>

#include <cstdio>

#include "compiler/model.h"
#include "tests/compiler/support/network.h"
#include "worker/trial_runner.h"

namespace hone {
namespace {

// "gears N" takes 12 ms / N.
absl::StatusOr<double> PriceGears(const Subgraph& /*subgraph*/, const std::string& schedule) {
  int gears = 1;
  if (schedule != FakeDevice::kLazy && std::sscanf(schedule.c_str(), "gears %d", &gears) != 1) {
    return absl::InvalidArgumentError("expected gears");
  }
  return 12e-3 / gears;
}

class FakeDeviceTest : public testing::Test {
 protected:
  FakeDeviceTest() {
    Network net(1);
    const TensorId hidden = net.Relu(net.MatMul(net.Input({3, 5}), net.Weight({5, 7})));
    plan = PlanModel(net.Finish({hidden, net.MatMul(hidden, net.Weight({7, 2}))})).value().plan;
  }

  v1::Plan plan;
  FakeDevice device{PriceGears};
  TrialRunner runner{device};
};

TEST_F(FakeDeviceTest, ABatchIsCheckedAndRacedInTheDevicesOwnGrammar) {
  v1::MeasureRequest request;
  request.set_id(7);
  request.mutable_batch()->set_subgraph(plan.tasks(0).subgraph());
  request.mutable_batch()->set_baseline("gears 2");
  for (const char* candidate : {"gears 1", "gears 4", "direct | whole", FakeDevice::kLazy}) {
    request.mutable_batch()->add_candidates(candidate);
  }
  const v1::MeasureResult result = runner.Measure(request);
  EXPECT_EQ(result.id(), 7);
  const v1::BatchResult& batch = result.batch();
  ASSERT_EQ(batch.trials_size(), 4) << batch.baseline().message();
  EXPECT_DOUBLE_EQ(batch.baseline().seconds(), 6e-3);
  EXPECT_DOUBLE_EQ(batch.trials(0).seconds(), 12e-3);
  EXPECT_DOUBLE_EQ(batch.trials(1).seconds(), 3e-3);
  EXPECT_EQ(batch.trials(2).outcome(), v1::Trial::OUTCOME_REJECTED);
  EXPECT_EQ(batch.trials(2).message(), "expected gears");
  EXPECT_EQ(batch.trials(3).outcome(), v1::Trial::OUTCOME_WRONG);
}

TEST_F(FakeDeviceTest, TheFinalTimingPicksTheFastestFinalistOfEachTask) {
  ASSERT_EQ(plan.calls_size(), 2);
  v1::MeasureRequest request;
  for (v1::Plan::Task& task : *plan.mutable_tasks()) {
    task.set_schedule("gears 1");
    request.mutable_plan()->add_finalists()->add_schedules("gears 3");
  }
  request.mutable_plan()->mutable_finalists(0)->add_schedules("gears 2");
  request.mutable_plan()->mutable_finalists(1)->add_schedules("gears 6");
  *request.mutable_plan()->mutable_plan() = plan;
  request.mutable_plan()->set_seconds(600);  // It ends at its limit on runs.
  const v1::PlanResult result = runner.Measure(request).plan();
  ASSERT_EQ(result.tasks_size(), 2) << result.failure();
  EXPECT_EQ(result.tasks(0).schedule(), "gears 3");
  EXPECT_EQ(result.tasks(1).schedule(), "gears 6");
  EXPECT_DOUBLE_EQ(result.default_seconds(), 24e-3);
  EXPECT_DOUBLE_EQ(result.tuned_seconds(), 6e-3);
}

// Each whole run is up to a third slower, as beside a busy neighbour.
class RestlessDevice : public FakeDevice {
 public:
  RestlessDevice() : FakeDevice(PriceGears) {}

  Timing Time(std::span<const DeviceCall> calls, int64_t model_weight_bytes) override {
    Timing timing = FakeDevice::Time(calls, model_weight_bytes);
    const double slowness = 1 + static_cast<double>(runs_++ % 7) / 18;
    for (double& seconds : timing.seconds) seconds *= slowness;
    return timing;
  }

 private:
  int runs_ = 0;
};

TEST_F(FakeDeviceTest, TheFinalTimingReportsOnlyALossThatItCanTellFromNoise) {
  const auto loss = [&](const char* finalist) {
    v1::MeasureRequest request;
    for (v1::Plan::Task& task : *plan.mutable_tasks()) {
      task.set_schedule("gears 1000");
      request.mutable_plan()->add_finalists()->add_schedules(finalist);
    }
    *request.mutable_plan()->mutable_plan() = plan;
    request.mutable_plan()->set_seconds(600);
    RestlessDevice restless;
    const v1::PlanResult result = TrialRunner(restless).Measure(request).plan();
    return result.tuned_seconds() / result.default_seconds();
  };
  EXPECT_LE(loss("gears 995"), 1);
  EXPECT_GT(loss("gears 500"), 1.8);
}

}  // namespace
}  // namespace hone
