#include "compiler/cpu/schedule/regions.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <optional>

#include "base/integers.h"

namespace hone {
namespace {

Span SpanOfRange(Range range) { return {range.min, range.max - range.min + 1}; }

Span Quotient(const Span& span, int64_t divisor) {
  if (divisor == 1) return span;
  // The origin is known to be a multiple of `unit`, plus its constant.
  int64_t unit = divisor;
  for (const Index::Term& term : span.origin.terms()) unit = std::gcd(unit, term.factor);
  const int64_t phase = std::min(divisor - unit + FloorMod(span.origin.offset(), unit),
                                 (span.origin % divisor).range().max);
  return {span.origin / divisor, (phase + span.size - 1) / divisor + 1};
}

Span SpanOf(const Index& index, const Region& variables);

Span SpanOfAtom(const Atom& atom, const Region& variables) {
  if (atom.kind == Atom::Kind::kVariable) return variables[atom.id];
  if (atom.variables == 0) return {Index::Of(std::make_shared<Atom>(atom)), 1};
  const bool divides = atom.kind == Atom::Kind::kDiv || atom.kind == Atom::Kind::kMod;
  if (!divides || !atom.right.is_constant()) return SpanOfRange(atom.range);
  const Span dividend = SpanOf(atom.left, variables);
  Span quotient = Quotient(dividend, atom.right.value());
  if (atom.kind == Atom::Kind::kDiv) return quotient;
  if (quotient.size.range().max > 1) return SpanOfRange(atom.range);
  return {dividend.origin % atom.right, dividend.size};
}

Span SpanOf(const Index& index, const Region& variables) {
  Span sum{index.offset(), 1};
  for (const auto& [factor, atom] : index.terms()) {
    const Span part = SpanOfAtom(*atom, variables);
    sum.origin = sum.origin + (factor > 0 ? part.origin : part.origin + (part.size - 1)) * factor;
    sum.size = sum.size + (part.size - 1) * std::abs(factor);
  }
  return sum;
}

// Whether SpanOf would fall back on a range of values, which holds for the largest sizes.
bool MixesSizesAndVariables(const Index& index) {
  bool mixes = false;
  index.ForEachAtom([&](const Atom& atom) {
    if (atom.is_leaf() || atom.variables == 0 || !atom.depends_on_sizes) return;
    const bool divides = atom.kind == Atom::Kind::kDiv || atom.kind == Atom::Kind::kMod;
    mixes = mixes || !divides || !atom.right.is_constant();
  });
  return mixes;
}

// An index as a sum of atoms with real factors, once its quotients by constants are taken as exact.
class LinearForm {
 public:
  explicit LinearForm(const Index& index) { Add(index, 1); }

  // If the atoms cancel, as they do between two roundings of one position.
  std::optional<Range> Bounds() const {
    constexpr double kSlack = 1e-9;
    for (const auto& [atom, factor] : factors_) {
      if (std::abs(factor) > kSlack) return std::nullopt;
    }
    return Range{std::llround(std::ceil(low_ - kSlack)), std::llround(std::floor(high_ + kSlack))};
  }

 private:
  void Add(const Index& index, double scale) {
    low_ += scale * static_cast<double>(index.offset());
    high_ += scale * static_cast<double>(index.offset());
    for (const auto& [whole, atom] : index.terms()) {
      const double factor = scale * static_cast<double>(whole);
      if (atom->kind != Atom::Kind::kDiv || !atom->right.is_constant()) {
        factors_[atom->hash] += factor;
        continue;
      }
      const auto divisor = static_cast<double>(atom->right.value());
      Add(atom->left, factor / divisor);
      (factor > 0 ? low_ : high_) -= factor * (divisor - 1) / divisor;
    }
  }

  std::map<uint64_t, double> factors_;  // by the hash of an atom
  double low_ = 0;
  double high_ = 0;
};

Span Union(const Span& a, const Span& b, const Index& extent) {
  if (a.size == 0) return b;
  const std::optional<Range> gap = LinearForm(b.origin - a.origin).Bounds();
  if (!gap) return {0, extent};
  // From the one that never starts later, which keeps its alignment.
  if (gap->max <= 0) return {b.origin, Max(b.size, a.size - gap->min)};
  const int64_t below = std::min<int64_t>(gap->min, 0);
  return {a.origin + below, Max(a.size, gap->max + b.size) - below};
}

Index ExtentOf(const StageFacts& facts, size_t axis, Extents extents) {
  return extents == Extents::kAny ? facts.shape[axis] : facts.extents[axis];
}

void RoundOutward(Region& region, const StageFacts& facts, const StageSchedule& schedule,
                  Extents extents) {
  const std::vector<int64_t> widths = facts.Widths(schedule);
  for (int axis = 0; axis < facts.rank; ++axis) {
    const Span cells = Quotient(region[axis], widths[axis]);
    region[axis] = {cells.origin * widths[axis], cells.size * widths[axis]};
    const Index extent = ExtentOf(facts, axis, extents);
    const bool covers = (region[axis].size - extent).range().min >= 0 ||
                        (region[axis].origin == 0 &&
                         region[axis].size == CeilDiv(extent, widths[axis]) * widths[axis]);
    if (covers) region[axis] = {0, extent};
  }
}

}  // namespace

std::vector<int64_t> TileCounts(const StageFacts& facts, const StageSchedule& schedule) {
  std::vector<int64_t> counts = facts.TileSizes(schedule);
  for (int axis = 0; axis < facts.rank; ++axis) {
    counts[axis] = CeilDiv(facts.extents[axis], std::max<int64_t>(counts[axis], 1));
  }
  return counts;
}

std::vector<Region> RegionsOf(const Nest& nest, const StageSchedules& schedules,
                              const StepStages& step, Region tile, const Span& keys,
                              Extents extents) {
  std::vector<Region> regions(nest.facts.size());
  const TensorId root = step.back();
  regions[root] = std::move(tile);
  for (size_t i = step.size(); i-- > 0;) {
    const StageFacts& facts = nest.facts[step[i]];
    if (step[i] != root) RoundOutward(regions[step[i]], facts, schedules[step[i]], extents);
    if (i == 0) break;
    Region variables = regions[step[i]];
    for (int axis = facts.rank; axis < facts.axis_count(); ++axis) {
      variables.push_back({0, ExtentOf(facts, axis, extents)});
    }
    if (nest.graph.notes[step[i]].rescale) variables.back() = keys;
    for (const StageFacts::Access& access : facts.accesses) {
      if (schedules[access.tensor].placement != Placement::kTile) continue;
      Region& region = regions[access.tensor];
      region.resize(access.indices.size());
      for (size_t axis = 0; axis < region.size(); ++axis) {
        const Index extent = ExtentOf(nest.facts[access.tensor], axis, extents);
        Span needed{0, extent};
        if (access.spread[axis] != StageFacts::kIrregular &&
            !MixesSizesAndVariables(access.indices[axis])) {
          needed = SpanOf(access.indices[axis], variables);
          needed.size = needed.size + access.spread[axis];
        }
        region[axis] = Union(region[axis], needed, extent);
      }
    }
  }
  return regions;
}

}  // namespace hone
