#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <set>

#include "compiler/cpu/emit/compile_kernel.h"
#include "compiler/cpu/lower/lower.h"
#include "compiler/cpu/space/space.h"
#include "compiler/cpu/targets.h"
#include "compiler/model.h"
#include "tests/compiler/support/network.h"

namespace hone {
namespace {

Subgraph FirstTask(const Network& network, TensorId output) {
  return *ParseSubgraph(PlanModel(network.Finish({output}))->plan.tasks(0).subgraph());
}

Subgraph Product(int64_t rows, int64_t depth, int64_t columns) {
  Network net(1);
  const TensorId a = net.Input({rows, depth});
  return FirstTask(net, net.MatMul(a, net.Weight({depth, columns})));
}

Subgraph Convolution(int64_t channels, Network::Window window) {
  Network net(1);
  const TensorId image = net.Transpose(net.Input({28, 28, channels}), {2, 0, 1});
  return FirstTask(net, net.Conv(image, channels, window));
}

Target Avx2() { return *ResolveTarget("x86-64-v3"); }

TEST(Lowering, AProductBecomesRegisterTilesWithAVectorTail) {
  const Schedule schedule =
      *ParseSchedule("direct | whole vector=1 registers=2x1 tile=1x0 pack=whole");
  EXPECT_EQ(ToText(*Lower(Product(4, 5, 7), schedule, Avx2())), R"(parallel i1 in 0 .. 2
  i2 = i1
  v1: float32 = 0
  a0 = v1
  a1 = v1
  for i3 in 0 .. 5
    v5: float32x8 = a0
    v6: float32 = b0[10*i2+i3]
    v7: float32x8 = b3[i0+8*i3]
    v8: float32x8 = fma v6 v7 v5
    v9: float32x8 = a1
    v10: float32 = b0[10*i2+i3+5]
    v11: float32x8 = fma v10 v7 v9
    a0 = v8
    a1 = v11
  v15: float32x8 = a0
  v16: float32x8 = a1
  b2[i0+14*i2] = v15 first 7
  b2[i0+14*i2+7] = v16 first 7
)");
}

TEST(Lowering, TheInnermostLoopsOfLargeProductsNeverSpill) {
  for (const char* name : {"x86-64-v2", "x86-64-v3", "x86-64-v4", "znver3", "znver4"}) {
    const Target target = *ResolveTarget(name);
    for (const Subgraph& subgraph : {Product(128, 768, 3072), Product(197, 3072, 768)}) {
      std::string assembly;
      const IrDump keep = [&](std::string_view stage, std::string_view text) {
        if (stage == "assembly") assembly = text;
      };
      const Schedule schedule = ScheduleSpace(subgraph, target, 2).DirectDefault();
      ASSERT_TRUE(CompileKernel(subgraph, schedule, target, "k", keep).ok());
      int loops = 0;
      // An innermost loop is a block that jumps to its own label.
      for (size_t at = 0; (at = assembly.find("\n.LBB", at + 1)) != std::string::npos;) {
        const std::string label = assembly.substr(at + 1, assembly.find(':', at) - at - 1);
        const size_t end = assembly.find("\t" + label + "\n", at);
        if (end > assembly.find("\n.LBB", at + 1) || end == std::string::npos) continue;
        const std::string body = assembly.substr(at, end - at);
        if (std::ranges::count(body, '\n') < 50) continue;
        ++loops;
        EXPECT_EQ(body.find("%rsp"), std::string::npos) << name << body;
      }
      EXPECT_GT(loops, 0) << name << " " << ToText(schedule);
    }
  }
}

TEST(Space, OffersOnlyValidSchedulesThatFitTheRegistersAndSurviveTheirText) {
  std::mt19937_64 random(1);
  for (const char* name : {"x86-64-v2", "x86-64-v3", "x86-64-v4", "aarch64"}) {
    const Target target = *ResolveTarget(name);
    const ScheduleSpace space(Convolution(24, {}), target, 4);
    std::vector<Schedule> schedules = space.Seeds();
    for (int i = 0; i < 200; ++i) schedules.push_back(space.Mutate(space.Default(), random));
    for (int i = 0; i < 10; ++i) schedules.push_back(space.Mutate(space.Sample(random), random));
    for (const Schedule& schedule : schedules) {
      ASSERT_TRUE(space.Validate(schedule).ok()) << ToText(schedule);
      EXPECT_EQ(*ParseSchedule(ToText(schedule)), schedule);
      for (const StageEstimate& stage : space.EstimateOf(schedule).stages) {
        EXPECT_LE(stage.registers, target.vector_registers) << ToText(schedule);
      }
    }
  }
}

TEST(Space, OffersWinogradOnlyForSingleStepsOfAThreeByThreeWindow) {
  const auto offers_winograd = [](Network::Window window) {
    return std::ranges::any_of(
        ScheduleSpace(Convolution(64, window), Avx2(), 1).Seeds(),
        [](const Schedule& seed) { return ToText(seed).starts_with("winograd"); });
  };
  EXPECT_TRUE(offers_winograd({}));
  EXPECT_FALSE(offers_winograd({.stride = 2}));
  EXPECT_FALSE(offers_winograd({.dilation = 2}));
  EXPECT_FALSE(offers_winograd({.size = 5}));
}

TEST(Space, HoldsNoWholeScoresOfALongSequence) {
  constexpr int64_t kTokens = 32768;
  Network net(1);
  const Index length = net.Size({1, kTokens}, 14);
  const TensorId scores = net.MatMul(net.Input({length, 64}), net.Input({64, length}));
  const Subgraph attention =
      FirstTask(net, net.MatMul(net.Softmax(scores), net.Input({length, 64})));
  const ScheduleSpace space(attention, Avx2(), 2);
  std::mt19937_64 random(1);
  for (int i = 0; i < 10; ++i) {
    const Schedule schedule = space.Mutate(space.Sample(random), random);
    const LoopKernel kernel = *Lower(attention, schedule, Avx2());
    const Index bytes = kernel.shared_scratch_bytes + kernel.thread_scratch_bytes;
    EXPECT_LT(bytes.AtSizes(std::vector{kTokens}), 3 * kTokens * 64 * sizeof(float))
        << ToText(schedule);
  }
}

TEST(Space, LetsVariantsChooseBetweenAMixingAlgorithmAndItsFallbacksWeights) {
  Network net(1);
  const TensorId rows = net.Input({net.Size({1, 512}, 256), 768});
  Subgraph product = FirstTask(net, net.MatMul(rows, net.Weight({768, 768})));
  const auto weights = [&](const Schedule& schedule) {
    return ToText(Lower(product, schedule, Avx2())->prepared.back());
  };
  std::map<Algorithm, std::set<std::string>> forms;
  for (const int64_t tuned_at : {3, 40, 256}) {
    product.sizes[0].tuned_at = tuned_at;
    const ScheduleSpace space(product, Avx2(), 1);
    EXPECT_EQ(space.Default().algorithm, Algorithm::kDirect);
    forms[Algorithm::kDirect].insert(weights(space.DirectDefault()));
    for (const Schedule& seed : space.Seeds()) forms[seed.algorithm].insert(weights(seed));
  }
  EXPECT_EQ(forms[Algorithm::kDirect].size(), 1);
  EXPECT_EQ(forms[Algorithm::kStrassen].size(), 1);
}

TEST(Space, DoesNotInlineAChainThatWouldGrowWithEachLink) {
  Network net(1);
  TensorId x = net.Input({1});
  for (int link = 0; link < 18; ++link) x = net.Concat(x, x, 0);
  const Model model = *PlanModel(net.Finish({x}));
  const ScheduleSpace space(*ParseSubgraph(model.plan.tasks().rbegin()->subgraph()), Avx2(), 1);
  Schedule inlined = space.Default();
  ASSERT_GT(inlined.stages.size(), 2);
  std::fill(inlined.stages.begin(), inlined.stages.end() - 1, StageSchedule{Placement::kInline});
  EXPECT_FALSE(space.Validate(inlined).ok());
}

TEST(Space, UsesThreadsOnlyWhereThereIsEnoughWork) {
  const auto tasks = [](const Subgraph& subgraph) {
    const ScheduleSpace space(subgraph, Avx2(), 4);
    return space.EstimateOf(space.Default()).stages.back().work_items;
  };
  EXPECT_EQ(tasks(Product(4, 8, 32)), 1);
  EXPECT_GE(tasks(Product(128, 256, 256)), 4);
}

TEST(Space, CountsOnNoEvenSplitOfARange) {
  const auto balance = [](bool has_range) {
    Network net(1);
    const TensorId a = net.Input({has_range ? net.Size({1, 512}, 12) : Index(12), 64});
    const Subgraph product = FirstTask(net, net.MatMul(a, net.Weight({64, 16})));
    const Schedule halves =
        *ParseSchedule("direct | whole vector=1 registers=6x2 tile=1x0 pack=whole");
    return ScheduleSpace(product, Avx2(), 2).EstimateOf(halves).stages.back().balance;
  };
  EXPECT_DOUBLE_EQ(balance(false), 1 / 1.05);
  EXPECT_DOUBLE_EQ(balance(true), 1 / 1.3);
}

TEST(Space, WeightsSideBySideCrowdTheCacheAsOneMatrixDoes) {
  Network net(1);
  const TensorId a = net.Input({128, 384});
  std::vector<TensorId> products(3);
  for (TensorId& product : products) product = net.MatMul(a, net.Weight({384, 384}));
  const Subgraph merged = *ParseSubgraph(PlanModel(net.Finish(products))->plan.tasks(0).subgraph());
  Target target = *ResolveTarget("x86-64-v4");
  target.l2_bytes = 1 << 20;  // room for one of the three
  const ScheduleSpace several(merged, target, 1);
  const ScheduleSpace single(Product(128, 384, 3 * 384), target, 1);
  for (const std::string tile : {"tile=1x0", "tile=1x4 tiles-outer"}) {
    const Schedule schedule =
        *ParseSchedule("direct | whole vector=1 registers=8x3 " + tile + " pack=whole");
    EXPECT_NEAR(several.EstimateOf(schedule).cycles / single.EstimateOf(schedule).cycles, 1, 0.1)
        << tile;
  }
}

TEST(Space, AdaptsAScheduleFromAnotherShapeAndTarget) {
  const Schedule foreign =
      ScheduleSpace(Product(128, 768, 768), *ResolveTarget("x86-64-v4"), 8).DirectDefault();
  const ScheduleSpace space(Product(3, 17, 9), Avx2(), 1);
  EXPECT_FALSE(space.Validate(foreign).ok());
  const std::optional<Schedule> adapted = space.Adapt(foreign);
  EXPECT_TRUE(adapted && space.Validate(*adapted).ok());
  EXPECT_FALSE(ScheduleSpace(Convolution(8, {}), Avx2(), 1).Adapt(foreign));
}

TEST(Space, RefusesSchedulesThatDoNotFit) {
  const ScheduleSpace space(Product(8, 16, 16), Avx2(), 1);
  const std::string fits = "direct | whole vector=1 registers=2x2 tile=0x0";
  EXPECT_TRUE(space.Validate(*ParseSchedule(fits)).ok());
  for (const std::string& text : std::vector<std::string>{
           "winograd4 | whole vector=1 registers=2x2 tile=0x0", "direct | inline",
           "direct | tile vector=1 registers=2x2", fits + " | whole", fits + " vector=3",
           fits + " registers=0x1", fits + " registers=2x3", fits + " tile=-1x0", fits + " tile=1",
           fits + " unroll=1000000", fits + " block=16", fits + " unroll=2 block=3"}) {
    EXPECT_TRUE(absl::IsInvalidArgument(space.Validate(*ParseSchedule(text)))) << text;
  }
}

}  // namespace
}  // namespace hone
