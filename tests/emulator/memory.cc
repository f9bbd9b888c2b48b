#include "tests/emulator/memory.h"

#include <algorithm>
#include <set>

namespace hone::emulator {
namespace {

constexpr int kSectorBytes = 32;
constexpr int kBanks = 32;

}  // namespace

Allocations::const_iterator Holding(const Allocations& allocations, uint64_t address,
                                    uint64_t bytes) {
  auto found = allocations.upper_bound(address);
  if (found == allocations.begin() || (--found, address + bytes > found->first + found->second)) {
    throw Fault("an access outside every allocation");
  }
  return found;
}

void Counts::AddGlobal(const Lanes& addresses, uint32_t lanes, int size) {
  std::set<uint64_t> distinct;
  std::set<uint64_t> sectors;
  for (int lane = 0; lane < kWarp; ++lane) {
    if ((lanes >> lane & 1) == 0) continue;
    distinct.insert(addresses[lane]);
    sectors.insert(addresses[lane] / kSectorBytes);
  }
  bytes += std::ssize(distinct) * size;
  sector_bytes += std::ssize(sectors) * kSectorBytes;
}

// A pass serves 128 bytes, so wide accesses go a half or a quarter of the warp at a time.
void Counts::AddShared(const Lanes& addresses, uint32_t lanes, int size) {
  const int words = std::max(size / 4, 1);
  for (int first = 0; first < kWarp; first += kWarp / words) {
    std::array<std::set<uint64_t>, kBanks> banks;
    for (int lane = first; lane < first + kWarp / words; ++lane) {
      for (int i = 0; i < words && (lanes >> lane & 1) != 0; ++i) {
        banks[(addresses[lane] / 4 + i) % kBanks].insert(addresses[lane] / 4 + i);
      }
    }
    const int64_t passes =
        std::ssize(*std::ranges::max_element(banks, {}, &std::set<uint64_t>::size));
    shared_accesses += passes > 0 ? 1 : 0;
    bank_conflicts += std::max<int64_t>(passes - 1, 0);
  }
}

void SharedMemory::Clear() {
  std::ranges::fill(data_, -1);
  std::ranges::fill(marks_, Mark());
}

void SharedMemory::MarkRead(uint64_t address, int size, int thread) {
  for (Mark& mark : std::span(marks_).subspan(address, size)) {
    if (mark.is_awaited) throw Fault("a race: a read of shared memory before its copy has landed");
    if (mark.written_in < 0)
      throw Fault("a race: a read of shared memory that nothing has written");
    if (mark.written_in == epoch_ && mark.writer != thread)
      throw Fault("a race: a read after another thread's write");
    mark.reader =
        static_cast<int16_t>(mark.read_in == epoch_ && mark.reader != thread ? -1 : thread);
    mark.read_in = epoch_;
  }
}

char* SharedMemory::Write(uint64_t address, int size, int thread) {
  CheckBounds(address, size);
  for (int i = 0; i < size && !marks_.empty(); ++i) {
    Mark& mark = marks_[address + i];
    if (mark.is_awaited || (mark.written_in == epoch_ && mark.writer != thread) ||
        (mark.read_in == epoch_ && mark.reader != thread)) {
      throw Fault("a race: a write after another thread's access");
    }
    mark.written_in = epoch_;
    mark.writer = static_cast<int16_t>(thread);
  }
  return &data_[address];
}

void SharedMemory::BeginCopy(uint64_t address, int size, int thread) {
  std::fill_n(Write(address, size, thread), size, -1);
  for (int i = 0; i < size && !marks_.empty(); ++i) marks_[address + i].is_awaited = true;
}

char* SharedMemory::LandCopy(uint64_t address, int size, int thread) {
  for (int i = 0; i < size && !marks_.empty(); ++i) marks_[address + i].is_awaited = false;
  return Write(address, size, thread);
}

}  // namespace hone::emulator
