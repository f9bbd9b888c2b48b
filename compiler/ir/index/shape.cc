#include "compiler/ir/index/shape.h"

#include <algorithm>

#include "base/integers.h"

namespace hone {

Index ElementCount(const Shape& shape) {
  Index count = 1;
  for (const Index& extent : shape) count = count * extent;
  return count;
}

int64_t MostElements(const Shape& shape) {
  int64_t count = 1;
  for (const Index& extent : shape) count = Saturate(__int128{count} * extent.range().max);
  return count;
}

int64_t ManyElements(const Shape& shape) {
  Shape large;
  for (const Index& extent : shape) {
    const auto value_of = [](const Atom& size) { return LargeValueOf(size.range); };
    large.push_back(extent.is_constant() ? extent : Max(extent.SubstituteSizes(value_of), 1));
  }
  return MostElements(large);
}

bool DependsOnSizes(const Indices& indices) {
  return std::ranges::any_of(indices, &Index::DependsOnSizes);
}

Indices BindSizes(Indices indices, std::span<const int64_t> values) {
  for (Index& index : indices) index = index.BindSizes(values);
  return indices;
}

Indices AxesOf(const Shape& shape, int first_id) {
  Indices axes;
  axes.reserve(shape.size());
  for (const Index& extent : shape) axes.push_back(Index::Axis(first_id++, extent));
  return axes;
}

bool SlidesIrregularly(const Indices& subscripts, int rank) {
  const uint64_t outer = (uint64_t{1} << rank) - 1;
  bool found = false;
  for (const Index& subscript : subscripts) {
    subscript.ForEachAtom([&](const Atom& atom) {
      found |= atom.is_irregular() && (atom.variables & outer) != 0 && atom.variables > outer;
    });
  }
  return found;
}

Index Flatten(const Indices& indices, const Shape& shape) {
  HONE_CHECK(indices.size() == shape.size());
  Index position = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    // A product with a size would hide a remainder from its quotient.
    if (!shape[axis].is_constant()) position = position.Recombined();
    position = position * shape[axis] + indices[axis];
  }
  return position.Recombined();
}

Indices Unflatten(const Index& position, const Shape& shape) {
  Indices indices(shape.size());
  if (ElementCount(shape) == 0) return indices;
  if (DependsOnSizes(shape)) {
    // One extent at a time, since a product of sums would not be recognised as one.
    indices[0] = position;
    for (size_t axis = shape.size(); axis-- > 1;) {
      indices[axis] = indices[0] % shape[axis];
      indices[0] = indices[0] / shape[axis];
    }
    if (shape[0].is_constant()) indices[0] = indices[0] % shape[0];
    return indices;
  }
  Index stride = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    indices[axis] = position / stride % shape[axis];
    stride = stride * shape[axis];
  }
  return indices;
}

std::string ToString(const Shape& shape) {
  std::string text = "[";
  for (const Index& extent : shape) text += (text.size() > 1 ? "," : "") + extent.ToString();
  return text + "]";
}

}  // namespace hone
