// Random graphs, through every pass and then under random schedules, against the interpreter.

#include "compiler/gpu/schedule/nest.h"
#include "compiler/gpu/space/space.h"
#include "compiler/ir/scan_order.h"
#include "compiler/model.h"
#include "tests/compiler/gpu/run_on_gpu.h"
#include "tests/compiler/support/execute.h"
#include "tests/compiler/support/graphs.h"
#include "tests/compiler/support/random_networks.h"

namespace hone::gpu {
namespace {

class RandomSchedules : public testing::TestWithParam<bool>, public RandomNetworks {
 protected:
  RandomSchedules() : RandomNetworks(GetParam()) {}

  // Any that is valid, and of the wanted kind if a few tries find one.
  std::string AnySchedule(const Subgraph& subgraph, const Target& target,
                          const std::string& wanted) {
    const std::unique_ptr<Space> space = SpaceOf(subgraph, target);
    std::string schedule;
    for (int attempt = 0;
         attempt < 50 && (attempt == 0 || schedule.find(wanted) == std::string::npos); ++attempt) {
      schedule = space->Sample(random_);
      for (int step = Below(8); step > 0; --step)
        schedule = space->Neighbour(schedule, Space::Reach::kAnyChange, random_);
    }
    met_ += schedule.find(wanted) != std::string::npos ? 1 : 0;
    return schedule;
  }

  void Check(const Network& network, const std::vector<TensorId>& outputs,
             const std::string& wanted, double tolerance) {
    const Graph graph = network.Finish(outputs);
    const Model model = PlanModel(graph).value();
    const std::vector<Target> targets = TargetsToTest();
    const Target& target = targets[Below(std::ssize(targets))];
    std::map<std::string, std::pair<std::string, CompiledKernel>> kernels;  // by subgraph
    std::vector<std::vector<int64_t>> all_sizes = SizesToTry(graph);
    if (OpenClSeeds() > 0 && all_sizes.size() > 1) all_sizes = {all_sizes[0], all_sizes[2]};
    for (const std::vector<int64_t>& sizes : all_sizes) {
      SCOPED_TRACE(target.name() + " at sizes " + testing::PrintToString(sizes));
      const auto run = [&](const Subgraph& subgraph, std::span<const Bytes> operands) {
        const auto [entry, is_new] = kernels.try_emplace(ToText(subgraph));
        auto& [schedule, compiled] = entry->second;
        if (is_new)
          compiled = Compile(subgraph, schedule = AnySchedule(subgraph, target, wanted), target);
        CompiledKernel bound = compiled;
        bound.BindSizes(sizes);
        const Bytes expected = Interpret(AtSizes(AsComputed(subgraph, target), sizes), operands);
        const absl::StatusOr<Bytes> actual =
            RunOnGpu(bound, static_cast<int64_t>(expected.size()), operands);
        EXPECT_TRUE(actual.ok() && ScaledError(*actual, expected) < 1e-4)
            << actual.status() << "\n"
            << entry->first << schedule;
        return actual.value_or(expected);
      };
      const std::vector<Bytes> inputs = network.inputs(sizes);
      const std::vector<Bytes> actual = RunPlan(model, inputs, run, sizes);
      const std::vector<Bytes> expected = Interpret(Specialize(graph, sizes), inputs);
      for (size_t i = 0; i < expected.size(); ++i)
        ASSERT_LT(ScaledError(actual[i], expected[i]), tolerance);
    }
  }

  void CheckSeeds(int count, const std::string& wanted,
                  const std::function<std::vector<TensorId>(Network&)>& build,
                  double tolerance = 1e-4) {
    ForEachSeed(OpenClSeeds() > 0 ? OpenClSeeds() : count,
                [&](Network& net) { Check(net, build(net), wanted, tolerance); });
    if (OpenClSeeds() == 0) EXPECT_GT(met_, 0) << wanted;
  }

  int met_ = 0;
};

TEST_P(RandomSchedules, Convolutions) {
  CheckSeeds(10, "product", [&](Network& net) { return Convolution(net); });
}

TEST_P(RandomSchedules, Pools) {
  CheckSeeds(4, "threads", [&](Network& net) { return Pooling(net); });
}

TEST_P(RandomSchedules, MatrixProducts) {
  CheckSeeds(14, "product", [&](Network& net) { return MatrixProduct(net); });
}

TEST_P(RandomSchedules, Siblings) {
  CheckSeeds(4, "product", [&](Network& net) { return SiblingProducts(net); });
}

TEST_P(RandomSchedules, AttentionAndNormalisation) {
  CheckSeeds(8, "attention", [&](Network& net) { return Attention(net); });
}

TEST_P(RandomSchedules, AnyExpressions) {
  CheckSeeds(20, "rows", [&](Network& net) { return Expressions(net); });
}

TEST_P(RandomSchedules, DeepProductsArePipelinedAndSplit) {
  CheckSeeds(8, "stages", [&](Network& net) -> std::vector<TensorId> {
    const TensorId x = net.Input({Any({16, 32}), Extent(net, 2, {3, 5}), 4});
    const TensorId wide = net.Conv(x, Any({16, 24}), {.size = 1, .padding = 0});
    return {net.Conv(wide, Any({9, 32}), {})};
  });
}

TEST_P(RandomSchedules, ScansOfLongLines) {
  CheckSeeds(6, "team", [&](Network& net) -> std::vector<TensorId> {
    const Shape shape = {Extent(net, 1, {2, 70}), Extent(net, 1, {3, 131})};
    const TensorId x = net.Input(shape);
    return {net.graph().Add({.kind = TensorKind::kScan,
                             .shape = shape,
                             .value = net.graph().At(x, AxesOf(shape)),
                             .position = ScanPosition(shape, {Below(2), Below(2) == 0})})};
  });
}

TEST_P(RandomSchedules, HalfWeightsRunOnCudaTensorCores) {
  CheckSeeds(
      14, "mma",
      [&](Network& net) -> std::vector<TensorId> {
        const Shape shape = {Any({8, 67, 136}), Any({5, 48, 70})};
        const DType half = Below(3) == 0 ? DType::kBfloat16 : DType::kFloat16;
        Bytes data = Bytes::Allocate(2 * MostElements(shape));
        for (int64_t i = 0; i < MostElements(shape); ++i)
          Scalar::FromDouble(half, Below(2001) / 1000.0 - 1).Write(data.mutable_data(), i);
        Graph& graph = net.graph();
        const TensorId stored = AddConstant(graph, half, shape, data);
        const TensorId weights = graph.AddMap(
            shape, [&](const Indices& at) { return Cast(graph.At(stored, at), DType::kFloat32); });
        return {net.Relu(net.MatMul(net.Input({Extent(net, 1, {1, 19, 70}), shape[0]}), weights))};
      },
      1e-2);
}

INSTANTIATE_TEST_SUITE_P(Random, RandomSchedules, testing::Bool(),
                         [](const auto& test) { return test.param ? "RunTime" : "Fixed"; });

}  // namespace
}  // namespace hone::gpu
