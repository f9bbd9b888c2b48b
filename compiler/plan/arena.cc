#include "compiler/plan/arena.h"

#include <algorithm>
#include <map>
#include <vector>

#include "base/integers.h"

namespace hone {

void PlaceInArena(v1::Plan& plan) {
  constexpr int64_t kAlignment = 64;
  std::vector<int> last_use(plan.buffers_size());
  for (int call = 0; call < plan.calls_size(); ++call) {
    for (const auto& operand : plan.calls(call).operands()) last_use[operand.buffer()] = call;
  }
  // The lowest gap that fits keeps the memory in use small, and so in the caches.
  std::map<int64_t, int64_t> live;  // from start to end
  int64_t size = 0;
  for (int call = 0; call < plan.calls_size(); ++call) {
    v1::Plan::Buffer& result = *plan.mutable_buffers(plan.calls(call).result().buffer());
    if (result.kind() == v1::Plan::Buffer::KIND_ARENA) {
      const int64_t bytes = RoundUp(result.bytes(), kAlignment);
      int64_t offset = 0;
      for (const auto& [start, end] : live) {
        if (start - offset >= bytes) break;
        offset = end;
      }
      result.set_arena_offset(offset);
      live[offset] = offset + bytes;
      size = std::max(size, offset + bytes);
    }
    for (const auto& operand : plan.calls(call).operands()) {
      const v1::Plan::Buffer& buffer = plan.buffers(operand.buffer());
      if (buffer.kind() == v1::Plan::Buffer::KIND_ARENA && last_use[operand.buffer()] == call) {
        live.erase(buffer.arena_offset());
      }
    }
  }
  plan.set_arena_bytes(size);
}

}  // namespace hone
