#pragma once

#include <sys/types.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/descriptor.h"

namespace hone {

// Where a child finds its end of the connection.
inline constexpr int kParentSocket = 3;

// Whole messages over a stream socket. Both fail once the other side has gone.
bool SendMessage(int socket, std::string_view message);
std::optional<std::string> ReceiveMessage(int socket);

// A program that runs beside this one, and is killed when the object is destroyed. It has a process
// group of its own, so a terminal's Ctrl-C does not reach it, and no standard streams.
class ChildProcess {
 public:
  static absl::StatusOr<std::unique_ptr<ChildProcess>> Start(std::vector<std::string> command);
  ~ChildProcess() { Kill(); }

  int socket() const { return socket_.get(); }
  // Whether a message, or the end of the connection, came in time.
  bool WaitForMessage(absl::Duration patience) const;
  int64_t ResidentBytes() const;
  // Ends it if it still runs, and gives its status as waitpid does.
  int Kill();

 private:
  ChildProcess(pid_t pid, int socket) : pid_(pid), socket_(socket) {}

  pid_t pid_;
  Descriptor socket_;
  std::optional<int> status_;
};

}  // namespace hone
