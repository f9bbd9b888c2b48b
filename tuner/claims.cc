#include "tuner/claims.h"

namespace hone {
namespace {

// Devices may idle at each change of hands, so turns must not be short.
constexpr std::chrono::seconds kTurn{3};
constexpr std::chrono::seconds kPlaceKept{1};

}  // namespace

bool Claims::Claim(const std::string& key, const void* asker, Clock::time_point now) {
  const std::lock_guard lock(mutex_);
  Entry& entry = entries_[key];
  const bool another_is_next = entry.next != asker && now < entry.next_lapses;
  if (entry.holder == asker) return now < entry.turn_end || !another_is_next;
  if (another_is_next) return false;
  if (entry.holder == nullptr) {
    entry = {.holder = asker, .turn_end = now + kTurn};
    return true;
  }
  entry.next = asker;
  entry.next_lapses = now + kPlaceKept;
  return false;
}

void Claims::Release(const std::string& key, const void* holder, Clock::time_point now) {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(key);
  if (found != entries_.end() && found->second.holder == holder) found->second.holder = nullptr;
  std::erase_if(entries_, [&](const auto& entry) {
    return entry.second.holder == nullptr && now >= entry.second.next_lapses;
  });
}

}  // namespace hone
