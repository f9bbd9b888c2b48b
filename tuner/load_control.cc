#include "tuner/load_control.h"

#include <algorithm>

namespace hone {

std::vector<Candidate> UnrankedCandidates(const Task& task, size_t count, std::mt19937_64& random) {
  const std::vector<const v1::Trial*> ranking = task.state.FastestFirst();
  std::vector<Candidate> found;
  size_t parents = 6;
  for (size_t attempt = 0; attempt < 8 * count && found.size() < count; ++attempt) {
    parents = std::min(parents, ranking.size());
    if (parents == 0) break;
    const std::string child = task.space->Neighbour(ranking[random() % parents]->schedule(),
                                                    Space::Reach::kSameStructure, random);
    if (!task.IsTried(child) && std::ranges::count(found, child, &Candidate::text) == 0) {
      found.push_back({child});
    } else {
      parents *= 3;  // The neighbours of the fastest are running out.
    }
  }
  return found;
}

}  // namespace hone
