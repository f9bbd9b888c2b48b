#include "tuner/proposer.h"

#include <algorithm>
#include <cmath>

#include "base/stopwatch.h"
#include "tuner/gaussian_process.h"

namespace hone {
namespace {

constexpr int kGenerationSize = 48;
constexpr int kSmallestGeneration = 16;
constexpr size_t kParents = 12;
constexpr size_t kMeasuredParents = 6;
constexpr size_t kShortList = 192;
constexpr size_t kRunnersUp = 24;
// Off a warm start's score: it has won elsewhere, for reasons that the model may not see.
constexpr float kWarmBonus = 0.03F;

// Choices that no single step changes.
std::string StructureOf(const Schedule& schedule) {
  std::string structure = {static_cast<char>(schedule.algorithm)};
  for (const StageSchedule& stage : schedule.stages)
    structure += static_cast<char>(stage.placement);
  return structure;
}

std::vector<const v1::Trial*> FastestFirst(const SearchState& state) {
  std::vector<const v1::Trial*> trials;
  for (const v1::Trial& trial : state.trials) {
    if (IsOk(trial)) trials.push_back(&trial);
  }
  std::ranges::sort(trials, {}, [](auto* trial) { return std::pair(trial->seconds(), trial); });
  return trials;
}

class Proposer {
 public:
  Proposer(const Task& task, const CostModel& model, ProposalOptions options,
           std::mt19937_64& random)
      : task_(task), model_(model), options_(std::move(options)), random_(random) {}

  Proposal Run() {
    for (const Candidate& candidate : options_.first) Take(candidate);
    if (options_.rushed) {
      TakeSeed();
      TakeMutations();
      if (!taken_.empty()) return {.batch = std::move(taken_)};
    }
    if (IsFull()) return {.batch = std::move(taken_)};

    FindLeaders();
    std::vector<Candidate> pool = NeighboursOfBest();
    if (options_.descend) TakeBest(pool, options_.count);
    if (!IsFull()) {
      // The model learns of its mistakes only from what it would not have picked.
      const bool explores = !leaders_.empty() && random_() % 8 < options_.count - taken_.size();
      Evolve(pool);
      TakeBest(pool, options_.count - 1);
      if (!options_.warm.empty()) Take(options_.warm.front());
      if (!explores && !runners_up_.empty()) Take(runners_up_.front());
      TakeSeed();
      std::ranges::shuffle(pool.begin(), pool.begin() + std::ssize(pool) / 2, random_);
      for (const Candidate& candidate : pool) Take(candidate);
    }
    std::erase_if(runners_up_, [&](const Candidate& candidate) { return !IsOpen(candidate.text); });
    return {std::move(taken_), std::move(runners_up_)};
  }

  std::optional<Candidate> Favourite() {
    FindLeaders();
    std::vector<Candidate> pool;
    Evolve(pool);
    // Algorithms trade multiplications for weights, at a rate that differs among machines.
    std::erase_if(pool, [&](const Candidate& candidate) {
      return candidate.schedule.algorithm != task_.seeds.front().schedule.algorithm;
    });
    return pool.empty() ? std::nullopt : std::optional(std::move(pool.front()));
  }

 private:
  bool IsFull() const { return taken_.size() >= options_.count; }

  bool IsOpen(const std::string& text) const {
    return !task_.IsTried(text) && (!task_.table || task_.table->contains(text)) &&
           std::ranges::count(taken_, text, &Candidate::text) == 0;
  }

  bool IsWarm(const Candidate& candidate) const {
    return std::ranges::count(options_.warm, candidate.text, &Candidate::text) > 0;
  }

  void Take(const Candidate& candidate) {
    if (!IsFull() && IsOpen(candidate.text)) taken_.push_back(candidate);
  }

  // The fastest measured schedules, and the fastest of each other structure that is not far behind.
  void FindLeaders() {
    const std::vector<const v1::Trial*> trials = FastestFirst(task_.state);
    std::set<std::string> structures;
    for (const v1::Trial* trial : trials) {
      const std::optional<Candidate>& candidate = task_.measured.at(trial->schedule());
      if (!candidate || trial->seconds() > 1.4 * trials.front()->seconds()) continue;
      if (structures.insert(StructureOf(candidate->schedule)).second ||
          leaders_.size() < kMeasuredParents) {
        leaders_.push_back(&*candidate);
      }
    }
  }

  // Adds the new and open ones among them to the pool, which stays sorted, best first.
  void Add(std::vector<Candidate> candidates, std::vector<Candidate>& pool) {
    std::erase_if(candidates, [&](const Candidate& candidate) {
      return !IsOpen(candidate.text) || !seen_.insert(candidate.text).second;
    });
    Score(model_, candidates);
    std::ranges::shuffle(candidates, random_);  // Ties should not always fall the same way.
    std::ranges::move(candidates, std::back_inserter(pool));
    std::ranges::sort(pool, {}, &Candidate::score);
  }

  void Add(std::vector<Schedule> schedules, std::vector<Candidate>& pool) {
    std::vector<Candidate> candidates;
    for (Schedule& schedule : schedules) {
      const std::string text = ToText(schedule);
      if (IsOpen(text) && !seen_.contains(text)) {
        candidates.push_back(task_.CandidateOf(std::move(schedule)));
      }
    }
    Add(std::move(candidates), pool);
  }

  // A model may be wrong about a whole algorithm, so in time each is measured.
  void TakeSeed() {
    const auto seed = std::ranges::find_if(
        task_.seeds, [&](const Candidate& candidate) { return IsOpen(candidate.text); });
    if (seed != task_.seeds.end()) Take(*seed);
  }

  // Without features or scores.
  void TakeMutations() {
    const std::vector<const v1::Trial*> ranking = FastestFirst(task_.state);
    if (ranking.empty()) return;
    size_t parents = kMeasuredParents;
    for (size_t attempt = 0; attempt < 8 * options_.count && !IsFull(); ++attempt) {
      parents = std::min(parents, ranking.size());
      const Candidate& parent = *task_.measured.at(ranking[random_() % parents]->schedule());
      Candidate child{.text = ToText(task_.space.Tweak(parent.schedule, random_))};
      if (IsOpen(child.text)) {
        taken_.push_back(std::move(child));
      } else {
        parents *= 3;  // The neighbours of the fastest run out.
      }
    }
  }

  std::vector<Candidate> NeighboursOfBest() {
    if (leaders_.empty() || task_.table) return {};
    const Schedule& best = leaders_.front()->schedule;
    std::vector<Schedule> some;
    if (options_.descend) some = task_.space.Neighbours(best);
    while (some.size() < kSmallestGeneration) some.push_back(task_.space.Mutate(best, random_));
    std::vector<Candidate> pool;
    Add(std::move(some), pool);
    return pool;
  }

  // Until the batch has `size` candidates. A low score alone would fill it with near copies.
  void TakeBest(const std::vector<Candidate>& pool, size_t size) {
    std::vector<Candidate> list = taken_;
    Score(model_, list);
    std::set<std::string> structures;
    for (const Candidate& candidate : pool) {
      const bool leads = structures.insert(StructureOf(candidate.schedule)).second;
      if ((leads || IsWarm(candidate) || list.size() < kShortList) && IsOpen(candidate.text))
        list.push_back(candidate);
    }
    for (Candidate& candidate : list) {
      if (IsWarm(candidate)) candidate.score -= kWarmBonus;
    }
    GaussianProcess process(task_, model_, list);
    for (size_t i = 0; i < taken_.size(); ++i) process.Take(i);
    runners_up_.clear();
    while (runners_up_.size() < kRunnersUp) {
      const std::optional<GaussianProcess::Pick> pick = process.Best();
      if (!pick) break;
      process.Take(pick->index);
      (taken_.size() < size ? taken_ : runners_up_).push_back(list[pick->index]);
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

  void Evolve(std::vector<Candidate>& pool) {
    if (task_.table) {
      std::vector<Candidate> all;
      for (const auto& [text, candidate] : *task_.table) all.push_back(candidate);
      return Add(std::move(all), pool);
    }
    Add(task_.seeds, pool);
    Add(options_.warm, pool);
    Add(task_.runners_up, pool);
    for (int generation = 0; generation < options_.generations; ++generation) {
      const bool enough = generation > 0 && pool.size() >= options_.count;
      if (enough && watch_.Seconds() > options_.seconds) break;
      std::vector<const Schedule*> parents;
      for (const Candidate* leader : leaders_) parents.push_back(&leader->schedule);
      for (const Candidate& candidate : taken_) parents.push_back(&candidate.schedule);
      for (const Candidate& start : options_.warm) parents.push_back(&start.schedule);
      for (size_t i = 0; i < std::min(kParents, pool.size()); ++i) {
        parents.push_back(&pool[i].schedule);
      }
      if (parents.empty()) parents.push_back(&task_.seeds.front().schedule);
      const bool hurried = options_.seconds < 0.005;
      std::vector<Schedule> children(hurried ? kSmallestGeneration : kGenerationSize);
      for (Schedule& child : children) child = Breed(parents);
      Add(std::move(children), pool);
    }
  }

  const Task& task_;
  const CostModel& model_;
  ProposalOptions options_;
  std::mt19937_64& random_;
  Stopwatch watch_;
  std::set<std::string> seen_;
  std::vector<const Candidate*> leaders_;  // fastest first
  std::vector<Candidate> taken_;
  std::vector<Candidate> runners_up_;
};

}  // namespace

Proposal Propose(const Task& task, const CostModel& model, ProposalOptions options,
                 std::mt19937_64& random) {
  return Proposer(task, model, std::move(options), random).Run();
}

std::optional<Candidate> Favourite(const Task& task, const CostModel& model) {
  std::mt19937_64 random(0);  // NOLINT(cert-msc32-c,cert-msc51-cpp): builds are repeatable.
  return Proposer(task, model, {.seconds = INFINITY, .generations = 4}, random).Favourite();
}

}  // namespace hone
