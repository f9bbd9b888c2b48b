#include <algorithm>

#include "compiler/onnx/file/tensor_data.h"
#include "compiler/onnx/ops/operators.h"

namespace hone::onnx {
namespace {

Array ShapeOf(const Node& node) {
  const Array x = node.Input(0);
  const auto bound = [&](const char* name, int64_t fallback) {
    const int64_t axis = node.Int(name, fallback);
    return std::clamp<int64_t>(axis < 0 ? axis + x.rank() : axis, 0, x.rank());
  };
  Indices sizes;
  for (int64_t axis = bound("start", 0); axis < bound("end", x.rank()); ++axis) {
    sizes.push_back(x.shape[axis]);
  }
  return node.builder().Formulas({std::ssize(sizes)}, sizes);
}

Array Size(const Node& node) {
  return node.builder().Formulas({}, {ElementCount(node.Input(0).shape)});
}

// Hone takes a run-time size of 0 in the target as an empty axis, whereas ONNX copies the input's
// extent. Both readings are valid only if another axis can be empty too, so such runs are refused.
void RequireNoCopiedSize(Sizes& sizes, const Shape& source, const Indices& target) {
  const auto may_be_empty = [&](const Index& size) { return sizes.Bounds(size).min <= 0; };
  if (std::ranges::count_if(target, may_be_empty) < 2) return;
  for (size_t axis = 0; axis < std::min(source.size(), target.size()); ++axis) {
    if (target[axis].is_constant() || target[axis] == source[axis]) continue;
    sizes.AtLeast(target[axis], sizes.Min(source[axis], 1), "without allowzero, a 0 in the shape ",
                  target, " would copy a size of ", source);
  }
}

// Gives the extents that data choose their meaning, since any of them may be 0 or -1.
Indices ResolveGivenSizes(const Node& node, const Shape& source, Indices target) {
  Sizes& sizes = node.sizes();
  Flow& flow = node.builder().flow();
  Indices is_inferred(target.size());
  Index inferred_count = std::ranges::count(target, Index(-1));
  Index known = 1;
  for (size_t axis = 0; axis < target.size(); ++axis) {
    Index& size = target[axis];
    const Index copied = axis < source.size() && !node.Flag("allowzero") ? source[axis] : 0;
    if (sizes.IsLate(size) && size.range().min < -kMaxElements) {
      sizes.AtLeast(size, -1, "a size of the shape is below -1");
      is_inferred[axis] = sizes.IsPositive(-size);
      inferred_count = inferred_count + is_inferred[axis];
      size = flow.Named(Max(size, is_inferred[axis]) + copied * sizes.IsZero(size),
                        "a size of the shape");
    }
    known = known * (size == 0 ? copied : size == -1 ? 1 : size);
  }
  sizes.AtLeast(1, inferred_count, "the shape has more than one -1");
  for (size_t axis = 0; axis < target.size(); ++axis) {
    if (is_inferred[axis] == 0) continue;
    const Index rest = ElementCount(source) / Max(known, 1);
    target[axis] =
        flow.Named(Max(target[axis] + is_inferred[axis] * (rest - 1), 0), "a size of the shape");
  }
  return target;
}

Array Reshaped(const Node& node) {
  const Array x = node.Input(0);
  const Indices target = node.RequiredSizes("shape", 1);
  Require(std::ranges::count(target, Index(-1)) <= 1, "the shape ", target,
          " has more than one -1");
  CheckRank(target.size());
  const bool is_given = std::ranges::any_of(target, [&](const Index& size) {
    return node.sizes().IsLate(size) && size.range().min < -kMaxElements;
  });
  Indices sizes = is_given ? ResolveGivenSizes(node, x.shape, target) : target;
  const auto inferred = std::ranges::find(sizes, Index(-1));
  if (inferred != sizes.end()) *inferred = 1;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (sizes[axis] != 0 || node.Flag("allowzero")) continue;
    Require(axis < x.rank(), "cannot reshape ", x.shape, " to ", target);
    sizes[axis] = x.shape[axis];
  }
  Shape shape = CheckedShape(node.sizes(), sizes);
  if (!node.Flag("allowzero") && !is_given) RequireNoCopiedSize(node.sizes(), x.shape, target);
  if (inferred != sizes.end()) {
    const Index count = ElementCount(x.shape);
    const Index known = ElementCount(shape);
    Require(known != 0 && (!(count % known).is_constant() || count % known == 0), "cannot reshape ",
            x.shape, " to ", target);
    const bool is_exact = count / known * known == count;
    if (!is_exact) node.sizes().AtLeast(known, 1, "cannot reshape ", x.shape, " to ", target);
    shape[inferred - sizes.begin()] = count / (is_exact ? known : Max(known, 1));
  }
  return Reshape(x, shape);
}

Array Flattened(const Node& node) {
  const Array x = node.Input(0);
  const int64_t given = node.Int("axis", 1);
  const int axis = given == x.rank() ? x.rank() : AxisIn(given, x.rank());
  return Reshape(x, {ElementCount(Part(x.shape, 0, axis)), ElementCount(Tail(x.shape, axis))});
}

Array Squeeze(const Node& node) {
  const Array x = node.Input(0);
  const auto axes =
      AxesIn(node.AxesFrom("axes", 1, x.rank()).value_or(std::vector<int64_t>()), x.rank());
  Shape shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const bool is_named = std::ranges::count(axes, axis) > 0;
    const Index& extent = x.shape[axis];
    if (is_named)
      node.sizes().Agree(extent, 1, "axis ", axis, " of ", x.shape, " is not of size 1");
    const bool is_dropped =
        axes.empty() ? node.builder().flow().Decide(node.sizes().IsZero(extent - 1)) : is_named;
    if (!is_dropped) shape.push_back(extent);
  }
  return Reshape(x, shape);
}

Array Unsqueeze(const Node& node) {
  const Array x = node.Input(0);
  const size_t rank = x.rank() + node.RequiredSizes("axes", 1).size();
  CheckRank(rank);
  const auto given =
      node.AxesFrom("axes", 1, static_cast<int>(rank)).value_or(std::vector<int64_t>());
  std::vector<int> axes = AxesIn(given, static_cast<int>(rank));
  std::ranges::sort(axes);
  Shape shape = x.shape;
  for (const int axis : axes) shape = Inserted(shape, axis, 1);
  return Reshape(x, shape);
}

Array Transposed(const Node& node) {
  const Array x = node.Input(0);
  std::vector<int> order = AxisRange(0, x.rank());
  std::ranges::reverse(order);
  if (node.Has("perm")) order = AxesIn(node.Ints("perm"), x.rank());
  Require(order.size() == x.rank(), "the order ", node.Ints("perm"), " does not fit ", x.shape);
  return Transpose(x, order);
}

Array Expand(const Node& node) {
  const Array x = node.Input(0);
  const Shape shape = BroadcastShape(node.sizes(), x.shape, node.KnownShape(1));
  return shape == x.shape
             ? x
             : node.builder().Map(shape, [&](const Indices& i) { return x.Stretched(i); });
}

Array Tile(const Node& node) {
  const Array x = node.Input(0);
  const Shape repeats = node.KnownShape(1);
  Require(repeats.size() == x.rank(), "the repeats ", repeats, " do not fit ", x.shape);
  CheckShape(x.type, Chain({repeats, x.shape}));
  Shape shape;
  for (int axis = 0; axis < x.rank(); ++axis) shape.push_back(x.shape[axis] * repeats[axis]);
  return View(x, shape, [&](Indices i) {
    for (int axis = 0; axis < x.rank(); ++axis) i[axis] = i[axis] % x.shape[axis];
    return i;
  });
}

Array DepthToSpace(const Node& node) {
  const Array x = node.Input(0);
  RequireRank(x, 4, 4, "the input");
  const Index block = node.Count("blocksize");
  node.sizes().Agree(x.shape[1] % (block * block), 0, x.shape[1],
                     " channels do not divide into blocks of ", block * block);
  const Index channels = x.shape[1] / (block * block);
  const bool depth_first = node.Choice("mode", {"DCR", "CRD"}) == "DCR";
  return View(
      x, {x.shape[0], channels, x.shape[2] * block, x.shape[3] * block}, [&](const Indices& i) {
        const Index cell = i[2] % block * block + i[3] % block;
        const Index channel = depth_first ? cell * channels + i[1] : i[1] * block * block + cell;
        return Indices{i[0], channel, i[2] / block, i[3] / block};
      });
}

Array SpaceToDepth(const Node& node) {
  const Array x = node.Input(0);
  RequireRank(x, 4, 4, "the input");
  const Index block = node.Count("blocksize");
  node.sizes().AgreeShapes({x.shape[2] % block, x.shape[3] % block}, {0, 0}, x.shape,
                           " does not divide into blocks of ", block);
  const bool depth_first = node.Choice("mode", {"DCR", "CRD"}) == "DCR";
  const int channel = depth_first ? 2 : 0;
  const Shape depth = Inserted({block, block}, channel, x.shape[1]);
  CheckShape(x.type, depth);
  return View(x, {x.shape[0], ElementCount(depth), x.shape[2] / block, x.shape[3] / block},
              [&](const Indices& i) {
                const Indices place = Unflatten(i[1], depth);
                const Indices cell = Without(place, channel);
                return Indices{i[0], place[channel], i[2] * block + cell[0],
                               i[3] * block + cell[1]};
              });
}

Values Dropout(const Node& node) {
  const Array x = node.Input(0);
  if (node.Has(2)) {
    const Expr ratio = node.Has(1) ? node.ScalarInput(1, Types::kFloats) : Constant(x.type, 0.5);
    const Expr drops = And(node.ScalarInput(2, Types::kBools), Not(Equal(ratio, Like(ratio, 0))));
    const Index is_training = node.builder().SizeOf(drops, "the training mode", {{0, 1}, 0});
    if (is_training == 1) Unsupported("it is in training mode\nexport the model for inference");
    node.sizes().Check(-is_training, node.sizes().place() + "it is in training mode");
  }
  const DType mask_type = node.opset() < 10 ? x.type : DType::kBool;
  return {x, Filled(node.builder(), x.shape, Constant(mask_type, 1))};
}

}  // namespace

Operators ShapeOperators() {
  return {
      {"DepthToSpace", 1, "blocksize mode", DepthToSpace},
      {"Dropout", 3, "is_test ratio seed", Dropout},
      {"Expand", 2, "", Expand},
      {"Flatten", 1, "axis", Flattened},
      {"Reshape", 2, "allowzero shape", Reshaped},
      {"Shape", 1, "end start", ShapeOf},
      {"Size", 1, "", Size},
      {"SpaceToDepth", 1, "blocksize mode", SpaceToDepth},
      {"Squeeze", 2, "axes", Squeeze},
      {"Tile", 2, "", Tile},
      {"Transpose", 1, "perm", Transposed},
      {"Unsqueeze", 2, "axes", Unsqueeze},
  };
}

}  // namespace hone::onnx
