#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/cpu/schedule/nest.h"

namespace hone {

// How well the machine model predicts the schedules of one subgraph.
struct Fit {
  std::string label;
  double rank_correlation = 0;  // Spearman's
  double median_ratio = 0;      // of predicted to measured cycles
  double squared_error = 0;     // the mean, of that ratio's logarithm
};

// A table of one thread's timings: a line with the target and its three cache sizes, and then for
// each subgraph its text, the line "timings", and lines of cycles and a schedule.
struct RecordedTimings {
  struct Timing {
    Nest nest;
    StageSchedules schedules;
    double cycles;
  };

  static absl::StatusOr<RecordedTimings> Read(const std::filesystem::path& path);
  // Of each subgraph that has timings, with the costs in `target`.
  std::vector<Fit> Fits() const;

  Target target;
  std::vector<std::pair<Subgraph, std::vector<Timing>>> subgraphs;
};

}  // namespace hone
