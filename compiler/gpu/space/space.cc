#include "compiler/gpu/space/space.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "base/hash.h"
#include "base/status_macros.h"
#include "compiler/gpu/space/machine_model.h"
#include "compiler/ir/op_info.h"

namespace hone::gpu {
namespace {

constexpr size_t kNeighbours = 16;

// Calls `visit` with each setting of these knobs.
void ForEachSetting(std::span<const Knob> knobs, StageSchedule& stage,
                    const std::function<void()>& visit) {
  if (knobs.empty()) return visit();
  for (const int value : knobs[0].values) {
    stage.*knobs[0].field = value;
    ForEachSetting(knobs.subspan(1), stage, visit);
  }
}

double Distance(const StageSchedule& a, const StageSchedule& b) {
  if (a.kind != b.kind) return INFINITY;
  double distance = 0;
  for (const Knob& knob : KnobsOf(a.kind)) {
    distance += std::abs(std::log2((a.*knob.field + 0.5) / (b.*knob.field + 0.5)));
  }
  return distance;
}

// Without the knobs.
Schedule PlacementsOf(Schedule schedule) {
  for (StageSchedule& stage : schedule) stage = {std::min(stage.kind, Kind::kThreads)};
  return schedule;
}

std::vector<float> ValuesOf(const Demand& demand, const StageSchedule& schedule,
                            const Estimate& estimate, const Target& target) {
  const Footprint& footprint = estimate.footprint;
  std::vector<float> values = {static_cast<float>(schedule.kind)};
  for (const double value :
       std::initializer_list<double>{1.0 * schedule.vector,
                                     1.0 * schedule.team,
                                     1.0 * schedule.across,
                                     1.0 * schedule.rows,
                                     1.0 * schedule.columns,
                                     1.0 * schedule.depth,
                                     1.0 * schedule.part_rows,
                                     1.0 * schedule.part_columns,
                                     1.0 * schedule.part_rows * schedule.part_columns,
                                     1.0 * schedule.stages,
                                     1.0 * schedule.split,
                                     1.0 * footprint.threads,
                                     1.0 * footprint.registers,
                                     static_cast<double>(footprint.shared_bytes),
                                     estimate.blocks / target.multiprocessors,
                                     estimate.resident,
                                     estimate.resident * footprint.threads,
                                     estimate.arithmetic,
                                     estimate.traffic,
                                     estimate.latency,
                                     estimate.cycles,
                                     estimate.arithmetic / estimate.latency,
                                     estimate.arithmetic / estimate.traffic,
                                     demand.elements,
                                     demand.terms,
                                     demand.product_rows,
                                     demand.columns,
                                     demand.term_work,
                                     demand.element_work,
                                     demand.left_work,
                                     demand.bytes_across,
                                     demand.bytes_along}) {
    values.push_back(static_cast<float>(std::log2(value + 1e-3)));
  }
  return values;
}

class GpuSpace : public Space {
 public:
  GpuSpace(const Subgraph& subgraph, const Target& target)
      : subgraph_(AsComputed(subgraph, target)),
        target_(target),
        flops_(WorkloadOf(subgraph).flops) {
    std::multimap<double, Schedule> by_cycles;
    std::set<std::string> seen;
    for (const Schedule& placements :
         {Fused(Inlined(true)), Inlined(true), Fused(Inlined(false)), Inlined(false)}) {
      if (!seen.insert(ToText(placements)).second) continue;
      const Structure& structure = *StructureOf(placements).value();
      const Schedule best = Pick(structure, [](size_t, size_t) { return 0; });
      by_cycles.emplace(Estimated(structure, best).prior, best);
    }
    for (const auto& [cycles, seed] : by_cycles) seeds_.push_back(seed);
  }

  std::vector<std::string> Seeds() const override {
    std::vector<std::string> seeds;
    for (const Schedule& seed : seeds_) seeds.push_back(ToText(seed));
    return seeds;
  }

  // Mostly among those that the machine model likes.
  std::string Sample(std::mt19937_64& random) const override {
    const Structure& structure =
        *StructureOf(seeds_[random() % 2 == 0 ? 0 : random() % seeds_.size()]).value();
    return ToText(Pick(structure, [&](size_t, size_t count) {
      return static_cast<size_t>(std::pow(std::generate_canonical<double, 32>(random), 3) *
                                 static_cast<double>(count));
    }));
  }

  std::string Neighbour(const std::string& text, Reach reach,
                        std::mt19937_64& random) const override {
    Schedule schedule = ParseSchedule(text).value();
    if (reach == Reach::kAnyChange && seeds_.size() > 1 && random() % 6 == 0) {
      return ToText(Nearest(*StructureOf(seeds_[random() % seeds_.size()]).value(), schedule));
    }
    const Structure& structure = *StructureOf(schedule).value();
    const size_t launch = random() % structure.options.size();
    StageSchedule& stage = schedule[structure.nest.NumberOf(structure.nest.launches[launch].id)];
    std::vector<std::pair<double, size_t>> others;
    for (size_t i = 0; i < structure.options[launch].size(); ++i) {
      const StageSchedule& option = structure.options[launch][i];
      if (option != stage) others.emplace_back(Distance(option, stage), i);
    }
    if (others.empty()) return text;
    const size_t count = std::min(others.size(), kNeighbours);
    std::ranges::partial_sort(others, others.begin() + static_cast<int>(count));
    stage = structure.options[launch][others[random() % count].second];
    return ToText(schedule);
  }

  std::optional<std::string> Adapt(const std::string& foreign) const override {
    const absl::StatusOr<Schedule> parsed = ParseSchedule(foreign);
    if (!parsed.ok()) return std::nullopt;
    const absl::StatusOr<const Structure*> own = StructureOf(*parsed);
    return ToText(Nearest(**(own.ok() ? own : StructureOf(seeds_[0])), *parsed));
  }

  absl::StatusOr<Features> FeaturesOf(const std::string& text) const override {
    HONE_ASSIGN_OR_RETURN(const Schedule schedule, ParseSchedule(text));
    HONE_ASSIGN_OR_RETURN(const Structure* structure, StructureOf(schedule));
    HONE_RETURN_IF_ERROR(CheckLaunches(structure->nest, schedule, target_));
    return Estimated(*structure, schedule);
  }

 private:
  struct Structure {
    Schedule placements;
    Nest nest;
    // By launch.
    std::vector<Demand> demands;
    std::vector<std::vector<StageSchedule>> options;  // the best first
  };

  // All the maps that can be, or only those without arithmetic.
  Schedule Inlined(bool with_arithmetic) const {
    StageGraph graph(subgraph_);
    Schedule placements;
    for (const TensorId id : std::vector(graph.order)) {
      const bool inlines =
          graph.CanInline(id) && (with_arithmetic || CountArithmetic(graph.tensors[id].value) == 0);
      if (inlines) graph.Inline(id);
      placements.push_back({inlines ? Kind::kInline : Kind::kThreads});
    }
    return placements;
  }

  // From the end, each launch takes as many of the stages before it as it can.
  Schedule Fused(Schedule placements) const {
    for (size_t root = placements.size(); root-- > 0;) {
      if (!placements[root].is_launch()) continue;
      Schedule trial = placements;
      for (size_t stage = root; stage-- > 0;) {
        if (!trial[stage].is_launch()) continue;
        trial[stage].kind = Kind::kFused;
        if (StructureOf(trial).ok()) placements = trial;
      }
    }
    return placements;
  }

  std::vector<StageSchedule> OptionsOf(const Nest& nest, const Launch& launch,
                                       const Demand& demand) const {
    std::multimap<double, StageSchedule> by_cycles;
    for (const Kind kind : {Kind::kThreads, Kind::kRows, Kind::kProduct, Kind::kMma,
                            Kind::kAttention, Kind::kSerial}) {
      if ((kind == Kind::kProduct || kind == Kind::kMma) && !launch.product) continue;
      StageSchedule stage{kind};
      ForEachSetting(KnobsOf(kind), stage, [&] {
        const std::optional<Footprint> footprint = FootprintOf(nest, launch, stage, target_);
        const bool has_work =
            stage.split == 1 || stage.split * stage.team * stage.depth < demand.terms;
        if (footprint && has_work)
          by_cycles.emplace(EstimateOf(demand, stage, *footprint, target_).cycles, stage);
      });
    }
    std::vector<StageSchedule> options;
    for (const auto& [cycles, stage] : by_cycles) options.push_back(stage);
    return options;
  }

  absl::StatusOr<const Structure*> StructureOf(const Schedule& schedule) const {
    const Schedule placements = PlacementsOf(schedule);
    const std::string key = ToText(placements);
    if (const auto found = structures_.find(key); found != structures_.end()) return &found->second;
    HONE_ASSIGN_OR_RETURN(Nest nest, Nest::Create(subgraph_, placements));
    Structure structure{placements, std::move(nest)};
    for (const Launch& launch : structure.nest.launches) {
      structure.options.push_back(OptionsOf(
          structure.nest, launch, structure.demands.emplace_back(structure.nest, launch)));
      if (structure.options.back().empty())
        return absl::InvalidArgumentError("the fused stages do not fit in a block");
    }
    return &structures_.emplace(key, std::move(structure)).first->second;
  }

  // `choose` gets a launch's number and its count of options.
  static Schedule Pick(const Structure& structure,
                       const std::function<size_t(size_t, size_t)>& choose) {
    Schedule schedule = structure.placements;
    for (size_t i = 0; i < structure.options.size(); ++i) {
      schedule[structure.nest.NumberOf(structure.nest.launches[i].id)] =
          structure.options[i][choose(i, structure.options[i].size())];
    }
    return schedule;
  }

  static Schedule Nearest(const Structure& structure, const Schedule& like) {
    return Pick(structure, [&](size_t launch, size_t) {
      const size_t number = structure.nest.NumberOf(structure.nest.launches[launch].id);
      const auto distance = [&](const StageSchedule& option) {
        return Distance(option, like[std::min(number, like.size() - 1)]);
      };
      const std::vector<StageSchedule>& options = structure.options[launch];
      return std::ranges::min_element(options, {}, distance) - options.begin();
    });
  }

  Features Estimated(const Structure& structure, const Schedule& schedule) const {
    Features features{.flops = flops_};
    double cycles = 0;
    for (size_t i = 0; i < structure.demands.size(); ++i) {
      const Launch& launch = structure.nest.launches[i];
      const StageSchedule& stage = schedule[structure.nest.NumberOf(launch.id)];
      const Estimate estimate =
          EstimateOf(structure.demands[i], stage,
                     *FootprintOf(structure.nest, launch, stage, target_), target_);
      features.stages.push_back({static_cast<float>(estimate.cycles),
                                 ValuesOf(structure.demands[i], stage, estimate, target_)});
      cycles += estimate.cycles;
    }
    for (Features::Stage& stage : features.stages) stage.share /= static_cast<float>(cycles);
    for (const StageSchedule& stage : structure.placements) {
      features.structure = MixHash(features.structure, static_cast<int>(stage.kind));
    }
    features.prior = static_cast<float>(std::log(cycles));
    return features;
  }

  Subgraph subgraph_;
  Target target_;
  double flops_;
  mutable std::map<std::string, Structure> structures_;  // by the text of their placements
  std::vector<Schedule> seeds_;
};

}  // namespace

std::unique_ptr<Space> SpaceOf(const Subgraph& subgraph, const Target& target) {
  return std::make_unique<GpuSpace>(subgraph, target);
}

}  // namespace hone::gpu
