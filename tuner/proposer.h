#pragma once

#include <random>
#include <vector>

#include "costmodel/cost_model.h"
#include "tuner/task.h"

namespace hone {

struct ProposalOptions {
  size_t count = 8;
  double seconds = 0.02;         // for breeding and ranking; one generation is made in any case
  int generations = 12;          // at most
  std::vector<Candidate> first;  // taken before all others, in this order
  std::vector<Candidate> warm;   // starts from similar subgraphs, the nearest first
};

struct Proposal {
  // Distinct schedules that were never tried, the likeliest first. Fewer than asked for only if it
  // finds no more.
  std::vector<Candidate> batch;
  std::vector<Candidate> spare_candidates;  // for the next proposal to start from
};

// Evolves schedules, and takes those that the cost model ranks best.
Proposal Propose(const Task& task, const CostModel& model, ProposalOptions options,
                 std::mt19937_64& random);

}  // namespace hone
