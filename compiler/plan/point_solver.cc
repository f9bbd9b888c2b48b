#include "compiler/plan/point_solver.h"

#include <algorithm>
#include <numeric>
#include <ranges>

namespace hone {
namespace {

constexpr int64_t kMaxNudge = 2048;
// Beyond this many sizes in unmet requirements, late ones move less far, to keep the time linear.
constexpr int64_t kSizesNudgedFully = 4;
constexpr int kMaxHalvings = 12;
constexpr int64_t kGenerosity = 16;
constexpr int64_t kMostGenerous = 1024;

}  // namespace

PointSolver::PointSolver(const Graph& graph, BlockId block) : graph_(graph), block_(block) {
  for (const Requirement& requirement : graph.requirements) {
    if (!graph.Dominates(requirement.block, block)) continue;
    AddFreeSizes(requirement.condition,
                 constraints_.emplace_back(Constraint{&requirement}).free_sizes);
  }
}

void PointSolver::AddFreeSizes(const Index& index, std::set<int>& ids) const {
  index.ForEachAtom([&](const Atom& atom) {
    if (atom.kind != Atom::Kind::kSize || !ids.insert(atom.id).second) return;
    const NamedSize& size = graph_.sizes[atom.id];
    if (size.is_guess_exact) AddFreeSizes(size.guess, ids);
  });
}

void PointSolver::Guess(SizeValues& values, BlockId from, bool is_generous) const {
  for (size_t id = 0; id < values.size(); ++id) {
    const NamedSize& size = graph_.sizes[id];
    if (size.block == 0 || size.block < from) continue;
    int64_t guess = size.guess.AtSizes(values);
    const Expr computed = BindSizes(size.formula, values);
    if (computed && computed->op == Op::kConstant) {
      guess = computed->constant.AsInteger();
    } else if (is_generous && !size.is_guess_exact && guess < kMostGenerous) {
      guess = std::min(guess * kGenerosity, kMostGenerous);
    }
    values[id] = std::clamp(guess, size.range.min, size.range.max);
  }
}

// Updates the sizes that are formulas of others.
void PointSolver::Derive(SizeValues& values, int after) const {
  // An input's size may follow from a later input's.
  const bool is_input = graph_.sizes[after].block == 0;
  for (size_t id = is_input ? 0 : after + 1; id < values.size(); ++id) {
    const NamedSize& size = graph_.sizes[id];
    if (!size.is_guess_exact) continue;
    values[id] = std::clamp(size.guess.AtSizes(values), size.range.min, size.range.max);
  }
}

std::vector<const Requirement*> PointSolver::Unmet(const SizeValues& values) const {
  std::vector<const Requirement*> unmet;
  for (const auto& [requirement, sizes] : constraints_) {
    if (requirement->condition.AtSizes(values) < 0) unmet.push_back(requirement);
  }
  return unmet;
}

// Moves one size to the nearest value that leaves the fewest requirements unmet.
void PointSolver::Nudge(SizeValues& values, int id, int64_t reach) const {
  Indices conditions;
  for (const auto& [requirement, sizes] : constraints_) {
    if (sizes.contains(id)) conditions.push_back(requirement->condition);
  }
  const auto count_unmet = [&] {
    return std::ranges::count_if(conditions, [&](const Index& c) { return c.AtSizes(values) < 0; });
  };
  const NamedSize& size = graph_.sizes[id];
  const int64_t least = size.block == 0 ? std::max<int64_t>(size.range.min, 1) : size.range.min;
  const int64_t start = values[id];
  Derive(values, id);
  int64_t best = start;
  int64_t fewest = count_unmet();
  for (int64_t step = 1; fewest > 0 && step <= 2 * reach; ++step) {
    values[id] = start + (step % 2 == 0 ? step / 2 : -(step + 1) / 2);
    if (values[id] < least || values[id] > size.range.max) continue;
    Derive(values, id);
    if (const int64_t unmet = count_unmet(); unmet < fewest) {
      fewest = unmet;
      best = values[id];
    }
  }
  values[id] = best;
  Derive(values, id);
}

// Sizes that the user named move last.
void PointSolver::NudgeAll(SizeValues& values) const {
  const bool starts_body = graph_.blocks[block_].body == block_;
  std::set<int> involved;
  for (const auto& [requirement, sizes] : constraints_) {
    if (requirement->condition.AtSizes(values) < 0) involved.insert(sizes.begin(), sizes.end());
  }
  const int64_t reach =
      kMaxNudge * kSizesNudgedFully / std::max<int64_t>(std::ssize(involved), kSizesNudgedFully);
  for (const bool named : {false, true, false}) {
    for (auto id = static_cast<int>(values.size()) - 1; id >= 0; --id) {
      const NamedSize& size = graph_.sizes[id];
      const bool may_move = !size.is_guess_exact && (starts_body || size.block > 0);
      if (may_move && size.typical.empty() != named)
        Nudge(values, id, size.block == 0 ? kMaxNudge : reach);
    }
  }
}

std::optional<SizeValues> PointSolver::Mend(SizeValues values, const SizeValues& floor) const {
  for (int attempt = 0; attempt <= kMaxHalvings; ++attempt) {
    if (!Unmet(values).empty()) NudgeAll(values);
    if (Unmet(values).empty()) return values;
    if (graph_.blocks[block_].body != block_) break;
    // If moving single sizes does not meet the requirements, try smaller ones, which differ less.
    const SizeValues before = values;
    for (size_t id = 0; id < values.size(); ++id) {
      if (graph_.sizes[id].block == 0) values[id] = std::midpoint(values[id], floor[id]);
    }
    if (values == before) break;
    Guess(values, 1);
  }
  return std::nullopt;
}

}  // namespace hone
