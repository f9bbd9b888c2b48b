#include "server/loopback_listener.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "absl/time/clock.h"
#include "base/rpc/loopback.h"

namespace hone {
namespace {

constexpr int kPollMilliseconds = 50;

void Accept(const std::stop_token& stop, const std::vector<int>& sockets,
            const LoopbackListener::Take& take) {
  std::vector<pollfd> listeners;
  for (const int socket : sockets) listeners.push_back({.fd = socket, .events = POLLIN});
  while (!stop.stop_requested()) {
    if (poll(listeners.data(), listeners.size(), kPollMilliseconds) <= 0) continue;
    for (const pollfd& listener : listeners) {
      if (listener.revents == 0) continue;
      const int socket = accept4(listener.fd, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC);
      if (socket >= 0) {
        take(socket, PeerUser(socket) == geteuid());
      } else {
        absl::SleepFor(absl::Milliseconds(kPollMilliseconds));  // Descriptors may have run out.
      }
    }
  }
  for (const int socket : sockets) close(socket);
}

}  // namespace

LoopbackListener::LoopbackListener(std::vector<int> sockets, Take take)
    : thread_(Accept, std::move(sockets), std::move(take)) {}

}  // namespace hone
