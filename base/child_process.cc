#include "base/child_process.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <fstream>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"

namespace hone {
namespace {

template <typename Transfer>
bool TransferAll(size_t size, const Transfer& transfer) {
  for (size_t done = 0; done < size;) {
    const ssize_t count = transfer(done);
    if (count == 0 || (count < 0 && errno != EINTR)) return false;
    if (count > 0) done += count;
  }
  return true;
}

bool SendAll(int socket, const void* data, size_t size) {
  return TransferAll(size, [&](size_t done) {
    return send(socket, static_cast<const char*>(data) + done, size - done, MSG_NOSIGNAL);
  });
}

bool ReceiveAll(int socket, void* data, size_t size) {
  return TransferAll(size, [&](size_t done) {
    return recv(socket, static_cast<char*>(data) + done, size - done, 0);
  });
}

}  // namespace

bool SendMessage(int socket, std::string_view message) {
  const auto size = static_cast<uint32_t>(message.size());
  return size == message.size() && SendAll(socket, &size, sizeof size) &&
         SendAll(socket, message.data(), size);
}

std::optional<std::string> ReceiveMessage(int socket) {
  uint32_t size = 0;
  if (!ReceiveAll(socket, &size, sizeof size)) return std::nullopt;
  std::string message(size, '\0');
  if (!ReceiveAll(socket, message.data(), size)) return std::nullopt;
  return message;
}

absl::StatusOr<std::unique_ptr<ChildProcess>> ChildProcess::Start(
    std::vector<std::string> command) {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
    return absl::ErrnoToStatus(errno, "cannot connect to a child process");
  }
  posix_spawn_file_actions_t files;
  posix_spawnattr_t attributes;
  posix_spawn_file_actions_init(&files);
  posix_spawnattr_init(&attributes);
  const absl::Cleanup cleanup = [&] {
    posix_spawn_file_actions_destroy(&files);
    posix_spawnattr_destroy(&attributes);
    close(ends[1]);
  };
  posix_spawn_file_actions_adddup2(&files, ends[1], kParentSocket);
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    posix_spawn_file_actions_addopen(&files, stream, "/dev/null", O_RDWR, 0);
  }
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes,
                           POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  pid_t pid = 0;
  const int error = posix_spawn(&pid, arguments[0], &files, &attributes, arguments.data(), environ);
  if (error != 0) {
    close(ends[0]);
    return absl::InternalError(absl::ErrnoToStatus(error, "cannot start " + command[0]).message());
  }
  return std::unique_ptr<ChildProcess>(new ChildProcess(pid, ends[0]));
}

bool ChildProcess::WaitForMessage(absl::Duration patience) const {
  pollfd wanted{.fd = socket(), .events = POLLIN};
  return poll(&wanted, 1, static_cast<int>(absl::ToInt64Milliseconds(patience))) > 0;
}

int64_t ChildProcess::ResidentBytes() const {
  int64_t mapped = 0;
  int64_t resident = 0;
  std::ifstream(absl::StrCat("/proc/", pid_, "/statm")) >> mapped >> resident;
  return resident * sysconf(_SC_PAGESIZE);
}

int ChildProcess::Kill() {
  if (!status_) {
    kill(pid_, SIGKILL);
    int status = 0;
    while (waitpid(pid_, &status, 0) < 0 && errno == EINTR) {
    }
    status_ = status;
  }
  return *status_;
}

}  // namespace hone
