#pragma once

#include <optional>
#include <random>
#include <vector>

#include "costmodel/cost_model.h"
#include "tuner/task.h"

namespace hone {

struct ProposalOptions {
  size_t count = 8;
  double seconds = 0.02;  // for breeding and ranking; one generation is made in any case
  int generations = 12;   // at most
  // Coordinate descent: only schedules that are one choice away from the best, while there are any.
  bool descend = false;
  bool rushed = false;  // take unranked mutations of the fastest, as long as there are new ones
  std::vector<Candidate> first;  // taken before all others, in this order
  std::vector<Candidate> warm;   // starts from the task's relatives, the nearest first
};

struct Proposal {
  // Distinct schedules that were never tried, the likeliest first. Fewer than asked for only if it
  // finds no more.
  std::vector<Candidate> batch;
  std::vector<Candidate> runners_up;
};

Proposal Propose(const Task& task, const CostModel& model, ProposalOptions options,
                 std::mt19937_64& random);

// The untried schedule with the best score after a short evolution, which is the same every time.
std::optional<Candidate> Favourite(const Task& task, const CostModel& model);

}  // namespace hone
