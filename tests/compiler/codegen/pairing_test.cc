// Pairing adds activations to weights. These are the data on which that could lose digits.

#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "compiler/codegen/targets.h"
#include "compiler/kernel/space.h"
#include "tests/compiler/support/execute.h"
#include "tests/compiler/support/network.h"

namespace hone {
namespace {

constexpr int64_t kRows = 8;
constexpr int64_t kDepth = 511;
constexpr int64_t kColumns = 64;
constexpr int64_t kRowBytes = kColumns * sizeof(float);

class Pairing : public testing::Test {
 protected:
  Pairing() {
    std::mt19937_64 random(1);
    for (std::vector<float>* values : {&activations_, &weights_}) {
      for (float& value : *values) value = static_cast<float>(random() % 20001) / 1e4F - 1;
    }
  }

  void ScaleActivationRow(int64_t row, float factor) {
    for (int64_t k = 0; k < kDepth; ++k) activations_[row * kDepth + k] *= factor;
  }

  // The rows from `first_row` on are as accurate as ordinary sums, each on its own scale.
  void ExpectAccurateRows(int64_t first_row = 0) {
    Network net(1);
    const TensorId x = net.Input({kRows, kDepth});
    const Model model = *PlanModel(net.Finish({net.MatMul(x, net.Weight({kDepth, kColumns}))}));
    const Subgraph subgraph = *ParseSubgraph(model.plan.tasks(0).subgraph());
    const std::vector<Bytes> operands = {Bytes::Copy(activations_.data(), 4 * activations_.size()),
                                         Bytes::Copy(weights_.data(), 4 * weights_.size())};
    const Target host = *ResolveTarget("host");
    const Schedule schedule =
        ScheduleSpace(subgraph, host, 1)
            .Adapt({.stages = std::vector<StageSchedule>(4), .pair_period = 4})
            .value_or(Schedule{});
    result_ = *RunFenced(subgraph, schedule, host, operands);
    const Bytes expected = Interpret(subgraph, operands);
    for (int64_t row = first_row; row < kRows; ++row) {
      EXPECT_LT(ScaledError(result_.Slice(row * kRowBytes, kRowBytes),
                            expected.Slice(row * kRowBytes, kRowBytes)),
                3e-6)
          << "row " << row;
    }
  }

  double Result(int64_t row, int64_t column) const {
    return Scalar::Read(DType::kFloat32, result_.data(), row * kColumns + column).AsDouble();
  }

  std::vector<float> activations_ = std::vector<float>(kRows * kDepth);
  std::vector<float> weights_ = std::vector<float>(kDepth * kColumns);
  Bytes result_;
};

TEST_F(Pairing, RowsOfVeryDifferentSizesKeepTheirDigits) {
  for (int64_t row = 0; row < kRows; ++row) {
    ScaleActivationRow(row, std::pow(100.0F, static_cast<float>(row) - 1));
  }
  ExpectAccurateRows();
}

TEST_F(Pairing, AHugeFeatureWithTinyWeightsDoesNotDrownTheOthers) {
  for (int64_t row = 0; row < kRows; ++row) activations_[row * kDepth + 4] *= 1e7F;
  for (int64_t column = 0; column < kColumns; ++column) weights_[4 * kColumns + column] *= 1e-7F;
  ExpectAccurateRows();
}

TEST_F(Pairing, PositiveActivationsWithOutliersKeepTheirDigits) {
  for (float& value : activations_) value = std::abs(value);
  activations_[0] = activations_[kDepth + 1] = 3000;
  ExpectAccurateRows();
}

TEST_F(Pairing, ZeroRowsAndColumnsGiveExactZeros) {
  ScaleActivationRow(2, 0);
  for (int64_t k = 0; k < kDepth; ++k) weights_[k * kColumns + 5] = 0;
  for (int64_t column = 0; column < kColumns; ++column) weights_[8 * kColumns + column] = 0;
  ExpectAccurateRows();
  EXPECT_EQ(Result(2, 7), 0);
  EXPECT_EQ(Result(3, 5), 0);
}

TEST_F(Pairing, ANanStaysInItsRow) {
  activations_[9] = std::nanf("");
  ExpectAccurateRows(1);
  EXPECT_TRUE(std::isnan(Result(0, 0)));
}

}  // namespace
}  // namespace hone
