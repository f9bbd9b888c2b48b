#include "tuner/gaussian_process.h"

#include <gtest/gtest.h>

#include "tests/tuner/fixtures.h"

namespace hone {
namespace {

// A product's schedules, to which the model gives equal scores.
class OutlookTest : public testing::Test {
 protected:
  Candidate With(const std::string& registers, int unroll) {
    Candidate candidate =
        task.CandidateOf("direct | whole vector=1 registers=" + registers +
                         " tile=0x0 unroll=" + std::to_string(unroll) + " pack=whole")
            .value();
    candidate.features.prior = 0;
    return candidate;
  }

  void Time(const Candidate& candidate, double seconds) {
    task.state.trials.push_back(MakeTrial(candidate.text, seconds));
    task.measured[candidate.text] = candidate;
  }

  Cache cache = Cache::Open(":memory:").value();
  Tasks tasks = MakeTasks(MatMulPlan({60}), TestDevice(), cache).value();
  Task& task = *tasks.front();
  CostModel model;
};

TEST_F(OutlookTest, ATimingCorrectsTheSchedulesThatResembleIt) {
  Time(With("6x2", 2), 1.2);
  Time(With("4x3", 2), 1.0);
  const std::vector candidates = {With("6x2", 4), With("4x3", 4), With("6x2", 8)};
  EXPECT_EQ(GaussianProcess(task, model, candidates).Best().value().index, 1);
}

TEST_F(OutlookTest, ABatchSpreadsOutUnlessTheScoresAreFarApart) {
  std::vector candidates = {With("6x2", 2), With("6x2", 4), With("4x3", 8)};
  const auto second_pick = [&](float handicap) {
    candidates[2].score = handicap;
    GaussianProcess process(task, model, candidates);
    process.Take(0);
    return process.Best().value().index;
  };
  EXPECT_EQ(second_pick(0.005), 2);
  EXPECT_EQ(second_pick(0.2), 1);
}

TEST_F(OutlookTest, TheProspectFollowsWhatTheRunnersUpPromise) {
  EXPECT_EQ(ProspectOf(task, model), std::nullopt);
  task.runners_up = {With("6x2", 2), With("6x2", 4)};
  const double even = ProspectOf(task, model).value();
  task.runners_up[1].features.prior = -0.2;
  EXPECT_GT(ProspectOf(task, model).value(), 5 * even);
  task.runners_up[1].features.prior = 0.2;
  EXPECT_LT(ProspectOf(task, model).value(), even / 5);
}

}  // namespace
}  // namespace hone
