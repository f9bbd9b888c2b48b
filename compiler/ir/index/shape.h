#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "compiler/ir/index/index.h"

namespace hone {

using Shape = std::vector<Index>;
using Indices = std::vector<Index>;

Index ElementCount(const Shape& shape);
// With every extent at its upper bound.
int64_t MostElements(const Shape& shape);
// With every size at LargeValueOf its range. For comparing tensors, whose bounds may all saturate.
int64_t ManyElements(const Shape& shape);
bool DependsOnSizes(const Indices& indices);
Indices BindSizes(Indices indices, std::span<const int64_t> values);
// Variables first_id, first_id + 1, ..., each from 0 to below its extent.
Indices AxesOf(const Shape& shape, int first_id = 0);
// Whether a subscript mirrors, clamps or divides a sum of axes below `rank` and inner ones.
bool SlidesIrregularly(const Indices& subscripts, int rank);
// The row-major position of an element, and its inverse.
Index Flatten(const Indices& indices, const Shape& shape);
Indices Unflatten(const Index& position, const Shape& shape);
std::string ToString(const Shape& shape);

}  // namespace hone
