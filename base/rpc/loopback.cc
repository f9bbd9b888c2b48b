#include "base/rpc/loopback.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <fstream>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/time/clock.h"

namespace hone {
namespace {

constexpr absl::Duration kConnectLimit = absl::Seconds(10);
constexpr int kOn = 1;

std::vector<std::string> NumericHosts(const Address& address) {
  if (address.host == "localhost") return {"127.0.0.1", "::1"};
  return {address.host};
}

// A new socket on which `start`, such as connect, has succeeded, or else -1 and errno.
template <typename Start>
int OpenSocket(const std::string& host, int port, int flags, const Start& start) {
  const addrinfo hints{.ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  errno = EINVAL;
  if (getaddrinfo(host.c_str(), absl::StrCat(port).c_str(), &hints, &found) != 0) return -1;
  const absl::Cleanup release = [&] { freeaddrinfo(found); };
  const int file = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | flags, 0);
  if (file < 0) return -1;
  setsockopt(file, IPPROTO_TCP, TCP_NODELAY, &kOn, sizeof kOn);  // Accepted sockets inherit it.
  if (start(file, *found)) return file;
  close(file);
  return -1;
}

// `get_name` is getsockname or getpeername. Empty once the connection is reset.
Address AddressOf(int socket, int (*get_name)(int, sockaddr*, socklen_t*)) {
  sockaddr_storage storage{};
  auto* name = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof storage;
  char host[NI_MAXHOST];
  char port[NI_MAXSERV];
  if (get_name(socket, name, &size) != 0 ||
      getnameinfo(name, size, host, sizeof host, port, sizeof port,
                  NI_NUMERICHOST | NI_NUMERICSERV) != 0) {
    return {};
  }
  return {host, std::atoi(port)};
}

// As /proc/net/tcp or tcp6 prints it. An IPv6 socket can reach IPv4 through a mapped address.
std::string TableText(const Address& address, int family) {
  const bool mapped = family == AF_INET6 && address.host.find(':') == std::string::npos;
  uint32_t words[4];
  if (inet_pton(family, ((mapped ? "::ffff:" : "") + address.host).c_str(), words) != 1) return "?";
  std::string text;
  for (int i = 0; i < (family == AF_INET ? 1 : 4); ++i) {
    absl::StrAppendFormat(&text, "%08X", words[i]);
  }
  return absl::StrFormat("%s:%04X", text, address.port);
}

std::optional<uid_t> FindInTable(int family, const Address& local, const Address& peer) {
  const std::string ends = ": " + TableText(peer, family) + " " + TableText(local, family) + " ";
  std::ifstream table(family == AF_INET ? "/proc/net/tcp" : "/proc/net/tcp6");
  for (std::string line; std::getline(table, line);) {
    const size_t start = line.find(ends);
    uid_t user = 0;
    unsigned long inode = 0;
    // A socket that is closed or not yet accepted has no inode, and may show as root's.
    if (start != std::string::npos &&
        std::sscanf(&line[start + ends.size()], "%*s %*s %*s %*s %u %*s %lu", &user, &inode) == 2 &&
        inode != 0) {
      return user;
    }
  }
  return std::nullopt;
}

absl::Status CheckServerUser(int socket) {
  const absl::Time deadline = absl::Now() + kConnectLimit;
  std::optional<uid_t> user;
  // The peer has no owner until the server accepts the connection, so wait for that or a hang-up.
  for (pollfd hang_up{.fd = socket, .events = POLLRDHUP}; !(user = PeerUser(socket));) {
    if (poll(&hang_up, 1, 5) > 0 || absl::Now() > deadline) {
      return absl::UnavailableError(
          "no process of this machine took the connection\n"
          "check that the server runs; if the port is forwarded to a container, give --insecure");
    }
  }
  if (*user == geteuid() || *user == 0) return absl::OkStatus();
  return absl::PermissionDeniedError(
      absl::StrCat("this port belongs to another user (uid ", *user, "), so nothing was sent\n",
                   "start your own server on another port, or give that server's token"));
}

}  // namespace

std::optional<uid_t> PeerUser(const Address& local, const Address& peer) {
  // The tables are read a page at a time, and can skip a row when another socket closes.
  for (const int family : {AF_INET, AF_INET6, AF_INET, AF_INET6}) {
    if (const std::optional<uid_t> user = FindInTable(family, local, peer)) return user;
  }
  return std::nullopt;
}

std::optional<uid_t> PeerUser(int socket) {
  const std::optional<uid_t> user =
      PeerUser(AddressOf(socket, getsockname), AddressOf(socket, getpeername));
  // After a reset, the row may be that of a new connection between the same ports.
  return AddressOf(socket, getpeername).host.empty() ? std::nullopt : user;
}

absl::StatusOr<int> ConnectToTrustedServer(const Address& address) {
  const auto start = [](int file, const addrinfo& server) {
    const timeval limit = absl::ToTimeval(kConnectLimit);
    setsockopt(file, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit);
    return connect(file, server.ai_addr, server.ai_addrlen) == 0;
  };
  int error = 0;
  for (const std::string& host : NumericHosts(address)) {
    const int file = OpenSocket(host, address.port, 0, start);
    if (file < 0) {
      if (error == 0) error = errno;
      continue;
    }
    const absl::Status status = CheckServerUser(file);
    if (status.ok()) return file;
    close(file);
    return status;
  }
  return absl::UnavailableError(
      absl::StrCat("cannot reach the server: ", std::strerror(error), "\ncheck that it runs"));
}

absl::StatusOr<std::vector<int>> ListenOnLoopback(Address& address) {
  const auto start = [](int file, const addrinfo& local) {
    setsockopt(file, SOL_SOCKET, SO_REUSEADDR, &kOn, sizeof kOn);
    return bind(file, local.ai_addr, local.ai_addrlen) == 0 && listen(file, SOMAXCONN) == 0;
  };
  std::vector<int> files;
  for (const std::string& host : NumericHosts(address)) {
    const int file = OpenSocket(host, address.port, SOCK_NONBLOCK, start);
    if (file >= 0) {
      files.push_back(file);
      address.port = AddressOf(file, getsockname).port;
    } else if (files.empty() || errno == EADDRINUSE) {  // A machine need not have IPv6.
      const std::string cause = std::strerror(errno);
      for (const int other : files) close(other);
      return absl::UnavailableError(absl::StrCat("cannot listen on ", address.ToString(), ": ",
                                                 cause, "\ncheck that the port is free"));
    }
  }
  return files;
}

}  // namespace hone
