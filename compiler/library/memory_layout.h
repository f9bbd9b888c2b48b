#pragma once

#include <vector>

#include "compiler/library/formulas.h"
#include "compiler/plan/arena.h"

namespace hone {

// Where a library keeps a plan's buffers. Each block has an arena, for the buffers whose sizes it
// is the first to know. Their offsets are formulas: they lie in the order that the plan gives them
// at its main point, each above those that are live with it, and so fit at any sizes.
class MemoryLayout {
 public:
  // Both must outlive the object.
  MemoryLayout(const v1::Plan& plan, Formulas& formulas);

  int64_t base_count() const { return base_count_; }
  // Null for a constant.
  HoneAddress AddressOf(int buffer, int64_t byte_offset = 0);
  // The value that holds the bytes to reserve for a buffer.
  int64_t RoomOf(int buffer);
  const std::vector<HoneReservation>& ReservationsOf(BlockId block) const {
    return reservations_[block];
  }

 private:
  void PlaceArena(BlockId block, std::vector<int> buffers);

  const v1::Plan& plan_;
  Formulas& formulas_;
  int64_t base_count_ = kHoneBaseFirstPort;
  std::vector<Lifetime> lifetimes_;                         // by buffer
  std::vector<HoneAddress> addresses_;                      // by buffer
  std::vector<std::vector<HoneReservation>> reservations_;  // by block
};

}  // namespace hone
