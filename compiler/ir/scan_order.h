#pragma once

#include <optional>

#include "compiler/ir/tensor.h"

namespace hone {

struct ScanOrder {
  int axis = 0;
  bool is_reversed = false;
};

// The `position` of a scan in this order. It is empty for forwards along the last axis.
Expr ScanPosition(const Shape& shape, ScanOrder order);
// Nothing if the scan's position is not one of those.
std::optional<ScanOrder> OrderOf(const Tensor& scan);

}  // namespace hone
