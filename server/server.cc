#include "server/server.h"

#include <malloc.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <grpc/grpc_security.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/impl/service_type.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include <csignal>
#include <future>
#include <thread>

#include "absl/time/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/rpc/channel.h"
#include "base/rpc/loopback.h"
#include "base/status_macros.h"
#include "compiler/usable_cores.h"
#include "grpc/health/v1/health.pb.h"
#include "server/access.h"
#include "server/services.h"
#include "server/web/http_server.h"

namespace hone {
namespace {

constexpr absl::Duration kTickPeriod = absl::Milliseconds(100);
constexpr absl::Duration kTrimPeriod = absl::Seconds(5);
constexpr absl::Duration kTidyPeriod = absl::Minutes(10);
constexpr absl::Duration kShutdownGrace = absl::Milliseconds(200);
constexpr int kPollMilliseconds = 50;
// Each waiting worker and each watching client holds a thread.
constexpr int kMaxThreads = 8192;
constexpr int kMaxIdleThreads = 16;

// By default glibc makes eight arenas a core, and each keeps room for the most that it ever held.
// Lasting objects then spread over that room, and resident memory creeps up for many minutes.
void KeepHeapCompact() {
  mallopt(M_ARENA_MAX, UsableCores());
  // Pin glibc's default. Otherwise it rises as large blocks are freed, and they stay in the heap.
  mallopt(M_MMAP_THRESHOLD, 128 << 10);
}

std::string_view View(const grpc_slice& slice) {
  return {reinterpret_cast<const char*>(GRPC_SLICE_START_PTR(slice)), GRPC_SLICE_LENGTH(slice)};
}

template <bool kIsOwner>
void CheckCall(void* access, grpc_auth_context* /*context*/, const grpc_metadata* metadata,
               size_t count, grpc_process_auth_metadata_done_cb done, void* call) {
  std::string_view path;
  std::string_view authorization;
  for (const grpc_metadata& entry : std::span(metadata, count)) {
    if (View(entry.key) == ":path") path = View(entry.value);
    if (View(entry.key) == "authorization") authorization = View(entry.value);
  }
  const absl::Status status =
      Authorize(*static_cast<AccessOptions*>(access), path, {std::string(authorization), kIsOwner});
  done(call, nullptr, 0, nullptr, 0, static_cast<grpc_status_code>(status.code()),
       status.ok() ? nullptr : std::string(status.message()).c_str());
}

// Checks every call before any service sees it, reflection included. gRPC's own C++ classes
// can do that only with TLS.
class GuardedCredentials : public grpc::ServerCredentials {
 public:
  GuardedCredentials(const AccessOptions& access, const std::string& key, const std::string& chain,
                     bool is_owner) {
    grpc_ssl_pem_key_cert_pair pair{key.c_str(), chain.c_str()};
    core_ = access.tls_key.empty()
                ? grpc_insecure_server_credentials_create()
                : grpc_ssl_server_credentials_create(nullptr, &pair, 1, 0, nullptr);
    grpc_server_credentials_set_auth_metadata_processor(
        core_, {is_owner ? CheckCall<true> : CheckCall<false>, nullptr,
                const_cast<AccessOptions*>(&access)});
  }
  GuardedCredentials(const GuardedCredentials&) = delete;
  GuardedCredentials& operator=(const GuardedCredentials&) = delete;
  ~GuardedCredentials() override { grpc_server_credentials_release(core_); }

  void SetAuthMetadataProcessor(
      const std::shared_ptr<grpc::AuthMetadataProcessor>& /*processor*/) override {
    HONE_CHECK(false);
  }

 private:
  int AddPortToServer(const std::string& address, grpc_server* server) override {
    return grpc_server_add_http2_port(server, address.c_str(), core_);
  }

  grpc_server_credentials* core_;
};

absl::StatusOr<std::string> ReadIfNamed(const std::string& path) {
  if (path.empty()) return "";
  HONE_ASSIGN_OR_RETURN(const Bytes contents, ReadFile(path));
  return std::string(contents.view());
}

// Accepts connections until it is stopped, and then closes the listening sockets. `take` gets each
// connection, with whether this process's user holds its other end.
void Accept(const std::stop_token& stop, const std::vector<int>& sockets,
            const std::function<void(int socket, bool is_owner)>& take) {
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

struct RpcServer {
  std::unique_ptr<grpc::Server> server;
  std::jthread listener;  // if only the owner is admitted
};

// Sets the address's port.
absl::StatusOr<RpcServer> Listen(Address& address, const AccessOptions& access,
                                 std::initializer_list<grpc::Service*> services) {
  HONE_ASSIGN_OR_RETURN(const std::string key, ReadIfNamed(access.tls_key));
  HONE_ASSIGN_OR_RETURN(const std::string chain, ReadIfNamed(access.tls_certificate));
  grpc::EnableDefaultHealthCheckService(true);
  grpc::health::v1::HealthCheckRequest::descriptor();  // so that reflection can describe it
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();

  grpc::ServerBuilder builder;
  const std::string wanted = address.ToString();
  const auto credentials = [&](bool is_owner) {
    return std::make_shared<GuardedCredentials>(access, key, chain, is_owner);
  };
  // gRPC does not tell the access check which socket a call came from. So connections are accepted
  // here, and handed to gRPC with credentials that say whether the peer is the owner.
  std::vector<std::shared_ptr<grpc::experimental::ExternalConnectionAcceptor>> acceptors;
  if (access.IsOwnerOnly()) {
    for (const bool is_owner : {false, true}) {
      acceptors.push_back(builder.experimental().AddExternalConnectionAcceptor(
          grpc::ServerBuilder::experimental_type::ExternalConnectionType::FROM_FD,
          credentials(is_owner)));
    }
  } else {
    builder.AddListeningPort(wanted, credentials(false), &address.port);
  }
  // Otherwise a second server could bind this port and take half the calls.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 60000);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 10000);
  builder.SetMaxReceiveMessageSize(kMaxMessageBytes);
  builder.SetResourceQuota(grpc::ResourceQuota().SetMaxThreads(kMaxThreads));
  builder.SetSyncServerOption(grpc::ServerBuilder::MAX_POLLERS, kMaxIdleThreads);
  for (grpc::Service* service : services) builder.RegisterService(service);
  RpcServer rpc{builder.BuildAndStart()};
  if (!rpc.server) {
    return absl::UnavailableError(
        "cannot listen on " + wanted + "\ncheck that the port is free" +
        (key.empty() ? "" : ", and that the TLS key fits the certificate"));
  }
  if (acceptors.empty()) return rpc;
  HONE_ASSIGN_OR_RETURN(std::vector<int> sockets, ListenOnLoopback(address));
  rpc.listener = std::jthread(Accept, std::move(sockets), [acceptors](int socket, bool is_owner) {
    grpc::experimental::ExternalConnectionAcceptor::NewConnectionParameters connection{.fd =
                                                                                           socket};
    acceptors[is_owner ? 1 : 0]->HandleNewConnection(&connection);
  });
  return rpc;
}

}  // namespace

absl::Status RunServer(const ServerOptions& options, const std::function<bool()>& stop) {
  HONE_RETURN_IF_ERROR(CheckAccessOptions(options));
  KeepHeapCompact();
  umask(077);
  std::signal(SIGPIPE, SIG_IGN);  // A closed socket is then an error, and not fatal.
  SetUpRpc(/*keep_logs=*/true);
  HONE_ASSIGN_OR_RETURN(const std::unique_ptr<Fleet> fleet, Fleet::Open(options));
  std::unique_ptr<HttpServer> http;
  if (options.http) {
    HONE_ASSIGN_OR_RETURN(http, HttpServer::Start(*fleet));
  }
  const std::unique_ptr<grpc::Service> fleet_service = NewFleetService(*fleet);
  const std::unique_ptr<grpc::Service> leases_service = NewLeasesService(fleet->devices());
  Address address = options.listen;
  HONE_ASSIGN_OR_RETURN(
      RpcServer rpc, Listen(address, options.access, {fleet_service.get(), leases_service.get()}));
  for (const char* name : {"hone.v1.Fleet", "hone.v1.Leases"}) {
    rpc.server->GetHealthCheckService()->SetServingStatus(name, true);
  }
  LogInfo("listening", {{"address", address.ToString()},
                        {"http", http ? http->address().ToString() : ""},
                        {"cache", options.cache.string()}});

  std::future<void> tidying;
  absl::Time next_trim = SteadyNow();
  for (absl::Time next_tidy = SteadyNow(); !stop(); absl::SleepFor(kTickPeriod)) {
    if (SteadyNow() >= next_trim) {
      malloc_trim(0);  // Returns what finished jobs held.
      next_trim = SteadyNow() + kTrimPeriod;
    }
    fleet->Tick();
    if (SteadyNow() < next_tidy) continue;
    tidying = std::async(std::launch::async, [&] { fleet->Tidy(); });
    next_tidy = SteadyNow() + kTidyPeriod;
  }

  LogInfo("stopping");
  rpc.server->GetHealthCheckService()->Shutdown();
  fleet->StopJobs();
  rpc.listener = {};  // stops and joins it
  rpc.server->Shutdown(absl::ToChronoTime(absl::Now() + kShutdownGrace));
  return absl::OkStatus();
}

}  // namespace hone
