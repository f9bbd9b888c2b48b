#include "compiler/library/memory_layout.h"

#include <algorithm>
#include <map>

namespace hone {
namespace {

using Buffer = v1::Plan::Buffer;

constexpr int64_t kAlignment = 64;

}  // namespace

MemoryLayout::MemoryLayout(const v1::Plan& plan, Formulas& formulas)
    : plan_(plan),
      formulas_(formulas),
      lifetimes_(LifetimesOf(plan)),
      addresses_(plan.buffers_size(), {kHoneBaseNull, formulas.PlaceOf(0)}),
      reservations_(plan.blocks_size()) {
  for (const auto* ports : {&plan.inputs(), &plan.outputs()}) {
    for (const v1::Plan::Port& port : *ports) {
      addresses_[port.buffer()].base = base_count_++;
      const BlockId block = plan.buffers(port.buffer()).block();
      if (block > 0) reservations_[block].push_back({base_count_ - 1, RoomOf(port.buffer())});
    }
  }
  std::map<BlockId, std::vector<int>> arenas;
  for (int id = 0; id < plan.buffers_size(); ++id) {
    const Buffer& buffer = plan.buffers(id);
    if (buffer.kind() == Buffer::KIND_VARIABLE) addresses_[id].base = base_count_++;
    if (buffer.kind() == Buffer::KIND_ARENA) arenas[buffer.block()].push_back(id);
  }
  for (auto& [block, buffers] : arenas) PlaceArena(block, std::move(buffers));
  // Before any store, so that a lack of memory leaves no state half replaced.
  for (const v1::Plan::State& state : plan.states()) {
    Index room = ByteSize(static_cast<DType>(state.input().dtype()));
    for (const Index& extent : formulas.ParseShape(state.next_extents()))
      room = room * Max(extent, 1);
    const int buffer = state.input().buffer();
    const auto stores = [&](const v1::Plan::Block& block) {
      return std::ranges::any_of(block.transfers(), [&](const auto& transfer) {
        return transfer.kind() == v1::Plan::Block::Transfer::KIND_STORE &&
               transfer.target() == buffer;
      });
    };
    const auto block = std::ranges::find_if(plan.blocks(), stores) - plan.blocks().begin();
    reservations_.at(block).push_back({addresses_[buffer].base, formulas.PlaceOf(room)});
  }
}

HoneAddress MemoryLayout::AddressOf(int buffer, int64_t byte_offset) {
  const auto [base, offset] = addresses_[buffer];
  return {base, byte_offset == 0
                    ? offset
                    : formulas_.Step(kHoneAdd, offset, formulas_.PlaceOf(byte_offset))};
}

int64_t MemoryLayout::RoomOf(int buffer) {
  const Buffer& entry = plan_.buffers(buffer);
  const Index room = entry.room().empty() ? entry.bytes() : formulas_.Parse(entry.room());
  return formulas_.PlaceOf(CeilDiv(Max(room, 1), kAlignment) * kAlignment);
}

void MemoryLayout::PlaceArena(BlockId block, std::vector<int> buffers) {
  std::ranges::sort(buffers, {},
                    [&](int id) { return std::pair{plan_.buffers(id).arena_offset(), id}; });
  const int64_t base = base_count_++;
  // By call, the end of the highest buffer so far that is live during it, or -1.
  std::vector<int64_t> tops(plan_.calls_size(), -1);
  const auto highest = [&](int first, int last) {
    std::vector<int64_t> ends(tops.begin() + first, tops.begin() + last + 1);
    std::ranges::sort(ends);
    ends.erase(std::unique(ends.begin(), ends.end()), ends.end());
    std::erase(ends, -1);
    int64_t most = ends.empty() ? formulas_.PlaceOf(0) : ends.front();
    for (size_t i = 1; i < ends.size(); ++i) most = formulas_.Step(kHoneMaximum, most, ends[i]);
    return most;
  };
  for (const int id : buffers) {
    const auto [first, last] = lifetimes_[id];
    addresses_[id] = {base, highest(first, last)};
    std::fill(tops.begin() + first, tops.begin() + last + 1,
              formulas_.Step(kHoneAdd, addresses_[id].offset, RoomOf(id)));
  }
  reservations_[block].push_back({base, highest(0, plan_.calls_size() - 1)});
}

}  // namespace hone
