#include "compiler/kernel/pairing.h"

#include <algorithm>
#include <functional>

namespace hone {
namespace {

constexpr int64_t kLeastRows = 8;
constexpr int64_t kLeastColumns = 64;
constexpr int64_t kLeastDepth = 64;

using Axes = std::vector<int>;

Axes operator+(Axes a, const Axes& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

Expr Number(double value) { return Constant(DType::kFloat32, value); }
Expr Square(const Expr& value) { return value * value; }
Expr InverseOrZero(const Expr& value) {
  return Select(Apply(Op::kEqual, {value, Number(0)}), Number(0), Number(1) / value);
}

// A sum of an activation and a weight keeps the digits of both only if they are of one size. So
// each step of the weights, then each of their columns, and at run time each row of the activations
// is scaled to a root mean square of 1. No row ever affects another.
class Rewriter {
 public:
  Rewriter(Program& program, TensorId id, Expr activation, Expr weight, int period)
      : program_(program),
        id_(id),
        stage_(program.tensors[id]),
        activation_(std::move(activation)),
        weight_(std::move(weight)),
        period_(period),
        extents_(stage_.IterationShape()),
        depth_(ElementCount(stage_.inner_shape).value()),
        step_({static_cast<int>(extents_.size())}),
        pair_({step_[0] + 1}) {
    for (int axis = 0; axis < extents_.size(); ++axis) {
      const bool of_weight = UsesVariable(weight_, axis);
      Axes& side = UsesVariable(activation_, axis) ? (of_weight ? batch_ : rows_) : columns_;
      (axis >= stage_.rank() ? inner_ : side).push_back(axis);
    }
    extents_.push_back(depth_);
    extents_.push_back(depth_ - 1);
  }

  bool IsLargeEnough() const {
    return MostElements(ShapeOf(rows_)) >= kLeastRows && !DependsOnSizes(ShapeOf(columns_)) &&
           MostElements(ShapeOf(columns_)) >= kLeastColumns && depth_ >= kLeastDepth;
  }

  void Run() {
    const Expr depth = Number(static_cast<double>(depth_));
    const auto root_mean = [&](const Expr& sum) { return Apply(Op::kSqrt, {sum / depth}); };
    const auto same = [](const Expr& sum) { return sum; };

    const Table step_size = Prepare(Sum(
        batch_ + step_, columns_,
        [&](const Indices& at) { return Square(Substitute(weight_, at)); },
        [](const Expr& sum) { return Apply(Op::kSqrt, {sum}); }));
    // Signs alternate between pairs, or the products of positive activations would pile up.
    const Table step_scale = Prepare(Map(batch_ + step_, [&](const Indices& at) {
      const Index past_flipped = at[step_[0]] % (2 * period_) - (period_ + 1);
      return step_size(at) * Guard({past_flipped, -past_flipped}, Number(-1), Number(1));
    }));
    const Table step_inverse = Prepare(
        Map(batch_ + step_, [&](const Indices& at) { return InverseOrZero(step_scale(at)); }));
    const Table by_step = [&](const Indices& at) {
      return Substitute(weight_, at) * step_inverse(at);
    };
    const Table column_size = Prepare(Sum(
        batch_ + columns_, inner_, [&](const Indices& at) { return Square(by_step(at)); },
        root_mean));
    const Table column_inverse = Prepare(
        Map(batch_ + columns_, [&](const Indices& at) { return InverseOrZero(column_size(at)); }));
    const Table weights = [&](const Indices& at) { return by_step(at) * column_inverse(at); };
    const Table starts_pair = Prepare(Map(step_, [&](const Indices& at) {
      return Guard({-(at[step_[0]] % period_)}, Number(1), Number(0));
    }));
    const auto pair_products = [&](const Table& table) {
      return [&](const Indices& at) { return table(at) * table(Next(at)) * starts_pair(at); };
    };
    const Table column_excess =
        Prepare(Sum(batch_ + columns_, pair_, pair_products(weights), same));

    Axes row_axes = batch_ + rows_;
    std::ranges::sort(row_axes);
    const Table by_weight = [&](const Indices& at) {
      return Substitute(activation_, at) * step_scale(at);
    };
    const Table row_size = Compute(
        Sum(row_axes, inner_, [&](const Indices& at) { return Square(by_weight(at)); }, root_mean));
    const Table activations = Compute(Map(row_axes + inner_, [&](const Indices& at) {
      return by_weight(at) * InverseOrZero(row_size(at));
    }));
    const Table row_excess = Compute(Sum(row_axes, pair_, pair_products(activations), same));

    Axes all = row_axes + columns_;
    std::ranges::sort(all);
    const Indices at = Point(all + step_);
    const Expr excess = row_excess(at) + column_excess(at);
    const Expr sum = (Accumulator(DType::kFloat32) - excess) * row_size(at) * column_size(at);
    Tensor& product = program_.tensors[id_];
    product.inner_shape = {depth_};
    product.term = activations(at) * weights(at);
    product.value = ReplaceAccumulator(stage_.value, sum);
    program_.notes[id_].pair_period = period_;
  }

 private:
  // An element, by the old stage's axes and the two that follow them.
  using Table = std::function<Expr(const Indices& at)>;

  struct Draft {
    Axes axes;
    Tensor tensor;
  };

  Shape ShapeOf(const Axes& axes) const {
    Shape shape;
    for (const int axis : axes) shape.push_back(extents_[axis]);
    return shape;
  }

  Indices AtStep(Indices at, const Index& step) const {
    const Indices digits = Unflatten(step, stage_.inner_shape);
    std::ranges::copy(digits, at.begin() + stage_.rank());
    at[step_[0]] = step;
    return at;
  }

  Indices Next(const Indices& at) const { return AtStep(at, at[step_[0]] + 1); }

  // The variables of a stage with these axes. The inner axes and the step follow from each other.
  Indices Point(const Axes& axes) const {
    const Indices variables = AxesOf(ShapeOf(axes));
    Indices at(extents_.size());
    for (size_t i = 0; i < axes.size(); ++i) at[axes[i]] = variables[i];
    for (const int axis : {step_[0], pair_[0]}) {
      if (std::ranges::count(axes, axis) > 0) return AtStep(at, at[axis]);
    }
    at[step_[0]] = Flatten({at.begin() + stage_.rank(), at.end() - 2}, stage_.inner_shape);
    return at;
  }

  Draft Map(const Axes& axes, const Table& value) const {
    return {axes, MapTensor(ShapeOf(axes), value(Point(axes)))};
  }

  Draft Sum(const Axes& axes, const Axes& inner, const Table& term,
            const std::function<Expr(const Expr&)>& finish) const {
    return {axes,
            {.kind = TensorKind::kReduce,
             .shape = ShapeOf(axes),
             .value = finish(Accumulator(DType::kFloat32)),
             .inner_shape = ShapeOf(inner),
             .term = term(Point(axes + inner))}};
  }

  static Table Reader(TensorId id, const Axes& axes) {
    return [=](const Indices& at) {
      Indices subscripts;
      for (const int axis : axes) subscripts.push_back(at[axis]);
      return Load(id, DType::kFloat32, subscripts);
    };
  }

  Table Prepare(const Draft& draft) {
    return Reader(program_.AddPrepared(draft.tensor), draft.axes);
  }
  Table Compute(const Draft& draft) {
    return Reader(program_.AddBefore(id_, draft.tensor, {.serves_rows = true}), draft.axes);
  }

  Program& program_;
  TensorId id_;
  Tensor stage_;
  Expr activation_;
  Expr weight_;
  int period_;
  Shape extents_;
  int64_t depth_;
  Axes step_;  // an added axis: the inner ones as one
  Axes pair_;  // the same without the last step
  Axes batch_;
  Axes rows_;
  Axes columns_;
  Axes inner_;
};

}  // namespace

bool PairProducts(Program& program, TensorId id, const Expr& activation, const Expr& weight,
                  int period) {
  if (activation.type() != DType::kFloat32) return false;
  Rewriter rewriter(program, id, activation, weight, period);
  if (!rewriter.IsLargeEnough()) return false;
  rewriter.Run();
  return true;
}

}  // namespace hone
