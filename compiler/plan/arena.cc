#include "compiler/plan/arena.h"

#include <algorithm>
#include <map>
#include <vector>

#include "base/integers.h"

namespace hone {

std::vector<Lifetime> LifetimesOf(const v1::Plan& plan) {
  std::vector<Lifetime> lifetimes(plan.buffers_size());
  const int blocks = std::max(plan.blocks_size(), 1);
  std::vector<int> ends(blocks);                // by block, the calls up to its end
  std::vector<std::vector<int>> reads(blocks);  // by block, the buffers
  const auto use = [&](int buffer, int call) {
    lifetimes[buffer].last = std::max(lifetimes[buffer].last, call);
  };
  for (int index = 0; index < plan.calls_size(); ++index) {
    const v1::Plan::Call& call = plan.calls(index);
    lifetimes[call.result().buffer()] = {index, index};
    for (const v1::Plan::Operand& operand : call.operands()) {
      use(operand.buffer(), index);
      reads[call.block()].push_back(operand.buffer());
    }
    std::fill(ends.begin() + call.block(), ends.end(), index + 1);
  }
  for (int id = 0; id < plan.blocks_size(); ++id) {
    for (const auto& transfer : plan.blocks(id).transfers()) {
      if (transfer.kind() > v1::Plan::Block::Transfer::KIND_READ) continue;
      use(transfer.source(), ends[id] - 1);
      reads[id].push_back(transfer.source());
      if (transfer.has_rows()) use(transfer.rows(), ends[id] - 1);
    }
    // What a loop reads from before it must last through all its rounds.
    const int header = plan.blocks(id).otherwise();
    for (int inner = header; header > 0 && inner <= id; ++inner) {
      for (const int buffer : reads[inner]) {
        if (lifetimes[buffer].first < ends[header]) use(buffer, ends[id] - 1);
      }
    }
  }
  return lifetimes;
}

void PlaceInArena(v1::Plan& plan) {
  constexpr int64_t kAlignment = 64;
  const std::vector<Lifetime> lifetimes = LifetimesOf(plan);
  struct Place {
    int64_t end;
    int last_call;
  };
  // The lowest gap that fits keeps the memory in use small, and so in the caches.
  std::map<int64_t, Place> live;  // by start
  int64_t size = 0;
  for (int call = 0; call < plan.calls_size(); ++call) {
    std::erase_if(live, [&](const auto& entry) { return entry.second.last_call < call; });
    const int id = plan.calls(call).result().buffer();
    v1::Plan::Buffer& result = *plan.mutable_buffers(id);
    if (result.kind() != v1::Plan::Buffer::KIND_ARENA) continue;
    const int64_t bytes = RoundUp(std::max<int64_t>(result.bytes(), 1), kAlignment);
    int64_t offset = 0;
    for (const auto& [start, place] : live) {
      if (start - offset >= bytes) break;
      offset = place.end;
    }
    result.set_arena_offset(offset);
    live[offset] = {offset + bytes, lifetimes[id].last};
    size = std::max(size, offset + bytes);
  }
  plan.set_arena_bytes(size);
}

}  // namespace hone
