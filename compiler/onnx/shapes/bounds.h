#pragma once

#include <cstdint>
#include <functional>
#include <set>
#include <span>
#include <unordered_map>

#include "compiler/ir/index/index.h"

namespace hone::onnx {

// Adds the ids of the sizes that an index, or the extent of one of its variables, depends on.
void CollectSizes(const Index& index, std::set<int>& ids);
std::set<int> SizesIn(const Index& index);

int AtomCount(const Index& index);

// Whether an index is small enough to compute with, both in its values and in its text.
bool IsManageable(const Index& index);
// Of its values, with open sizes small: what its constants alone make of it.
double Magnitude(const Index& index);

// Finds tighter bounds than Index::range() does.
class BoundsFinder {
 public:
  Range Of(const Index& index);

  // Calls `visit` with all values of the sizes in these indices, unless they are too many. Says
  // whether it did.
  bool ForEachValue(std::span<const Index> indices,
                    const std::function<void(std::span<const int64_t>)>& visit);

 private:
  Range OfSizes(const Index& index);

  std::unordered_map<uint64_t, Range> known_;  // by hash
  int64_t trials_ = 0;
};

}  // namespace hone::onnx
