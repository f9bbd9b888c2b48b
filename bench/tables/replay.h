#pragma once

#include <map>
#include <string>
#include <vector>

#include "bench/tables/tables.h"
#include "tuner/task.h"
#include "tuner/tune.h"

namespace hone {

using Timings = std::map<std::string, double>;  // by schedule

// Runs the product's search, with a table in place of a device.
class Replay {
 public:
  struct Point {
    double search_seconds;
    double model_seconds;
  };

  static absl::StatusOr<Replay> Create(const TableFlags& flags, bool keep_default);

  // Searches some of the tasks from the start, without early stopping. Leaves the trials in their
  // states, and the cache as it was. Gives a point for the start and for each batch. The first
  // task begins with the `known` schedules timed.
  absl::StatusOr<std::vector<Point>> Run(Tasks& some, Cache& cache, const CostModel& foundation,
                                         TuneOptions options,
                                         const std::vector<std::string>& known = {});

  const v1::Device& device() const { return device_; }
  Tasks& tasks() { return tasks_; }
  const Timings& timings(const Task& task) const { return tables_.at(task.key.subgraph).timings; }
  double TrialSeconds(const Task& task) const {
    return tables_.at(task.key.subgraph).trial_seconds;
  }

 private:
  struct SubgraphTable {
    Timings timings;
    double default_seconds = 0;
    double trial_seconds = 0;  // what a trial took when the table was recorded, on average
  };

  absl::Status AddTable(Task& task, Cache& table, bool keep_default);
  v1::MeasureResult Look(const v1::MeasureRequest& request) const;
  double Latency(const Tasks& some) const;

  v1::Device device_;
  Tasks tasks_;
  std::map<std::string, SubgraphTable> tables_;  // by subgraph
};

}  // namespace hone
