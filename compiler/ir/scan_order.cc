#include "compiler/ir/scan_order.h"

namespace hone {

Expr ScanPosition(const Shape& shape, ScanOrder order) {
  if (!order.is_reversed && order.axis == std::ssize(shape) - 1) return {};
  const Index along = AxesOf(shape)[order.axis];
  return IndexValue(order.is_reversed ? shape[order.axis] - 1 - along : along);
}

std::optional<ScanOrder> OrderOf(const Tensor& scan) {
  if (!scan.position) return ScanOrder{scan.rank() - 1};
  if (scan.position->op == Op::kIndex) {
    const Index& position = scan.position->indices[0];
    for (int axis = 0; axis < scan.rank(); ++axis) {
      if (position.Uses(axis)) return ScanOrder{axis, position.FactorOf(axis) < 0};
    }
  }
  // An axis of one element has no variable, and a scan along any such axis is the same.
  for (int axis = 0; axis < scan.rank(); ++axis) {
    if (scan.shape[axis].range().max <= 1) return ScanOrder{axis};
  }
  return std::nullopt;
}

}  // namespace hone
