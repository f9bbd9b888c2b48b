#include "server/web/http_server.h"

#include <httplib.h>
#include <unistd.h>

#include "base/log.h"
#include "base/rpc/loopback.h"
#include "server/access.h"
#include "server/web/metrics.h"
#include "server/web/status_page.h"

namespace hone {
namespace {

using httplib::Request;
using httplib::Response;

// A browser opens several connections in advance, and the health check must not wait for them.
constexpr size_t kThreads = 32;
constexpr char kRefreshSeconds[] = "5";

void Refuse(const absl::Status& status, Response& response) {
  switch (status.code()) {
    case absl::StatusCode::kInvalidArgument:
    case absl::StatusCode::kFailedPrecondition:
      response.status = 400;
      break;
    case absl::StatusCode::kUnauthenticated:
      response.status = 401;
      response.set_header("WWW-Authenticate", "Basic realm=\"Hone\"");
      break;
    case absl::StatusCode::kPermissionDenied:
      response.status = 403;
      break;
    case absl::StatusCode::kNotFound:
      response.status = 404;
      break;
    default:
      response.status = 500;
  }
  response.set_content(MessageOf(status) + "\n", "text/plain; charset=utf-8");
}

absl::Status Admit(const AccessOptions& access, const Request& request) {
  if (request.path == "/healthz") return absl::OkStatus();
  const bool is_owner =
      access.IsOwnerOnly() && PeerUser({request.local_addr, request.local_port},
                                       {request.remote_addr, request.remote_port}) == geteuid();
  return AuthorizeBrowser(access, request.get_header_value("Host"),
                          {request.get_header_value("Authorization"), is_owner});
}

void Show(const absl::StatusOr<StatusPage>& page, Response& response) {
  if (!page.ok()) return Refuse(page.status(), response);
  if (page->is_live) response.set_header("Refresh", kRefreshSeconds);
  response.set_content(page->html, "text/html; charset=utf-8");
}

void AddRoutes(httplib::Server& server, Fleet& fleet) {
  server.set_default_headers({{"Cache-Control", "no-store"},
                              {"X-Content-Type-Options", "nosniff"},
                              {"X-Frame-Options", "DENY"}});
  server.set_pre_routing_handler([&](const Request& request, Response& response) {
    const absl::Status status = Admit(fleet.options().access, request);
    if (status.ok()) return httplib::Server::HandlerResponse::Unhandled;
    Refuse(status, response);
    return httplib::Server::HandlerResponse::Handled;
  });
  server.Get("/healthz", [](const Request& /*request*/, Response& response) {
    response.set_content("ok\n", "text/plain");
  });
  server.Get("/metrics", [&](const Request& /*request*/, Response& response) {
    response.set_content(MetricsOf(fleet), "text/plain; version=0.0.4");
  });
  server.Get("/", [&](const Request& request, Response& response) {
    Show(OverviewPage(fleet, request.get_param_value("before")), response);
  });
  server.Get("/job", [&](const Request& request, Response& response) {
    Show(JobPage(fleet, request.get_param_value("id"), request.get_param_value("class")), response);
  });
}

}  // namespace

absl::StatusOr<std::unique_ptr<HttpServer>> HttpServer::Start(Fleet& fleet) {
  const AccessOptions& access = fleet.options().access;
  std::unique_ptr<httplib::Server> server =
      access.tls_key.empty() ? std::make_unique<httplib::Server>()
                             : std::make_unique<httplib::SSLServer>(access.tls_certificate.c_str(),
                                                                    access.tls_key.c_str());
  server->set_payload_max_length(0);
  // The library's default, SO_REUSEPORT, would share a port that is in use. FD_CLOEXEC keeps child
  // processes from holding the socket open.
  server->set_socket_options([](int socket) {
    const int on = 1;
    setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    fcntl(socket, F_SETFD, FD_CLOEXEC);
  });
  server->new_task_queue = [] { return new httplib::ThreadPool(kThreads); };
  server->set_keep_alive_max_count(1);  // An idle connection would hold a thread.
  AddRoutes(*server, fleet);

  Address address = *fleet.options().http;
  if (address.port == 0) {
    address.port = server->bind_to_any_port(address.host);
  } else if (!server->bind_to_port(address.host, address.port)) {
    address.port = -1;
  }
  if (address.port <= 0) {
    return absl::UnavailableError("cannot serve HTTP on " + fleet.options().http->ToString() +
                                  "\ncheck that the port is free, and any TLS files");
  }
  return std::unique_ptr<HttpServer>(new HttpServer(std::move(server), address));
}

HttpServer::HttpServer(std::unique_ptr<httplib::Server> server, Address address)
    : server_(std::move(server)),
      address_(std::move(address)),
      thread_([this] { server_->listen_after_bind(); }) {
  // stop() does nothing until the server is running, so wait for that.
  while (!server_->is_running()) std::this_thread::yield();
}

HttpServer::~HttpServer() { server_->stop(); }

}  // namespace hone
