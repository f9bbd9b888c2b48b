#include "tuner/working_set.h"

#include <gtest/gtest.h>

#include <random>

#include "tests/tuner/fixtures.h"
#include "tuner/load_control.h"
#include "tuner/task.h"

namespace hone {
namespace {

// One subgraph, as a search sees it and with all its trials.
class WorkingSetTest : public testing::Test {
 protected:
  std::unique_ptr<Task> Open(Purpose purpose) {
    std::unique_ptr<Task> task =
        std::move(MakeTasks(plan, TestBackend(), TestDevice(), cache, purpose)->front());
    if (purpose == Purpose::kSearch) task->working_set = WorkingSet(40);
    return task;
  }

  // Against the default, which is the slowest.
  void RecordBatch(double default_seconds) {
    v1::BatchResult batch;
    *batch.mutable_baseline() = MakeTrial(all->seeds.front().text, default_seconds);
    for (int i = 0; i < 8; ++i) {
      const double ratio =
          random() % 9 == 0 ? 0 : std::uniform_real_distribution(0.01, 1.0)(random);
      *batch.add_trials() = MakeTrial(all->space->Sample(random), ratio * default_seconds);
    }
    ASSERT_TRUE(cache.Record(all->key, batch).ok());
    ASSERT_TRUE(all->Refresh(cache).ok());
    ASSERT_TRUE(some->Refresh(cache).ok());
  }

  v1::Plan plan = MatMulPlan({600});
  Cache cache = Cache::Open(":memory:").value();
  std::unique_ptr<Task> all = Open(Purpose::kKeepAllTrials);
  std::unique_ptr<Task> some = Open(Purpose::kSearch);
  std::mt19937_64 random{1};  // NOLINT(cert-msc32-c,cert-msc51-cpp): the test is repeatable.
};

TEST_F(WorkingSetTest, ALongSearchHoldsFewTrialsAndStandsAsWithAll) {
  for (int batch = 0; batch < 60; ++batch) {
    RecordBatch(batch < 40 ? 2 : 1);  // The change rescales every stored trial.
    ASSERT_LE(some->state.trials.size(), 50 + some->seeds.size());
    ASSERT_EQ(some->measured.size(), some->state.trials.size());
    const TaskProgress expected = all->Progress(1);
    const TaskProgress progress = some->Progress(1);
    ASSERT_EQ(progress.seconds, expected.seconds);
    ASSERT_EQ(progress.trials, expected.trials);
    ASSERT_EQ(progress.stale_trials, expected.stale_trials);
  }
  EXPECT_GT(all->state.trials.size(), 200);
  EXPECT_EQ(some->state.FindTimed(some->seeds.front().text)->seconds(), 1);
  for (const v1::Trial& trial : all->state.trials) EXPECT_TRUE(some->IsTried(trial.schedule()));
  for (int i = 0; i < 100; ++i) {
    const std::string schedule = all->space->Sample(random);
    EXPECT_EQ(some->IsTried(schedule), all->IsTried(schedule));
  }
}

TEST_F(WorkingSetTest, TheChosenScheduleStaysHoweverSlow) {
  for (int batch = 0; batch < 20; ++batch) RecordBatch(1);
  const auto dropped = std::ranges::find_if(all->state.trials, [&](const v1::Trial& trial) {
    return IsOk(trial) && some->state.Find(trial.schedule()) == nullptr;
  });
  ASSERT_NE(dropped, all->state.trials.end());
  ASSERT_TRUE(cache.End(all->key, dropped->schedule()).ok());
  ASSERT_TRUE(some->Refresh(cache).ok());
  EXPECT_EQ(some->state.chosen, dropped->schedule());
}

TEST_F(WorkingSetTest, AnUnrankedSearchGoesOnPastTheNeighboursOfItsFastest) {
  RecordBatch(1);
  const std::string fastest = some->state.Fastest()->schedule();
  const int64_t before = some->state.count;
  for (int round = 0; round < 80; ++round) {
    v1::BatchResult batch;
    *batch.mutable_baseline() = MakeTrial(fastest, 1);
    for (const Candidate& child : UnrankedCandidates(*some, 8, random)) {
      EXPECT_TRUE(child.features.stages.empty()) << "it was ranked";
      *batch.add_trials() = MakeTrial(child.text, 1000);
    }
    ASSERT_TRUE(cache.Record(some->key, batch).ok());
    ASSERT_TRUE(some->Refresh(cache).ok());
  }
  EXPECT_EQ(some->state.count, before + 640);
}

}  // namespace
}  // namespace hone
