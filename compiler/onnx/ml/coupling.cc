// The second method of Wu, Lin and Weng (2004): minimise p'Qp, where p sums to 1, by sweeps of
// coordinate descent. libsvm, and so scikit-learn and ONNX Runtime, stop up to 0.005 short of the
// minimum. To give their numbers, each row takes the same steps and stops by the same rule.

#include "compiler/onnx/ml/coupling.h"

#include "compiler/onnx/flow/loop.h"

namespace hone::onnx {
namespace {

constexpr int64_t kMaxSweeps = 100;
constexpr int64_t kLikelySweeps = 4;
constexpr double kTolerance = 0.005;  // divided by the number of classes

Array QuadraticForm(const Array& beats) {
  const Array diagonal = ReduceOver(*beats.builder, beats.shape, {1}, Reducer::kSum,
                                    [&](const Indices& i) { return beats(i) * beats(i); });
  return beats.builder->Map(beats.shape, [&](const Indices& i) {
    return Select(Equal(IndexValue(i[1]), IndexValue(i[2])), diagonal.Stretched(i),
                  -(beats(i) * beats({i[0], i[2], i[1]})));
  });
}

// p'Qp, as [rows, 1].
Array Objective(const Array& p, const Array& qp) {
  return ReduceOver(*p.builder, p.shape, {1}, Reducer::kSum,
                    [&](const Indices& i) { return p(i) * qp(i); });
}

// Moves one class's probability in the rows that are not done. Gives the next p and Qp.
std::vector<Array> Descend(const Array& q, const Array& is_open, const Index& moved, const Array& p,
                           const Array& qp) {
  Builder& builder = *q.builder;
  const Array objective = Objective(p, qp);
  const Array steps = builder.Map(objective.shape, [&](const Indices& i) {
    const Expr step = (objective(i) - qp({i[0], moved})) / q({i[0], moved, moved});
    return Select(is_open(i), step, Like(step, 0));
  });
  const auto stepped = [&](const Array& from, const Graph::Body& direction) {
    return builder.Map(from.shape, [&](const Indices& i) {
      const Expr step = steps.Stretched(i);
      return (from(i) + step * direction(i)) / (Like(step, 1) + step);
    });
  };
  const auto unit = [&](const Indices& i) {
    return Cast(Equal(IndexValue(i[1]), IndexValue(moved)), p.type);
  };
  return {stepped(p, unit), stepped(qp, [&](const Indices& i) { return q({i[0], moved, i[1]}); })};
}

Round Sweep(const Array& q, const Array& p) {
  Builder& builder = *q.builder;
  const int64_t classes = Fixed(p.shape[1]);
  const Array qp = builder.Reduce(
      p.shape, {classes}, Reducer::kSum,
      [&](const Indices& i, const Indices& k) { return q({i[0], i[1], k[0]}) * p({i[0], k[0]}); });
  const Array objective = Objective(p, qp);
  const Expr tolerance = Constant(p.type, kTolerance / static_cast<double>(classes));
  const Array is_open = ReduceOver(builder, p.shape, {1}, Reducer::kMax, [&](const Indices& i) {
    return LessEqual(tolerance, Abs(qp(i) - objective.Stretched(i)));
  });
  const LoopResult steps =
      RunTimeLoop(builder, {.trips = Index(classes), .initial = {p, qp}},
                  [&](const Index& moved, const std::vector<Array>& carried) {
                    return Round{Descend(q, is_open, moved, carried[0], carried[1])};
                  });
  const Array any_open = ReduceOver(is_open, {0}, Reducer::kMax);
  const Index goes_on =
      builder.SizeOf(Cast(any_open({0, 0}), DType::kInt64), "a loop's condition", {{0, 1}, 1});
  return {.carried = {steps.carried[0]}, .goes_on = goes_on};
}

}  // namespace

Array CoupledProbabilities(const Array& beats) {
  Builder& builder = *beats.builder;
  const Array q = QuadraticForm(beats);
  const Array even = Filled(builder, Part(beats.shape, 0, 2),
                            Constant(beats.type, 1 / static_cast<double>(Fixed(beats.shape[1]))));
  const LoopSpec spec{.trips = Index(kMaxSweeps), .initial = {even}, .likely_trips = kLikelySweeps};
  const auto sweep = [&](const Index&, const std::vector<Array>& p) { return Sweep(q, p[0]); };
  return RunTimeLoop(builder, spec, sweep).carried[0];
}

}  // namespace hone::onnx
