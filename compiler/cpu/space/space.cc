#include "compiler/cpu/space/space.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <span>
#include <utility>

#include "base/integers.h"
#include "base/status_macros.h"
#include "compiler/cpu/cost/machine_model.h"
#include "compiler/cpu/space/knobs.h"
#include "compiler/cpu/space/placements.h"
#include "compiler/cpu/space/shared_packing.h"
#include "compiler/rewrite/algorithms.h"
#include "compiler/rewrite/streaming.h"

namespace hone {
namespace {

constexpr double kUnusable = std::numeric_limits<double>::infinity();
// A stage of this many instructions must gain 1% to be worth the time that it takes to compile.
constexpr double kLargeCode = 1200;
// What Strassen's algorithm must gain to be worth its larger weights.
constexpr double kStrassenMargin = 1.02;
// Against the default, by the machine model: what is slower than this is not worth a trial.
constexpr double kSlowestSeed = 1.6;
constexpr double kSlowestSample = 3;
// Against the best start after one round of descent.
constexpr double kPromising = 1.25;
constexpr double kHopeless = 2.2;  // other placements of its algorithm are not tried
constexpr size_t kMostDescended = 4;
constexpr size_t kMaxSeeds = 10;
constexpr int kMaxDescentRounds = 3;
constexpr int kMaxAttempts = 32;

template <typename T>
const T& AnyOf(const std::vector<T>& items, std::mt19937_64& random) {
  return items[random() % items.size()];
}

}  // namespace

class ScheduleSpace::Impl {
 public:
  Impl(Subgraph subgraph, Target target, int threads, bool shares_packing)
      : subgraph_(std::move(subgraph)),
        target_(std::move(target)),
        threads_(threads),
        shares_packing_(shares_packing) {}

  // A nest with the choices of its stages, which refer to it.
  struct NestKnobs {
    Nest nest;
    Algorithm algorithm;
    mutable std::map<TensorId, StageKnobs> knobs;  // made when first needed
  };

  const StageKnobs& KnobsOf(const NestKnobs& entry, size_t stage) {
    const TensorId id = entry.nest.scheduled[stage];
    const SharedPacking* packing = Shared();
    return entry.knobs
        .try_emplace(id, entry.nest, id, target_,
                     packing != nullptr ? packing->PanelOf(entry.algorithm, id) : std::nullopt)
        .first->second;
  }

  // Null if the weights may be packed in any way.
  const SharedPacking* Shared() {
    if (std::exchange(shares_packing_, false)) {
      packing_ =
          SharedPacking::For(subgraph_, target_, threads_, [&](const Subgraph& at_packing_point) {
            return Impl(at_packing_point, target_, threads_, false).Seeds();
          });
    }
    return packing_ ? &*packing_ : nullptr;
  }

  bool Offers(Algorithm algorithm) {
    if (!must_stream_) {
      const std::optional<StageGraph> streamed = ApplyAlgorithm(subgraph_, Algorithm::kStreaming);
      must_stream_ = streamed && MustStream(*streamed);
    }
    if (*must_stream_) return algorithm == Algorithm::kStreaming;
    return Shared() == nullptr || Shared()->panels.contains(algorithm);
  }

  absl::StatusOr<const NestKnobs*> NestOf(const Schedule& schedule) {
    std::vector<int> key = {static_cast<int>(schedule.algorithm)};
    for (const StageSchedule& stage : schedule.stages) {
      key.push_back(stage.placement == Placement::kInline ? 1 : 0);
    }
    auto found = nests_.find(key);
    if (found == nests_.end()) {
      HONE_ASSIGN_OR_RETURN(Nest nest, Nest::Create(subgraph_, schedule, target_));
      found = nests_.emplace(std::move(key), NestKnobs{std::move(nest), schedule.algorithm}).first;
    }
    return &found->second;
  }

  absl::Status Validate(const Schedule& schedule) {
    HONE_ASSIGN_OR_RETURN(const NestKnobs* entry, NestOf(schedule));
    return CheckSchedule(entry->nest, ByTensor(entry->nest, schedule));
  }

  Estimate EstimateOf(const Schedule& schedule) {
    const Nest& nest = (*NestOf(schedule))->nest;
    return EstimateSchedule(nest, ByTensor(nest, schedule), target_, threads_);
  }

  // Predicted cycles, or kUnusable.
  double Cost(const Schedule& schedule) {
    const absl::StatusOr<const NestKnobs*> entry = NestOf(schedule);
    if (!entry.ok()) return kUnusable;
    const Nest& nest = (*entry)->nest;
    const StageSchedules schedules = ByTensor(nest, schedule);
    if (!CheckSchedule(nest, schedules).ok()) return kUnusable;
    const Estimate estimate = EstimateSchedule(nest, schedules, target_, threads_);
    double cost =
        estimate.cycles * (schedule.algorithm == Algorithm::kStrassen ? kStrassenMargin : 1);
    for (const StageEstimate& stage : estimate.stages) {
      cost *= 1 + std::pow(stage.code_size / kLargeCode, 2) / 100;
    }
    return cost;
  }

  std::optional<Schedule> Normalize(Schedule schedule) {
    if (!Offers(schedule.algorithm)) return std::nullopt;
    const absl::StatusOr<const NestKnobs*> entry = NestOf(schedule);
    if (!entry.ok()) return std::nullopt;
    for (size_t i = 0; i < schedule.stages.size(); ++i) {
      StageSchedule& stage = schedule.stages[i];
      if (stage.placement == Placement::kInline) {
        stage = {.placement = Placement::kInline};
        continue;
      }
      const StageKnobs& knobs = KnobsOf(**entry, i);
      const bool is_blank = stage == StageSchedule{.placement = stage.placement};
      stage = is_blank ? knobs.First(stage.placement) : knobs.Normalize(stage);
    }
    if (!Validate(schedule).ok()) return std::nullopt;
    return schedule;
  }

  // Not all of these are valid.
  std::vector<Schedule> Changes(const Schedule& schedule, size_t stage, Knob knob) {
    std::vector<Schedule> changes;
    if (schedule.stages[stage].placement == Placement::kInline) return changes;
    if (!Offers(schedule.algorithm)) return changes;
    const StageKnobs& knobs = KnobsOf(**NestOf(schedule), stage);
    for (StageSchedule& changed : knobs.Alternatives(schedule.stages[stage], knob)) {
      changes.emplace_back(schedule).stages[stage] = std::move(changed);
    }
    return changes;
  }

  // The stage placed elsewhere, with its other choices made to suit.
  std::vector<Schedule> Moves(const Schedule& schedule, size_t stage) {
    std::vector<Schedule> moves;
    for (const Placement placement : {Placement::kWhole, Placement::kTile, Placement::kInline}) {
      if (placement == schedule.stages[stage].placement) continue;
      Schedule moved = schedule;
      moved.stages[stage].placement = placement;
      std::optional<Schedule> normal = Normalize(std::move(moved));
      if (!normal || *normal == schedule) continue;
      double cost = Cost(*normal);
      Improve(*normal, stage, cost);
      moves.push_back(*std::move(normal));
    }
    return moves;
  }

  const std::vector<Schedule>& Seeds() {
    if (!seeds_.empty()) return seeds_;
    // Every start gets one round of descent, and only the promising ones get more.
    Ranking starts;
    for (const Algorithm algorithm :
         {Algorithm::kWinograd4, Algorithm::kWinograd2, Algorithm::kDirect, Algorithm::kIm2col,
          Algorithm::kStrassen, Algorithm::kStreaming}) {
      AddStarts(algorithm, starts);
    }
    if (threads_ > 1 || std::ranges::any_of(StageGraph(subgraph_).notes, &StageNote::is_cache))
      AddStarts(Algorithm::kSplit, starts);
    HONE_CHECK(!starts.empty());
    Ranking ranked;
    for (auto& [cost, schedule] : starts) {
      const bool promising =
          cost <= starts.begin()->first * kPromising && ranked.size() < kMostDescended;
      const double final_cost = promising ? Descend(schedule, kMaxDescentRounds) : cost;
      ranked.emplace(final_cost, std::move(schedule));
    }
    default_cost_ = ranked.begin()->first;
    for (auto& [cost, schedule] : ranked) {
      if (cost > default_cost_ * kSlowestSeed || seeds_.size() == kMaxSeeds) break;
      if (std::ranges::count(seeds_, schedule) == 0) seeds_.push_back(std::move(schedule));
    }
    // Small requests need the direct weights too, and only a timing can justify holding both.
    if (!subgraph_.sizes.empty()) {
      const auto plain = std::ranges::find_if(
          seeds_, [](const Schedule& seed) { return seed.algorithm != Algorithm::kStrassen; });
      if (plain != seeds_.end()) std::rotate(seeds_.begin(), plain, plain + 1);
    }
    return seeds_;
  }

  Schedule DirectDefault() {
    if (!Offers(Algorithm::kDirect))
      return Impl(subgraph_, target_, threads_, false).DirectDefault();
    Ranking starts;
    AddStarts(Algorithm::kDirect, starts);
    Descend(starts.begin()->second, kMaxDescentRounds);
    return starts.begin()->second;
  }

  bool IsWorthTrying(const Schedule& schedule) {
    Seeds();
    return Cost(schedule) <= default_cost_ * kSlowestSample;
  }

  Schedule Mutate(const Schedule& schedule, std::mt19937_64& random, bool may_move) {
    for (int attempt = 0; attempt < kMaxAttempts; ++attempt) {
      const size_t stage = random() % schedule.stages.size();
      // A move is dear to work out, and the seeds cover most of them.
      const bool moves = may_move && random() % 24 == 0;
      const std::vector<Schedule> changes =
          moves ? Moves(schedule, stage)
                : Changes(schedule, stage, kKnobs[random() % std::size(kKnobs)]);
      if (changes.empty()) continue;
      const Schedule& changed = AnyOf(changes, random);
      if (IsWorthTrying(changed)) return changed;
    }
    return schedule;
  }

 private:
  using Ranking = std::multimap<double, Schedule>;  // by cost

  void AddStarts(Algorithm algorithm, Ranking& starts) {
    double best = kUnusable;
    const std::optional<StageGraph> graph = ApplyAlgorithm(subgraph_, algorithm);
    if (!graph) return;
    for (Schedule start : StartingPlacements(*graph)) {
      start.algorithm = algorithm;
      std::optional<Schedule> schedule = Normalize(start);
      if (!schedule) continue;
      if (std::optional<Schedule> packed = PackedOnce(*schedule)) {
        const double cost = Descend(*packed, 1);
        starts.emplace(cost, *std::move(packed));
      }
      const double cost = Descend(*schedule, 1);
      starts.emplace(cost, *std::move(schedule));
      best = std::min(best, cost);
      if (best > starts.begin()->first * kHopeless) break;
    }
  }

  // For a chain of products of activations: small tiles, which share one packed copy of each
  // operand. Either change alone makes a schedule slower, so no descent gets there.
  std::optional<Schedule> PackedOnce(Schedule schedule) {
    int changed = 0;
    for (StageSchedule& stage : schedule.stages) {
      if (stage.packing != Packing::kTile) continue;
      stage.packing = Packing::kWhole;
      if (!Validate(schedule).ok()) stage.packing = Packing::kTile;
      ++changed;
    }
    if (changed < 2) return std::nullopt;
    double cost = Cost(schedule);
    constexpr Knob kTileTwice[] = {Knob::kTile, Knob::kTile};
    Improve(schedule, schedule.stages.size() - 1, cost, kTileTwice);
    return schedule;
  }

  // Takes the best alternative for each choice of one stage in turn.
  void Improve(Schedule& schedule, size_t stage, double& cost,
               std::span<const Knob> knobs = kKnobs) {
    for (const Knob knob : knobs) {
      for (Schedule& changed : Changes(schedule, stage, knob)) {
        const double changed_cost = Cost(changed);
        if (changed_cost < cost * 0.9995) {
          cost = changed_cost;
          schedule = std::move(changed);
        }
      }
    }
  }

  // Returns the cost.
  double Descend(Schedule& schedule, int rounds) {
    double cost = Cost(schedule);
    for (int round = 0; round < rounds; ++round) {
      const double before = cost;
      // Readers first: their cache tiles decide the regions of the stages that feed them.
      for (size_t stage = schedule.stages.size(); stage-- > 0;) Improve(schedule, stage, cost);
      if (cost > before * 0.998) break;
    }
    return cost;
  }

  Subgraph subgraph_;
  Target target_;
  int threads_;
  bool shares_packing_;  // until `packing_` is worked out
  std::optional<SharedPacking> packing_;
  std::optional<bool> must_stream_;
  std::map<std::vector<int>, NestKnobs> nests_;
  std::vector<Schedule> seeds_;
  double default_cost_ = 0;
};

ScheduleSpace::ScheduleSpace(Subgraph subgraph, Target target, int threads)
    : impl_(std::make_unique<Impl>(std::move(subgraph), std::move(target), threads, true)) {}
ScheduleSpace::ScheduleSpace(ScheduleSpace&&) noexcept = default;
ScheduleSpace& ScheduleSpace::operator=(ScheduleSpace&&) noexcept = default;
ScheduleSpace::~ScheduleSpace() = default;

Schedule ScheduleSpace::Default() const { return impl_->Seeds().front(); }

Schedule ScheduleSpace::DirectDefault() const { return impl_->DirectDefault(); }

std::vector<Schedule> ScheduleSpace::Seeds() const { return impl_->Seeds(); }

Schedule ScheduleSpace::Sample(std::mt19937_64& random) const {
  Schedule schedule = AnyOf(impl_->Seeds(), random);
  for (size_t stage = 0; stage < schedule.stages.size(); ++stage) {
    for (const Knob knob : kKnobs) {
      std::vector<Schedule> options = impl_->Changes(schedule, stage, knob);
      options.push_back(schedule);
      const Schedule& option = AnyOf(options, random);
      if (option != schedule && impl_->IsWorthTrying(option)) schedule = option;
    }
  }
  return schedule;
}

Schedule ScheduleSpace::Mutate(const Schedule& schedule, std::mt19937_64& random,
                               bool may_move) const {
  return impl_->Mutate(schedule, random, may_move);
}

std::optional<Schedule> ScheduleSpace::Adapt(const Schedule& foreign) const {
  std::optional<Schedule> adapted = impl_->Normalize(foreign);
  if (!adapted) return std::nullopt;
  for (size_t stage = 0; stage < foreign.stages.size(); ++stage) {
    const size_t rank = foreign.stages[stage].registers.size();
    if (rank > 0 && adapted->stages[stage].registers.size() != rank) return std::nullopt;
  }
  return adapted;
}

absl::Status ScheduleSpace::Validate(const Schedule& schedule) const {
  return impl_->Validate(schedule);
}

Estimate ScheduleSpace::EstimateOf(const Schedule& schedule) const {
  return impl_->EstimateOf(schedule);
}

Schedule PlainSchedule(const Subgraph& subgraph, const Target& target) {
  constexpr int64_t kWorkItems = 16;
  const StageGraph graph(subgraph);
  Schedule schedule;
  for (const TensorId id : graph.order) {
    StageSchedule& stage = schedule.stages.emplace_back();
    if (!graph.tensors[id].is_regular()) continue;
    const StageFacts facts = FactsOf(graph, id, target);
    // The vector axis that leaves the fewest loads to be put together lane by lane.
    const auto strided = [&](int axis) {
      return std::count_if(facts.accesses.begin(), facts.accesses.end(), [&](const auto& access) {
        return access.strides[axis] != 0 && access.strides[axis] != 1;
      });
    };
    const int last = facts.axis_count() - 1;
    stage.vector_axis =
        facts.rank > 0 && strided(facts.rank - 1) <= strided(last) ? facts.rank - 1 : last;
    stage.registers.assign(facts.rank, 1);
    stage.tile.assign(facts.rank, 0);
    const int row = facts.rank - 2;
    if (row >= 0 && (facts.contraction || strided(row + 1) > 0)) {
      stage.registers[row] = std::clamp<int64_t>(facts.extents[row], 1, kTransposedRows);
    }
    if (facts.rank > 0) {
      stage.tile[0] = CeilDiv(facts.extents[0], kWorkItems * facts.Widths(stage)[0]);
    }
  }
  return schedule;
}

}  // namespace hone
