#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "hone/v1/cache.pb.h"
#include "server/client/client.h"
#include "store/cache.h"
#include "store/tuning_log.h"

namespace hone {

// What `hone cache` needs of a cache, wherever that is.
class CacheAccess {
 public:
  virtual ~CacheAccess() = default;
  virtual absl::StatusOr<v1::CacheStats> Stats() = 0;
  virtual absl::Status Export(bool best_only, const RecordSink& sink) = 0;
  virtual absl::StatusOr<ImportCounts> Import(LogReader& log) = 0;
  virtual absl::StatusOr<v1::PruneResult> Prune(const v1::PruneRule& rule) = 0;
};

std::unique_ptr<CacheAccess> AccessTo(Cache cache);
std::unique_ptr<CacheAccess> AccessTo(FleetClient server);

}  // namespace hone
