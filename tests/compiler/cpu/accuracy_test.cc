// Random graphs on awkward data, under random algorithms and schedules, against float64. Each
// element must be as near as a plain float32 evaluation's would be.

#include <gtest/gtest.h>

#include <cmath>

#include "compiler/rewrite/algorithms.h"
#include "tests/compiler/support/bounded_evaluation.h"
#include "tests/compiler/support/execute.h"
#include "tests/compiler/support/network.h"
#include "tests/compiler/support/random_schedule.h"

namespace hone {
namespace {

constexpr double kSlack = 2;
constexpr double kFlushed = 0x1p-96;

enum Data : uint8_t { kNormal, kWhole, kMask, kSparse, kOneSigned, kWideRange, kNotFinite, kTiny };

class Accuracy : public testing::Test {
 protected:
  int Below(int64_t limit) { return static_cast<int>(random_() % limit); }
  template <typename T>
  T Any(std::initializer_list<T> values) {
    return values.begin()[random_() % values.size()];
  }

  // Neighbours along the last axis share their fate, so that whole windows are dark or empty.
  Bytes Draw(Data kind, const Shape& shape) {
    const int64_t width = shape.back().value();
    std::vector<float> values(MostElements(shape));
    std::normal_distribution<float> normal;
    for (int64_t i = 0; i < std::ssize(values); ++i) {
      const bool is_left = 2 * (i % width) < width;
      float value = normal(random_);
      if (kind == kWhole) value = std::round(3 * value);
      if (kind == kMask) value = is_left || value < -1 ? 0 : 1;
      if (kind == kSparse && Below(5) > 0) value = 0;
      if (kind == kOneSigned) value = std::abs(value);
      if (kind == kWideRange) value *= is_left ? 1e-6F : 1e6F;
      if (kind == kTiny) value *= 1e-40F;
      values[i] = value;
    }
    for (int cell = 0; kind == kNotFinite && cell < 2; ++cell) {
      values[Below(std::ssize(values))] = Any<float>({NAN, INFINITY, -INFINITY, -3e30F});
    }
    return Bytes::Copy(values.data(), values.size() * sizeof(float));
  }

  TensorId Input(Network& net, const Shape& shape) {
    inputs_.push_back(Draw(static_cast<Data>(Below(kTiny + 1)), shape));
    return net.Input(shape);
  }

  // Gives new data to the weights that `build` adds.
  TensorId Layer(Network& net, const std::function<TensorId()>& build) {
    const TensorId first = net.graph().size();
    const TensorId result = build();
    const Data kind = Any({kNormal, kNormal, kNormal, kWhole, kSparse, kOneSigned, kWideRange});
    const bool has_bias = Below(2) == 0;
    for (TensorId id = first; id < net.graph().size(); ++id) {
      Tensor& weight = net.graph()[id];
      if (weight.kind != TensorKind::kConstant) continue;
      weight.data = Draw(kind, weight.shape);
      if (weight.rank() == 3 && !has_bias)
        std::memset(weight.data.mutable_data(), 0, weight.bytes());
      if (weight.rank() != 3 && kind == kNormal) latest_ = id;
      if (weight.rank() == 4 && kind == kNormal) learned_.insert(id);
    }
    return result;
  }

  static TensorId Map(Network& net, TensorId x, const std::function<Expr(const Expr&)>& function) {
    return net.graph().AddMap(net.ShapeOf(x),
                              [&](const Indices& at) { return function(net.graph().At(x, at)); });
  }

  static Expr Number(double value) { return Constant(DType::kFloat32, value); }

  TensorId Step(Network& net, TensorId x) {
    const Shape shape = net.ShapeOf(x);
    const int choice = Below(12);
    // These readers rule mixing out, and so get no allowance for it.
    if (choice >= 9) learned_.erase(std::exchange(latest_, -1));
    switch (choice) {
      case 0:
      case 1:
        return Convolve(net, x);
      case 2:
        return Layer(net, [&] { return net.MatMul(x, net.Weight({shape[2], Any({5, 9})})); });
      case 3:
        return net.Relu(x);
      case 4:
        return net.MaxPool(x, {});
      case 5:
        return net.Softmax(Map(net, x, [](const Expr& v) { return v * Number(1 / 1.3); }));
      case 6:
        return net.Binary(Op::kSub, x, net.Reduce(x, Below(3), Reducer::kSum));
      case 7:
        return net.Binary(Op::kMul, x, Input(net, shape));
      case 8:
        return net.MatMul(net.Softmax(x), Input(net, {shape[0], shape[2], 6}));
      case 9:
        return Map(net, x, [](const Expr& v) {
          return Apply(Op::kLog, {Apply(Op::kMax, {Apply(Op::kAbs, {v}), Number(1e-44)})});
        });
      case 10:
        return Map(net, x, [](const Expr& v) {
          return Cast(Apply(Op::kLess, {Number(0), v}), DType::kFloat32);
        });
      default:
        return Map(net, x, [](const Expr& v) { return Apply(Op::kSqrt, {Apply(Op::kAbs, {v})}); });
    }
  }

  TensorId Convolve(Network& net, TensorId x) {
    return Layer(net, [&] { return net.Conv(x, Any({8, 9}), {}); });
  }

  Schedule AnySchedule(const Subgraph& subgraph, const ScheduleSpace& space) {
    Schedule schedule = space.Sample(random_);
    const auto algorithm = static_cast<Algorithm>(Below(4));
    if (const std::optional<StageGraph> graph = ApplyAlgorithm(subgraph, algorithm)) {
      Schedule other{algorithm, std::vector<StageSchedule>(graph->order.size())};
      for (size_t stage = 0; stage + 1 < other.stages.size(); ++stage) {
        other.stages[stage].placement = static_cast<Placement>(Below(3));
      }
      schedule = space.Adapt(other).value_or(schedule);
    }
    return Scramble(space, schedule, random_);
  }

  void Check(const Graph& graph) {
    const Target target = targets_[Below(std::ssize(targets_))];
    std::string story = target.name + "\n";
    const auto run = [&](const Subgraph& subgraph, std::span<const Bytes> operands) {
      const ScheduleSpace space(subgraph, target, 2);
      const Schedule schedule = AnySchedule(subgraph, space);
      story += ToText(subgraph) + ToText(schedule) + "\n";
      absl::StatusOr<Bytes> result = RunFenced(subgraph, schedule, target, operands);
      if (Mixes(schedule.algorithm)) ++(result.ok() ? mixed_ : redone_);
      if (!absl::IsAborted(result.status())) return result.value();
      return RunFenced(subgraph, space.DirectDefault(), target, operands).value();
    };
    const Bytes actual = RunPlan(PlanModel(graph).value(), inputs_, run)[0];
    const std::vector<Bounded> expected = EvaluateWithBounds(graph, inputs_, learned_).back();
    for (int64_t i = 0; i < std::ssize(expected); ++i) {
      const auto [value, bound] = expected[i];
      ++(std::isinf(bound) ? undecided_ : decided_);
      const double got = Scalar::Read(DType::kFloat32, actual.data(), i).AsDouble();
      ASSERT_TRUE(std::isinf(bound) || got == value || (std::isnan(got) && std::isnan(value)) ||
                  std::abs(got - value) <= kSlack * bound + kFlushed)
          << "element " << i << " is " << got << ", not " << value << " +- " << bound << " on "
          << story;
    }
  }

  // --gtest_repeat with --gtest_shuffle tries other seeds.
  void ForEachSeed(int count, const std::function<TensorId(Network&)>& build) {
    const int first =
        GTEST_FLAG_GET(shuffle) ? testing::UnitTest::GetInstance()->random_seed() * 1000 : 0;
    for (int seed = first; seed < first + count && !HasFailure(); ++seed) {
      SCOPED_TRACE("seed " + std::to_string(seed));
      random_.seed(seed);
      inputs_.clear();
      learned_.clear();
      latest_ = -1;
      Network network(seed);
      const TensorId result = build(network);
      Check(network.Finish({result}));
    }
    EXPECT_GT(decided_, 4 * undecided_);
  }

  std::mt19937_64 random_;
  std::vector<Target> targets_ = TargetsThatRunHere();
  std::vector<Bytes> inputs_;
  std::set<TensorId> learned_;  // weights of the convolutions that may mix
  TensorId latest_ = -1;        // of the last learned layer
  int mixed_ = 0;
  int redone_ = 0;
  int64_t decided_ = 0;
  int64_t undecided_ = 0;
};

TEST_F(Accuracy, RandomGraphsOnAwkwardDataStayWithinAPlainEvaluationsError) {
  ForEachSeed(100, [&](Network& net) {
    TensorId x = Convolve(net, Input(net, {8, Any({4, 5}), Any({8, 11})}));
    for (int steps = Below(4); steps > 0; --steps) x = Step(net, x);
    return x;
  });
  EXPECT_GT(mixed_, 0);
  EXPECT_GT(redone_, 0);
}

// Equal terms round the same way each time, so one running total would be off by thousands of
// units.
TEST_F(Accuracy, LongSumsGoInBlocksOnEveryAxis) {
  constexpr float kTerm = 0.1F;
  for (int seed = 0; seed < 24; ++seed) {
    random_.seed(seed);
    Network net(seed);
    const int axis = seed % 3;
    Shape shape = {3, 2, 9};
    shape[axis] = Any({20'011, 40'000});
    const TensorId x = net.Input(shape);
    const bool is_product = axis == 2 && seed % 2 == 0;
    const TensorId y =
        is_product ? net.MatMul(x, net.Input({shape[2], 18})) : net.Reduce(x, axis, Reducer::kSum);
    const Model model = PlanModel(net.Finish({y})).value();
    const Subgraph subgraph = ParseSubgraph(model.plan.tasks(0).subgraph()).value();
    std::vector<Bytes> operands;
    for (TensorId id = 0; id < subgraph.operand_count(); ++id) {
      const std::vector<float> values(subgraph.tensors[id].elements(), id == 0 ? kTerm : 1);
      operands.push_back(Bytes::Copy(values.data(), values.size() * sizeof(float)));
    }
    const Target target = targets_[Below(std::ssize(targets_))];
    const Schedule schedule = AnySchedule(subgraph, ScheduleSpace(subgraph, target, 2));
    const Bytes sums = RunFenced(subgraph, schedule, target, operands).value();
    const double exact = double{kTerm} * static_cast<double>(shape[axis].value());
    for (int64_t i = 0; i < subgraph.result().elements(); ++i) {
      ASSERT_NEAR(Scalar::Read(DType::kFloat32, sums.data(), i).AsDouble(), exact,
                  exact * (is_product ? 8e-6 : 1.5e-6))
          << ToText(subgraph) << ToText(schedule);
    }
  }
}

}  // namespace
}  // namespace hone
