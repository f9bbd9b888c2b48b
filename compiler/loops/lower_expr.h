#pragma once

#include <span>
#include <vector>

#include "compiler/loops/loop_builder.h"

namespace hone {

// Where a tensor's elements are. The buffer has the tensor's number.
struct Storage {
  Indices origin;
  Indices sizes;            // by axis, of the part that it holds
  Indices strides;          // in elements
  bool is_dense = false;    // it holds the whole tensor, without gaps
  bool padded = false;      // as in StageNote
  ValueId held = kNoValue;  // if set, the element that every load of the tensor means

  Index Address(const Indices& subscripts) const;
};

// One element of a stage, or one vector of them.
struct Element {
  Indices variables;  // by axis; that of the vector axis uses the lane
  int lanes = 1;
  int active = 1;  // lanes that hold real elements
  // If fewer may, as in the tail of a run-time extent: true in those lanes, which include the
  // first.
  ValueId mask = kNoValue;
  ValueId accumulator = kNoValue;
};

// `storage` is by tensor. `holding` lists conditions of guards that are known to hold.
ValueId LowerExpr(const Expr& expr, const Element& element, const std::vector<Storage>& storage,
                  LoopBuilder& builder, std::span<const Index> holding = {});

}  // namespace hone
