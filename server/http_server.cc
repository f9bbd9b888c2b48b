#include "server/http_server.h"

#include <httplib.h>
#include <unistd.h>

#include <fstream>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "server/access.h"
#include "server/job_state.h"

namespace hone {
namespace {

// Prometheus's text format. No label's value needs escaping.
class Metrics {
 public:
  void Add(const std::string& name, const char* help, const std::string& labels, double value) {
    std::string& text = families_[name];
    if (text.empty()) {
      text = absl::StrCat("# HELP ", name, " ", help, "\n# TYPE ", name,
                          name.ends_with("_total") ? " counter\n" : " gauge\n");
    }
    absl::StrAppendFormat(&text, "%s%s %.15g\n", name, labels.empty() ? "" : "{" + labels + "}",
                          value);
  }

  std::string Text() const {
    std::string all;
    for (const auto& [name, text] : families_) all += text;
    return all;
  }

 private:
  std::map<std::string, std::string> families_;
};

void AddClass(LeaseQueue& queue, Metrics& metrics) {
  const v1::ListDevicesResponse::Class description = queue.Describe();
  const std::string label = absl::StrCat("class=\"", description.device_class().name(), "\"");
  for (int state = 1; state <= v1::WorkerStatus::State_MAX; ++state) {
    metrics.Add(
        "hone_workers", "Connected workers.",
        absl::StrCat(label, ",state=\"", StateWord(v1::WorkerStatus::State_Name(state)), "\""),
        std::ranges::count(description.workers(), state, &v1::WorkerStatus::state));
  }
  const LeaseQueue::Counters counters = queue.counters();
  metrics.Add("hone_queued_requests", "Requests that wait for a worker.", label,
              description.queued_requests());
  metrics.Add("hone_leases_total", "Leases given out.", label, counters.leases);
  metrics.Add("hone_lease_retries_total", "Requests that went back into the queue.", label,
              counters.retries);
  metrics.Add("hone_trials_total", "Trials received.", label, counters.trials);
  metrics.Add("hone_busy_seconds_total", "Time for which workers held leases.", label,
              counters.busy_seconds);
}

std::string MetricsOf(Fleet& fleet) {
  Metrics metrics;
  for (LeaseQueue* queue : fleet.devices().Queues()) AddClass(*queue, metrics);
  const std::vector<v1::Job> jobs = fleet.jobs().Unfinished();
  for (int state = 1; state < v1::Job::STATE_SUCCEEDED; ++state) {
    metrics.Add("hone_jobs", "Unfinished jobs.",
                absl::StrCat("state=\"", StateWord(v1::Job::State_Name(state)), "\""),
                std::ranges::count(jobs, state, &v1::Job::state));
  }
  metrics.Add("hone_stored_bytes", "Models and libraries on disk.", "", fleet.files().bytes());
  double mapped_pages = 0;
  double resident_pages = 0;
  std::ifstream("/proc/self/statm") >> mapped_pages >> resident_pages;
  metrics.Add("process_resident_memory_bytes", "The server's memory.", "",
              resident_pages * getpagesize());
  metrics.Add("process_cpu_seconds_total", "The server's processor time.", "",
              static_cast<double>(std::clock()) / CLOCKS_PER_SEC);
  return metrics.Text();
}

}  // namespace

absl::StatusOr<std::unique_ptr<HttpServer>> HttpServer::Start(Fleet& fleet) {
  const AccessOptions& access = fleet.options().access;
  std::unique_ptr<httplib::Server> server =
      access.tls_key.empty() ? std::make_unique<httplib::Server>()
                             : std::make_unique<httplib::SSLServer>(access.tls_certificate.c_str(),
                                                                    access.tls_key.c_str());
  server->set_payload_max_length(0);
  // The default would share a used port. The socket must not outlive the server in a child.
  server->set_socket_options([](int socket) {
    const int on = 1;
    setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    fcntl(socket, F_SETFD, FD_CLOEXEC);
  });
  server->set_pre_routing_handler([&](const httplib::Request& request,
                                      httplib::Response& response) {
    const absl::Status status = Authorize(access, "/", request.get_header_value("Authorization"));
    if (status.ok() || request.path == "/healthz")
      return httplib::Server::HandlerResponse::Unhandled;
    response.status = absl::IsUnauthenticated(status) ? 401 : 403;
    response.set_content(MessageOf(status) + "\n", "text/plain");
    return httplib::Server::HandlerResponse::Handled;
  });
  server->Get("/healthz", [](const httplib::Request& /*request*/, httplib::Response& response) {
    response.set_content("ok\n", "text/plain");
  });
  server->Get("/metrics", [&](const httplib::Request& /*request*/, httplib::Response& response) {
    response.set_content(MetricsOf(fleet), "text/plain; version=0.0.4");
  });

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
  // Until then, stop() would do nothing.
  while (!server_->is_running()) std::this_thread::yield();
}

HttpServer::~HttpServer() { server_->stop(); }

}  // namespace hone
