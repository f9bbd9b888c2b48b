#pragma once

#include <vector>

#include "compiler/kernel/loop_builder.h"

namespace hone {

// Where a tensor's elements are. The buffer has the tensor's number.
struct Storage {
  Indices origin;
  std::vector<int64_t> sizes;    // by axis, of the part that it holds
  std::vector<int64_t> strides;  // in elements
  bool padded = false;           // as in StageNote

  Index Address(const Indices& subscripts) const;
};

// One element of a stage, or one vector of them.
struct Point {
  Indices variables;  // by axis; that of the vector axis uses the lane
  int lanes = 1;
  int active = 1;  // lanes that hold real elements
  ValueId accumulator = kNoValue;
};

// `storage` is by tensor.
ValueId LowerExpr(const Expr& expr, const Point& point, const std::vector<Storage>& storage,
                  LoopBuilder& builder);

}  // namespace hone
