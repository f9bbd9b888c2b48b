#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "hone/v1/plan.pb.h"
#include "hone/v1/tuning.pb.h"
#include "store/cache.h"
#include "tuner/claims.h"
#include "tuner/load_control.h"
#include "tuner/measurer.h"

namespace hone {

inline constexpr absl::Duration kDefaultBudget = absl::Seconds(60);

struct TuneOptions {
  // With neither limit: the default budget, and no search of a subgraph whose search has ended.
  std::optional<absl::Duration> budget;  // on the measurer's clock
  std::optional<int64_t> trials;
  absl::Duration default_budget = kDefaultBudget;  // less, for a run that takes over from another
  int64_t earlier_trials = 0;                      // of that other run
  uint64_t seed = 0;
  bool early_stopping = true;
  // How long the timing of the whole model may take beyond a tenth over the budget.
  absl::Duration grace = absl::Seconds(1);

  // Shared by the loops of one process, so that they search a common subgraph once. May be null.
  Claims* claims = nullptr;
  std::function<ServerLoad()> server_load;  // may be empty
  // Both are called on the loop's thread, several times a second, and may be empty. Once
  // `interrupted` is true the loop returns the best so far, without timing the whole model.
  std::function<bool()> interrupted;
  std::function<void(const v1::TuneProgress&)> progress;
};

// The one tuning loop. It stores each result in the cache before it asks for the next, so a second
// call goes on where a killed one stopped. Loops may run at the same time on one cache. The
// back end is that of the measurer's device class.
absl::StatusOr<v1::TuneSummary> Tune(const v1::Plan& plan, const Backend& backend,
                                     Measurer& measurer, Cache& cache, const TuneOptions& options);

}  // namespace hone
