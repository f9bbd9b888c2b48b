// One level of Strassen's algorithm. The two halves of the rows are the even and the odd ones, and
// those of the columns alternate in short runs, so a tile of the result needs a tile of each
// product.
//
// The weights are scaled by powers of two, so that each column's largest is near 1, and then each
// depth's. A small column then gets no error from a large one, and the rows' check needs one peak.
#include "compiler/rewrite/strassen.h"

#include <algorithm>
#include <functional>

#include "compiler/ir/op_info.h"
#include "compiler/rewrite/mixing.h"

namespace hone {
namespace {

constexpr int kProducts = 7;
constexpr int64_t kRun = 16;  // columns: the widest vector

using Quarters = std::function<Expr(int, int)>;

std::vector<Expr> LeftFactors(const Quarters& a) {
  return {a(0, 0) + a(1, 1), a(1, 0) + a(1, 1), a(0, 0),          a(1, 1),
          a(0, 0) + a(0, 1), a(1, 0) - a(0, 0), a(0, 1) - a(1, 1)};
}

std::vector<Expr> RightFactors(const Quarters& b) {
  return {b(0, 0) + b(1, 1), b(0, 0),           b(0, 1) - b(1, 1), b(1, 0) - b(0, 0),
          b(1, 1),           b(0, 0) + b(0, 1), b(1, 0) + b(1, 1)};
}

Expr QuarterOfResult(const std::vector<Expr>& m, const Index& row, const Index& column) {
  return Pick({Pick({m[0] + m[3] + (m[6] - m[4]), m[2] + m[4]}, column),
               Pick({m[1] + m[3], m[0] - m[1] + (m[2] + m[5])}, column)},
              row);
}

// An odd extent wastes half a row, and the last axis keeps a pair closest.
int PairedAxis(const Tensor& stage, AxisSet rows) {
  int chosen = -1;
  const auto is_odd = [&](int axis) { return stage.shape[axis] % 2 == 1; };
  for (int axis = 0; axis < stage.rank(); ++axis) {
    if (Has(rows, axis) && (chosen < 0 || !is_odd(axis) || is_odd(chosen))) chosen = axis;
  }
  return chosen;
}

class Rewriter {
 public:
  Rewriter(StageGraph& graph, TensorId id, const Contraction& product)
      : graph_(graph),
        id_(id),
        stage_(graph.tensors[id]),
        image_(product.left().value),
        whole_(stage_.IterationShape()),
        halves_(whole_),
        row_(PairedAxis(stage_, product.rows)),
        column_(stage_.rank() - 1),
        depth_(static_cast<int>(whole_.size()) - 1) {
    halves_[row_] = CeilDiv(whole_[row_], 2);
    halves_[column_] = CeilDiv(whole_[column_], 2 * kRun) * kRun;
    halves_[depth_] = whole_[depth_] / 2;
    for (int axis = 0; axis < whole_.size(); ++axis) {
      const bool is_inner = axis >= stage_.rank();
      if (is_inner || Has(product.left().axes, axis)) image_axes_.push_back(axis);
      if (!is_inner) output_axes_.push_back(axis);
    }
    // With the columns last, as they are packed.
    for (int axis = 0; axis < whole_.size(); ++axis) {
      if (axis != column_ && Has(product.right().axes, axis)) weight_axes_.push_back(axis);
    }
    weight_axes_.push_back(column_);
    weight_ = Prepared(product.right().value);
  }

  void Run() {
    const Expr column_scale = Scale([&](int axis) { return axis < stage_.rank(); });
    image_ = image_ * Scale([&](int axis) { return axis != column_; });
    const TensorId images = TransformImage();
    const TensorId weights = TransformWeight();

    Frame frame = FrameOf(output_axes_);
    Tensor products{.kind = TensorKind::kReduce, .shape = frame.shape};
    products.inner_shape.assign(halves_.begin() + stage_.rank(), halves_.end());
    std::ranges::copy(AxesOf(products.inner_shape, products.rank()),
                      frame.variables.begin() + stage_.rank());
    products.term = At(images, frame.number, image_axes_, frame.variables) *
                    At(weights, frame.number, weight_axes_, frame.variables);
    products.value = Accumulator(products.type);
    TransformOutput(graph_.AddBefore(id_, std::move(products), {.leading_axes = 1}), column_scale);
  }

 private:
  // The axes of a new stage: the number of a product, and then some halved axes of the old one.
  struct Frame {
    Shape shape;
    Index number;
    Indices variables;  // by old axis; 0 for those left out
  };

  Frame FrameOf(const std::vector<int>& axes) const {
    Frame frame{.shape = Subscripts(axes, halves_)};
    frame.variables = Variables(axes, frame.shape, 1);
    frame.shape.insert(frame.shape.begin(), kProducts);
    frame.number = AxesOf(frame.shape)[0];
    return frame;
  }

  // By old axis, the variables of a new stage that has these ones.
  Indices Variables(const std::vector<int>& axes, const Shape& shape, int first = 0) const {
    Indices variables(whole_.size());
    const Indices numbered = AxesOf(shape, first);
    for (size_t i = 0; i < axes.size(); ++i) variables[axes[i]] = numbered[i];
    return variables;
  }

  static Expr At(TensorId id, const Index& number, const std::vector<int>& axes,
                 const Indices& variables) {
    Indices subscripts = Subscripts(axes, variables);
    subscripts.insert(subscripts.begin(), number);
    return Load(id, DType::kFloat32, subscripts);
  }

  Expr LoadWhole(TensorId id, const std::vector<int>& axes) const {
    return Load(id, DType::kFloat32, Subscripts(axes, AxesOf(whole_)));
  }

  // Reordered, so that the later stages read whole vectors.
  Expr Prepared(const Expr& weight) {
    const Shape shape = Subscripts(weight_axes_, whole_);
    const Expr value = Substitute(weight, Variables(weight_axes_, shape));
    return LoadWhole(graph_.AddPrepared(MapTensor(shape, value)), weight_axes_);
  }

  // Divides the weights by a power of two for each point of some axes, and returns that. It is 0
  // for weights that are all 0, whose results then are too.
  Expr Scale(const std::function<bool(int)>& varies) {
    std::vector<int> kept;
    std::ranges::copy_if(weight_axes_, std::back_inserter(kept), varies);
    Tensor scales = LargestWeights(weight_, whole_, kept);
    const Expr zero = Constant(scales.type, 0);
    const Expr exponent = Apply(
        Op::kAnd, {Bitcast(scales.value, DType::kInt32), Constant(DType::kInt32, 0xff << 23)});
    scales.value = Select(Apply(Op::kEqual, {Accumulator(scales.type), zero}), zero,
                          Bitcast(exponent, scales.type));
    Expr scale = LoadWhole(graph_.AddPrepared(std::move(scales)), kept);
    weight_ = Select(Apply(Op::kEqual, {scale, zero}), zero, weight_ / scale);
    return scale;
  }

  // For each pair of rows, whether both are finite and neither dwarfs the other.
  Expr Precondition(const Indices& at) {
    const std::vector<int> outer(image_axes_.begin(),
                                 image_axes_.end() - std::ssize(stage_.inner_shape));
    const TensorId peaks =
        graph_.Add({.kind = TensorKind::kReduce,
                    .type = DType::kInt32,
                    .shape = Subscripts(outer, whole_),
                    .value = Accumulator(DType::kInt32),
                    .inner_shape = stage_.inner_shape,
                    .reducer = Reducer::kMax,
                    .term = MagnitudeBits(Substitute(
                        image_, Variables(image_axes_, Subscripts(image_axes_, whole_))))});
    const Shape shape = Subscripts(outer, halves_);
    Indices pair = Variables(outer, shape);
    pair[row_] = pair[row_] * 2;
    const Expr even = Load(peaks, DType::kInt32, Subscripts(outer, pair));
    pair[row_] = pair[row_] + 1;
    const Expr odd = Guard({whole_[row_] - 1 - pair[row_]},
                           Load(peaks, DType::kInt32, Subscripts(outer, pair)), even);
    const Expr suits = SuitsMixing(Apply(Op::kMax, {even, odd}), Apply(Op::kMin, {even, odd}));
    return Load(graph_.Add(MapTensor(shape, suits), {.is_check = true}), DType::kBool,
                Subscripts(outer, at));
  }

  // Zero past the end of the axis.
  Expr Element(const Expr& operand, const Indices& point, int axis) const {
    return Guard({whole_[axis] - 1 - point[axis]}, Substitute(operand, point),
                 Constant(operand.type(), 0));
  }

  TensorId TransformImage() {
    const Frame frame = FrameOf(image_axes_);
    const std::vector<Expr> factors = LeftFactors([&](int row, int depth) {
      Indices point = frame.variables;
      point[row_] = point[row_] * 2 + row;
      point[depth_] = point[depth_] + halves_[depth_] * depth;
      return Element(image_, point, row_);
    });
    StageNote note{.registers = std::vector<int64_t>(frame.shape.size(), 1),
                   .operations = 4,
                   .precondition = Precondition(frame.variables),
                   .leading_axes = 1};
    note.registers[0] = kProducts;
    return graph_.AddBefore(id_, MapTensor(frame.shape, Pick(factors, frame.number)), note);
  }

  TensorId TransformWeight() {
    const Expr scaled = Prepared(weight_);
    const Frame frame = FrameOf(weight_axes_);
    const std::vector<Expr> factors = RightFactors([&](int depth, int column) {
      Indices point = frame.variables;
      point[depth_] = point[depth_] + halves_[depth_] * depth;
      point[column_] = (point[column_] / kRun * 2 + column) * kRun + point[column_] % kRun;
      return Element(scaled, point, column_);
    });
    return graph_.AddPrepared(MapTensor(frame.shape, Pick(factors, frame.number)));
  }

  void TransformOutput(TensorId products, const Expr& column_scale) {
    const Indices axes = AxesOf(stage_.shape);
    Indices at = axes;
    at[row_] = axes[row_] / 2;
    at[column_] = axes[column_] / (2 * kRun) * kRun + axes[column_] % kRun;
    std::vector<Expr> loads(kProducts);
    for (int i = 0; i < kProducts; ++i) loads[i] = At(products, i, output_axes_, at);
    const Expr sum = QuarterOfResult(loads, axes[row_] % 2, axes[column_] / kRun % 2);
    StageNote note{.registers = std::vector<int64_t>(stage_.rank(), 1),
                   .columns = 2 * kRun,
                   .operations = 3.0 + CountArithmetic(stage_.value)};
    note.registers[row_] = 2;
    graph_.tensors[id_] =
        MapTensor(stage_.shape, ReplaceAccumulator(stage_.value, sum * column_scale));
    graph_.notes[id_] = note;
  }

  StageGraph& graph_;
  TensorId id_;
  Tensor stage_;
  Expr image_;
  Expr weight_;
  Shape whole_;   // the old axes, with the inner ones
  Shape halves_;  // the same for one of the seven products
  int row_;
  int column_;
  int depth_;
  std::vector<int> image_axes_;
  std::vector<int> weight_axes_;
  std::vector<int> output_axes_;
};

}  // namespace

bool RewriteAsStrassen(StageGraph& graph, TensorId id, const Contraction& product) {
  if (!IsLargeProduct(graph.tensors[id], product)) return false;
  Rewriter(graph, id, product).Run();
  return true;
}

}  // namespace hone
