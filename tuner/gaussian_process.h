#pragma once

#include <array>
#include <optional>
#include <span>
#include <vector>

#include "costmodel/cost_model.h"
#include "tuner/task.h"

namespace hone {

// What a subgraph's untried schedules are likely to take, and how sure that is. The cost model errs
// alike on schedules that are alike, so its errors are a Gaussian process: each timing corrects the
// schedules that resemble it, and leaves less to learn from them.
class GaussianProcess {
 public:
  // The candidates have the model's scores. They and the task must outlive the process.
  GaussianProcess(const Task& task, const CostModel& model, std::span<const Candidate> candidates);

  struct Pick {
    size_t index;  // among the candidates
    double gain;   // the share of the best time that timing it is expected to take off
  };
  // The untaken candidate with the most to gain.
  std::optional<Pick> Best() const;
  // Goes on as if this one had been timed, and had come out as expected.
  void Take(size_t index);

 private:
  struct Stage {
    int position;
    double weight;
    std::array<size_t, 6> choices;  // hashed
  };
  struct Point {
    int method;        // the algorithm
    size_t structure;  // that, and the placement of the stages
    std::vector<Stage> stages;
    double mean;  // of the logarithm of its time
    double variance;
    bool taken = false;
  };

  void Add(const Candidate& candidate, double score);
  static double Covariance(const Point& a, const Point& b);
  void Observe(size_t point, double log_seconds);

  std::vector<Point> points_;  // the candidates, and then some that were timed
  // By observation, how far it moved each point for each deviation of its own.
  std::vector<std::vector<double>> loadings_;
};

// The share of an untimed task's time that each of its first few trials is expected to take off.
// Nothing without runners-up, of which the first must be the default.
std::optional<double> ProspectOf(const Task& task, const CostModel& model);

}  // namespace hone
