// The part of Builder that keeps shape arithmetic symbolic, and reads from data what it cannot.

#include <algorithm>

#include "compiler/onnx/builder.h"
#include "compiler/onnx/shapes/formulas.h"

namespace hone::onnx {
namespace {

// Tensors up to this size keep a formula for each element: enough for the pads of any rank.
constexpr int64_t kMostFormulas = 64;
constexpr int64_t kMostReads = 1024;  // as for the sizes of a split
constexpr int kMostMaps = 64;
constexpr int kDeepestFormula = 32;
constexpr int64_t kConstantWork = 1 << 16;

bool IsSmall(const Shape& shape) {
  return !DependsOnSizes(shape) && MostElements(shape) <= kMostFormulas;
}

// With a reduction written out term by term.
Expr ElementOf(const Tensor& tensor, int64_t position) {
  const Indices at = Unflatten(position, tensor.shape);
  const Expr value = Substitute(tensor.value, at);
  if (tensor.kind == TensorKind::kMap) return value;
  Expr total;
  for (int64_t k = 0; k < MostElements(tensor.inner_shape); ++k) {
    Indices point = at;
    std::ranges::copy(Unflatten(k, tensor.inner_shape), std::back_inserter(point));
    const Expr term = Substitute(tensor.term, point);
    total = total ? Apply(OpOf(tensor.reducer), {total, term}) : term;
  }
  return ReplaceAccumulator(value, total);
}

}  // namespace

Array Builder::Formulas(const Shape& shape, const Indices& values) {
  if (!DependsOnSizes(values)) {
    return Table(DType::kInt64, shape,
                 [&](int64_t k) { return Scalar::FromInteger(DType::kInt64, values[k].value()); });
  }
  return Map(shape, [&](const Indices& i) {
    Expr element = IndexValue(values[0]);
    for (int64_t k = 1; k < values.size(); ++k) {
      element = Guard({Flatten(i, shape) - k}, IndexValue(values[k]), element);
    }
    return element;
  });
}

void Builder::FollowSizes(Tensor& tensor, Facts& facts) {
  for (const Index& extent : tensor.IterationShape()) CollectSizes(extent, facts.sizes);
  tensor.ForEachNode([&](const Expr& expr) {
    for (const Index& index : expr->indices) CollectSizes(index, facts.sizes);
    if (expr->op != Op::kLoad) return;
    facts.sizes.insert(facts_[expr->tensor].sizes.begin(), facts_[expr->tensor].sizes.end());
  });
  if (facts.sizes.empty() || !tensor.is_regular() || !IsSmall(tensor.IterationShape())) return;

  std::vector<Expr> formulas;
  std::set<int> sizes;
  for (int64_t position = 0; position < tensor.elements(); ++position) {
    int maps = kMostMaps;
    Expr formula = Closed(ElementOf(tensor, position), maps);
    if (!formula) return;
    if (const auto index = AsIndex(formula, sizes_))
      formula = Cast(IndexValue(*index), tensor.type);
    if (formula->depth > kDeepestFormula) return;
    ForEachNode(formula, [&](const Expr& expr) {
      for (const Index& index : expr->indices) CollectSizes(index, sizes);
    });
    formulas.push_back(formula);
  }
  if (!std::ranges::all_of(formulas, [](const Expr& e) { return e->op == Op::kConstant; })) {
    if (!sizes.empty()) facts = {.sizes = std::move(sizes), .formulas = std::move(formulas)};
    return;
  }
  Bytes data = Bytes::Allocate(tensor.bytes());
  for (int64_t k = 0; k < formulas.size(); ++k) formulas[k]->constant.Write(data.mutable_data(), k);
  tensor = {
      .kind = TensorKind::kConstant, .type = tensor.type, .shape = tensor.shape, .data = data};
  facts = {.is_evaluated = true};
}

Expr Builder::Closed(const Expr& expr, int& maps) {
  bool is_closed = true;
  const Expr closed = Rewrite(expr, [&](const Expr& node) {
    if (node->op != Op::kLoad || !is_closed) return node;
    const Expr element = ClosedLoad(node, maps);
    is_closed = static_cast<bool>(element);
    return is_closed ? element : node;
  });
  return is_closed ? closed : Expr();
}

Expr Builder::ClosedLoad(const Expr& load, int& maps) {
  const Facts& facts = facts_[load->tensor];
  const Tensor& source = graph_[load->tensor];
  if (facts.runtime_source >= 0 && load->operands.empty()) {
    if (const auto size = flow_.Recall(load->hash)) return Cast(IndexValue(*size), load.type());
  }
  // Of data, only a short list may hold shapes beside the values that only a run has.
  if (facts.runtime_source >= 0 && !IsSmall(source.shape)) return {};
  Indices at = load->indices;
  for (size_t k = 0; k < load->operands.size(); ++k) {
    const std::optional<Index> position = AsIndex(load->operands[k], sizes_);
    if (!position) return {};
    const int axis = load->gathered_axes[k];
    at[axis] = sizes_.Min(sizes_.Max(*position, 0), source.shape[axis] - 1);
  }
  const Index position = Flatten(at, source.shape);
  if (facts.sizes.empty() && facts.runtime_source < 0) {
    if (Expr element = ConstantElement(load->tensor, position)) return element;
  } else if (position.is_constant() && position.value() >= 0 &&
             position.value() < facts.formulas.size()) {
    return facts.formulas[position.value()];
  }
  if (source.kind != TensorKind::kMap || maps-- <= 0) return {};
  return Closed(Substitute(source.value, at), maps);
}

// A position that is not constant works if the elements are evenly spaced, as position ids are: the
// element is then a linear formula of the position.
Expr Builder::ConstantElement(TensorId id, const Index& position) {
  const DType type = graph_[id].type;
  if (!position.is_constant() && IsFloat(type)) return {};
  const std::optional<std::vector<Scalar>> known = ElementsIfCheap(ArrayOf(id), kConstantWork);
  if (!known || known->empty()) return {};
  const std::vector<Scalar>& elements = *known;
  if (position.is_constant()) {
    const bool is_inside = position.value() >= 0 && position.value() < elements.size();
    return is_inside ? Constant(elements[position.value()]) : Expr();
  }
  const int64_t first = elements[0].AsInteger();
  const int64_t second = elements[std::min<size_t>(1, elements.size() - 1)].AsInteger();
  if (!IsManageable(first) || !IsManageable(second)) return {};
  for (int64_t k = 0; k < elements.size(); ++k) {
    if (elements[k].AsInteger() != first + k * (second - first)) return {};
  }
  return Cast(IndexValue(position * (second - first) + first), type);
}

std::optional<Index> Builder::IndexOf(const Expr& expr) {
  if (sizes_.empty() || IsFloat(expr.type())) return std::nullopt;
  int maps = kMostMaps;
  const Expr closed = Closed(expr, maps);
  return closed ? AsIndex(closed, sizes_) : std::nullopt;
}

std::vector<Expr> Builder::ElementFormulas(const Array& array) {
  const Facts& facts = facts_[array.id];
  if (!facts.formulas.empty()) return facts.formulas;
  std::vector<Expr> formulas;
  if (array.empty() || (facts.runtime_source < 0 && facts.sizes.empty())) {
    for (const Scalar& element : Elements(array)) formulas.push_back(Constant(element));
    return formulas;
  }
  const int64_t count = Fixed(ElementCount(array.shape));
  if (count > kMostReads) RefuseUnknown(array);
  for (int64_t k = 0; k < count; ++k) {
    const Expr load = Load(array.id, array.type, Unflatten(k, array.shape));
    int maps = kMostMaps;
    const Expr closed = Closed(load, maps);
    formulas.push_back(closed ? closed : load);
  }
  return formulas;
}

Expr Builder::OriginOf(Expr value) const {
  for (Expr source = value;;) {
    const bool widens = source->op == Op::kCast && source.type() == DType::kInt64 &&
                        !IsFloat(source->operands[0].type());
    if (widens) source = Expr(source->operands[0]);
    if (source->op != Op::kLoad || !source->operands.empty()) return value;
    value = source;
    if (graph_[value->tensor].kind != TensorKind::kMap) return value;
    source = Substitute(graph_[value->tensor].value, value->indices);
  }
}

Index Builder::SizeOf(const Expr& value, const std::string& name, const Expected& expected) {
  // Any constant, however much work it takes, so that a branch on it folds.
  if (value->op == Op::kLoad && facts_[value->tensor].runtime_source < 0 &&
      facts_[value->tensor].sizes.empty() && graph_[value->tensor].elements() == 1) {
    return Elements(ArrayOf(value->tensor))[0].AsInteger();
  }
  int maps = kMostMaps;
  const Expr closed = Closed(Cast(value, DType::kInt64), maps);
  if (const auto formula = closed ? AsIndex(closed, sizes_) : std::nullopt) return *formula;
  const Expr origin = OriginOf(value);
  const bool is_clamped = expected.range.min < 0;
  // Only a size that holds the very value may stand for it in other formulas.
  const uint64_t key = is_clamped || IsFloat(origin.type()) ? ~origin->hash : origin->hash;
  for (const uint64_t known : {origin->hash, key}) {
    if (const std::optional<Index> size = flow_.Recall(known)) return *size;
  }
  const Array source = Map({}, [&](const Indices&) {
    const Expr wide = Cast(origin, DType::kInt64);
    if (!is_clamped) return wide;
    return Apply(Op::kMin, {Apply(Op::kMax, {wide, IndexValue(expected.range.min)}),
                            IndexValue(expected.range.max)});
  });
  const Index size = sizes_.AddLate({.name = name,
                                     .range = expected.range,
                                     .block = flow_.next(),
                                     .guess = expected.guess,
                                     .formula = closed});
  flow_[flow_.current()].reads.push_back({IdOf(size), {name, source.id}});
  flow_.Continue(flow_.current());
  flow_.Remember(key, size);
  return size;
}

Indices Builder::ElementIndices(const Array& array, const Expected& expected) {
  const std::string name = graph_[array.id].name.empty() ? "a size" : graph_[array.id].name;
  Indices indices;
  for (const Expr& element : ElementFormulas(array)) {
    const bool is_alone = ElementCount(array.shape) == 1;
    indices.push_back(
        element->op == Op::kConstant
            ? element->constant.AsInteger()
            : SizeOf(element, is_alone ? name : Join({name, "[", indices.size(), "]"}), expected));
  }
  return indices;
}

}  // namespace hone::onnx
