#include <gtest/gtest.h>

#include <algorithm>

#include "base/statistics.h"
#include "bench/machine_model/recorded_timings.h"

namespace hone {
namespace {

// To time these subgraphs again: hone-machine-model zen3.timings GIGAHERTZ. This table is for 3.2.
RecordedTimings Zen3() { return RecordedTimings::Read(ZEN3_TIMINGS).value(); }

std::vector<double> Column(const RecordedTimings& table, double Fit::* field) {
  std::vector<double> values;
  for (const Fit& fit : table.Fits()) values.push_back(fit.*field);
  return values;
}

TEST(MachineModel, RanksRecordedSchedules) {
  const std::vector<double> correlations = Column(Zen3(), &Fit::rank_correlation);
  ASSERT_EQ(correlations.size(), 8);
  EXPECT_GT(Median(correlations), 0.5);
  EXPECT_GT(std::ranges::min(correlations), 0.3);
}

// The subgraphs whose predictions are out of their band.
std::string Mispredicted(const RecordedTimings& table) {
  std::string labels;
  for (const Fit& fit : table.Fits()) {
    if (fit.median_ratio < 0.6 || fit.median_ratio > 1.9) labels += fit.label + "\n";
  }
  const double median = Median(Column(table, &Fit::median_ratio));
  return median < 0.95 || median > 1.4 ? labels + "the median of all" : labels;
}

TEST(MachineModel, PredictsRecordedTimes) { EXPECT_EQ(Mispredicted(Zen3()), ""); }

TEST(MachineModel, MispredictsThemWithWrongCosts) {
  RecordedTimings table = Zen3();
  for (const MachineCosts& costs :
       {MachineCosts{.arithmetic_per_cycle = 1}, MachineCosts{.l3_byte = 0.1},
        MachineCosts{.arithmetic_per_cycle = 4,
                     .loads_per_cycle = 4,
                     .instructions_per_cycle = 9,
                     .accumulate_latency = 2}}) {
    table.target.costs = costs;
    EXPECT_NE(Mispredicted(table), "") << testing::PrintToString(Column(table, &Fit::median_ratio));
  }
}

}  // namespace
}  // namespace hone
