#include "compiler/onnx/shapes/sizes.h"

#include <algorithm>
#include <cstdlib>

#include "compiler/onnx/limits.h"

namespace hone::onnx {
namespace {

// Within `Sizes`, its own Min and Max hide these.
Index PlainMin(const Index& a, const Index& b) { return Min(a, b); }
Index PlainMax(const Index& a, const Index& b) { return Max(a, b); }

// The size, if the index is a multiple of one plus a constant.
const Atom* SoleSize(const Index& index) {
  const bool is_one = index.terms().size() == 1 && index.terms()[0].atom->kind == Atom::Kind::kSize;
  return is_one ? index.terms()[0].atom.get() : nullptr;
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

Sizes::Sizes(InputSizes& inputs, Graph& graph) : inputs_(inputs), graph_(graph) {
  graph.sizes = inputs.Sizes();
  graph.requirements = inputs.Requirements();
}

Index Sizes::AddLate(NamedSize size) {
  if (graph_.sizes.size() >= kMaxSizes)
    Unsupported("the model is over the limit of ", kMaxSizes, " sizes");
  // A size with one value would turn into that constant, and never be checked.
  size.range.max = std::max(size.range.max, size.range.min + 1);
  graph_.sizes.push_back(std::move(size));
  return Index::Size(static_cast<int>(graph_.sizes.size()) - 1, graph_.sizes.back().range);
}

BlockId Sizes::BlockOf(const Index& index) const {
  BlockId block = 0;
  for (const int id : SizesIn(index)) block = std::max(block, graph_.sizes[id].block);
  return block;
}

std::string Sizes::NameOf(const Index& extent) const {
  const Atom* size = ExactSize(extent);
  return size != nullptr && size->id < inputs_.count() ? graph_.sizes[size->id].name : "";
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

void Sizes::Check(const Index& condition, std::string message) {
  graph_.requirements.push_back({condition, std::move(message), block_});
}

void Sizes::RequireAtLeast(const Index& value, const Index& least, const std::string& problem) {
  const Index gap = value - least;
  Require(!gap.is_constant() && Bounds(gap).max >= 0, problem);
  Check(gap, Join({place_, Comparison(gap, " must be at least "), " (", problem, ")"}));
}

Index Sizes::RequireEqual(const Index& a, const Index& b, const std::string& problem) {
  const Index gap = a - b;
  const Range bounds = Bounds(gap);
  Require(bounds.min <= 0 && bounds.max >= 0, problem);
  const bool is_in_branch = graph_.blocks[block_].body != 0;
  if (const Atom* size = SoleSize(gap)) {
    const int64_t factor = gap.terms()[0].factor;
    Require(gap.offset() % factor == 0, problem);
    const int64_t value = -gap.offset() / factor;
    if (!IsLate(gap) && !IsOpen(size->range) && !is_in_branch) {
      throw Refusal(absl::StatusCode::kUnimplemented,
                    Join({problem, ", unless ", SizeMark(size->id), " is ", value}), {size->id},
                    value);
    }
  }
  if (bounds.min != bounds.max) {
    // In names, since the sizes may be gone when an import has started again.
    const std::string message =
        WithNames(Join({place_, Comparison(gap, " must equal "), " (", problem, ")"}));
    if (IsLate(gap)) {
      ImproveGuess(gap);
    } else {
      inputs_.Equate(gap, message, is_in_branch);
    }
    if (bounds.min < 0) Check(gap, message);
    if (bounds.max > 0) Check(-gap, message);
  }
  return std::pair{BlockOf(b), AtomCount(b)} < std::pair{BlockOf(a), AtomCount(a)} ? b : a;
}

// So that the points to tune for can meet an equation, however far its sides start apart.
void Sizes::ImproveGuess(const Index& zero) {
  const int last = *SizesIn(zero).rbegin();
  for (const auto& [factor, atom] : zero.terms()) {
    if (atom->kind != Atom::Kind::kSize || atom->id != last || std::abs(factor) != 1) continue;
    const Index solution = Index::Of(atom) - zero * factor;
    NamedSize& size = graph_.sizes[last];
    if (!size.is_guess_exact && !SizesIn(solution).contains(last)) size.guess = solution;
  }
}

void Sizes::AllowStretch(const Index& extent, int64_t length, const std::string& problem) {
  stretched_.insert(extent.hash());
  if (IsLate(extent)) ImproveGuess(extent - length);
  const std::string message = Join({place_, extent, " must be 1 or ", length, " (", problem, ")"});
  Check(IsZero(extent - 1) + IsZero(extent - length) - 1, message);
}

std::string Sizes::WithNames(std::string_view text) const {
  std::string named;
  for (size_t mark = text.find(kSizeMarkStart); mark != text.npos;
       mark = text.find(kSizeMarkStart)) {
    const size_t end = text.find(kSizeMarkEnd, mark);
    const std::string name = Printable(graph_.sizes.at(std::atoi(&text[mark + 1])).name);
    // Exporters use formulas as names, which must not read as part of ours.
    const bool is_word = name.find_first_of(" +-*/%,") == std::string::npos;
    named += Join({text.substr(0, mark), is_word ? name : '"' + name + '"'});
    text.remove_prefix(end + 1);
  }
  return named.append(text);
}

void Sizes::Finish() {
  for (const auto& [condition, message, block] : std::exchange(graph_.requirements, {})) {
    graph_.Require(condition, WithNames(message), block);
  }
}

}  // namespace hone::onnx
