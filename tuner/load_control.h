// For a server, whose few cores run the searches of many jobs and feed many devices.
#pragma once

#include <random>
#include <vector>

#include "tuner/task.h"

namespace hone {

struct ServerLoad {
  double cpu_share = 1;       // scales a search's allowance for training and ranking
  bool devices_idle = false;  // once that is spent, unranked candidates are better than none
};

// Up to `count` untried neighbours of the fastest schedules, without features or scores.
std::vector<Candidate> UnrankedCandidates(const Task& task, size_t count, std::mt19937_64& random);

}  // namespace hone
