#include <gtest/gtest.h>

#include <random>
#include <set>

#include "absl/strings/substitute.h"
#include "compiler/cpu/space/space.h"
#include "compiler/ir/forest.h"
#include "tests/compiler/support/execute.h"
#include "worker/synthetic_inputs.h"

namespace hone {
namespace {

std::string TextOf(const Forest& forest, int rows, bool is_double, const char* reducer) {
  const char* key = is_double ? "int64" : "int32";
  const char* type = is_double ? "float64" : "float32";
  return absl::Substitute(
             "hone-subgraph 6\nt0 input $0 [$2]\nt1 constant $0 [$3]\nt2 constant $1 [$4]\n", key,
             type, rows * forest.columns, forest.table_size(), forest.leaves * forest.width) +
         absl::Substitute("t3 forest $0 [$1,$2,$3] $4 [$5,$6,$7,$8]\n e0 load t0 [$5*i0+i3]\n",
                          type, rows, forest.groups, forest.width, reducer, forest.columns,
                          forest.trees, forest.depth, forest.fields) +
         " e1 acc int64\n e2 load t1 [0] [0] e1\n e3 load t2 [0] [0] e1\n"
         " term e0\n position e2\n value e3\n";
}

TEST(Forest, EveryScheduleGivesTheInterpretersBits) {
  std::mt19937_64 random(1);
  const auto any = [&](std::vector<int> choices) { return choices[random() % choices.size()]; };
  int sweeps = 0;
  int early_ends = 0;
  for (int round = 0; round < 12; ++round) {
    Forest forest{.groups = any({1, 3}),
                  .width = any({1, 1, 2, 3, 19}),
                  .columns = any({2, 7}),
                  .trees = any({1, 5, 13}),
                  .depth = any({1, 4, 12}),
                  .fields = any({4, 5}),
                  .leaves = 23};
    forest.splits = forest.groups * forest.trees * any({0, 1, 15, 15});
    const std::string text =
        TextOf(forest, any({1, 37, 131}), round % 3 == 2, round % 4 == 3 ? "max" : "sum");
    const Subgraph subgraph = ParseSubgraph(text).value();
    const std::vector<Bytes> operands = SyntheticOperands(subgraph);
    const Bytes expected = Interpret(subgraph, operands);
    for (const Target& target : TargetsThatRunHere()) {
      const ScheduleSpace space(subgraph, target, 2);
      for (const Schedule& schedule :
           {PlainSchedule(subgraph, target), space.Sample(random), space.Sample(random),
            ParseSchedule("direct | whole vector=0 registers=2 tile=3").value()}) {
        sweeps += schedule.stages[0].vector_axis == 0 ? 1 : 0;
        early_ends += schedule.stages[0].reduction_block > 0 ? 1 : 0;
        EXPECT_TRUE(RunFenced(subgraph, schedule, target, operands).value().view() ==
                    expected.view())
            << text << ToText(schedule) << " on " << target.name;
      }
    }
  }
  EXPECT_GT(sweeps, 0);
  EXPECT_GT(early_ends, 0);
}

TEST(Forest, SyntheticRowsSpreadOverTheLeaves) {
  const Forest forest{.columns = 997, .depth = 6, .leaves = 64, .splits = 63};
  const Subgraph subgraph = ParseSubgraph(TextOf(forest, 500, false, "sum")).value();
  const Bytes result = Interpret(subgraph, SyntheticOperands(subgraph));
  const auto* values = reinterpret_cast<const float*>(result.data());
  EXPECT_GT(std::set<float>(values, values + 500).size(), 40);
}

TEST(Forest, ATableThatIsTooShortIsRefused) {
  const Forest forest{.columns = 2, .leaves = 4, .splits = -1};
  EXPECT_FALSE(ParseSubgraph(TextOf(forest, 3, false, "sum")).ok());
}

}  // namespace
}  // namespace hone
