// Random graphs, through every pass and then under random schedules, against the interpreter.

#include <gtest/gtest.h>

#include <algorithm>

#include "compiler/kernel/space.h"
#include "tests/compiler/support/execute.h"
#include "tests/compiler/support/network.h"

namespace hone {
namespace {

constexpr double kTolerance = 1e-4;

class RandomSchedules : public testing::Test {
 protected:
  int64_t Any(std::initializer_list<int64_t> values) {
    return values.begin()[random_() % values.size()];
  }
  int Below(int64_t limit) { return static_cast<int>(random_() % limit); }

  // --gtest_repeat with --gtest_shuffle tries other seeds.
  void ForEachSeed(int count, const std::function<void(Network&)>& test) {
    const int first =
        GTEST_FLAG_GET(shuffle) ? testing::UnitTest::GetInstance()->random_seed() * 100 : 0;
    for (int seed = first; seed < first + count && !HasFailure(); ++seed) {
      SCOPED_TRACE("seed " + std::to_string(seed));
      random_.seed(seed);
      Network network(seed);
      test(network);
    }
  }

  // Anything that is valid, and not only what the space would offer.
  Schedule Wild(const ScheduleSpace& space, Schedule schedule) {
    for (int attempt = 0; attempt < 60; ++attempt) {
      Schedule changed = schedule;
      StageSchedule& stage = changed.stages[Below(static_cast<int64_t>(changed.stages.size()))];
      const auto rank = static_cast<int64_t>(stage.registers.size());
      const int choice = Below(8);
      if (choice == 0) stage.vector_axis = Below(rank + 4) - 1;
      if (choice == 1 && rank > 0) stage.registers[Below(rank)] = 1 + Below(3);
      if (choice == 2 && !stage.tile.empty()) stage.tile[Below(rank)] = Below(4);
      if (choice == 3) stage.unroll = 1 + Below(5);
      if (choice == 4) stage.reduction_block = Below(8);
      if (choice == 5) stage.packing = static_cast<Placement>(Below(3));
      if (choice == 6) stage.prefetch = stage.vector_outer = Below(2) == 0;
      if (choice == 7) stage.tiles_vector_outer = !stage.tiles_vector_outer;
      if (space.Validate(changed).ok()) schedule = changed;
    }
    return schedule;
  }

  // `adjust` may force an algorithm or placements on the subgraphs that take them.
  void Check(
      const Network& network, const std::vector<TensorId>& outputs,
      const std::function<void(Schedule&)>& adjust = [](Schedule&) {}) {
    const Graph graph = network.Finish(outputs);
    const absl::StatusOr<Model> model = PlanModel(graph);
    ASSERT_TRUE(model.ok()) << model.status();
    const Target target = targets_[Below(static_cast<int64_t>(targets_.size()))];
    const auto run = [&](const Subgraph& subgraph, std::span<const Bytes> operands) {
      const ScheduleSpace space(subgraph, target, 2);
      Schedule schedule = space.Sample(random_);
      Schedule adjusted = schedule;
      adjust(adjusted);
      if (const auto adapted = Complete(space, adjusted); adapted && adjusted != schedule) {
        schedule = *adapted;
        ++adjusted_;
      }
      const absl::StatusOr<Bytes> tame = RunFenced(subgraph, schedule, target, operands);
      const Schedule wild = Wild(space, schedule);
      const absl::StatusOr<Bytes> result = RunFenced(subgraph, wild, target, operands);
      HONE_CHECK(tame.ok() && result.ok());
      EXPECT_LT(ScaledError(*result, *tame), kTolerance)
          << target.name << "\n"
          << ToText(subgraph) << ToText(schedule) << "\n"
          << ToText(wild);
      return *result;
    };
    const std::vector<Bytes> actual = RunPlan(*model, network.inputs(), run);
    const std::vector<Bytes> expected = Interpret(graph, network.inputs());
    for (size_t i = 0; i < expected.size(); ++i) {
      EXPECT_LT(ScaledError(actual[i], expected[i]), kTolerance) << PrintTensors(graph.tensors);
    }
  }

  // Fills in the stages that a schedule lacks.
  static std::optional<Schedule> Complete(const ScheduleSpace& space, Schedule schedule) {
    for (StageSchedule& stage : schedule.stages) stage.registers.clear();
    return space.Adapt(schedule);
  }

  std::mt19937_64 random_;
  std::vector<Target> targets_ = TargetsThatRunHere();
  int adjusted_ = 0;
};

TEST_F(RandomSchedules, ConvolutionsMatchTheInterpreter) {
  ForEachSeed(14, [&](Network& net) {
    const int64_t groups = Any({1, 1, 2, 3});
    const TensorId x = net.Input({Any({1, 3}), Any({5, 7, 8}), Any({7, 11, 12})});
    const TensorId wide = net.Conv(x, groups * Any({1, 2, 5}), {.size = 1, .padding = 0});
    const Network::Window window{Any({1, 2, 3}), Any({1, 2}), Any({0, 1, 2}), Any({1, 1, 2})};
    Check(net, {net.Relu(net.Conv(wide, groups * Any({1, 7, 17}), window, groups))});
  });
}

TEST_F(RandomSchedules, EveryConvolutionAlgorithmMatchesTheInterpreter) {
  int count = 0;
  ForEachSeed(9, [&](Network& net) {
    const TensorId x = net.Input({2, Any({3, 7, 9}), Any({4, 5, 10})});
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

TEST_F(RandomSchedules, AConvolutionComputedTileByTileFeedsADepthwiseOne) {
  int count = 0;
  ForEachSeed(10, [&](Network& net) {
    const int64_t channels = Any({7, 17, 37});
    const TensorId x = net.Input({3, Any({7, 11, 13}), Any({5, 13})});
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

TEST_F(RandomSchedules, PoolingMatchesTheInterpreter) {
  ForEachSeed(5, [&](Network& net) {
    const TensorId x = net.Conv(net.Input({2, Any({6, 9}), Any({7, 11})}), Any({3, 19}), {});
    Check(net, {net.MaxPool(net.Relu(x), {Any({2, 3}), Any({1, 2}), Any({0, 1})})});
  });
}

TEST_F(RandomSchedules, MatrixProductsMatchTheInterpreter) {
  ForEachSeed(14, [&](Network& net) {
    const int64_t depth = Any({2, 17, 67});
    const int64_t columns = Any({1, 5, 32, 53});
    const TensorId a = net.Input({Any({1, 2}), Any({1, 7, 13}), depth});
    const bool transposed = Below(2) == 0;
    const Shape shape = transposed ? Shape{columns, depth} : Shape{depth, columns};
    TensorId b = Below(2) == 0 ? net.Weight(shape) : net.Input(shape);
    if (transposed) b = net.Transpose(b, {1, 0});
    Check(net, {net.Unary(Op::kErf, net.MatMul(a, b))});
  });
}

TEST_F(RandomSchedules, PairedProductsMatchTheInterpreter) {
  int count = 0;
  ForEachSeed(8, [&](Network& net) {
    TensorId y = 0;
    size_t stages = 4;
    if (count % 2 == 0) {
      const int64_t depth = Any({64, 67, 70});
      const TensorId a = net.Input({Any({8, 11}), depth});
      y = net.MatMul(a, net.Weight({depth, Any({64, 71})}));
    } else {
      y = net.Conv(net.Transpose(net.Input({3, 3, Any({8, 9})}), {2, 0, 1}), 65, {});
      ++stages;
    }
    ++count;
    Check(net, {net.Relu(y)}, [&](Schedule& schedule) {
      schedule = {.stages = std::vector(stages, StageSchedule{static_cast<Placement>(Below(2))}),
                  .pair_period = 3 + Below(2)};
      schedule.stages.back().placement = Placement::kWhole;
    });
  });
  EXPECT_EQ(adjusted_, count);
}

TEST_F(RandomSchedules, SiblingProductsMatchTheInterpreter) {
  ForEachSeed(6, [&](Network& net) {
    const TensorId x = net.Transpose(net.Input({3, Any({3, 5}), Any({5, 64})}), {2, 0, 1});
    const Network::Window pointwise{.size = 1, .padding = 0};
    const TensorId first = net.Relu(net.Conv(x, Any({16, 48}), pointwise));
    const TensorId second = net.Unary(Op::kTanh, net.Conv(x, 32, pointwise));
    Check(net, {net.Concat(first, net.Conv(second, 5, {}), 0), net.Conv(x, 16, pointwise)});
  });
}

TEST_F(RandomSchedules, AttentionMatchesTheInterpreter) {
  ForEachSeed(6, [&](Network& net) {
    const int64_t tokens = Any({5, 19});
    const int64_t heads = Any({1, 3});
    const int64_t width = Any({4, 9});
    const auto split = [&](const std::vector<int>& order) {
      const TensorId x = net.Input({tokens, heads * width});
      return net.Transpose(net.Reshape(x, {tokens, heads, width}), order);
    };
    const TensorId queries = split({1, 0, 2});
    const TensorId weights = net.Softmax(net.MatMul(queries, split({1, 2, 0})));
    const TensorId mixed = net.Transpose(net.MatMul(weights, split({1, 0, 2})), {1, 0, 2});
    Check(net, {net.LayerNorm(net.Reshape(mixed, {tokens, heads * width}))});
  });
}

TEST_F(RandomSchedules, RandomExpressionsMatchTheInterpreter) {
  ForEachSeed(30, [&](Network& net) {
    TensorId x = net.Input({Any({1, 2, 5}), Any({3, 4, 7}), Any({1, 6, 19})});
    std::vector<TensorId> outputs;
    for (int step = 0; step < 6; ++step) {
      Shape shape = net.ShapeOf(x);
      const int axis = Below(3);
      const int64_t extent = shape[axis].value();
      std::vector<int> order = {0, 1, 2};
      std::shuffle(order.begin(), order.end(), random_);
      switch (Below(10)) {
          // clang-format off
        case 0: x = net.Transpose(x, order); break;
        case 1: x = net.Reshape(x, {shape[order[0]], shape[order[1]], shape[order[2]]}); break;
        case 2: x = net.Slice(x, axis, extent - 1, (extent + 1) / 2, -Any({1, 2})); break;
        case 3: x = net.Concat(x, net.Unary(Op::kTanh, x), axis); break;
        case 4: x = net.Binary(Op::kSub, x, net.Reduce(x, axis, Reducer::kMin)); break;
        case 5: x = net.Reduce(x, axis, Reducer::kSum); break;
        case 6: x = net.Softmax(x); break;
        case 7: x = net.MatMul(x, net.Weight({shape[2], Any({3, 11})})); break;
        case 8: shape[axis] = 1; x = net.Binary(Op::kMul, x, net.Weight(shape)); break;
        default: outputs.push_back(x);
          // clang-format on
      }
    }
    outputs.push_back(x);
    Check(net, outputs);
  });
}

}  // namespace
}  // namespace hone
