#include "tuner/tune.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <set>
#include <thread>

#include "compiler/cpu/backend.h"
#include "compiler/cpu/space/space.h"
#include "report/tuning_report.h"
#include "tests/tuner/fixtures.h"
#include "tuner/choose.h"
#include "tuner/task.h"

namespace hone {
namespace {

using testing::Contains;
using testing::HasSubstr;
using testing::Not;

// Devices with a clock of their own, which answer the newest request first. They differ from the
// machine model in one way: they run a reduction that is not unrolled twice as fast.
class FakeDevices : public Measurer {
 public:
  const v1::Device& device() const override { return description; }
  int Capacity() override { return capacity; }
  void Submit(v1::MeasureRequest request) override { waiting_.push_back(std::move(request)); }
  void CancelAll() override { waiting_.clear(); }
  absl::Duration Elapsed() override { return now_; }

  absl::StatusOr<std::optional<v1::MeasureResult>> Next(absl::Duration /*patience*/) override {
    if (waiting_.empty()) return std::nullopt;
    if (batches == dies_after) return absl::UnavailableError("gone");
    if (repeats_results && last_) return *std::exchange(last_, std::nullopt);
    const v1::MeasureRequest request = std::move(waiting_.back());
    waiting_.pop_back();
    v1::MeasureResult result;
    result.set_id(request.id());
    result.set_device_seconds(0.3);
    now_ += absl::Seconds(0.3);
    if (request.has_plan()) *result.mutable_plan() = Answer(request.plan());
    if (request.has_batch()) *result.mutable_batch() = Answer(request.batch());
    result.set_warning(warning);
    if (has_no_room) {
      result.mutable_batch()->clear_trials();
      *result.mutable_batch()->mutable_baseline() = MakeTrial(request.batch().baseline(), 0);
      result.set_does_not_fit(true);
    }
    return last_ = result;
  }

  v1::Device description = TestDevice();
  int capacity = 1;
  int dies_after = -1;
  bool repeats_results = false;
  bool noisy = false;
  double beginners_luck = 1;  // a factor on the first candidate's time in every third batch
  bool whole_model_gains = true;
  bool whole_model_loses = false;
  bool last_finalist_wins = false;
  bool has_no_room = false;
  std::string warning;
  std::function<bool(const std::string&)> crashes = [](const std::string&) { return false; };
  int batches = 0;
  int plans = 0;
  std::vector<std::string> measured;  // a subgraph's key and a candidate that was never a baseline

 private:
  double SecondsOf(const std::string& subgraph, const std::string& text) {
    if (crashes(text)) return 0;
    const Target target = TargetOf(description.device_class()).value();
    const ScheduleSpace& space =
        spaces_.try_emplace(subgraph, *ParseSubgraph(subgraph), target, 1).first->second;
    const Schedule schedule = ParseSchedule(text).value();
    return space.EstimateOf(schedule).cycles / 3e9 * (schedule.stages.back().unroll == 1 ? 1 : 2);
  }

  v1::BatchResult Answer(const v1::BatchRequest& request) {
    ++batches;
    v1::BatchResult result;
    *result.mutable_baseline() =
        MakeTrial(request.baseline(), SecondsOf(request.subgraph(), request.baseline()));
    if (!IsOk(result.baseline())) return result;
    const std::string key = SubgraphKey(request.subgraph());
    baselines_.insert(key + request.baseline());
    for (const std::string& text : request.candidates()) {
      const bool is_rematch = baselines_.contains(key + text);
      const bool is_lucky = batches % 3 == 0 && result.trials().empty() && !is_rematch;
      const double luck = is_lucky ? beginners_luck : 1;
      (*result.add_trials() = MakeTrial(text, luck * SecondsOf(request.subgraph(), text)))
          .set_noisy(noisy);
      if (!is_rematch) measured.push_back(key + text);
    }
    return result;
  }

  v1::PlanResult Answer(const v1::PlanRequest& request) {
    ++plans;
    v1::PlanResult result;
    for (int i = 0; i < request.finalists_size(); ++i) {
      const auto& finalists = request.finalists(i).schedules();
      const v1::Plan::Task& task = request.plan().tasks(i);
      v1::PlanResult::Task& entry = *result.add_tasks();
      entry.set_schedule(finalists[last_finalist_wins ? finalists.size() - 1 : 0]);
      entry.set_default_seconds(SecondsOf(task.subgraph(), task.schedule()));
      entry.set_tuned_seconds(SecondsOf(task.subgraph(), entry.schedule()));
      result.set_default_seconds(result.default_seconds() + entry.default_seconds());
      result.set_tuned_seconds(result.tuned_seconds() + entry.tuned_seconds());
    }
    if (!whole_model_gains) result.set_tuned_seconds(result.default_seconds());
    if (whole_model_loses) result.set_tuned_seconds(1.1 * result.default_seconds());
    return result;
  }

  std::vector<v1::MeasureRequest> waiting_;
  std::optional<v1::MeasureResult> last_;
  std::map<std::string, ScheduleSpace> spaces_;
  std::set<std::string> baselines_;
  absl::Duration now_;
};

bool AllDiffer(const std::vector<std::string>& items) {
  return std::set(items.begin(), items.end()).size() == items.size();
}

class TuneTest : public testing::Test {
 protected:
  v1::TuneSummary Run(const TuneOptions& options = {}) {
    return Tune(plan, TestBackend(), devices, cache, options).value();
  }

  // Of the run, and of a later build from the cache.
  void ExpectDefaults(const v1::TuneSummary& summary) {
    EXPECT_EQ(summary.tuned_seconds(), summary.default_seconds());
    const Tasks tasks = MakeTasks(plan, TestBackend(), devices.device(), cache).value();
    const std::vector<v1::Choice> choices =
        ChooseSchedules(plan, TestBackend(), devices.device(), cache).value();
    for (int i = 0; i < plan.tasks_size(); ++i) {
      const v1::TuneSummary::Subgraph& row = summary.subgraphs(i);
      EXPECT_EQ(row.choice().schedule(), tasks[i]->seeds.front().text);
      EXPECT_EQ(row.tuned_seconds(), row.default_seconds());
      EXPECT_EQ(choices[i].schedule(), row.choice().schedule());
      EXPECT_EQ(choices[i].source(), v1::Choice::SOURCE_TUNED);
    }
  }

  v1::Plan plan = MatMulPlan({600, 12});
  FakeDevices devices;
  Cache cache = Cache::Open(":memory:").value();
};

TEST_F(TuneTest, TheCurveShowsTheSubgraphsTimingsWhateverTheWholeModelGains) {
  devices.whole_model_gains = false;
  const v1::TuneSummary summary = Run();
  EXPECT_EQ(summary.tuned_seconds(), summary.default_seconds());
  const double sum = summary.subgraphs(0).tuned_seconds() + summary.subgraphs(1).tuned_seconds();
  EXPECT_NEAR(summary.curve().rbegin()->model_seconds() / sum, 1, 1e-9);
  EXPECT_LT(sum, 0.7 * summary.curve(0).model_seconds());
}

TEST_F(TuneTest, EverySubgraphGetsAFirstBatchHeaviestFirst) {
  plan = MatMulPlan({12, 6000, 300});
  const v1::TuneSummary summary = Run({.interrupted = [&] { return devices.batches == 3; }});
  std::vector<std::string> order;
  for (const std::string& trial : devices.measured) order.push_back(trial.substr(0, 32));
  order.erase(std::unique(order.begin(), order.end()), order.end());
  const auto key = [&](int task) { return summary.subgraphs(task).key(); };
  EXPECT_THAT(order, testing::ElementsAre(key(1), key(2), key(0)));
}

TEST_F(TuneTest, ShortRunsGoOnWithTheSubgraphsThatWereNeverTimed) {
  plan = MatMulPlan({12, 6000, 300});
  for (const int task : {1, 2, 0}) {
    const int limit = devices.batches + 1;
    const v1::TuneSummary summary = Run({.interrupted = [&] { return devices.batches == limit; }});
    EXPECT_EQ(summary.subgraphs(task).trials(), summary.trials());
    EXPECT_GT(summary.trials(), 0);
  }
}

TEST_F(TuneTest, ItFindsWhatTheMachineModelMissesAndThenStops) {
  const v1::TuneSummary summary = Run();
  EXPECT_LT(summary.tuned_seconds(), 0.7 * summary.default_seconds());
  EXPECT_LT(summary.search_seconds(), 30);
  EXPECT_EQ(summary.subgraphs(0).stop_reason(), "converged");
  EXPECT_NEAR(summary.curve(0).model_seconds() / summary.default_seconds(), 1, 1e-9);
  EXPECT_NEAR(summary.curve().rbegin()->model_seconds() / summary.tuned_seconds(), 1, 1e-9);
  EXPECT_TRUE(AllDiffer(devices.measured));
}

TEST_F(TuneTest, ASecondRunMeasuresNothingAndABuildReproducesIt) {
  devices.last_finalist_wins = true;
  const v1::TuneSummary first = Run({.trials = 40});
  const int batches = devices.batches;
  const v1::TuneSummary second = Run();
  EXPECT_EQ(devices.batches, batches);
  EXPECT_EQ(devices.plans, 1);
  EXPECT_EQ(second.subgraphs_cached(), 2);
  EXPECT_EQ(second.tuned_seconds(), first.tuned_seconds());
  const std::vector<v1::Choice> choices =
      ChooseSchedules(plan, TestBackend(), devices.device(), cache).value();
  for (int task = 0; task < 2; ++task) {
    EXPECT_EQ(choices[task].schedule(), first.subgraphs(task).choice().schedule());
    EXPECT_EQ(choices[task].source(), v1::Choice::SOURCE_TUNED);
  }
}

TEST_F(TuneTest, ATrialLimitIsExactWithResultsOutOfOrderAndRepeated) {
  devices.capacity = 5;
  devices.repeats_results = true;
  const v1::TuneSummary summary = Run({.trials = 53});
  EXPECT_EQ(summary.trials(), 53);
  EXPECT_EQ(cache.database().QueryInteger("SELECT count(*) FROM trials").value(), 53);
  EXPECT_TRUE(AllDiffer(devices.measured));
}

TEST_F(TuneTest, TheBudgetHoldsAndGoesWhereTheTimeIs) {
  const v1::TuneSummary summary = Run({.budget = absl::Seconds(4)});
  EXPECT_LE(devices.Elapsed(), absl::Seconds(4.4) + absl::Seconds(0.3));
  EXPECT_GT(summary.subgraphs(0).trials(), 2 * summary.subgraphs(1).trials());
  EXPECT_TRUE(summary.timed_whole_model());
}

TEST_F(TuneTest, ARunWithNoTimeDoesNotCountAsASearch) {
  const v1::TuneSummary summary = Run({.budget = absl::ZeroDuration()});
  EXPECT_NE(summary.subgraphs(0).choice().source(), v1::Choice::SOURCE_TUNED);
  EXPECT_GT(Run().trials(), 0);
}

TEST_F(TuneTest, ABudgetTooShortForAnyTrialSaysSo) {
  const auto says_so = Contains(HasSubstr("too short for any trial"));
  EXPECT_THAT(Run({.budget = absl::ZeroDuration()}).warnings(), says_so);
  EXPECT_THAT(Run({.trials = 0}).warnings(), Not(says_so));
  EXPECT_THAT(Run({.budget = absl::ZeroDuration(), .earlier_trials = 9}).warnings(), Not(says_so));
  EXPECT_THAT(Run().warnings(), Not(says_so));
  EXPECT_THAT(Run().warnings(), Not(says_so));  // All is cached.
  EXPECT_THAT(Run({.budget = absl::ZeroDuration()}).warnings(), says_so);
}

TEST_F(TuneTest, SchedulesThatLoseInTheWholeModelGiveWayToTheDefaults) {
  devices.whole_model_loses = true;
  const v1::TuneSummary summary = Run();
  EXPECT_THAT(summary.warnings(), Contains(HasSubstr("the defaults are kept")));
  ExpectDefaults(summary);
  ExpectDefaults(Run());
  EXPECT_EQ(devices.plans, 1);

  devices.whole_model_loses = false;
  const v1::TuneSummary again = Run({.trials = 8});
  EXPECT_LT(again.tuned_seconds(), 0.7 * again.default_seconds());
}

TEST_F(TuneTest, TheDefaultsWinAlsoWhereTheCacheHoldsOnlyTheBestSchedules) {
  Run();
  ASSERT_TRUE(cache.database()
                  .Script("DELETE FROM derived; DELETE FROM trials WHERE schedule != "
                          "(SELECT chosen FROM searches WHERE id = search)")
                  .ok());
  devices.whole_model_loses = true;
  ExpectDefaults(Run());
}

TEST_F(TuneTest, ADevicesWarningIsPassedOnOnce) {
  devices.warning = "process 7 is stopped";
  EXPECT_THAT(Run({.trials = 20}).warnings(), testing::ElementsAre(devices.warning));
}

TEST_F(TuneTest, ADeviceWithoutRoomSpoilsNothingInTheCache) {
  const v1::TuneSummary first = Run({.trials = 20});
  devices.has_no_room = true;
  const v1::TuneSummary second = Run({.trials = 20});
  EXPECT_THAT(second.warnings(), Contains(HasSubstr("cannot be timed")));
  EXPECT_EQ(second.subgraphs(0).stop_reason(), "failed");
  EXPECT_EQ(second.subgraphs(0).choice().schedule(), first.subgraphs(0).choice().schedule());
  EXPECT_EQ(cache.database().QueryInteger("SELECT sum(outcome != 1) FROM trials").value(), 0);
}

TEST_F(TuneTest, AfterADeathItGoesOnWithoutMeasuringTwice) {
  devices.dies_after = 3;
  EXPECT_TRUE(absl::IsUnavailable(Tune(plan, TestBackend(), devices, cache, {}).status()));
  devices.dies_after = -1;
  const v1::TuneSummary summary = Run();
  EXPECT_GT(summary.trials(), 0);
  EXPECT_TRUE(AllDiffer(devices.measured));
}

TEST_F(TuneTest, AnInterruptedRunGivesTheBestSoFarAndStaysOpen) {
  const v1::TuneSummary summary = Run({.interrupted = [&] { return devices.batches >= 2; }});
  EXPECT_TRUE(summary.interrupted());
  EXPECT_EQ(summary.subgraphs(0).choice().source(), v1::Choice::SOURCE_TUNED);
  EXPECT_EQ(devices.plans, 0);
  EXPECT_GT(Run().trials(), 0);
}

TEST_F(TuneTest, AFailedScheduleNeverWinsEvenIfItIsTheDefault) {
  const std::string standard =
      MakeTasks(plan, TestBackend(), devices.device(), cache)->front()->seeds[0].text;
  devices.crashes = [&](const std::string& text) {
    return text == standard || std::hash<std::string>()(text) % 4 == 0;
  };
  const v1::TuneSummary summary = Run({.trials = 60});
  EXPECT_GT(summary.trials_failed(), 1);
  EXPECT_FALSE(summary.warnings().empty());
  for (const auto& subgraph : summary.subgraphs()) {
    EXPECT_FALSE(devices.crashes(subgraph.choice().schedule()));
  }
}

TEST_F(TuneTest, ItGivesUpOnASubgraphWhereEverythingFails) {
  devices.crashes = [](const std::string&) { return true; };
  const v1::TuneSummary summary = Run();
  EXPECT_EQ(summary.subgraphs(0).stop_reason(), "failed");
  EXPECT_EQ(summary.trials_failed(), summary.trials());
  EXPECT_NE(summary.subgraphs(0).choice().source(), v1::Choice::SOURCE_TUNED);
}

TEST_F(TuneTest, NoiseIsReportedAndCloseTrialsAreTimedAgain) {
  devices.noisy = true;
  const v1::TuneSummary summary = Run();
  ASSERT_EQ(summary.warnings_size(), 1);
  EXPECT_NE(summary.warnings(0).find("busy"), std::string::npos);
  EXPECT_FALSE(AllDiffer(devices.measured));
}

TEST_F(TuneTest, LuckyTimingsDoNotAddUp) {
  devices.beginners_luck = 0.8;
  const v1::TuneSummary summary = Run();
  EXPECT_EQ(summary.subgraphs(0).stop_reason(), "converged");
  const Tasks tasks = MakeTasks(plan, TestBackend(), devices.device(), cache).value();
  const double stored = tasks.front()->state.Fastest()->seconds();
  EXPECT_NEAR(stored / summary.subgraphs(0).tuned_seconds(), 1, 1e-6);
}

TEST_F(TuneTest, WhatOneShapeTaughtServesTheNextAtOnce) {
  Run();
  plan = MatMulPlan({480});
  EXPECT_EQ(ChooseSchedules(plan, TestBackend(), devices.device(), cache)->front().source(),
            v1::Choice::SOURCE_PREDICTED);
  const v1::TuneSummary summary = Run({.trials = 2});
  EXPECT_LT(summary.tuned_seconds(), 0.7 * summary.default_seconds());
}

TEST_F(TuneTest, ABuildWithAnEmptyCacheFollowsThePretrainedModelWhereThatKnowsTheRegisters) {
  Network net(1);
  std::vector<TensorId> outputs;
  for (const int64_t side : {10, 20, 40}) {
    const TensorId strided = net.Conv(net.Input({1280 / side, side, side}), 96, {.stride = 2});
    outputs.push_back(net.Conv(net.Conv(strided, 128, {}), 384, {.size = 1, .padding = 0}));
  }
  plan = PlanModel(net.Finish(outputs)).value().plan;
  const auto predicted = [&] {
    std::vector<std::string> schedules;
    const std::unique_ptr<Backend> backend = BackendFor(devices.device().device_class()).value();
    const std::vector<v1::Choice> choices =
        ChooseSchedules(plan, *backend, devices.device(), cache).value();
    for (const v1::Choice& choice : choices) {
      if (choice.source() == v1::Choice::SOURCE_PREDICTED) schedules.push_back(choice.schedule());
    }
    return schedules;
  };
  const std::vector<std::string> schedules = predicted();
  EXPECT_FALSE(schedules.empty());
  EXPECT_EQ(predicted(), schedules);
  devices.description.mutable_device_class()->set_target("x86-64-v4");
  EXPECT_TRUE(predicted().empty());
  devices.description.mutable_device_class()->set_target("znver5");
  EXPECT_FALSE(predicted().empty());

  Network step(1);
  plan = PlanModel(step.Finish({step.MatMul(step.Input({1, 1024}), step.Weight({1024, 4096}))}))
             .value()
             .plan;
  EXPECT_TRUE(predicted().empty());
}

TEST_F(TuneTest, TwoLoopsSearchASharedSubgraphOnce) {
  Claims claims;
  FakeDevices others;
  std::thread second([&] {
    EXPECT_TRUE(Tune(plan, TestBackend(), others, cache, {.seed = 1, .claims = &claims}).ok());
  });
  Run({.claims = &claims});
  second.join();
  devices.measured.insert(devices.measured.end(), others.measured.begin(), others.measured.end());
  EXPECT_TRUE(AllDiffer(devices.measured));
}

TEST(StoppingTest, EachStopHasItsReason) {
  TaskProgress progress{.seconds = 1, .roofline_seconds = 0.5, .trials = 200, .stale_trials = 8};
  EXPECT_EQ(ReasonToStop(progress, 10), std::nullopt);
  EXPECT_EQ(ReasonToStop(progress, 1e4), "negligible");
  progress.stale_trials = 150;
  EXPECT_EQ(ReasonToStop(progress, 10), "converged");
  progress.roofline_seconds = 0.99;
  EXPECT_EQ(ReasonToStop(progress, 10), "roofline");
}

TEST(ReportTest, NamesStayTextAndNothingIsDividedByZero) {
  v1::TuneSummary summary;
  summary.set_device_class("<script>");
  summary.add_warnings("<script>");
  v1::TuneSummary::Subgraph& row = *summary.add_subgraphs();
  row.set_label("<script>");
  row.set_stop_reason("<script>");
  row.mutable_choice()->set_schedule("<script>");
  const std::string page = HtmlPage("<script>", ReportHtml(summary));
  EXPECT_EQ(page.find("<script"), std::string::npos);
  EXPECT_NE(page.find("&lt;script&gt;"), std::string::npos);
  EXPECT_EQ(page.find("nan"), std::string::npos);
}

}  // namespace
}  // namespace hone
