#include <gtest/gtest.h>

#include <cmath>
#include <functional>

#include "absl/strings/match.h"
#include "compiler/ir/subgraph.h"
#include "compiler/model.h"
#include "tests/compiler/support/network.h"

namespace hone {
namespace {

using Labels = std::vector<std::string>;

v1::Plan PlanOf(const Network& network, const std::vector<TensorId>& outputs) {
  return PlanModel(network.Finish(outputs))->plan;
}

Labels CallsOf(const v1::Plan& plan) {
  Labels labels;
  for (const v1::Plan::Call& call : plan.calls()) {
    labels.push_back(Describe(*ParseSubgraph(plan.tasks(call.task()).subgraph())));
  }
  return labels;
}

TEST(Plan, BiasActivationAndResidualBecomeTheEpilogueOfAProduct) {
  Network net(1);
  const TensorId x = net.Input({4, 8});
  const TensorId biased =
      net.Binary(Op::kAdd, net.MatMul(x, net.Weight({8, 8})), net.Weight({1, 8}));
  const v1::Plan plan = PlanOf(net, {net.Relu(net.Binary(Op::kAdd, biased, x))});
  ASSERT_EQ(plan.calls_size(), 1);
  EXPECT_EQ(plan.tasks(0).subgraph(), R"(hone-subgraph 1
t0 input float32 [32]
t1 constant float32 [64]
t2 constant float32 [8]
t3 reduce float32 [4,8] sum [8]
 e0 load t0 [8*i0+i2]
 e1 load t1 [i1+8*i2]
 e2 mul e0 e1
 e3 acc float32
 e4 load t2 [i1]
 e5 add e3 e4
 e6 load t0 [8*i0+i1]
 e7 add e5 e6
 e8 constant float32 0
 e9 max e7 e8
 term e2
 value e9
)");
}

TEST(Plan, ConvolutionsKeepChannelsLastAndEqualOnesShareATask) {
  Network net(1);
  TensorId x = net.Input({3, 6, 5});
  for (int layer = 0; layer < 3; ++layer) x = net.Relu(net.Conv(x, 16, {}));
  const v1::Plan plan = PlanOf(net, {x});
  EXPECT_EQ(CallsOf(plan),
            (Labels{"contract 6x5x16 over 3x3x3 +1", "contract 6x5x16 over 3x3x16 +1",
                    "contract 6x5x16 over 3x3x16 +1", "copy 16x30"}));
  EXPECT_EQ(plan.tasks_size(), 3);
}

TEST(Plan, AttentionIsOneCallWithNoCopyForItsHeads) {
  Network net(1);
  const TensorId heads = net.Reshape(net.Input({5, 12}), {5, 3, 4});
  const TensorId by_head = net.Transpose(heads, {1, 0, 2});
  const TensorId weights = net.Softmax(net.MatMul(by_head, net.Transpose(heads, {1, 2, 0})));
  const TensorId mixed = net.Transpose(net.MatMul(weights, by_head), {1, 0, 2});
  EXPECT_EQ(PlanOf(net, {net.Reshape(mixed, {5, 12})}).calls_size(), 1);
}

TEST(Plan, ProductsOfOneActivationBecomeOneWiderProduct) {
  Network net(1);
  const TensorId x = net.Input({5, 7});
  const TensorId gate = net.Unary(Op::kTanh, net.MatMul(x, net.Weight({7, 16})));
  const TensorId narrow = net.MatMul(x, net.Weight({7, 3}));
  const TensorId wide = net.MatMul(x, net.Weight({7, 32}));
  EXPECT_EQ(CallsOf(PlanOf(net, {gate, narrow, wide})),
            (Labels{"contract 5x48 over 7", "contract 5x3 over 7", "copy 5x16", "copy 5x32"}));
}

TEST(Plan, ANormalisationSpelledOutInPrimitivesIsOneCall) {
  Network net(1);
  EXPECT_EQ(PlanOf(net, {net.LayerNorm(net.Input({5, 12}))}).calls_size(), 1);
}

TEST(Plan, SlicesOfOneTensorShareAKernelAndDifferInTheirOffsets) {
  Network net(1);
  const TensorId x = net.Input({3, 8});
  const v1::Plan plan =
      PlanOf(net, {net.Relu(net.Slice(x, 0, 1, 1, 1)), net.Relu(net.Slice(x, 0, 2, 1, 1))});
  EXPECT_EQ(plan.tasks_size(), 1);
  EXPECT_EQ(plan.calls(0).operands(0).byte_offset(), 32);
  EXPECT_EQ(plan.calls(1).operands(0).byte_offset(), 64);
}

TEST(Plan, WorkOnWeightsIsDoneAtCompileTime) {
  Network net(1);
  const TensorId large = net.Unary(Op::kTanh, net.Weight({100, 100}));
  const TensorId small = net.Reduce(net.Weight({3, 100}), 0, Reducer::kSum);
  const TensorId y = net.MatMul(net.Input({2, 100}), net.Binary(Op::kMul, large, small));
  EXPECT_EQ(CallsOf(PlanOf(net, {y})), Labels{"contract 2x100 over 100"});
}

TEST(Plan, TheArenaOfAChainHoldsTwoTensors) {
  Network net(1);
  TensorId x = net.Input({4, 16});
  for (int layer = 0; layer < 9; ++layer) x = net.MatMul(x, net.Weight({16, 16}));
  EXPECT_EQ(PlanOf(net, {x}).arena_bytes(), 2 * 4 * 16 * 4);
}

TEST(Plan, ALongChainOfShufflesIsCutIntoCopiesOfBoundedSize) {
  Network net(1);
  TensorId x = net.Input({6, 10});
  for (int step = 0; step < 40; ++step)
    x = net.Relu(net.Reshape(net.Transpose(x, {1, 0}), {6, 10}));
  const v1::Plan plan = PlanOf(net, {x});
  EXPECT_GT(ParseSubgraph(plan.tasks(0).subgraph())->tensors.size(), 2);
  for (const v1::Plan::Task& task : plan.tasks()) EXPECT_LT(task.subgraph().size(), 100000);
}

TEST(Plan, OnlyWeightsThatLookLearnedMayBeMixed) {
  const auto mixes = [](const std::function<float(int position, float weight)>& change) {
    Network net(1);
    const TensorId y = net.Conv(net.Input({8, 6, 6}), 8, {.padding = 0});
    auto* weights = reinterpret_cast<float*>(net.graph()[1].data.mutable_data());
    for (int i = 0; i < 8 * 8 * 9; ++i) weights[i] = change(i, weights[i]);
    return !absl::StrContains(PlanOf(net, {y}).DebugString(), "no mixing");
  };
  for (const float usual : {0.0F, 1e-30F, 500.0F}) {
    EXPECT_TRUE(mixes([&](int i, float w) { return i == 0 ? usual : w; })) << usual;
  }
  for (const float extreme : {1e7F, -1e20F, INFINITY, NAN}) {
    EXPECT_FALSE(mixes([&](int i, float w) { return i == 0 ? extreme : w; })) << extreme;
  }
  EXPECT_FALSE(mixes([](int, float w) { return std::abs(w); }));
  EXPECT_FALSE(mixes([](int, float w) { return std::round(w * 9000); }));
  EXPECT_FALSE(mixes([](int, float w) { return std::round(w * 100) / 128; }));
  EXPECT_FALSE(mixes([](int, float w) { return std::round(w * 7) * 0.013F; }));
  EXPECT_FALSE(mixes([](int i, float w) { return i % 3 == 0 ? w : 0; }));
  EXPECT_FALSE(mixes([](int i, float w) { return i < 8 * 9 ? 1 : w; }));
  EXPECT_FALSE(
      mixes([](int i, float w) { return i < 8 * 9 ? 0.5F * static_cast<float>(i == 4) : w; }));
  EXPECT_FALSE(mixes([](int i, float w) { return i / 9 % 8 == 0 ? 1 : w; }));  // a channel
  EXPECT_FALSE(mixes([](int i, float w) { return i % 9 > 5 ? 0 : w; }));       // causal taps
  EXPECT_FALSE(mixes([](int i, float w) { return i < 9 ? 0 : w; }));           // one kernel
  EXPECT_TRUE(mixes([](int i, float w) { return i < 8 * 9 ? 0 : w; }));        // a dead filter
}

TEST(Plan, ProductsKeepSubnormalsOnlyForReadersThatMagnifyThem) {
  const auto flushes = [](const std::function<TensorId(Network&, TensorId)>& read) {
    Network net(1);
    const TensorId y = read(net, net.MatMul(net.Input({8, 16}), net.Weight({16, 8})));
    return !absl::StrContains(PlanOf(net, {y}).DebugString(), "no flushing");
  };
  EXPECT_TRUE(flushes([](Network& net, TensorId y) { return net.Relu(y); }));
  EXPECT_TRUE(flushes([](Network& net, TensorId y) { return net.LayerNorm(y); }));
  EXPECT_TRUE(flushes([](Network& net, TensorId y) { return net.MatMul(net.Softmax(y), y); }));
  EXPECT_FALSE(flushes([](Network& net, TensorId y) { return net.Unary(Op::kLog, y); }));
  EXPECT_FALSE(flushes([](Network& net, TensorId y) {
    const TensorId powers = net.Unary(Op::kExp, y);
    return net.Binary(Op::kDiv, powers, net.Reduce(powers, 1, Reducer::kSum));
  }));
}

TEST(Plan, AnOutputThatIsTheStartOfALargerTensorIsCopied) {
  Network net(1);
  const TensorId y = net.Relu(net.Input({3, 4}));
  const v1::Plan plan = PlanOf(net, {net.Slice(y, 0, 0, 1, 1), net.Reduce(y, 0, Reducer::kSum)});
  EXPECT_EQ(plan.buffers(plan.outputs(0).buffer()).bytes(), 4 * 4);
}

TEST(Plan, OutputsThatAreInputsOrRepeatedGetBuffersOfTheirOwn) {
  Network net(1);
  const TensorId x = net.Input({4});
  const TensorId y = net.Relu(x);
  EXPECT_EQ(CallsOf(PlanOf(net, {x, y, y})), (Labels{"map 4", "copy 4", "copy 4"}));
}

}  // namespace
}  // namespace hone
