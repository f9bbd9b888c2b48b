// Random graphs, through every pass and then under random schedules, against the interpreter.

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <limits>
#include <map>

#include "compiler/cpu/space/space.h"
#include "tests/compiler/support/execute.h"
#include "tests/compiler/support/graphs.h"
#include "tests/compiler/support/random_networks.h"
#include "tests/compiler/support/random_schedule.h"

namespace hone {
namespace {

constexpr double kTolerance = 1e-4;

enum Extents : uint8_t { kFixed, kRunTime };

class RandomSchedules : public testing::TestWithParam<Extents>, public RandomNetworks {
 protected:
  RandomSchedules() : RandomNetworks(GetParam() == kRunTime) {}

  // `adjust` may force an algorithm or placements on the subgraphs that take them.
  void Check(
      const Network& network, const std::vector<TensorId>& outputs,
      const std::function<void(Schedule&)>& adjust = [](Schedule&) {}) {
    const Graph graph = network.Finish(outputs);
    const absl::StatusOr<Model> model = PlanModel(graph);
    ASSERT_TRUE(model.ok()) << model.status();
    const Target target = targets_[Below(static_cast<int64_t>(targets_.size()))];
    std::map<std::string, std::array<Kernel, 2>> kernels;  // by subgraph
    for (const std::vector<int64_t>& sizes : SizesToTry(graph)) {
      SCOPED_TRACE(target.name + " at sizes " + testing::PrintToString(sizes));
      const auto run = [&](const Subgraph& subgraph, std::span<const Bytes> operands) {
        const auto [entry, is_new] = kernels.try_emplace(ToText(subgraph));
        if (is_new) entry->second = SampledAndScrambled(subgraph, target, adjust);
        std::vector<Bytes> results;
        for (Kernel kernel : entry->second) {
          kernel.compiled.BindSizes(sizes);
          const int64_t bytes = AtSizes(subgraph, sizes).result().bytes();
          results.push_back(RunFenced(kernel.compiled, bytes, operands).value());
        }
        EXPECT_LT(ScaledError(results[1], results[0]), kTolerance)
            << entry->first << entry->second[0].schedule << "\n"
            << entry->second[1].schedule;
        return results[1];
      };
      const std::vector<Bytes> inputs = network.inputs(sizes);
      const std::vector<Bytes> actual = RunPlan(*model, inputs, run, sizes);
      const std::vector<Bytes> expected = Interpret(Specialize(graph, sizes), inputs);
      for (size_t i = 0; i < expected.size(); ++i) {
        ASSERT_LT(ScaledError(actual[i], expected[i]), kTolerance) << PrintTensors(graph.tensors);
      }
    }
  }

  struct Kernel {
    std::string schedule;
    CompiledKernel compiled;
  };

  std::array<Kernel, 2> SampledAndScrambled(const Subgraph& subgraph, const Target& target,
                                            const std::function<void(Schedule&)>& adjust) {
    const ScheduleSpace space(subgraph, target, 2);
    Schedule schedule = space.Sample(random_);
    Schedule adjusted = schedule;
    adjust(adjusted);
    // At its point alone, a subgraph is not held to one algorithm.
    const auto adapted = Complete(ScheduleSpace(Specialize(subgraph), target, 2), adjusted);
    if (adapted && adjusted != schedule && space.Validate(*adapted).ok()) {
      schedule = *adapted;
      ++adjusted_;
    }
    const auto compile = [&](const Schedule& chosen) {
      return Kernel{ToText(chosen), CompileKernel(subgraph, chosen, target, "test").value()};
    };
    return {compile(schedule), compile(Scramble(space, schedule, random_))};
  }

  // Fills in the stages that a schedule lacks.
  static std::optional<Schedule> Complete(const ScheduleSpace& space, Schedule schedule) {
    for (StageSchedule& stage : schedule.stages) stage.registers.clear();
    return space.Adapt(schedule);
  }

  std::vector<Target> targets_ = TargetsThatRunHere();
  int adjusted_ = 0;
};

TEST_P(RandomSchedules, ConvolutionsMatchTheInterpreter) {
  ForEachSeed(14, [&](Network& net) { Check(net, Convolution(net)); });
}

TEST_P(RandomSchedules, EveryConvolutionAlgorithmMatchesTheInterpreter) {
  int count = 0;
  ForEachSeed(9, [&](Network& net) {
    const TensorId x = net.Input({2, Extent(net, 1, {4, 7, 9}), Extent(net, 1, {4, 5, 10})});
    const TensorId wide = net.Conv(x, Any({8, 11}), {.size = 1, .padding = 0});
    const auto algorithm = static_cast<Algorithm>(1 + count++ % 3);
    Check(net, {net.Relu(net.Conv(wide, Any({5, 19}), {})), wide}, [&](Schedule& schedule) {
      schedule = {algorithm, std::vector<StageSchedule>(algorithm == Algorithm::kIm2col ? 3 : 4)};
      for (size_t stage = 0; stage + 1 < schedule.stages.size(); ++stage) {
        schedule.stages[stage].placement = static_cast<Placement>(Below(stage == 0 ? 3 : 2));
      }
    });
  });
  EXPECT_EQ(adjusted_, count);
}

TEST_P(RandomSchedules, StrassensAlgorithmMatchesTheInterpreter) {
  int count = 0;
  ForEachSeed(4, [&](Network& net) {
    const int64_t depth = Any({128, 134});
    const TensorId x = net.Input({Extent(net, 1, {32, 37}), depth});
    ++count;
    Check(net, {net.Relu(net.MatMul(x, net.Weight({depth, Any({128, 131, 149})})))},
          [&](Schedule& schedule) {
            schedule = {Algorithm::kStrassen, std::vector<StageSchedule>(3)};
            for (const int stage : {0, 1}) {
              schedule.stages[stage].placement = static_cast<Placement>(Below(2));
            }
          });
  });
  EXPECT_EQ(adjusted_, count);
}

TEST_P(RandomSchedules, StreamedAttentionMatchesTheInterpreter) {
  int count = 0;
  ForEachSeed(9, [&](Network& net) {
    const Index queries = Extent(net, 1, {5, 19});
    const Index keys = queries + Any({0, 7, 210});
    const TensorId products = net.MatMul(net.Input({2, queries, 4}), net.Input({2, 4, keys}));
    const TensorId mask = net.Input({queries, keys});
    // No mask, a causal one, and one from data. The last two hide all keys from some rows.
    const int kind = count++ % 3;
    Graph& graph = net.graph();
    const TensorId scores = graph.AddMap(net.ShapeOf(products), [&](const Indices& i) {
      const Expr zero = Constant(DType::kFloat32, 0);
      const Expr lowest = Constant(zero.type(), std::numeric_limits<float>::lowest());
      const Expr is_low =
          Apply(Op::kLess, {graph.At(mask, {i[1], i[2]}), Constant(zero.type(), 0.8)});
      const Expr bias =
          kind == 1 ? Guard({i[1] - 2 - i[2]}, zero, lowest) : Select(is_low, lowest, zero);
      return kind == 0 ? graph.At(products, i) : graph.At(products, i) + bias;
    });
    Check(net, {net.MatMul(net.Softmax(scores), net.Input({2, keys, Any({4, 9})}))},
          [&](Schedule& schedule) {
            // A guard keeps a map of its own, and a mask adds a first step.
            const StageSchedule in_tiles{.placement = Placement::kTile};
            schedule = {Algorithm::kStreaming, std::vector(kind == 1 ? 6 : 5, in_tiles)};
            schedule.stages.back() = {};
            if (kind > 0) schedule.stages.emplace(schedule.stages.begin());
          });
  });
  EXPECT_EQ(adjusted_, count);
}

TEST_P(RandomSchedules, SplitReductionsMatchTheInterpreter) {
  int count = 0;
  ForEachSeed(6, [&](Network& net) {
    const TensorId x = net.Input({Extent(net, 1, {1, 9}) + Any({511, 1020}), Any({1, 19})});
    const Reducer reducer = count++ % 2 == 0 ? Reducer::kSum : Reducer::kMax;
    Check(net, {net.Reduce(x, 0, reducer)}, [](Schedule& schedule) {
      schedule = {Algorithm::kSplit, std::vector<StageSchedule>(2)};
    });
  });
  EXPECT_EQ(adjusted_, count);
}

TEST_P(RandomSchedules, AConvolutionComputedTileByTileFeedsADepthwiseOne) {
  int count = 0;
  ForEachSeed(10, [&](Network& net) {
    const int64_t channels = Any({7, 17, 37});
    const TensorId x = net.Input({3, Extent(net, 1, {7, 11, 13}), Extent(net, 1, {5, 13})});
    const TensorId wide = net.Relu(net.Conv(x, channels, {.size = 1, .padding = 0}));
    ++count;
    Check(net, {net.Conv(wide, channels, {.stride = Any({1, 2})}, channels)},
          [&](Schedule& schedule) {
            if (schedule.stages.size() != 3) return;
            schedule.stages = {{.placement = Placement::kTile},
                               {.placement = static_cast<Placement>(1 + Below(2))},
                               {.tile = {1 + Below(3), Below(3), Below(2)}}};
          });
  });
  EXPECT_EQ(adjusted_, count);
}

TEST_P(RandomSchedules, PoolingMatchesTheInterpreter) {
  ForEachSeed(5, [&](Network& net) { Check(net, Pooling(net)); });
}

TEST_P(RandomSchedules, MatrixProductsMatchTheInterpreter) {
  ForEachSeed(14, [&](Network& net) { Check(net, MatrixProduct(net)); });
}

TEST_P(RandomSchedules, SiblingProductsMatchTheInterpreter) {
  ForEachSeed(6, [&](Network& net) { Check(net, SiblingProducts(net)); });
}

TEST_P(RandomSchedules, AttentionMatchesTheInterpreter) {
  ForEachSeed(6, [&](Network& net) { Check(net, Attention(net)); });
}

TEST_P(RandomSchedules, RandomExpressionsMatchTheInterpreter) {
  ForEachSeed(30, [&](Network& net) { Check(net, Expressions(net)); });
}

INSTANTIATE_TEST_SUITE_P(Random, RandomSchedules, testing::Values(kFixed, kRunTime),
                         [](const auto& test) {
                           return test.param == kFixed ? "Fixed" : "RunTime";
                         });

}  // namespace
}  // namespace hone
