#include "compiler/ir/forest.h"

#include <algorithm>
#include <cstring>

namespace hone {
namespace {

bool IsFixedAndPositive(const Index& extent) {
  return extent.is_constant() && extent.value() > 0 && extent.value() < int64_t{1} << 28;
}

// The elements of the flat tensor that the expression reads at the accumulator, or else 0.
int64_t TableSize(const Expr& read, std::span<const Tensor> tensors) {
  if (!read || read->op != Op::kLoad || read->indices.size() != 1 ||
      read->operands != std::vector{Accumulator(DType::kInt64)}) {
    return 0;
  }
  const Tensor& table = tensors[read->tensor];
  return !table.is_stage() && table.shape[0].is_constant() ? table.shape[0].value() : 0;
}

}  // namespace

std::optional<Forest> ForestOf(const Tensor& stage, std::span<const Tensor> tensors) {
  if (stage.kind != TensorKind::kForest || stage.rank() != 3 || stage.inner_shape.size() != 4) {
    return std::nullopt;
  }
  const Shape extents = stage.IterationShape();
  if (!std::all_of(extents.begin() + 1, extents.end(), IsFixedAndPositive)) return std::nullopt;
  Forest forest{.groups = extents[1].value(),
                .width = extents[2].value(),
                .columns = extents[3].value(),
                .trees = extents[4].value(),
                .depth = extents[5].value(),
                .fields = extents[6].value()};
  if (forest.fields < Forest::kMask || forest.fields > Forest::kMask + 1) return std::nullopt;
  const int64_t table = TableSize(stage.position, tensors);
  forest.leaves = TableSize(stage.value, tensors) / forest.width;
  if (forest.leaves == 0 || table < forest.origin() || !stage.term) return std::nullopt;
  forest.splits = (table - forest.origin()) / forest.fields;

  const DType key = stage.type == DType::kFloat64 ? DType::kInt64 : DType::kInt32;
  bool fits = (stage.type == DType::kFloat32 || stage.type == DType::kFloat64) &&
              stage.value.type() == stage.type && stage.term.type() == key &&
              stage.position.type() == key && stage.reducer != Reducer::kReplace;
  ForEachNode(stage.term, [&](const Expr& expr) { fits = fits && expr->op != Op::kAccumulator; });
  for (const int axis : {1, 2, 4, 5, 6}) fits = fits && !UsesVariable(stage.term, axis);
  return fits ? std::optional(forest) : std::nullopt;
}

ForestTable::ForestTable(const Forest& forest, DType type)
    : forest_(forest), type_(type), data_(Bytes::Allocate(forest.table_size() * ByteSize(type))) {
  std::memset(data_.mutable_data(), 0, data_.size());
  for (int64_t leaf = -forest.leaves; leaf < 0; ++leaf) SetNode(leaf, 0, 0, leaf, leaf);
}

void ForestTable::SetTree(int64_t tree, int64_t root, int64_t begin, int64_t end, int64_t depth) {
  int64_t position = tree * Forest::kTreeFields;
  for (const int64_t field : {root, begin, end, depth}) Set(position++, field);
}

void ForestTable::SetNode(int64_t node, int64_t column, int64_t threshold, int64_t low,
                          int64_t high, int64_t mask) {
  int64_t position = forest_.origin() + node * forest_.fields;
  for (const int64_t field : {column, threshold, low, high}) Set(position++, field);
  if (forest_.has_masks()) Set(position, mask);
}

void ForestTable::Set(int64_t position, int64_t value) {
  Scalar::FromInteger(type_, value).Write(data_.mutable_data(), position);
}

Expr OrderedKey(const Expr& x) {
  const DType type = x.type() == DType::kFloat64 ? DType::kInt64 : DType::kInt32;
  const Expr bits = Bitcast(x, type);
  return Select(Apply(Op::kLess, {bits, Constant(type, 0)}), Constant(Scalar::Lowest(type)) - bits,
                bits);
}

int64_t OrderedKey(const Scalar& x) {
  const uint64_t sign = uint64_t{1} << (BitWidth(x.type()) - 1);
  const auto size = static_cast<int64_t>(x.bits() & (sign - 1));
  return (x.bits() & sign) != 0 ? -size : size;
}

}  // namespace hone
