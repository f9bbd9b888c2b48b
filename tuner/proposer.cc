#include "tuner/proposer.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/stopwatch.h"

namespace hone {
namespace {

constexpr int kGenerations = 6;
constexpr int kGenerationSize = 96;
constexpr int kSmallestGeneration = 16;
constexpr size_t kParents = 12;
constexpr size_t kMeasuredParents = 6;
constexpr size_t kShortList = 256;
constexpr float kCrowding = 0.15F;  // added to a score for each equal in the batch
// A seed that is predicted to take longer than this, over the best seed, is left to evolution.
constexpr float kHopelessSeed = 2.5F;

// Choices that no single step changes.
std::string StructureOf(const Schedule& schedule) {
  std::string structure = {static_cast<char>(schedule.algorithm),
                           static_cast<char>(schedule.pair_period)};
  for (const StageSchedule& stage : schedule.stages)
    structure += static_cast<char>(stage.placement);
  return structure;
}

// 1 for equal schedules, halved by each choice in which they differ.
float Likeness(const Schedule& a, const Schedule& b) {
  if (StructureOf(a) != StructureOf(b)) return 0;
  int differences = 0;
  for (size_t i = 0; i < a.stages.size(); ++i) {
    const StageSchedule& x = a.stages[i];
    const StageSchedule& y = b.stages[i];
    differences += static_cast<int>(std::ranges::count(
        std::array{x.vector_axis == y.vector_axis, x.registers == y.registers, x.tile == y.tile,
                   x.vector_outer == y.vector_outer, x.tiles_vector_outer == y.tiles_vector_outer,
                   x.unroll == y.unroll, x.reduction_block == y.reduction_block,
                   x.packing == y.packing, x.prefetch == y.prefetch},
        false));
  }
  return std::ldexp(1.0F, -differences);
}

class Proposer {
 public:
  Proposer(const Task& task, const CostModel& model, ProposalOptions options,
           std::mt19937_64& random)
      : task_(task), model_(model), options_(std::move(options)), random_(random) {
    if (options_.table) {
      for (const Schedule& schedule : *options_.table) allowed_.insert(ToText(schedule));
    }
    FindLeaders();
  }

  std::vector<Candidate> Run() {
    for (const Candidate& candidate : options_.first) Take(candidate);
    TakeSeeds();
    if (options_.rushed) TakeMutations();
    if (IsFull() || (options_.rushed && !taken_.empty())) return std::move(taken_);

    const size_t left = options_.count - taken_.size();
    std::vector<Candidate> neighbours = NeighboursOfBest();
    TakeBest(neighbours, options_.descend ? left : left / 4);
    if (IsFull()) return std::move(taken_);

    std::vector<Candidate> pool = options_.table ? Scored(*options_.table) : Evolve();
    // The model learns of its mistakes only from what it would not have picked.
    const size_t wild = leaders_.empty() || random_() % 8 >= left ? 0 : 1;
    TakeBest(pool, options_.count - taken_.size() - wild);
    std::ranges::shuffle(pool.begin(), pool.begin() + std::ssize(pool) / 2, random_);
    for (const Candidate& candidate : pool) Take(candidate);
    for (const Candidate& candidate : neighbours) Take(candidate);
    return std::move(taken_);
  }

 private:
  bool IsFull() const { return taken_.size() >= options_.count; }

  bool IsOpen(const std::string& text) const {
    return !task_.IsTried(text) && (!options_.table || allowed_.contains(text)) &&
           std::ranges::count(taken_, text, &Candidate::text) == 0;
  }

  void Take(const Candidate& candidate) {
    if (!IsFull() && IsOpen(candidate.text)) taken_.push_back(candidate);
  }

  // The fastest measured schedules, and the fastest of each other structure that is not far behind.
  void FindLeaders() {
    std::vector<const v1::Trial*> trials;
    for (const v1::Trial& trial : task_.state.trials) {
      if (IsOk(trial)) trials.push_back(&trial);
    }
    std::ranges::sort(trials, {}, [](auto* trial) { return std::pair(trial->seconds(), trial); });
    std::set<std::string> structures;
    for (const v1::Trial* trial : trials) {
      if (options_.rushed && leaders_.size() == kMeasuredParents) break;
      const std::optional<Candidate>& candidate = task_.measured.at(trial->schedule());
      if (!candidate || trial->seconds() > 1.4 * trials.front()->seconds()) continue;
      if (structures.insert(StructureOf(candidate->schedule)).second ||
          leaders_.size() < kMeasuredParents) {
        leaders_.push_back(&*candidate);
      }
    }
  }

  // The new and open ones among them, best first.
  std::vector<Candidate> Scored(std::vector<Schedule> schedules) {
    std::vector<Candidate> candidates;
    for (Schedule& schedule : schedules) {
      const std::string text = ToText(schedule);
      if (IsOpen(text) && seen_.insert(text).second) {
        candidates.push_back(task_.CandidateOf(std::move(schedule)));
      }
    }
    Score(model_, candidates);
    std::ranges::shuffle(candidates, random_);  // Ties should not always fall the same way.
    std::ranges::sort(candidates, {}, &Candidate::score);
    return candidates;
  }

  void TakeSeeds() {
    if (std::ranges::none_of(task_.seeds, [&](const auto& seed) { return IsOpen(seed.text); }))
      return;
    std::vector<Candidate> seeds = task_.seeds;
    Score(model_, seeds);
    std::ranges::sort(seeds, {}, &Candidate::score);
    const size_t end = taken_.size() + (3 * options_.count + 7) / 8;  // The rest can wait.
    for (const Candidate& seed : seeds) {
      if (taken_.size() >= end) break;
      if (seed.score < seeds.front().score + std::log(kHopelessSeed)) Take(seed);
    }
  }

  void TakeMutations() {
    if (leaders_.empty()) return;
    std::vector<Schedule> children;
    // A child that was tried before is changed further, since its parent's neighbours run out.
    for (size_t attempt = 0; attempt < 4 * options_.count; ++attempt) {
      const bool is_new = children.empty() || IsOpen(ToText(children.back()));
      if (is_new && taken_.size() + children.size() >= options_.count * 5 / 4) break;
      if (is_new) children.push_back(leaders_[random_() % leaders_.size()]->schedule);
      children.back() = task_.space.Mutate(children.back(), random_);
    }
    for (const Candidate& candidate : Scored(std::move(children))) Take(candidate);
  }

  std::vector<Candidate> NeighboursOfBest() {
    if (leaders_.empty() || options_.table) return {};
    const Schedule& best = leaders_.front()->schedule;
    if (options_.descend) return Scored(task_.space.Neighbours(best));
    std::vector<Schedule> some;
    while (some.size() < kSmallestGeneration) some.push_back(task_.space.Mutate(best, random_));
    return Scored(std::move(some));
  }

  // The model errs alike on schedules that are alike, so a batch pays a little to spread out.
  void TakeBest(std::span<const Candidate> sorted, size_t count) {
    sorted = sorted.first(std::min(sorted.size(), kShortList));
    std::vector<float> costs(sorted.size());
    std::ranges::transform(sorted, costs.begin(), &Candidate::score);
    const auto crowd = [&](const Candidate& neighbour) {
      for (size_t i = 0; i < sorted.size(); ++i) {
        costs[i] += kCrowding * Likeness(sorted[i].schedule, neighbour.schedule);
      }
    };
    std::ranges::for_each(taken_, crowd);
    const size_t end = std::min(taken_.size() + count, options_.count);
    for (size_t looked = 0; looked < sorted.size() && taken_.size() < end; ++looked) {
      const auto best = std::ranges::min_element(costs);
      const Candidate& candidate = sorted[best - costs.begin()];
      *best = INFINITY;
      if (!IsOpen(candidate.text)) continue;
      Take(candidate);
      crowd(candidate);
    }
  }

  Schedule Breed(const std::vector<const Schedule*>& parents) {
    const auto any_parent = [&] { return parents[random_() % parents.size()]; };
    const uint64_t way = random_() % 8;
    if (way == 0) return task_.space.Sample(random_);
    Schedule child = *any_parent();
    const Schedule& mate = *any_parent();
    if (way == 1 && child.stages.size() > 1 && StructureOf(child) == StructureOf(mate)) {
      Schedule crossed = child;
      const size_t stage = random_() % child.stages.size();
      crossed.stages[stage] = mate.stages[stage];
      // Adapting keeps it within the registers, which being valid does not.
      if (std::optional<Schedule> fitted = task_.space.Adapt(crossed)) return *std::move(fitted);
    }
    do {
      child = task_.space.Mutate(child, random_);
    } while (random_() % 3 == 0);
    return child;
  }

  std::vector<Candidate> Evolve() {
    std::vector<Candidate> pool;
    for (int generation = 0; generation < kGenerations; ++generation) {
      if (pool.size() >= options_.count && watch_.Seconds() > options_.seconds) break;
      std::vector<const Schedule*> parents;
      for (const Candidate* leader : leaders_) parents.push_back(&leader->schedule);
      for (size_t i = 0; i < std::min(kParents, pool.size()); ++i) {
        parents.push_back(&pool[i].schedule);
      }
      if (leaders_.empty()) {
        for (const Candidate& seed : task_.seeds) parents.push_back(&seed.schedule);
      }
      const bool hurried = options_.seconds < 0.005;
      std::vector<Schedule> children(hurried ? kSmallestGeneration : kGenerationSize);
      for (Schedule& child : children) child = Breed(parents);
      std::ranges::move(Scored(std::move(children)), std::back_inserter(pool));
      std::ranges::sort(pool, {}, &Candidate::score);
    }
    return pool;
  }

  const Task& task_;
  const CostModel& model_;
  ProposalOptions options_;
  std::mt19937_64& random_;
  Stopwatch watch_;
  std::set<std::string> allowed_;
  std::set<std::string> seen_;
  std::vector<const Candidate*> leaders_;  // fastest first
  std::vector<Candidate> taken_;
};

}  // namespace

std::vector<Candidate> Propose(const Task& task, const CostModel& model, ProposalOptions options,
                               std::mt19937_64& random) {
  return Proposer(task, model, std::move(options), random).Run();
}

}  // namespace hone
