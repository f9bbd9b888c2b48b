#include "compiler/onnx/shapes/input_sizes.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "compiler/onnx/shapes/bounds.h"

namespace hone::onnx {

const Atom* ExactSize(const Index& index) {
  if (index.terms().size() != 1 || index.offset() != 0) return nullptr;
  const auto& [factor, atom] = index.terms()[0];
  return factor == 1 && atom->kind == Atom::Kind::kSize ? atom.get() : nullptr;
}

Index InputSizes::Add(Entry entry) {
  if (entry.range.min == entry.range.max) return entry.range.min;
  entries_.push_back(std::move(entry));
  return SizeOf(count() - 1);
}

// A size with bounds of the user's stays in its port, where each run checks them.
bool InputSizes::IsReplaced(int id) const {
  const auto solution = solutions_.find(id);
  if (solution == solutions_.end() || !entries_[id].may_become_empty) return false;
  return solution->second.value.is_constant() || ExactSize(solution->second.value) != nullptr;
}

Index InputSizes::OfPort(const Index& extent) const {
  return extent.SubstituteSizes(
      [&](const Atom& size) { return IsReplaced(size.id) ? Solved(extent) : SizeOf(size.id); });
}

Index InputSizes::Solved(const Index& index) const {
  return index.SubstituteSizes([&](const Atom& size) {
    const auto solution = solutions_.find(size.id);
    return solution == solutions_.end() ? SizeOf(size.id) : Solved(solution->second.value);
  });
}

std::optional<Index> InputSizes::SolveFor(const Index::Term& term, const Index& zero) const {
  const auto& [factor, atom] = term;
  if (atom->kind != Atom::Kind::kSize) return std::nullopt;
  if (zero.terms().size() == 1 && zero.offset() % factor == 0) return -zero.offset() / factor;
  if (std::abs(factor) != 1) return std::nullopt;
  const Index solution = Index::Of(atom) - zero * factor;
  const bool is_sum = std::ranges::all_of(solution.terms(),
                                          [](const Index::Term& part) { return part.factor > 0; });
  if (!is_sum || solution.range().min < 0 || SizesIn(solution).contains(atom->id))
    return std::nullopt;
  return solution;
}

void InputSizes::Equate(const Index& zero, const std::string& message, bool is_in_branch) {
  const Index gap = Solved(zero);
  if (is_in_branch) {
    const std::set<int> ids = SizesIn(gap);
    if (ids.size() != 2) return;
    const int a = *ids.begin();
    const int b = *ids.rbegin();
    const bool is_plain = gap == SizeOf(a) - SizeOf(b) || gap == SizeOf(b) - SizeOf(a);
    if (!is_plain || entries_[a].file_name.empty() ||
        entries_[a].file_name != entries_[b].file_name) {
      return;
    }
  }
  // Of two equal sizes, one with bounds stays, and else the one that the inputs have first.
  for (const bool is_open : {true, false}) {
    for (const Index::Term& term : std::views::reverse(gap.terms())) {
      const std::optional<Index> value = SolveFor(term, gap);
      if (!value || IsOpen(term.atom->range) != is_open) continue;
      const Atom* same = ExactSize(*value);
      if (entries_[term.atom->id].is_kept && (same == nullptr || !entries_[same->id].is_kept)) {
        continue;
      }
      solutions_[term.atom->id] = {*value, message};
      for (auto& [id, solution] : solutions_) solution.value = Solved(solution.value);
      has_news_ = true;
      return;
    }
  }
}

void InputSizes::AllowEmpty(const Index& extent) {
  const Atom* size = ExactSize(extent);
  if (size == nullptr || size->id >= count()) return;
  Entry& entry = entries_[size->id];
  if (entry.may_become_empty && std::exchange(entry.range.min, 0) != 0) has_news_ = true;
}

void InputSizes::Keep(const Index& extent) {
  AllowEmpty(extent);
  if (const Atom* size = ExactSize(extent)) entries_[size->id].is_kept = true;
}

std::vector<NamedSize> InputSizes::Sizes() const {
  std::vector<NamedSize> sizes;
  std::set<std::string> taken;
  for (const Entry& entry : entries_) {
    NamedSize& size = sizes.emplace_back(NamedSize{"", entry.range, entry.typical});
    if (IsReplaced(static_cast<int>(sizes.size()) - 1)) continue;
    const bool is_free = !entry.file_name.empty() && !taken.contains(entry.file_name);
    size.name = is_free ? entry.file_name : entry.axis_name;
    while (!taken.insert(size.name).second) size.name += "'";
  }
  for (const auto& [id, solution] : solutions_) {
    if (!IsReplaced(id)) {
      sizes[id].guess = Solved(solution.value);
      sizes[id].is_guess_exact = true;
      continue;
    }
    const Atom* same = ExactSize(solution.value);
    if (same != nullptr && sizes[same->id].typical.empty())
      sizes[same->id].typical = sizes[id].typical;
    sizes[id].typical.clear();
  }
  return sizes;
}

std::vector<Requirement> InputSizes::Requirements() const {
  std::vector<Requirement> requirements;
  for (const auto& [id, solution] : solutions_) {
    if (IsReplaced(id)) continue;
    const Index gap = SizeOf(id) - Solved(solution.value);
    requirements.insert(requirements.end(), {{gap, solution.message}, {-gap, solution.message}});
  }
  return requirements;
}

}  // namespace hone::onnx
