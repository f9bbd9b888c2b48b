#pragma once

#include <memory>
#include <optional>
#include <random>
#include <vector>

#include "absl/status/status.h"
#include "compiler/cpu/cost/estimate.h"
#include "compiler/cpu/schedule/schedule.h"
#include "compiler/cpu/target.h"
#include "compiler/ir/subgraph.h"

namespace hone {

// The schedules worth trying for a subgraph, derived from its expressions and the target. All that
// it returns are valid and fit the registers. Use each object from one thread at a time.
class ScheduleSpace {
 public:
  ScheduleSpace(Subgraph subgraph, Target target, int threads);
  ScheduleSpace(ScheduleSpace&&) noexcept;
  ScheduleSpace& operator=(ScheduleSpace&&) noexcept;
  ~ScheduleSpace();

  // The best schedule by the machine model. Deterministic.
  Schedule Default() const;
  // The same among those with no algorithm.
  Schedule DirectDefault() const;
  // The machine model's best for each algorithm and way to place the stages, best first. These
  // differ in ways that single steps do not bridge, so a search should start from them all.
  std::vector<Schedule> Seeds() const;
  Schedule Sample(std::mt19937_64& random) const;
  // A schedule that differs from this one in one choice; the schedule itself if there is none.
  // Leaving every stage in its place takes far less time, and no new memory.
  Schedule Mutate(const Schedule& schedule, std::mt19937_64& random, bool may_move = true) const;
  // The nearest schedule here to one made for another shape, target or thread count, if the
  // stages correspond.
  std::optional<Schedule> Adapt(const Schedule& foreign) const;

  // Whether any schedule, from anywhere, can be lowered for this subgraph and target.
  absl::Status Validate(const Schedule& schedule) const;
  // The schedule must be valid.
  Estimate EstimateOf(const Schedule& schedule) const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

// A schedule for code that runs once, at compile time: quick to compile, with nothing prepared.
Schedule PlainSchedule(const Subgraph& subgraph, const Target& target);

}  // namespace hone
