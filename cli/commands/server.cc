#include <memory>

#include "base/status_macros.h"
#include "cli/commands/commands.h"
#include "cli/flags/flags.h"
#include "cli/interrupt.h"
#include "server/server.h"
#include "store/cache.h"

namespace hone {
namespace {

struct Flags {
  std::string listen = "127.0.0.1:7070";
  std::string http;
  std::string cache;
  std::string client_token_file;
  std::string worker_token_file;
  AccessOptions access;
  std::optional<int64_t> max_upload;
  std::optional<int64_t> max_stored;
  std::optional<int64_t> max_import_memory;
  std::optional<int64_t> max_jobs;
  std::optional<absl::Duration> keep_jobs;
  std::optional<absl::Duration> worker_timeout;
};

absl::Status Serve(const Flags& flags) {
  ServerOptions options{.cache = flags.cache, .access = flags.access};
  HONE_ASSIGN_OR_RETURN(options.listen, Address::Parse(flags.listen));
  if (!flags.http.empty()) {
    HONE_ASSIGN_OR_RETURN(options.http, Address::Parse(flags.http));
  }
  if (flags.cache.empty()) {
    HONE_ASSIGN_OR_RETURN(options.cache, DefaultCachePath());
  }
  HONE_ASSIGN_OR_RETURN(options.access.client_tokens,
                        ReadTokens(flags.client_token_file, "HONE_CLIENT_TOKEN"));
  HONE_ASSIGN_OR_RETURN(options.access.worker_tokens,
                        ReadTokens(flags.worker_token_file, "HONE_WORKER_TOKEN"));
  options.max_upload_bytes = flags.max_upload.value_or(options.max_upload_bytes);
  options.max_stored_bytes = flags.max_stored.value_or(options.max_stored_bytes);
  options.max_import_bytes = flags.max_import_memory.value_or(options.max_import_bytes);
  options.max_jobs = flags.max_jobs.value_or(options.max_jobs);
  options.keep_jobs = flags.keep_jobs.value_or(options.keep_jobs);
  options.worker_timeout = flags.worker_timeout.value_or(options.worker_timeout);
  if (options.worker_timeout < absl::Milliseconds(500)) {
    return absl::InvalidArgumentError("--worker-timeout must be at least 0.5s");
  }
  CatchFirstInterrupt();
  return RunServer(options, Interrupted);
}

}  // namespace

Command ServerCommand() {
  const auto flags = std::make_shared<Flags>();
  return {
      .name = "server",
      .summary = "Tune models for a fleet of workers",
      .examples = {"hone server --listen 127.0.0.1:7070",
                   "hone server --listen 0.0.0.0:7070 --tls-cert cert.pem --tls-key key.pem "
                   "--client-token-file clients --worker-token-file workers"},
      .arguments =
          {Text("--listen", "HOST:PORT", "Where to serve gRPC (default: 127.0.0.1:7070)",
                flags->listen),
           Text("--http", "HOST:PORT",
                "Where to serve the status page, and /metrics for Prometheus", flags->http),
           CacheFlag(flags->cache),
           Text("--tls-cert", "FILE", "The server's certificate chain, in PEM form",
                flags->access.tls_certificate),
           Text("--tls-key", "FILE", "Its private key", flags->access.tls_key),
           Text("--client-token-file", "FILE",
                "Clients' tokens, one a line (default: $HONE_CLIENT_TOKEN)",
                flags->client_token_file),
           Text("--worker-token-file", "FILE", "Workers' tokens (default: $HONE_WORKER_TOKEN)",
                flags->worker_token_file),
           Switch("--insecure", "Serve other users and machines without TLS or without tokens",
                  flags->access.insecure),
           ByteCount("--max-upload", "Limit on one uploaded file (default: 8G)", flags->max_upload),
           ByteCount("--max-stored", "Limit on all models and libraries (default: 100G)",
                     flags->max_stored),
           ByteCount("--max-import-memory",
                     "Limit for compiling a model or importing a log (default: 16G)",
                     flags->max_import_memory),
           Integer("--max-jobs", "Limit on unfinished jobs (default: 100)", 1, 10000,
                   flags->max_jobs),
           Duration("--keep-jobs", "How long finished jobs and their files stay (default: 30d)",
                    flags->keep_jobs),
           Duration("--worker-timeout", "Silence after which a worker is given up (default: 15s)",
                    flags->worker_timeout)},
      .run = [flags] { return Serve(*flags); },
  };
}

}  // namespace hone
