#pragma once

#include "absl/status/statusor.h"
#include "hone/v1/cache.pb.h"
#include "store/cache.h"

namespace hone {

absl::StatusOr<v1::CacheStats> StatsOf(Cache& cache);

// Removes trials, and gives their space back to the file system.
absl::StatusOr<v1::PruneResult> Prune(Cache& cache, const v1::PruneRule& rule);

}  // namespace hone
