// Random graphs, through every pass and then under random schedules, against the interpreter.

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <map>

#include "compiler/cpu/space/space.h"
#include "tests/compiler/support/execute.h"
#include "tests/compiler/support/graphs.h"
#include "tests/compiler/support/network.h"
#include "tests/compiler/support/random_schedule.h"

namespace hone {
namespace {

constexpr double kTolerance = 1e-4;

enum Extents : uint8_t { kFixed, kRunTime };

class RandomSchedules : public testing::TestWithParam<Extents> {
 protected:
  int64_t Any(std::initializer_list<int64_t> values) {
    return values.begin()[random_() % values.size()];
  }
  int Below(int64_t limit) { return static_cast<int>(random_() % limit); }

  // One of the values, or a size that is tuned at it and runs from `least` to past them all.
  Index Extent(Network& net, int64_t least, std::initializer_list<int64_t> values) {
    const int64_t value = Any(values);
    return GetParam() == kFixed ? value : net.Size({least, std::max(values) + 6}, value);
  }

  // Both ends of the ranges, and some values between.
  std::vector<std::vector<int64_t>> SizesToTry(const Graph& graph) {
    std::vector<std::vector<int64_t>> all(graph.sizes.empty() ? 1 : 5);
    for (const NamedSize& size : graph.sizes) {
      all[0].push_back(size.range.min);
      all[1].push_back(size.range.max);
      for (size_t i = 2; i < all.size(); ++i) {
        all[i].push_back(size.range.min + Below(size.range.max - size.range.min + 1));
      }
    }
    return all;
  }

  // --gtest_repeat with --gtest_shuffle tries other seeds.
  void ForEachSeed(int count, const std::function<void(Network&)>& test) {
    if (GetParam() == kRunTime) count = (count + 1) / 2;  // Each runs at several sizes.
    const int first =
        GTEST_FLAG_GET(shuffle) ? testing::UnitTest::GetInstance()->random_seed() * 100 : 0;
    for (int seed = first; seed < first + count && !HasFailure(); ++seed) {
      SCOPED_TRACE("seed " + std::to_string(seed));
      random_.seed(seed);
      Network network(seed);
      test(network);
    }
  }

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

  std::mt19937_64 random_;
  std::vector<Target> targets_ = TargetsThatRunHere();
  int adjusted_ = 0;
};

TEST_P(RandomSchedules, ConvolutionsMatchTheInterpreter) {
  ForEachSeed(14, [&](Network& net) {
    const int64_t groups = Any({1, 1, 2, 3});
    const TensorId x =
        net.Input({Any({1, 3}), Extent(net, 5, {5, 7, 8}), Extent(net, 5, {7, 11, 12})});
    const TensorId wide = net.Conv(x, groups * Any({1, 2, 5}), {.size = 1, .padding = 0});
    const Network::Window window{Any({1, 2, 3}), Any({1, 2}), Any({0, 1, 2}), Any({1, 1, 2})};
    Check(net, {net.Relu(net.Conv(wide, groups * Any({1, 7, 17}), window, groups))});
  });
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
  ForEachSeed(5, [&](Network& net) {
    const TensorId x =
        net.Conv(net.Input({2, Extent(net, 3, {6, 9}), Extent(net, 3, {7, 11})}), Any({3, 19}), {});
    Check(net, {net.MaxPool(net.Relu(x), {Any({2, 3}), Any({1, 2}), Any({0, 1})})});
  });
}

TEST_P(RandomSchedules, MatrixProductsMatchTheInterpreter) {
  ForEachSeed(14, [&](Network& net) {
    const bool has_weights = Below(2) == 0;
    const Index depth = has_weights ? Any({2, 17, 67}) : Extent(net, 0, {2, 17, 67});
    const Index columns = has_weights ? Any({1, 5, 32, 53}) : Extent(net, 0, {1, 5, 32, 53});
    const TensorId a = net.Input({Any({1, 2}), Extent(net, 1, {1, 7, 13}), depth});
    const bool transposed = Below(2) == 0;
    const Shape shape = transposed ? Shape{columns, depth} : Shape{depth, columns};
    TensorId b = has_weights ? net.Weight(shape) : net.Input(shape);
    if (transposed) b = net.Transpose(b, {1, 0});
    Check(net, {net.Unary(Op::kErf, net.MatMul(a, b))});
  });
}

TEST_P(RandomSchedules, SiblingProductsMatchTheInterpreter) {
  ForEachSeed(6, [&](Network& net) {
    const TensorId x =
        net.Transpose(net.Input({3, Extent(net, 1, {3, 5}), Any({5, 64})}), {2, 0, 1});
    const Network::Window pointwise{.size = 1, .padding = 0};
    const TensorId first = net.Relu(net.Conv(x, Any({16, 48}), pointwise));
    const TensorId second = net.Unary(Op::kTanh, net.Conv(x, 32, pointwise));
    Check(net, {net.Concat(first, net.Conv(second, 5, {}), 0), net.Conv(x, 16, pointwise)});
  });
}

TEST_P(RandomSchedules, AttentionMatchesTheInterpreter) {
  ForEachSeed(6, [&](Network& net) {
    const Index tokens = Extent(net, 1, {5, 19});
    const Index past = Extent(net, 0, {1, 6});
    const int64_t heads = Any({1, 3});
    const int64_t width = Any({4, 9});
    const auto split = [&](const std::vector<int>& order) {
      const TensorId x = net.Input({tokens, heads * width});
      return net.Transpose(net.Reshape(x, {tokens, heads, width}), order);
    };
    const TensorId queries = split({1, 0, 2});
    const auto after_past = [&] {
      const TensorId earlier = net.Input({heads, past, width});
      return net.Concat(earlier, split({1, 0, 2}), 1);
    };
    const TensorId keys = net.Transpose(after_past(), {0, 2, 1});
    const TensorId weights = net.Softmax(net.MatMul(queries, keys));
    const TensorId mixed = net.Transpose(net.MatMul(weights, after_past()), {1, 0, 2});
    Check(net, {net.LayerNorm(net.Reshape(mixed, {tokens, heads * width}))});
  });
}

TensorId Operand(Network& net, const Shape& shape) {
  return DependsOnSizes(shape) ? net.Input(shape) : net.Weight(shape);
}

TEST_P(RandomSchedules, RandomExpressionsMatchTheInterpreter) {
  ForEachSeed(30, [&](Network& net) {
    TensorId x = net.Input({Extent(net, 1, {1, 2}), Any({3, 4, 7}), Extent(net, 1, {1, 6, 19})});
    std::vector<TensorId> outputs;
    for (int step = 0; step < 6; ++step) {
      Shape shape = net.ShapeOf(x);
      const int axis = Below(3);
      const Index extent = shape[axis];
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
        case 7: x = net.MatMul(x, Operand(net, {shape[2], Any({3, 11})})); break;
        case 8: shape[axis] = 1; x = net.Binary(Op::kMul, x, Operand(net, shape)); break;
        default: outputs.push_back(x);
          // clang-format on
      }
    }
    outputs.push_back(x);
    Check(net, outputs);
  });
}

INSTANTIATE_TEST_SUITE_P(Random, RandomSchedules, testing::Values(kFixed, kRunTime),
                         [](const auto& test) {
                           return test.param == kFixed ? "Fixed" : "RunTime";
                         });

}  // namespace
}  // namespace hone
