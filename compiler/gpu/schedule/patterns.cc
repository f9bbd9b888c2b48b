#include "compiler/gpu/schedule/patterns.h"

#include <algorithm>
#include <cmath>

namespace hone::gpu {
namespace {

constexpr int64_t kWidestHead = 256;

std::vector<Expr> LoadsOf(const Expr& root, TensorId id) {
  std::vector<Expr> loads = LoadsIn(root);
  std::erase_if(loads, [&](const Expr& load) { return load->tensor != id; });
  return loads;
}

// Empty unless there is just one, and it is no gather.
Expr SoleLoad(const Expr& root, TensorId id) {
  const std::vector<Expr> loads = LoadsOf(root, id);
  return loads.size() == 1 && loads[0]->operands.empty() ? loads[0] : Expr();
}

Side SideOf(const Contraction::Operand& operand, size_t axis_count, const Axes& batch,
            const Axes& lines, const Axes& terms) {
  const Shape shape = {batch.count(), lines.count(), terms.count()};
  const Indices flat = AxesOf(shape);
  Indices variables(axis_count);
  batch.Place(flat[0], variables);
  lines.Place(flat[1], variables);
  terms.Place(flat[2], variables);
  return {shape, Substitute(operand.value, variables), Substitute(operand.stored, variables),
          operand.is_constant && !DependsOnSizes(shape)};
}

// The term of a reduction over one axis, for the element that is loaded.
Expr TermAt(const Tensor& reduction, const Expr& load, const Index& inner) {
  Indices variables = load->indices;
  variables.push_back(inner);
  return Substitute(reduction.term, variables);
}

bool IsReduction(const Tensor& stage, Reducer reducer, const Shape& inner_shape) {
  return stage.kind == TensorKind::kReduce && stage.reducer == reducer &&
         stage.inner_shape == inner_shape && LoadsIn(stage.value).empty() &&
         AxesIn(stage.value) == 0;
}

}  // namespace

Axes::Axes(const Shape& extents, AxisSet members) {
  for (int axis = 0; axis < extents.size(); ++axis) {
    if (!Has(members, axis)) continue;
    numbers.push_back(axis);
    shape.push_back(extents[axis]);
  }
}

void Axes::Place(const Index& position, Indices& variables) const {
  const Indices subscripts = Unflatten(position, shape);
  for (size_t i = 0; i < numbers.size(); ++i) variables[numbers[i]] = subscripts[i];
}

Index Axes::PositionOf(const Indices& variables) const {
  Indices subscripts;
  for (const int axis : numbers) subscripts.push_back(variables[axis]);
  return Flatten(subscripts, shape);
}

std::optional<ProductForm> AsProduct(const StageGraph& graph, TensorId id) {
  const Tensor& stage = graph.tensors[id];
  const std::optional<Contraction> product = graph.ContractionOf(id);
  const Shape extents = stage.IterationShape();
  if (!product || ByteSize(product->accumulator) < 4 || MostElements(extents) == 0 ||
      (product->right().axes & product->columns) + (product->left().axes & product->rows) == 0) {
    return std::nullopt;
  }
  ProductForm form{
      {extents, product->batch}, {extents, product->rows}, {extents, product->columns}};
  const Axes terms(extents, ~(AxisBit(stage.rank()) - 1));
  form.left = SideOf(product->left(), extents.size(), form.batch, form.rows, terms);
  form.right = SideOf(product->right(), extents.size(), form.batch, form.columns, terms);
  int last = stage.rank() - 1;
  while (last > 0 && stage.shape[last] == 1) --last;
  // As in a depthwise convolution, where a tile would use one element of each sector.
  if (stage.rank() > 0 && Has(product->batch, last) && stage.shape[last] != 1) return std::nullopt;
  if (Has(product->rows, last)) {
    std::swap(form.rows, form.columns);
    std::swap(form.left, form.right);
  }
  return form;
}

std::optional<RowForm> AsRows(const StageGraph& graph, TensorId id,
                              std::span<const TensorId> fused) {
  const Tensor& stage = graph.tensors[id];
  const bool is_map = stage.kind == TensorKind::kMap;
  if (!stage.is_regular() || (is_map && fused.empty())) return std::nullopt;
  const auto reads_fused = [&](const Expr& load) {
    return std::ranges::count(fused, load->tensor) > 0;
  };
  const Indices axes = AxesOf(stage.shape);
  Indices subscripts = axes;
  Shape statistic = stage.shape;
  AxisSet rows = AxisBit(stage.rank()) - 1;
  if (is_map) {
    const std::vector<Expr> loads = stage.Loads();
    const auto first = std::ranges::find_if(loads, reads_fused);
    if (first == loads.end()) return std::nullopt;
    subscripts = (*first)->indices;
    statistic = graph.tensors[(*first)->tensor].shape;
    rows = 0;
    for (size_t i = 0; i < subscripts.size(); ++i) {
      if (statistic[i] == 1) continue;
      const auto axis = static_cast<int>(std::ranges::find(axes, subscripts[i]) - axes.begin());
      // In the same order, so that a row has one number.
      if (axis == stage.rank() || stage.shape[axis] != statistic[i] || AxisBit(axis) <= rows) {
        return std::nullopt;
      }
      rows |= AxisBit(axis);
    }
  }
  const auto reads_own_row = [&](const Tensor& reader, const Indices& own) {
    return std::ranges::all_of(reader.Loads(), [&](const Expr& load) {
      return !reads_fused(load) || (load->indices == own && load->operands.empty());
    });
  };
  for (const TensorId other : fused) {
    const Tensor& reduction = graph.tensors[other];
    if (reduction.kind != TensorKind::kReduce || reduction.shape != statistic ||
        !reads_own_row(reduction, AxesOf(statistic))) {
      return std::nullopt;
    }
  }
  if (!reads_own_row(stage, subscripts)) return std::nullopt;
  return RowForm{{stage.shape, rows}, {stage.shape, ~rows}, statistic};
}

std::optional<AttentionForm> AsAttention(const StageGraph& graph, TensorId id,
                                         std::span<const TensorId> fused) {
  const Tensor& stage = graph.tensors[id];
  if (fused.size() != 3 || !stage.is_contraction() || stage.term.type() != DType::kFloat32 ||
      stage.inner_shape.size() != 1 || stage.inner_shape[0].range().min < 1 ||
      stage.elements() == 0) {
    return std::nullopt;
  }
  const Tensor& scores = graph.tensors[fused[0]];
  const Tensor& maximum = graph.tensors[fused[1]];
  const Tensor& sum = graph.tensors[fused[2]];
  const int side = SoleLoad(stage.term->operands[0], fused[0]) ? 0 : 1;
  const Expr& weight = stage.term->operands[side];
  const Expr& value = stage.term->operands[1 - side];
  const Expr score = SoleLoad(weight, fused[0]);
  const Expr top = SoleLoad(weight, fused[1]);
  const Expr total = SoleLoad(stage.value, fused[2]);
  const auto reads = [](const Expr& root, std::span<const TensorId> ids) {
    return std::ranges::any_of(ids, [&](TensorId other) { return !LoadsOf(root, other).empty(); });
  };
  if (!score || !top || !total || score.type() != DType::kFloat32 || top.type() != score.type() ||
      reads(value, fused) || reads(stage.value, fused.first(2)) || !scores.is_contraction() ||
      scores.term.type() != score.type() || DependsOnSizes(scores.inner_shape) ||
      MostElements(scores.inner_shape) > kWidestHead || MostElements(scores.inner_shape) == 0 ||
      !IsReduction(maximum, Reducer::kMax, stage.inner_shape) ||
      !IsReduction(sum, Reducer::kSum, stage.inner_shape)) {
    return std::nullopt;
  }

  AttentionForm form{.sum = fused[2]};
  const Index key = AxesOf(stage.IterationShape()).back();
  const bool is_scaled = weight->op == Op::kMul && weight->operands[1]->op == Op::kConstant;
  if (is_scaled) form.factor = weight->operands[1]->constant.AsDouble();
  const Expr most = Accumulator(score.type());
  form.may_hide_all =
      maximum.value == Select(Apply(Op::kEqual, {most, Constant(most.type(), -INFINITY)}),
                              Constant(most.type(), 0), most);
  if ((is_scaled ? weight->operands[0] : weight) != Apply(Op::kExp, {score - top}) ||
      UsesVariable(top, stage.rank()) || TermAt(maximum, top, key) != score ||
      TermAt(sum, total, key) != weight || (maximum.value != most && !form.may_hide_all)) {
    return std::nullopt;
  }

  Shape extents = stage.IterationShape();
  const auto first_inner = static_cast<int>(extents.size());
  extents.insert(extents.end(), scores.inner_shape.begin(), scores.inner_shape.end());
  Indices variables = score->indices;
  for (const Index& axis : AxesOf(scores.inner_shape, first_inner)) variables.push_back(axis);
  Expr queries = Substitute(scores.term->operands[0], variables);
  Expr keys = Substitute(scores.term->operands[1], variables);
  if (UsesVariable(queries, stage.rank())) std::swap(queries, keys);
  if (UsesVariable(queries, stage.rank())) return std::nullopt;
  const AxisSet outputs = AxisBit(stage.rank()) - 1;
  const AxisSet shared = AxesIn(keys) | AxesIn(value);
  form.batch = {extents, outputs & AxesIn(weight) & shared};
  form.rows = {extents, outputs & AxesIn(weight) & ~shared};
  form.columns = {extents, outputs & ~AxesIn(weight)};
  const Axes key_axis(extents, AxisBit(stage.rank()));
  const Axes head(extents, ~(AxisBit(first_inner) - 1));
  form.queries = SideOf({queries, queries}, extents.size(), form.batch, form.rows, head);
  form.keys = SideOf({keys, keys}, extents.size(), form.batch, key_axis, head);
  form.values = SideOf({value, value}, extents.size(), form.batch, form.columns, key_axis);
  form.score = Substitute(scores.value, variables);
  return form;
}

}  // namespace hone::gpu
