#include "costmodel/cost_model.h"

#include <gtest/gtest.h>

#include <cmath>
#include <random>
#include <set>

#include "compiler/cpu/cost/features.h"

namespace hone {
namespace {

// Each group has a scale of its own. The prior misses that feature 3 doubles a stage's time.
TrainingGroup MakeGroup(int seed, const std::vector<float>& shares = {1}) {
  std::mt19937 random(seed);
  std::uniform_real_distribution<float> unit(0, 1);
  TrainingGroup group;
  for (int row = 0; row < 40; ++row) {
    Features& features = group.features.emplace_back();
    features.prior = 0.2F * unit(random);
    double truth = 0;
    for (const float share : shares) {
      Features::Stage& stage =
          features.stages.emplace_back(Features::Stage{share, std::vector<float>(48)});
      for (float& value : stage.values) value = unit(random);
      truth += share * std::exp(features.prior) * (stage.values[3] > 0.5 ? 2 : 1);
    }
    group.seconds.push_back(std::pow(10, -seed) * truth * (1 + 0.02 * unit(random)));
  }
  return group;
}

double ShareOfPairsInOrder(const CostModel& model, const TrainingGroup& group) {
  const std::vector<float> scores = model.Predict(group.features);
  double right = 0;
  for (size_t a = 0; a < scores.size(); ++a) {
    for (size_t b = 0; b < scores.size(); ++b) {
      right += (scores[a] < scores[b]) == (group.seconds[a] < group.seconds[b]) ? 1 : 0;
    }
  }
  return right / std::pow(scores.size(), 2);
}

TEST(CostModelTest, UntrainedItRanksAsTheMachineModelDoes) {
  const TrainingGroup group = MakeGroup(1);
  const std::vector<float> scores = CostModel().Predict(group.features);
  for (size_t i = 0; i < scores.size(); ++i) EXPECT_EQ(scores[i], group.features[i].prior);
}

TEST(CostModelTest, WhatItLearnsCarriesOverToAnUnseenSubgraph) {
  CostModel model;
  const TrainingGroup unseen = MakeGroup(4);
  EXPECT_LT(ShareOfPairsInOrder(model, unseen), 0.8);
  model.Train(std::vector{MakeGroup(1), MakeGroup(2), MakeGroup(3)}, {.trees = 16});
  EXPECT_GT(ShareOfPairsInOrder(model, unseen), 0.9);
}

TEST(CostModelTest, WhatItLearnsOfAStageServesSchedulesWithMoreStages) {
  CostModel model;
  model.Train(std::vector{MakeGroup(1), MakeGroup(2, {0.7, 0.3}), MakeGroup(3)}, {.trees = 24});
  const TrainingGroup unseen = MakeGroup(4, {0.2, 0.5, 0.3});
  EXPECT_LT(ShareOfPairsInOrder(CostModel(), unseen), 0.7);
  EXPECT_GT(ShareOfPairsInOrder(model, unseen), 0.85);
}

TEST(CostModelTest, ItsOwnTreesBuildOnThePretrainedOnesAndAreSavedWithoutThem) {
  const std::vector groups = {MakeGroup(1), MakeGroup(2)};
  const std::vector<Features>& schedules = groups[0].features;
  CostModel first;
  first.Train(groups, {.trees = 4});
  CostModel second({.pretrained = first.Save()});
  EXPECT_EQ(second.Predict(schedules), first.Predict(schedules));
  EXPECT_EQ(second.Save(), "");
  second.Train(groups, {.trees = 2});
  EXPECT_NE(second.Predict(schedules), first.Predict(schedules));
  EXPECT_EQ(second.Untrained().Predict(schedules), first.Predict(schedules));
  EXPECT_EQ(second.With(second.Save())->Predict(schedules), second.Predict(schedules));
  EXPECT_NE(second.name(), CostModel({.pretrained = second.Save()}).name());
}

TEST(CostModelTest, ThePretrainedModelFitsTheFeatures) {
  std::set<std::string> names = {CostModel({.version = CpuFeatureSet({}).version}).name()};
  for (const int bytes : {32, 64}) {
    EXPECT_TRUE(names.insert(CostModel(CpuFeatureSet({.vector_bytes = bytes})).name()).second)
        << "run bench/search/run pretrain";
  }
}

TEST(CostModelTest, ASavedModelPredictsTheSameAndTrainsFurther) {
  CostModel model;
  const std::vector groups = {MakeGroup(1)};
  model.Train(groups, {.trees = 4});
  CostModel loaded = CostModel().With(model.Save()).value();
  EXPECT_EQ(loaded.Predict(groups[0].features), model.Predict(groups[0].features));
  loaded.Train(groups, {.trees = 3});
  EXPECT_EQ(loaded.trees(), 7);

  std::string damaged = model.Save();
  damaged[damaged.size() / 2] ^= 1;
  EXPECT_TRUE(absl::IsDataLoss(CostModel().With(damaged).status()));
  EXPECT_TRUE(absl::IsDataLoss(CostModel().With("x").status()));
}

TEST(CostModelTest, ALoneTrialTeachesNothing) {
  CostModel model;
  model.Train(std::vector{TrainingGroup{{Features()}, {1.0}}}, {});
  EXPECT_EQ(model.trees(), 0);
}

TEST(FeaturesTest, EachHasANameOfItsOwn) {
  const std::vector<std::string> names = FeatureNames();
  EXPECT_EQ(std::set(names.begin(), names.end()).size(), names.size());
}

}  // namespace
}  // namespace hone
