// A device's memory, with the checks that hardware does not make.
#pragma once

#include <span>

#include "tests/emulator/program.h"

namespace hone::emulator {

// By address, the size of each. An address on the device is the same on the host.
using Allocations = std::map<uint64_t, uint64_t>;

// The allocation that holds these bytes. Throws if none does.
Allocations::const_iterator Holding(const Allocations& allocations, uint64_t address,
                                    uint64_t bytes);

struct Counts {
  int64_t bytes = 0;         // of global memory, that accesses ask for
  int64_t sector_bytes = 0;  // in the sectors that they touch
  int64_t shared_accesses = 0;
  int64_t bank_conflicts = 0;  // further passes that those take

  // For one instruction of a warp.
  void AddGlobal(const Lanes& addresses, uint32_t lanes, int size);
  void AddShared(const Lanes& addresses, uint32_t lanes, int size);
};

// Finds races: accesses by two threads between the same two barriers, of which one writes.
class SharedMemory {
 public:
  SharedMemory(size_t bytes, bool finds_races) : data_(bytes), marks_(finds_races ? bytes : 0) {}

  // For a new block. Every float becomes NaN.
  void Clear();
  void PassBarrier() { ++epoch_; }

  const char* Read(uint64_t address, int size, int thread) {
    CheckBounds(address, size);
    if (!marks_.empty()) MarkRead(address, size, thread);
    return &data_[address];
  }
  char* Write(uint64_t address, int size, int thread);
  // No thread may touch the bytes until the copy has landed.
  void BeginCopy(uint64_t address, int size, int thread);
  char* LandCopy(uint64_t address, int size, int thread);

 private:
  struct Mark {
    int64_t written_in = -1;  // an epoch
    int64_t read_in = -1;
    int16_t writer = 0;
    int16_t reader = 0;  // -1 for several
    bool is_awaited = false;
  };

  void CheckBounds(uint64_t address, int size) const {
    if (address > data_.size() || address + size > data_.size() || (address & (size - 1)) != 0) {
      throw Fault("a misaligned access to shared memory, or one beyond its end");
    }
  }
  void MarkRead(uint64_t address, int size, int thread);

  std::vector<char> data_;
  std::vector<Mark> marks_;  // by byte
  int64_t epoch_ = 0;
};

}  // namespace hone::emulator
