#include "compiler/kernel/winograd.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <numbers>
#include <optional>

#include "base/integers.h"

namespace hone {
namespace {

constexpr int kTaps = 3;
constexpr int64_t kLeastChannels = 8;

using Line = std::vector<Expr>;

Expr Scaled(const Expr& value, double factor) { return value * Constant(value.type(), factor); }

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
    Line result = {d[0] + d[4] + Scaled(d[2], middle)};
    for (int pair = 0; pair < 2; ++pair) {
      const Expr even = d[4] + Scaled(d[2], -Square(1 - pair));
      const Expr odd = d[3] + Scaled(d[1], -Square(1 - pair));
      result.push_back(even + Scaled(odd, pairs_[pair]));
      result.push_back(even + Scaled(odd, -pairs_[pair]));
    }
    result.push_back(d[1] + d[5] + Scaled(d[3], middle));
    return result;
  }

  Line Weight(const Line& g) const {
    Line result = {m_ == 2 ? -g[0] : g[0]};
    for (size_t pair = 0; pair < pairs_.size(); ++pair) {
      // The product of the point's distances to the other finite ones.
      const double norm = 2 * Square(pair) * (m_ == 2 ? 1 : Square(pair) - Square(1 - pair));
      const Expr even = g[0] + Scaled(g[2], Square(pair));
      for (const double point : {pairs_[pair], -pairs_[pair]}) {
        result.push_back(Scaled(even + Scaled(g[1], point), 1 / norm));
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
        sum = sum +
              Scaled(power % 2 == 0 ? plus + minus : plus - minus, std::pow(pairs_[pair], power));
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

Expr Pick(const Line& line, const Index& position) {
  Expr picked = line.back();
  for (auto i = static_cast<int64_t>(line.size()) - 2; i >= 0; --i) {
    picked = Guard({i - position}, line[i], picked);
  }
  return picked;
}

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
  Rewriter(Program& program, TensorId id, Window window, int m)
      : program_(program),
        id_(id),
        stage_(program.tensors[id]),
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
    const TensorId images = TransformImage(image, image_axes);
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
    TransformOutput(program_.AddBefore(id_, std::move(product)), output_axes);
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
    Indices subscripts = {row, column};
    for (const int axis : axes) subscripts.push_back(variables[axis]);
    return Load(id, stage_.term.type(), subscripts);
  }

  TensorId TransformImage(const Expr& image, const std::vector<int>& axes) {
    const Frame frame = FrameOf(size_, axes);
    const auto element = [&](int i, int j) {
      Indices point = frame.variables;
      Indices in_bounds;
      for (const auto& [axis, offset] :
           {std::pair{window_.positions[0], i}, {window_.positions[1], j}}) {
        point[axis] = point[axis] * m_ + offset;
        in_bounds.push_back(stage_.shape[axis] + (kTaps - 2) - point[axis]);
      }
      return Guard(in_bounds, Substitute(image, point), Constant(image.type(), 0));
    };
    const Expr value = TransformSquare(
        size_, element, [&](const Line& line) { return transforms_.Image(line); }, frame.row,
        frame.column);
    StageNote note{.registers = std::vector<int64_t>(frame.shape.size(), 1),
                   .operations = m_ == 2 ? 2.0 : 5.0};
    note.registers[0] = note.registers[1] = size_;
    return program_.AddBefore(id_, MapTensor(frame.shape, value), note);
  }

  TensorId TransformWeight(const Expr& weight, const std::vector<int>& axes) {
    // Reordered first, so that the transform reads whole vectors.
    Frame taps = FrameOf(kTaps, axes);
    taps.variables[window_.taps[0]] = taps.row;
    taps.variables[window_.taps[1]] = taps.column;
    const TensorId reordered =
        program_.AddPrepared(MapTensor(taps.shape, Substitute(weight, taps.variables)));
    const Frame frame = FrameOf(size_, axes);
    const Expr value = TransformSquare(
        kTaps, [&](int i, int j) { return At(reordered, i, j, axes, frame.variables); },
        [&](const Line& line) { return transforms_.Weight(line); }, frame.row, frame.column);
    return program_.AddPrepared(MapTensor(frame.shape, value));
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
    ForEachNode(stage_.value, [&](const Expr& expr) { note.operations += expr->op >= Op::kSqrt; });
    program_.tensors[id_] = MapTensor(stage_.shape, ReplaceAccumulator(stage_.value, sum));
    program_.notes[id_] = note;
  }

  Program& program_;
  TensorId id_;
  Tensor stage_;
  Window window_;
  int m_;
  int size_;
  Transforms transforms_;
  Shape extents_;  // of the old axes, with positions counted in tiles
};

}  // namespace

bool RewriteAsWinograd(Program& program, TensorId id, const Expr& image, const Expr& weight,
                       int m) {
  if (!IsFloat(image.type())) return false;
  const std::optional<Window> window = FindWindow(program.tensors[id], image, weight);
  if (window) Rewriter(program, id, *window, m).Run(image, weight);
  return window.has_value();
}

}  // namespace hone
