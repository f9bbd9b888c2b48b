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
  static absl::StatusOr<Replay> Create(const TableFlags& flags);

  // Searches one task from the start, without early stopping. Leaves the trials in its state, and
  // the cache as it was. It begins with the `known` schedules timed.
  absl::Status Run(Tasks& one, Cache& cache, const CostModel& pretrained, TuneOptions options,
                   const std::vector<std::string>& known);

  const v1::Device& device() const { return device_; }
  const Backend& backend() const { return *backend_; }
  // Their spaces hold only the tables' schedules.
  Tasks& tasks() { return tasks_; }
  const Timings& timings(const Task& task) const { return tables_.at(task.key.subgraph); }

 private:
  v1::MeasureResult Look(const v1::MeasureRequest& request) const;

  v1::Device device_;
  std::unique_ptr<Backend> backend_;
  Tasks tasks_;
  std::map<std::string, Timings> tables_;  // by subgraph
};

}  // namespace hone
