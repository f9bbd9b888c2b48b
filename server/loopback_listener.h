#pragma once

#include <functional>
#include <thread>
#include <vector>

namespace hone {

// Accepts connections on a thread of its own until it is destroyed, and then closes the listening
// sockets. `take` gets each connection, with whether this process's user holds its other end.
class LoopbackListener {
 public:
  using Take = std::function<void(int socket, bool is_owner)>;

  LoopbackListener(std::vector<int> sockets, Take take);

 private:
  std::jthread thread_;
};

}  // namespace hone
