#include "compiler/rewrite/winograd.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <numbers>
#include <optional>

#include "base/integers.h"
#include "compiler/ir/op_info.h"
#include "compiler/rewrite/mixing.h"

namespace hone {
namespace {

constexpr int kTaps = 3;
constexpr int64_t kLeastChannels = 8;

using Line = std::vector<Expr>;

Expr Scaled(const Expr& value, double factor) { return value * Constant(value.type(), factor); }

Expr PlusScaled(const Expr& sum, const Expr& value, double factor) {
  if (factor == 1 || sum->op == Op::kConstant) return sum + Scaled(value, factor);
  return Apply(Op::kMultiplyAdd, {value, Constant(value.type(), factor), sum});
}

// The one-dimensional transforms, which evaluate polynomials at 0, at pairs +p and -p, and at
// infinity. The two points of a pair share their even and odd parts.
class Transforms {
 public:
  // Points that are each other's reciprocals round less than the usual 1 and 2.
  explicit Transforms(int m)
      : m_(m),
        pairs_(m == 2 ? std::vector{1.0}
                      : std::vector{1 / std::numbers::sqrt2, std::numbers::sqrt2}) {}

  Line Image(const Line& d) const {
    if (m_ == 2) return {d[2] - d[0], d[2] + d[1], d[2] - d[1], d[3] - d[1]};
    const double middle = -(Square(0) + Square(1));
    Line result = {PlusScaled(d[0] + d[4], d[2], middle)};
    for (int pair = 0; pair < 2; ++pair) {
      const Expr even = PlusScaled(d[4], d[2], -Square(1 - pair));
      const Expr odd = PlusScaled(d[3], d[1], -Square(1 - pair));
      result.push_back(PlusScaled(even, odd, pairs_[pair]));
      result.push_back(PlusScaled(even, odd, -pairs_[pair]));
    }
    result.push_back(PlusScaled(d[1] + d[5], d[3], middle));
    return result;
  }

  Line Weight(const Line& g) const {
    Line result = {m_ == 2 ? -g[0] : g[0]};
    for (size_t pair = 0; pair < pairs_.size(); ++pair) {
      // The product of the point's distances to the other finite ones.
      const double norm = 2 * Square(pair) * (m_ == 2 ? 1 : Square(pair) - Square(1 - pair));
      const Expr even = PlusScaled(g[0], g[2], Square(pair));
      for (const double point : {pairs_[pair], -pairs_[pair]}) {
        result.push_back(Scaled(PlusScaled(even, g[1], point), 1 / norm));
      }
    }
    result.push_back(g[2]);
    return result;
  }

  Line Output(const Line& products) const {
    Line result;
    for (int power = 0; power < m_; ++power) {
      Expr sum = Constant(products[0].type(), 0);
      if (power == 0) sum = products.front();
      if (power == m_ - 1) sum = products.back();
      for (size_t pair = 0; pair < pairs_.size(); ++pair) {
        const Expr& plus = products[2 * pair + 1];
        const Expr& minus = products[2 * pair + 2];
        sum = PlusScaled(sum, power % 2 == 0 ? plus + minus : plus - minus,
                         std::pow(pairs_[pair], power));
      }
      result.push_back(sum);
    }
    return result;
  }

 private:
  double Square(size_t pair) const { return pairs_[pair] * pairs_[pair]; }

  int m_;
  std::vector<double> pairs_;
};

// Element (row, column) of a square of `size` after a transform along both of its axes.
Expr TransformSquare(int size, const std::function<Expr(int, int)>& element,
                     const std::function<Line(const Line&)>& transform, const Index& row,
                     const Index& column) {
  Line across;
  for (int j = 0; j < size; ++j) {
    Line down;
    for (int i = 0; i < size; ++i) down.push_back(element(i, j));
    across.push_back(Pick(transform(down), row));
  }
  return Pick(transform(across), column);
}

Expr Integer(int32_t value) { return Constant(DType::kInt32, value); }

// Of the elements from `first` on. Neighbouring windows share a pair.
Expr LargestOfThree(int first, const std::function<Expr(int)>& element) {
  const int pair = first | 1;
  return Apply(Op::kMax, {Apply(Op::kMax, {element(pair), element(pair + 1)}),
                          element(pair == first ? first + 2 : first)});
}

struct Window {
  std::array<int, 2> positions;  // output axes
  std::array<int, 2> taps;       // the inner axes that move with them
  std::vector<int> channels;     // the other inner axes
};

std::optional<Window> FindWindow(const Tensor& stage, const Expr& image, const Expr& weight) {
  if (image->op != Op::kLoad || !image->operands.empty()) return std::nullopt;
  const auto move_together = [&](int position, int tap) {
    return UsesVariable(image, position) && !UsesVariable(weight, position) &&
           std::all_of(image->indices.begin(), image->indices.end(), [&](const Index& index) {
             return index.IsLinearIn(position) && index.IsLinearIn(tap) &&
                    index.FactorOf(position) == index.FactorOf(tap);
           });
  };
  const Shape extents = stage.IterationShape();
  Window window{};
  int found = 0;
  int64_t depth = 1;
  for (int inner = stage.rank(); inner < extents.size(); ++inner) {
    int position = 0;
    while (position < stage.rank() && !move_together(position, inner)) ++position;
    const bool is_new = found == 0 || (found == 1 && position != window.positions[0]);
    if (extents[inner] == kTaps && position < stage.rank() && is_new) {
      window.positions[found] = position;
      window.taps[found++] = inner;
    } else {
      window.channels.push_back(inner);
      depth *= extents[inner].value();
    }
  }
  if (found < 2 || depth < kLeastChannels) return std::nullopt;
  return window;
}

class Rewriter {
 public:
  Rewriter(StageGraph& graph, TensorId id, Window window, int m)
      : graph_(graph),
        id_(id),
        stage_(graph.tensors[id]),
        window_(std::move(window)),
        m_(m),
        size_(m + kTaps - 1),
        transforms_(m),
        extents_(stage_.IterationShape()) {
    for (const int axis : window_.positions) extents_[axis] = CeilDiv(extents_[axis], m);
  }

  void Run(const Expr& image, const Expr& weight) {
    std::vector<int> image_axes;
    std::vector<int> weight_axes = window_.channels;
    std::vector<int> output_axes;
    for (int axis = 0; axis < stage_.rank(); ++axis) {
      if (UsesVariable(image, axis)) image_axes.push_back(axis);
      if (UsesVariable(weight, axis)) weight_axes.push_back(axis);
      output_axes.push_back(axis);
    }
    image_axes.insert(image_axes.end(), window_.channels.begin(), window_.channels.end());
    const TensorId images = TransformImage(image, weight, image_axes);
    const TensorId weights = TransformWeight(weight, weight_axes);

    Frame frame = FrameOf(size_, output_axes);
    Tensor product{.kind = TensorKind::kReduce, .type = stage_.term.type(), .shape = frame.shape};
    for (const int axis : window_.channels) {
      const auto number = static_cast<int>(product.rank() + product.inner_shape.size());
      frame.variables[axis] = AxesOf({extents_[axis]}, number)[0];
      product.inner_shape.push_back(extents_[axis]);
    }
    product.term = At(images, frame.row, frame.column, image_axes, frame.variables) *
                   At(weights, frame.row, frame.column, weight_axes, frame.variables);
    product.value = Accumulator(product.type);
    TransformOutput(graph_.AddBefore(id_, std::move(product), {.leading_axes = 2}), output_axes);
  }

 private:
  // The axes of a new stage: a square, and then some axes of the old one.
  struct Frame {
    Shape shape;
    Index row;
    Index column;
    Indices variables;  // by old axis; 0 for those left out
  };

  Frame FrameOf(int side, const std::vector<int>& axes) const {
    Frame frame{.shape = {side, side}, .variables = Indices(extents_.size())};
    for (const int axis : axes) frame.shape.push_back(extents_[axis]);
    const Indices variables = AxesOf(frame.shape);
    frame.row = variables[0];
    frame.column = variables[1];
    for (size_t i = 0; i < axes.size(); ++i) frame.variables[axes[i]] = variables[i + 2];
    return frame;
  }

  Expr At(TensorId id, const Index& row, const Index& column, const std::vector<int>& axes,
          const Indices& variables) const {
    Indices subscripts = Subscripts(axes, variables);
    subscripts.insert(subscripts.begin(), {row, column});
    return Load(id, stage_.term.type(), subscripts);
  }

  // The image at a point whose positions count elements, and zero past its last window.
  Expr Element(const Expr& image, const Indices& point) const {
    Indices in_bounds;
    for (const int axis : window_.positions) {
      in_bounds.push_back(stage_.shape[axis] + (kTaps - 2) - point[axis]);
    }
    return Guard(in_bounds, Substitute(image, point), Constant(image.type(), 0));
  }

  // From a block to element (i, j) of it.
  Indices InBlock(Indices point, int i, int j) const {
    point[window_.positions[0]] = point[window_.positions[0]] * m_ + i;
    point[window_.positions[1]] = point[window_.positions[1]] * m_ + j;
    return point;
  }

  // The largest weight that multiplies the image at this point.
  Expr LargestWeight(const Expr& weight, const std::vector<int>& image_axes, const Indices& point) {
    std::vector<int> kept = image_axes;
    std::erase_if(kept, [&](int axis) { return !UsesVariable(weight, axis); });
    return Load(graph_.AddPrepared(LargestWeights(weight, extents_, kept)), weight.type(),
                Subscripts(kept, point));
  }

  // At each position of the image, the bits of the largest magnitude among its scaled channels.
  TensorId AddPeaks(const Expr& image, const Expr& weight, const std::vector<int>& axes) {
    Tensor peaks{.kind = TensorKind::kReduce, .type = DType::kInt32, .reducer = Reducer::kMax};
    Indices point(extents_.size());
    for (const int axis : axes) {
      const bool is_position = std::ranges::count(window_.positions, axis) > 0;
      const Index extent = is_position ? extents_[axis] * m_ + (kTaps - 1) : extents_[axis];
      point[axis] = AxesOf({extent}, static_cast<int>(peaks.IterationShape().size()))[0];
      (axis < stage_.rank() ? peaks.shape : peaks.inner_shape).push_back(extent);
    }
    const Expr scaled = Element(image, point) * LargestWeight(weight, axes, point);
    peaks.term = MagnitudeBits(scaled);
    peaks.value = Accumulator(peaks.type);
    return graph_.Add(std::move(peaks));
  }

  // For each block, whether its inputs are finite and dwarf none of its windows.
  TensorId AddCheck(TensorId peaks, const std::vector<int>& axes) {
    Shape shape;
    Indices block(extents_.size());
    for (const int axis : axes) {
      block[axis] = AxesOf({extents_[axis]}, static_cast<int>(shape.size()))[0];
      shape.push_back(extents_[axis]);
    }
    const auto in_row = [&](int i, int j) {
      return LargestOfThree(j, [&](int column) {
        return Load(peaks, DType::kInt32, Subscripts(axes, InBlock(block, i, column)));
      });
    };
    Expr largest = Integer(0);
    Expr least = Integer(INT32_MAX);
    for (int i = 0; i < m_; ++i) {
      for (int j = 0; j < m_; ++j) {
        const Expr of_window = LargestOfThree(i, [&](int row) { return in_row(row, j); });
        // The windows in the corners cover the block.
        if (i % (m_ - 1) == 0 && j % (m_ - 1) == 0) largest = Apply(Op::kMax, {largest, of_window});
        Indices has_result;
        for (const int axis : window_.positions) {
          has_result.push_back(stage_.shape[axis] - 1 - InBlock(block, i, j)[axis]);
        }
        least = Apply(Op::kMin, {least, Guard(has_result, of_window, Integer(INT32_MAX))});
      }
    }
    return graph_.Add(MapTensor(shape, SuitsMixing(largest, least)), {.is_check = true});
  }

  TensorId TransformImage(const Expr& image, const Expr& weight, const std::vector<int>& axes) {
    const Frame frame = FrameOf(size_, axes);
    const Expr value = TransformSquare(
        size_, [&](int i, int j) { return Element(image, InBlock(frame.variables, i, j)); },
        [&](const Line& line) { return transforms_.Image(line); }, frame.row, frame.column);
    const std::vector<int> outer(axes.begin(), axes.end() - std::ssize(window_.channels));
    const TensorId check = AddCheck(AddPeaks(image, weight, axes), outer);
    StageNote note{.registers = std::vector<int64_t>(frame.shape.size(), 1),
                   .operations = m_ == 2 ? 3.0 : 6.0,
                   .precondition = Load(check, DType::kBool, Subscripts(outer, frame.variables)),
                   .leading_axes = 2};
    note.registers[0] = note.registers[1] = size_;
    return graph_.AddBefore(id_, MapTensor(frame.shape, value), note);
  }

  TensorId TransformWeight(const Expr& weight, const std::vector<int>& axes) {
    // Reordered first, so that the transform reads whole vectors.
    Frame taps = FrameOf(kTaps, axes);
    taps.variables[window_.taps[0]] = taps.row;
    taps.variables[window_.taps[1]] = taps.column;
    const TensorId reordered =
        graph_.AddPrepared(MapTensor(taps.shape, Substitute(weight, taps.variables)));
    const Frame frame = FrameOf(size_, axes);
    const Expr value = TransformSquare(
        kTaps, [&](int i, int j) { return At(reordered, i, j, axes, frame.variables); },
        [&](const Line& line) { return transforms_.Weight(line); }, frame.row, frame.column);
    return graph_.AddPrepared(MapTensor(frame.shape, value));
  }

  void TransformOutput(TensorId product, const std::vector<int>& axes) {
    const Indices variables = AxesOf(stage_.shape);
    Indices tiles = variables;
    StageNote note{.registers = std::vector<int64_t>(stage_.rank(), 1),
                   .operations = m_ == 2 ? 6.0 : 8.0};
    for (const int axis : window_.positions) {
      tiles[axis] = tiles[axis] / m_;
      note.registers[axis] = std::min<int64_t>(m_, stage_.shape[axis].range().max);
    }
    const Expr sum = TransformSquare(
        size_, [&](int i, int j) { return At(product, i, j, axes, tiles); },
        [&](const Line& line) { return transforms_.Output(line); },
        variables[window_.positions[0]] % m_, variables[window_.positions[1]] % m_);
    note.operations += CountArithmetic(stage_.value);
    graph_.tensors[id_] = MapTensor(stage_.shape, ReplaceAccumulator(stage_.value, sum));
    graph_.notes[id_] = note;
  }

  StageGraph& graph_;
  TensorId id_;
  Tensor stage_;
  Window window_;
  int m_;
  int size_;
  Transforms transforms_;
  Shape extents_;  // of the old axes, with positions counted in tiles
};

}  // namespace

bool RewriteAsWinograd(StageGraph& graph, TensorId id, const Expr& image, const Expr& weight,
                       int m) {
  if (image.type() != DType::kFloat32) return false;
  const std::optional<Window> window = FindWindow(graph.tensors[id], image, weight);
  if (window) Rewriter(graph, id, *window, m).Run(image, weight);
  return window.has_value();
}

}  // namespace hone
