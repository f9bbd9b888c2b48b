#pragma once

#include <memory>
#include <thread>

#include "server/fleet.h"

namespace httplib {
class Server;
}

namespace hone {

// Serves the status page and /metrics, by the API's rules of access, and /healthz.
class HttpServer {
 public:
  // At the fleet's options().http. The fleet must outlive it.
  static absl::StatusOr<std::unique_ptr<HttpServer>> Start(Fleet& fleet);
  HttpServer(const HttpServer&) = delete;
  HttpServer& operator=(const HttpServer&) = delete;
  ~HttpServer();

  const Address& address() const { return address_; }

 private:
  HttpServer(std::unique_ptr<httplib::Server> server, Address address);

  std::unique_ptr<httplib::Server> server_;
  Address address_;
  std::jthread thread_;
};

}  // namespace hone
