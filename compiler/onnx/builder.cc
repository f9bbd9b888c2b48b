#include "compiler/onnx/builder.h"

#include <algorithm>
#include <ranges>

#include "base/hash.h"
#include "compiler/onnx/file/tensor_data.h"
#include "compiler/onnx/limits.h"
#include "compiler/onnx/shapes/formulas.h"

namespace hone::onnx {
namespace {

// The most evaluation steps to spend on turning a one-element operand into a literal.
constexpr int64_t kLiteralWork = 1024;

}  // namespace

void CheckShape(DType type, const Shape& shape) {
  // Operators add temporary axes, so stages may have twice the rank that a model's tensors may.
  if (shape.size() > 2 * kMaxRank) CheckRank(shape.size());
  std::vector<int64_t> fixed;
  fixed.reserve(shape.size());
  for (const Index& extent : shape) {
    fixed.push_back(extent.is_constant() ? extent.value() : 1);
    if (extent.is_constant()) continue;
    if (!IsManageable(extent))
      RefuseRangeOf(extent, {"the formula of one of its sizes is too large"});
    if (extent.range().max <= 0) RefuseRangeOf(extent, {"the size ", extent, " is never above 0"});
  }
  CheckedBytes(type, fixed);
}

Expr Array::operator()(Indices indices) const {
  HONE_CHECK(indices.size() == shape.size());
  const Index count = ElementCount(shape);
  if (count == 0) return Constant(type, 0);  // Nothing that is kept will use it.
  if (count == 1 && !builder->IsParameter(*this)) {
    if (const auto elements = builder->ElementsIfCheap(*this, kLiteralWork)) {
      return Constant(elements->front());
    }
    const Expr load = Load(id, type, Indices(rank()));
    if (const auto formula = builder->IndexOf(load)) return Cast(IndexValue(*formula), type);
  }
  return Load(id, type, std::move(indices));
}

Expr Array::Stretched(const Indices& axes) const {
  HONE_CHECK(axes.size() >= shape.size());
  Indices indices(axes.end() - rank(), axes.end());
  for (int axis = 0; axis < rank(); ++axis) {
    if (shape[axis] == 1) indices[axis] = 0;
    if (!indices[axis].DependsOnSizes() && sizes().MayStretch(shape[axis])) {
      indices[axis] = indices[axis] * Min(Max(shape[axis] - 1, 0), 1);
    }
  }
  return (*this)(std::move(indices));
}

Expr Array::Gathered(Indices indices, const std::vector<int>& axes,
                     const std::vector<Expr>& positions) const {
  if (empty()) return Constant(type, 0);
  std::vector<int> loaded_axes;
  std::vector<Expr> loaded_positions;
  for (size_t i = 0; i < axes.size(); ++i) {
    const Expr& position = positions[i];
    if (position->op == Op::kConstant) {
      indices[axes[i]] =
          Min(std::max<int64_t>(position->constant.AsInteger(), 0), shape[axes[i]] - 1);
    } else if (position->op == Op::kIndex) {
      indices[axes[i]] = position->indices[0];
    } else {
      indices[axes[i]] = 0;
      loaded_axes.push_back(axes[i]);
      loaded_positions.push_back(position);
    }
  }
  if (loaded_axes.empty()) return (*this)(std::move(indices));
  return Gather(id, type, std::move(indices), std::move(loaded_axes), std::move(loaded_positions));
}

Sizes& Array::sizes() const { return builder->sizes(); }

Array Builder::ArrayOf(TensorId id) { return {this, id, graph_[id].type, graph_[id].shape}; }

// Also for a tensor that fusion will keep out of memory, so that a run's time has a bound too.
void Builder::LimitElements(const Shape& shape) {
  if (MostElements(shape) <= kMaxElements) return;
  const Index spare = kMaxElements - ElementCount(shape);
  const auto is_it = [&](const Requirement& other) {
    return other.condition == spare && flow_.Sees(other.block);
  };
  if (std::ranges::any_of(std::views::reverse(graph_.requirements), is_it)) return;
  sizes_.Check(spare, Join({sizes_.place(), "the shape ", shape, " is over the limit of ",
                            kMaxElements, " elements"}));
}

Array Builder::Add(Tensor tensor) {
  if (size() >= kMaxStages) Unsupported("the model is over the limit of ", kMaxStages, " stages");
  CheckShape(tensor.type, tensor.shape);
  for (const Index& extent : tensor.shape) {
    sizes_.AtLeast(extent, 0, "the shape ", tensor.shape, " has a negative size");
  }
  if (tensor.is_stage() && ElementCount(tensor.shape) == 0) {
    tensor = {.kind = TensorKind::kConstant, .type = tensor.type, .shape = tensor.shape};
  }
  LimitElements(tensor.shape);
  Facts facts{.is_evaluated = tensor.kind == TensorKind::kConstant};
  if (tensor.kind == TensorKind::kInput) facts.runtime_source = size();
  bool reads_parameter = false;
  for (const Expr& load : tensor.Loads()) {
    facts.runtime_source = std::max(facts.runtime_source, facts_[load->tensor].runtime_source);
    reads_parameter = reads_parameter || graph_[load->tensor].is_parameter;
  }
  if (tensor.is_stage() && facts.runtime_source < 0 && !sizes_.empty()) FollowSizes(tensor, facts);
  tensor.is_parameter = reads_parameter && ElementCount(tensor.shape) == 1;
  if (tensor.kind != TensorKind::kConstant) tensor.block = flow_.current();
  facts_.push_back(std::move(facts));
  return ArrayOf(graph_.Add(std::move(tensor)));
}

Array Builder::Input(const std::string& name, DType type, Shape shape,
                     std::vector<std::string> dim_names) {
  Array input = Add({.name = name, .type = type, .shape = std::move(shape)});
  graph_.inputs.push_back({name, input.id, std::move(dim_names)});
  Shape resolved = input.shape;
  for (Index& extent : resolved) extent = sizes_.inputs().Solved(extent);
  return resolved == input.shape ? input : Map(resolved, input);
}

Array Builder::Data(const TensorData& tensor) {
  return Add({.kind = TensorKind::kConstant,
              .type = tensor.type,
              .shape = Shape(tensor.shape.begin(), tensor.shape.end()),
              .data = tensor.data});
}

Array Builder::Empty(DType type, Shape shape) {
  return Add({.kind = TensorKind::kConstant, .type = type, .shape = std::move(shape)});
}

Array Builder::Variable(DType type, Shape shape) {
  return ElementCount(shape) == 0 ? Empty(type, shape)
                                  : Add({.type = type, .shape = std::move(shape)});
}

void Builder::Store(BlockId block, const Array& variable, const Array& source,
                    const Index& first_element) {
  if (variable.empty()) return;
  flow_[block].stores.push_back({variable.id, {graph_[source.id].name, source.id}, first_element});
}

bool Builder::IsCopyOfInput(const Array& array) const {
  TensorId id = array.id;
  while (graph_[id].kind == TensorKind::kMap) {
    const Expr& value = graph_[id].value;
    const Expr& moved = value->op == Op::kCast ? value->operands[0] : value;
    if (moved->op != Op::kLoad || !moved->operands.empty()) return false;
    id = moved->tensor;
  }
  const auto is_it = [&](const State& state) { return state.input.tensor == id; };
  return std::ranges::count(graph_.inputs, id, &Port::tensor) > 0 ||
         std::ranges::any_of(graph_.states, is_it);
}

uint64_t Builder::FingerprintOf(const Array& array) const {
  constexpr int kDeepest = 4;
  Expr element = Load(array.id, array.type, AxesOf(array.shape));
  for (int depth = 0; depth < kDeepest; ++depth) {
    element = Rewrite(element, [&](const Expr& expr) {
      const bool is_of_map = expr->op == Op::kLoad && expr->operands.empty() &&
                             graph_[expr->tensor].kind == TensorKind::kMap;
      return is_of_map ? Substitute(graph_[expr->tensor].value, expr->indices) : expr;
    });
  }
  uint64_t hash = element->hash;
  for (const Index& extent : array.shape) hash = MixHash(hash, extent.hash());
  return hash;
}

std::optional<Array> Builder::Unflipped(const Array& array) {
  const Tensor& map = graph_[array.id];
  const std::vector<Expr> loads = map.Loads();
  if (map.kind != TensorKind::kMap || loads.size() != 1) return std::nullopt;
  const Array source = ArrayOf(loads[0]->tensor);
  const bool is_it = source.shape == array.shape && IsByte(source.type) &&
                     map.value == Flipped(source(AxesOf(map.shape)));
  return is_it ? std::optional(source) : std::nullopt;
}

Array Builder::Parameter(const Array& array) {
  if (IsParameter(array)) return array;
  const std::optional<std::vector<Scalar>> known =
      ElementCount(array.shape) == 1 ? ElementsIfCheap(array, kLiteralWork) : std::nullopt;
  if (!known && IsConstant(array)) return array;
  Array parameter =
      known ? Table(array.type, array.shape, [&](int64_t) { return known->front(); }) : array;
  graph_[parameter.id].is_parameter = true;
  return parameter;
}

Array Builder::Shared(uint64_t key, const std::function<Array()>& make) {
  const auto found = shared_.find(key);
  if (found != shared_.end() && flow_.Sees(graph_[found->second].block))
    return ArrayOf(found->second);
  const Array made = make();
  shared_[key] = made.id;
  return made;
}

void Builder::Rewind(const Flow::Mark& mark) {
  const auto is_gone = [&](const auto& entry) { return graph_[entry.second].block >= mark.block; };
  std::erase_if(shared_, is_gone);
  std::erase_if(widened_,
                [&](const auto& entry) { return graph_[entry.second].block >= mark.blocks; });
  flow_.Rewind(mark);
}

Array Builder::Table(DType type, const Shape& shape,
                     const std::function<Scalar(int64_t)>& element) {
  CheckShape(type, shape);
  const int64_t count = Fixed(ElementCount(shape));
  Spend(count);
  Bytes data = Bytes::Allocate(count * ByteSize(type));
  for (int64_t i = 0; i < count; ++i) element(i).CastTo(type).Write(data.mutable_data(), i);
  return Add({.kind = TensorKind::kConstant, .type = type, .shape = shape, .data = data});
}

Array Builder::Integers(const Shape& shape, const std::vector<int64_t>& values) {
  return Table(DType::kInt64, shape,
               [&](int64_t i) { return Scalar::FromInteger(DType::kInt64, values[i]); });
}

Array Builder::Floats(DType type, const Shape& shape, const std::vector<double>& values) {
  return Table(type, shape, [&](int64_t i) { return Scalar::FromDouble(type, values[i]); });
}

Array Builder::AddStage(TensorKind kind, const Shape& shape, Reducer reducer,
                        const Graph::Body& value, const Expr& position) {
  CheckShape(DType::kBool, shape);
  const Expr body = value(AxesOf(shape));
  return Add({.kind = kind,
              .type = body.type(),
              .shape = shape,
              .value = body,
              .reducer = reducer,
              .position = position});
}

Array Builder::Map(const Shape& shape, const Graph::Body& value) {
  return AddStage(TensorKind::kMap, shape, Reducer::kSum, value);
}

Array Builder::Scan(const Shape& shape, Reducer reducer, const Graph::Body& value,
                    std::optional<ScanOrder> order) {
  return AddStage(TensorKind::kScan, shape, reducer, value,
                  order ? ScanPosition(shape, *order) : Expr());
}

Array Builder::Sort(const Shape& shape, const Graph::Body& key,
                    const std::optional<Index>& wanted) {
  if (!wanted || wanted == shape.back())
    return AddStage(TensorKind::kSort, shape, Reducer::kSum, key);
  CheckShape(DType::kBool, shape);
  Shape kept = shape;
  kept.back() = *wanted;
  Indices axes = AxesOf(shape);
  axes.back() = AxesOf({shape.back()}, static_cast<int>(shape.size()))[0];
  return Add({.kind = TensorKind::kSort,
              .type = DType::kInt64,
              .shape = kept,
              .value = key(axes),
              .inner_shape = {shape.back()}});
}

Array Builder::Reduce(const Shape& shape, const Shape& inner_shape, Reducer reducer,
                      const Graph::InnerBody& term) {
  CheckShape(DType::kBool, shape);
  CheckShape(DType::kBool, inner_shape);
  const Expr body = term(AxesOf(shape), AxesOf(inner_shape, static_cast<int>(shape.size())));
  if (ElementCount(inner_shape) == 0) {
    return Map(shape, [&](const Indices&) { return Constant(IdentityOf(reducer, body.type())); });
  }
  if (ElementCount(inner_shape) == 1) return Map(shape, [&](const Indices&) { return Expr(body); });
  return Add({.kind = TensorKind::kReduce,
              .type = body.type(),
              .shape = shape,
              .value = Accumulator(body.type()),
              .inner_shape = inner_shape,
              .reducer = reducer,
              .term = body});
}

Array Builder::Scatter(const Array& base, const Shape& points, Reducer reducer,
                       const Graph::Body& position, const Graph::Body& term) {
  CheckShape(DType::kBool, points);
  if (ElementCount(points) == 0) return base;
  const Indices point = AxesOf(points, base.rank());
  return Add({.kind = TensorKind::kScatter,
              .type = base.type,
              .shape = base.shape,
              .value = base(AxesOf(base.shape)),
              .inner_shape = points,
              .reducer = reducer,
              .term = term(point),
              .position = position(point)});
}

Array Builder::Trees(const Forest& forest, Reducer reducer, const Array& keys, const Array& table,
                     const Array& leaves) {
  const auto read = [](const Array& from) {
    return Gather(from.id, from.type, {0}, {0}, {Accumulator(DType::kInt64)});
  };
  Tensor stage{.kind = TensorKind::kForest,
               .type = leaves.type,
               .shape = {keys.shape[0], forest.groups, forest.width},
               .value = read(leaves),
               .inner_shape = {forest.columns, forest.trees, forest.depth, forest.fields},
               .reducer = reducer,
               .position = read(table)};
  CheckShape(DType::kBool, stage.shape);
  const Indices axes = AxesOf(stage.IterationShape());
  stage.term = keys({axes[0], axes[stage.rank()]});
  if (!ForestOf(stage, graph_.tensors)) Unsupported("the trees are too large");
  return Add(std::move(stage));
}

Array Builder::Widened(const Array& array) {
  if (!IsHalf(array.type)) return array;
  if (!widened_.contains(array.id) || !flow_.Sees(graph_[widened_.at(array.id)].block)) {
    const TensorId wide =
        Map(array.shape, [&](const Indices& i) { return Cast(array(i), DType::kFloat32); }).id;
    widened_[array.id] = wide;
  }
  return ArrayOf(widened_.at(array.id));
}

Array Builder::Narrowed(const Array& array, DType type) {
  if (array.type == type) return array;
  Array narrow = Map(array.shape, [&](const Indices& i) { return Cast(array(i), type); });
  if (IsHalf(type) && array.type == DType::kFloat32) widened_[narrow.id] = array.id;
  return narrow;
}

void Builder::Name(const Array& array, const std::string& name) {
  graph_[array.id].name = IsText(name) ? name : Printable(name);
  const auto wide = widened_.find(array.id);
  if (wide != widened_.end()) graph_[wide->second].name = graph_[array.id].name;
}

void Builder::Credit(TensorId first, SourceNode node) {
  for (TensorId id = first; id < size(); ++id) {
    Tensor& tensor = graph_[id];
    if (tensor.is_stage() && tensor.nodes.empty()) {
      tensor.nodes = {static_cast<int>(graph_.nodes.size())};
    }
  }
  if (!IsText(node.name)) node.name = Printable(node.name);
  graph_.nodes.push_back(std::move(node));
}

Graph Builder::Finish(std::vector<Port> outputs) && {
  graph_.outputs = std::move(outputs);
  KeepInOrder(graph_, LiveTensors(graph_));
  sizes_.Finish();
  return std::move(graph_);
}

}  // namespace hone::onnx
