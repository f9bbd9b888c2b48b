#include "bench/machine_model/recorded_timings.h"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <fstream>
#include <numeric>

#include "base/statistics.h"
#include "base/status_macros.h"
#include "compiler/cpu/cost/machine_model.h"
#include "compiler/cpu/targets.h"

namespace hone {
namespace {

// Less their mean. Ties share a rank.
std::vector<double> Ranks(const std::vector<double>& values) {
  std::vector<double> ranks;
  for (const double value : values) {
    double& rank = ranks.emplace_back();
    for (const double other : values) rank += other < value ? 0.5 : other > value ? -0.5 : 0;
  }
  return ranks;
}

double Dot(const std::vector<double>& a, const std::vector<double>& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

}  // namespace

absl::StatusOr<RecordedTimings> RecordedTimings::Read(const std::filesystem::path& path) {
  const absl::Status bad = absl::InvalidArgumentError(path.string() + ": not a table of timings");
  std::ifstream file(path);
  std::string line;
  if (!(file >> line)) return bad;
  RecordedTimings table;
  Target& target = table.target;
  HONE_ASSIGN_OR_RETURN(target, ResolveTarget(line));
  if (!(file >> target.l1_bytes >> target.l2_bytes >> target.l3_bytes)) return bad;
  while (file >> std::ws && !file.eof()) {
    std::string text;
    while (std::getline(file, line) && line != "timings") text += line + "\n";
    HONE_ASSIGN_OR_RETURN(const Subgraph subgraph, ParseSubgraph(text));
    std::vector<Timing> timings;
    for (double cycles = 0; std::isdigit(file.peek()) != 0 && file >> cycles;) {
      std::getline(file, line);
      HONE_ASSIGN_OR_RETURN(const Schedule schedule, ParseSchedule(line));
      HONE_ASSIGN_OR_RETURN(Nest nest, Nest::Create(subgraph, schedule, target));
      StageSchedules schedules = ByTensor(nest, schedule);
      HONE_RETURN_IF_ERROR(CheckSchedule(nest, schedules));
      timings.push_back({std::move(nest), std::move(schedules), cycles});
    }
    table.subgraphs.emplace_back(subgraph, std::move(timings));
  }
  return table;
}

std::vector<Fit> RecordedTimings::Fits() const {
  std::vector<Fit> fits;
  for (const auto& [subgraph, timings] : subgraphs) {
    if (timings.empty()) continue;
    std::vector<double> predicted;
    std::vector<double> measured;
    std::vector<double> errors;
    for (const Timing& timing : timings) {
      predicted.push_back(EstimateSchedule(timing.nest, timing.schedules, target, 1).cycles);
      measured.push_back(timing.cycles);
      errors.push_back(std::log(predicted.back() / timing.cycles));
    }
    const std::vector<double> x = Ranks(predicted);
    const std::vector<double> y = Ranks(measured);
    fits.push_back(
        {Describe(subgraph), Dot(x, y) / std::max(std::sqrt(Dot(x, x) * Dot(y, y)), 1e-9),
         std::exp(Median(errors)), Dot(errors, errors) / static_cast<double>(errors.size())});
  }
  return fits;
}

}  // namespace hone
