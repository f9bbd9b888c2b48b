#include "compiler/onnx/shapes/bounds.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "base/integers.h"
#include "compiler/ir/index/shape.h"
#include "compiler/onnx/limits.h"

namespace hone::onnx {
namespace {

using Kind = Atom::Kind;

// Values of the sizes to try for one question.
constexpr int64_t kMostTrials = 1 << 15;
// Atoms to relax for one question. Each minimum or maximum doubles the cases.
constexpr int kMostRelaxations = 200;

// A lower bound. It replaces the outermost atom by linear bounds in that atom's operands, so that
// what they share with the other terms cancels, as in 2 * ((n + 1) / 2) - n.
int64_t Relaxed(const Index& index, int& budget) {
  const int64_t loose = index.range().min;
  if (index.is_constant() || budget-- <= 0 || !IsManageable(index)) return loose;
  const auto& [factor, atom] = *std::ranges::max_element(
      index.terms(), {}, [](const Index::Term& term) { return AtomCount(Index::Of(term.atom)); });
  if (atom->is_leaf()) return loose;
  const Index rest = index - Index::Of(atom) * factor;
  const Index& a = atom->left;
  const Index& b = atom->right;
  const auto with = [&](const Index& value) { return Relaxed(rest + value * factor, budget); };
  const bool is_natural = a.range().min >= 0 && b.range().min >= 0;
  int64_t least = 0;
  if (atom->kind == Kind::kMin || atom->kind == Kind::kMax) {
    const auto [low, high] = std::minmax({with(a), with(b)});
    least = (atom->kind == Kind::kMin) == (factor > 0) ? low : high;
  } else if (atom->kind == Kind::kMod) {
    least = with(factor > 0 ? 0 : Max(b, 1) - 1);
  } else if (atom->kind == Kind::kDiv && b.is_constant()) {
    if (Magnitude(rest) * Magnitude(b) > kMaxFormulaValue) return loose;
    least = CeilDiv(Relaxed(rest * b + (factor > 0 ? a - b + 1 : a) * factor, budget), b.value());
  } else if (atom->kind == Kind::kDiv && is_natural) {
    least = with(factor > 0 ? atom->range.min : a);
  } else if (is_natural && factor > 0) {
    // (a - least a) * (b - least b) is not negative.
    least = with(a * b.range().min + b * a.range().min - a.range().min * Index(b.range().min));
  } else {
    return loose;
  }
  return std::max(loose, least);
}

Range RelaxedBounds(const Index& index) {
  int below = kMostRelaxations;
  int above = kMostRelaxations;
  return {Relaxed(index, below), -Relaxed(-index, above)};
}

}  // namespace

void CollectSizes(const Index& index, std::set<int>& ids) {
  if (!index.DependsOnSizes()) return;
  index.ForEachAtom([&](const Atom& atom) {
    if (atom.kind == Kind::kSize) ids.insert(atom.id);
    if (const std::optional<Index>& extent = atom.extent) CollectSizes(*extent, ids);
  });
}

std::set<int> SizesIn(const Index& index) {
  std::set<int> ids;
  CollectSizes(index, ids);
  return ids;
}

int AtomCount(const Index& index) {
  int count = 0;
  index.ForEachAtom([&](const Atom&) { ++count; });
  return count;
}

double Magnitude(const Index& index) {
  constexpr double kSmallSize = 16;
  const auto size_of = [](int64_t value) { return std::abs(static_cast<double>(value)); };
  double sum = size_of(index.offset());
  for (const auto& [factor, atom] : index.terms()) {
    double part = std::max(size_of(atom->range.min), size_of(atom->range.max));
    if (atom->is_leaf()) {
      if (IsOpen(atom->range) || atom->extent) part = std::min(part, kSmallSize);
    } else {
      const double a = Magnitude(atom->left);
      const double b = Magnitude(atom->right);
      part = std::min(part, atom->kind == Kind::kProduct ? a * b : std::max(a, b));
    }
    sum += size_of(factor) * part;
  }
  return sum;
}

bool IsManageable(const Index& index) {
  return AtomCount(index) <= kMaxFormulaAtoms && Magnitude(index) <= kMaxFormulaValue;
}

bool BoundsFinder::ForEachValue(std::span<const Index> indices,
                                const std::function<void(std::span<const int64_t>)>& visit) {
  std::map<int, Range> ranges;
  for (const Index& index : indices) {
    index.ForEachAtom([&](const Atom& atom) {
      if (atom.kind == Kind::kSize) ranges[atom.id] = atom.range;
    });
  }
  int64_t count = 1;
  for (const auto& [id, range] : ranges) {
    count *= std::min(range.max - range.min, kMostTrials) + 1;
    if (count > kMostTrials) return false;
  }
  if (trials_ > kMaxShapeWork) return false;
  trials_ += count;
  std::vector<int64_t> values(ranges.empty() ? 0 : ranges.rbegin()->first + 1);
  for (const auto& [id, range] : ranges) values[id] = range.min;
  while (count-- > 0) {
    visit(values);
    for (const auto& [id, range] : ranges) {
      if (values[id]++ < range.max) break;
      values[id] = range.min;
    }
  }
  return true;
}

// Terms that share no size vary independently, so each group is bounded by itself.
Range BoundsFinder::OfSizes(const Index& index) {
  Indices groups;
  for (const auto& [factor, atom] : index.terms()) {
    Index group = Index::Of(atom) * factor;
    const std::set<int> own = SizesIn(group);
    std::erase_if(groups, [&](const Index& other) {
      const bool shares =
          std::ranges::any_of(SizesIn(other), [&](int id) { return own.contains(id); });
      if (shares) group = group + other;
      return shares;
    });
    groups.push_back(group);
  }
  Range sum{index.offset(), index.offset()};
  for (const Index& group : groups) {
    Range found{INT64_MAX, INT64_MIN};
    const auto visit = [&](std::span<const int64_t> values) {
      const int64_t value = group.AtSizes(values);
      found = {std::min(found.min, value), std::max(found.max, value)};
    };
    if (AtomCount(group) <= 3 && group.terms().size() == 1) {
      found = group.range();
    } else if (!ForEachValue({&group, 1}, visit)) {
      found = RelaxedBounds(group);
    }
    sum = {Saturate(__int128{sum.min} + found.min), Saturate(__int128{sum.max} + found.max)};
  }
  return sum;
}

Range BoundsFinder::Of(const Index& index) {
  const Range loose = index.range();
  if (!index.DependsOnSizes() || Magnitude(index) > kMaxFormulaValue) return loose;
  if (index.HasVariables()) {
    return {std::max(loose.min, Of(index.Least()).min),
            std::min(loose.max, Of(index.Greatest()).max)};
  }
  if (!known_.contains(index.hash())) known_[index.hash()] = OfSizes(index);
  return known_.at(index.hash());
}

}  // namespace hone::onnx
