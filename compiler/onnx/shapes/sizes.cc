#include "compiler/onnx/shapes/sizes.h"

#include <algorithm>
#include <ranges>

#include "absl/strings/str_replace.h"
#include "base/integers.h"
#include "compiler/onnx/limits.h"

namespace hone::onnx {
namespace {

// Values of the sizes to try for one question.
constexpr int64_t kMostTrials = 1 << 15;

// Much quicker than Index::BindSizes. The index has no variables.
int64_t ValueAt(const Index& index, std::span<const int64_t> values) {
  int64_t sum = index.offset();
  for (const auto& [factor, atom] : index.terms()) {
    if (atom->is_leaf()) {
      sum += factor * values[atom->id];
      continue;
    }
    const int64_t a = ValueAt(atom->left, values);
    const int64_t b = ValueAt(atom->right, values);
    if (atom->kind == Atom::Kind::kProduct) sum += factor * a * b;
    if (atom->kind == Atom::Kind::kDiv) sum += factor * FloorDiv(a, std::max<int64_t>(b, 1));
    if (atom->kind == Atom::Kind::kMod) sum += factor * FloorMod(a, std::max<int64_t>(b, 1));
    if (atom->kind == Atom::Kind::kMin) sum += factor * std::min(a, b);
    if (atom->kind == Atom::Kind::kMax) sum += factor * std::max(a, b);
  }
  return sum;
}

// Within `Sizes`, its own Min and Max hide these.
Index PlainMin(const Index& a, const Index& b) { return Min(a, b); }
Index PlainMax(const Index& a, const Index& b) { return Max(a, b); }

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

// The size, if the index is a multiple of one plus a constant.
const Atom* SoleSize(const Index& index) {
  const bool is_one = index.terms().size() == 1 && index.terms()[0].atom->kind == Atom::Kind::kSize;
  return is_one ? index.terms()[0].atom.get() : nullptr;
}

const Atom* ExactSize(const Index& index) {
  const Atom* size = SoleSize(index);
  return size != nullptr && index == Index::Size(size->id, size->range) ? size : nullptr;
}

// Prints `gap` (left minus right) as "left relation right", with only positive terms on each side.
std::string Comparison(const Index& gap, const char* relation) {
  Index left = std::max<int64_t>(gap.offset(), 0);
  for (const auto& [factor, atom] : gap.terms()) {
    if (factor > 0) left = left + Index::Of(atom) * factor;
  }
  return Join({left, relation, left - gap});
}

}  // namespace

void CollectSizes(const Index& index, std::set<int>& ids) {
  if (!index.DependsOnSizes()) return;
  index.ForEachAtom([&](const Atom& atom) {
    if (atom.kind == Atom::Kind::kSize) ids.insert(atom.id);
    if (const std::optional<Index>& extent = atom.extent) CollectSizes(*extent, ids);
  });
}

void RefuseRanges(std::set<int> ids, std::initializer_list<Phrase> phrases) {
  throw Refusal(absl::StatusCode::kUnimplemented, Join(phrases), std::move(ids));
}

void RefuseRangeOf(const Index& size, std::initializer_list<Phrase> phrases) {
  RefuseRanges(SizesIn(size), phrases);
}

int64_t Fixed(const Index& size) {
  if (size.is_constant()) return size.value();
  RefuseRangeOf(size, {"it needs a fixed size where the model has ", size, ", which has a range"});
}

Index Sizes::Add(NamedSize size, bool is_named_in_file) {
  if (size.range.min == size.range.max) return size.range.min;
  sizes_.push_back(std::move(size));
  is_named_in_file_.push_back(is_named_in_file);
  return Index::Size(static_cast<int>(sizes_.size()) - 1, sizes_.back().range);
}

std::string Sizes::NameOf(const Index& extent) const {
  const Atom* size = ExactSize(extent);
  return size != nullptr ? sizes_[size->id].name : "";
}

Index Sizes::Resolved(const Index& extent) const {
  const Atom* size = ExactSize(extent);
  return size != nullptr && solutions_.contains(size->id) ? solutions_.at(size->id) : extent;
}

bool Sizes::ForEachValue(const std::set<int>& ids,
                         const std::function<void(std::span<const int64_t>)>& visit) {
  int64_t count = 1;
  for (const int id : ids) {
    count *= std::min(sizes_[id].range.max - sizes_[id].range.min, kMostTrials) + 1;
    if (count > kMostTrials) return false;
  }
  if (trials_ > kMaxShapeWork) return false;
  trials_ += count;
  std::vector<int64_t> values;
  values.reserve(sizes_.size());
  for (const NamedSize& size : sizes_) values.push_back(size.range.min);
  while (count-- > 0) {
    visit(values);
    for (const int id : ids) {
      if (values[id]++ < sizes_[id].range.max) break;
      values[id] = sizes_[id].range.min;
    }
  }
  return true;
}

// Terms that share no size vary independently, so each group is tried by itself.
Range Sizes::BoundsByTrial(const Index& index) {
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
      const int64_t value = ValueAt(group, values);
      found = {std::min(found.min, value), std::max(found.max, value)};
    };
    const bool is_tight = AtomCount(group) <= 3 && group.terms().size() == 1;
    if (is_tight || !ForEachValue(SizesIn(group), visit)) found = group.range();
    sum = {sum.min + found.min, sum.max + found.max};
  }
  return sum;
}

Range Sizes::Bounds(const Index& index) {
  const Range loose = index.range();
  if (!index.DependsOnSizes() || std::max(-loose.min, loose.max) > kMaxFormulaValue) return loose;
  if (index.HasVariables()) {
    return {std::max(loose.min, Bounds(index.Least()).min),
            std::min(loose.max, Bounds(index.Greatest()).max)};
  }
  if (!bounds_.contains(index.hash())) bounds_[index.hash()] = BoundsByTrial(index);
  return bounds_.at(index.hash());
}

bool Sizes::IsAtLeast(const Index& value, const Index& least) {
  return value.range().min >= least.range().max ||
         ((value - least).DependsOnSizes() ? Bounds(value - least).min >= 0
                                           : PlainMax(value, least) == value);
}

Index Sizes::Min(const Index& a, const Index& b) {
  if (IsAtLeast(b, a)) return a;
  return IsAtLeast(a, b) ? b : PlainMin(a, b);
}

Index Sizes::Max(const Index& a, const Index& b) {
  if (IsAtLeast(a, b)) return a;
  return IsAtLeast(b, a) ? b : PlainMax(a, b);
}

void Sizes::RequireAtLeast(const Index& value, const Index& least, const std::string& problem) {
  const Index gap = value - least;
  Require(!gap.is_constant() && Bounds(gap).max >= 0, problem);
  if (std::ranges::count(requirements_, gap, &Requirement::condition) > 0) return;
  requirements_.push_back(
      {gap, Join({place_, Comparison(gap, " must be at least "), " (", problem, ")"})});
}

Index Sizes::RequireEqual(const Index& a, const Index& b, const std::string& problem) {
  const Index gap = a - b;
  const Range bounds = Bounds(gap);
  Require(bounds.min <= 0 && bounds.max >= 0, problem);
  if (const Atom* size = SoleSize(gap)) {
    const int64_t factor = gap.terms()[0].factor;
    Require(gap.offset() % factor == 0, problem);
    const int64_t value = -gap.offset() / factor;
    throw Refusal(absl::StatusCode::kUnimplemented,
                  Join({problem, ", unless ", SizeMark(size->id), " is ", value}), {size->id},
                  value);
  }
  if (bounds.min != bounds.max) {
    const std::string message = Join({place_, Comparison(gap, " must equal "), " (", problem, ")"});
    const bool is_eliminated = Eliminate(gap);
    if (is_eliminated) requirements_.resize(lasting_requirements_);
    for (const Index& side : {gap, -gap}) {
      if (Bounds(side).min < 0) requirements_.push_back({side, message});
    }
    if (is_eliminated) {
      lasting_requirements_ = requirements_.size();
      place_.clear();
      throw Eliminated();
    }
  }
  return AtomCount(b) < AtomCount(a) ? b : a;
}

bool Sizes::Eliminate(const Index& zero) {
  std::set<int> in_solutions;
  for (const auto& [id, solution] : solutions_) CollectSizes(solution, in_solutions);
  // Of two equal sizes, the one that the inputs have first stays.
  for (const auto& [factor, atom] : std::views::reverse(zero.terms())) {
    if (atom->kind != Atom::Kind::kSize || std::abs(factor) != 1) continue;
    const Index solution = Index::Of(atom) - zero * factor;
    const bool is_sum = std::ranges::all_of(
        solution.terms(), [](const Index::Term& term) { return term.factor > 0; });
    if (is_sum && solution.range().min >= 0 && !in_solutions.contains(atom->id) &&
        !SizesIn(solution).contains(atom->id)) {
      return solutions_.emplace(atom->id, solution).second;
    }
  }
  return false;
}

std::string Sizes::WithNames(std::string_view text) const {
  std::vector<std::pair<std::string, std::string>> names;
  names.reserve(sizes_.size());
  for (int id = 0; id < sizes_.size(); ++id) {
    const std::string name = Printable(sizes_[id].name);
    // Exporters use formulas as names, which must not read as part of ours.
    const bool is_word = name.find_first_of(" +-*/%,") == std::string::npos;
    names.emplace_back(SizeMark(id), is_word ? name : '"' + name + '"');
  }
  return absl::StrReplaceAll(std::string(text), names);
}

void Sizes::Explain(Refusal& refusal) const {
  std::string flags;
  for (const int id : refusal.sizes_to_bind) {
    const NamedSize& size = sizes_[id];
    const int64_t example =
        refusal.only_value.value_or(size.typical.empty() ? size.range.max : size.typical[0]);
    flags += !is_named_in_file_[id] ? Join({" one value for ", SizeMark(id), " in --shape"})
                                    : " --dim " + ShellWord(Join({size.name, "=", example}));
  }
  if (!flags.empty()) {
    refusal.message += Join({"\nbind ", refusal.sizes_to_bind.size() == 1 ? "that size" : "them",
                             ", for example:", flags});
  }
  refusal.sizes_to_bind.clear();
  refusal.message = WithNames(refusal.message);
}

void Sizes::AddTo(Graph& graph) const {
  graph.sizes = sizes_;
  for (const auto& [condition, message] : requirements_) {
    graph.Require(condition, WithNames(message));
  }
}

}  // namespace hone::onnx
