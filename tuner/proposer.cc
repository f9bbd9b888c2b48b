#include "tuner/proposer.h"

#include <algorithm>

#include "base/stopwatch.h"

namespace hone {
namespace {

constexpr int kGenerationSize = 48;
constexpr int kSmallestGeneration = 16;
constexpr size_t kParents = 12;
constexpr size_t kMeasuredParents = 6;
constexpr size_t kSpareCandidates = 24;
// A schedule this much slower than the best may still lead to it, if its structure differs.
constexpr double kSlowestParent = 1.4;

class Proposer {
 public:
  Proposer(const Task& task, const CostModel& model, ProposalOptions options,
           std::mt19937_64& random)
      : task_(task), model_(model), options_(std::move(options)), random_(random) {}

  Proposal Run() {
    for (const Candidate& candidate : options_.first) Take(candidate);
    if (IsFull()) return {.batch = std::move(taken_)};
    if (!options_.warm.empty()) Take(options_.warm.front());

    const std::vector<std::string> measured = MeasuredParents();
    Evolve(measured);
    // The model learns of its mistakes only from what it would not have picked, so the last place
    // goes to that: always in a batch of 8, and in proportion in a smaller one.
    const bool explores = !measured.empty() && random_() % 8 < options_.count;
    for (const Candidate& candidate : pool_) {
      if (taken_.size() + (explores ? 1 : 0) < options_.count) Take(candidate);
    }
    std::erase_if(pool_, [&](const Candidate& candidate) { return !IsOpen(candidate.text); });
    std::vector spare_candidates(pool_.begin(),
                                 pool_.begin() + std::min(kSpareCandidates, pool_.size()));
    for (const Candidate& seed : task_.seeds) Take(seed);
    std::ranges::shuffle(pool_.begin(), pool_.begin() + std::ssize(pool_) / 2, random_);
    for (const Candidate& candidate : pool_) Take(candidate);
    return {std::move(taken_), std::move(spare_candidates)};
  }

 private:
  bool IsFull() const { return taken_.size() >= options_.count; }

  bool IsOpen(const std::string& text) const {
    return !task_.IsTried(text) && std::ranges::count(taken_, text, &Candidate::text) == 0;
  }

  void Take(const Candidate& candidate) {
    if (!IsFull() && IsOpen(candidate.text)) taken_.push_back(candidate);
  }

  // The fastest few, and the fastest of each other structure.
  std::vector<std::string> MeasuredParents() const {
    const std::vector<const v1::Trial*> trials = task_.state.FastestFirst();
    std::vector<std::string> parents;
    std::set<uint64_t> structures;
    for (const v1::Trial* trial : trials) {
      if (trial->seconds() > kSlowestParent * trials.front()->seconds()) break;
      const bool is_new = structures.insert(task_.StructureOf(*trial)).second;
      if (is_new || parents.size() < kMeasuredParents) parents.push_back(trial->schedule());
    }
    return parents;
  }

  bool IsNew(const std::string& text) { return IsOpen(text) && seen_.insert(text).second; }

  void AddToPool(std::vector<Candidate> candidates) {
    Score(model_, candidates);
    std::ranges::shuffle(candidates, random_);  // Ties should not always fall the same way.
    std::ranges::move(candidates, std::back_inserter(pool_));
    std::ranges::sort(pool_, {}, &Candidate::score);
  }

  // One in eight is a fresh sample, and the others are a few steps from a parent.
  std::string Breed(const std::vector<std::string>& parents) {
    if (random_() % 8 == 0) return task_.space->Sample(random_);
    std::string child = parents[random_() % parents.size()];
    do {
      child = task_.space->Neighbour(child, Space::Reach::kAnyChange, random_);
    } while (random_() % 3 == 0);
    return child;
  }

  void Evolve(const std::vector<std::string>& measured) {
    std::vector<Candidate> starts;
    for (const auto* known :
         {&task_.seeds, &std::as_const(options_.warm), &task_.spare_candidates}) {
      for (const Candidate& start : *known) {
        if (IsNew(start.text)) starts.push_back(start);
      }
    }
    AddToPool(std::move(starts));
    for (int generation = 0; generation < options_.generations; ++generation) {
      const bool enough = generation > 0 && pool_.size() >= options_.count;
      if (enough && watch_.Seconds() > options_.seconds) break;
      std::vector<std::string> parents = measured;
      for (const Candidate& candidate : taken_) parents.push_back(candidate.text);
      for (size_t i = 0; i < std::min(kParents, pool_.size()); ++i)
        parents.push_back(pool_[i].text);
      if (parents.empty()) parents.push_back(task_.seeds.front().text);
      const int size = options_.seconds < 0.005 ? kSmallestGeneration : kGenerationSize;
      std::vector<Candidate> children;
      for (int i = 0; i < size; ++i) {
        const std::string child = Breed(parents);
        if (IsNew(child)) children.push_back(task_.CandidateOf(child).value());
      }
      AddToPool(std::move(children));
    }
  }

  const Task& task_;
  const CostModel& model_;
  ProposalOptions options_;
  std::mt19937_64& random_;
  Stopwatch watch_;
  std::set<std::string> seen_;
  std::vector<Candidate> pool_;  // untried, best first
  std::vector<Candidate> taken_;
};

}  // namespace

Proposal Propose(const Task& task, const CostModel& model, ProposalOptions options,
                 std::mt19937_64& random) {
  return Proposer(task, model, std::move(options), random).Run();
}

}  // namespace hone
