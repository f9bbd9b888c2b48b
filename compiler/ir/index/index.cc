#include "compiler/ir/index/index.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <tuple>

#include "base/hash.h"
#include "base/integers.h"
#include "compiler/ir/index/size_algebra.h"

namespace hone {
namespace {

using Kind = Atom::Kind;
using Wide = __int128;

int64_t WrappingAdd(int64_t a, int64_t b) { return static_cast<int64_t>(Wide{a} + b); }
int64_t WrappingMultiply(int64_t a, int64_t b) { return static_cast<int64_t>(Wide{a} * b); }

uint64_t VariableBit(int id) { return uint64_t{1} << (id % 64); }

auto SortKey(const Atom& atom) { return std::tie(atom.kind, atom.id, atom.hash); }

Range RangeOf(Kind kind, Range a, Range b) {
  switch (kind) {
    case Kind::kProduct: {
      const auto [least, most] = std::minmax(
          {Wide{a.min} * b.min, Wide{a.min} * b.max, Wide{a.max} * b.min, Wide{a.max} * b.max});
      return {Saturate(least), Saturate(most)};
    }
    case Kind::kDiv: {
      const int64_t small = std::max<int64_t>(b.min, 1);
      return {std::min(FloorDiv(a.min, small), FloorDiv(a.min, b.max)),
              std::max(FloorDiv(a.max, small), FloorDiv(a.max, b.max))};
    }
    case Kind::kMod:
      return {0, b.max - 1};
    case Kind::kMin:
      return {std::min(a.min, b.min), std::min(a.max, b.max)};
    default:
      return {std::max(a.min, b.min), std::max(a.max, b.max)};
  }
}

Index Combine(Kind kind, const Index& a, const Index& b) {
  switch (kind) {
    case Kind::kProduct:
      return a * b;
    case Kind::kDiv:
      return a / b;
    case Kind::kMod:
      return a % b;
    case Kind::kMin:
      return Min(a, b);
    default:
      return Max(a, b);
  }
}

}  // namespace

// The rewrite rules, which need Index's representation.
class IndexAlgebra {
 public:
  static Index FromTerm(Index::Term term) {
    Index result;
    result.terms_.push_back(std::move(term));
    return result;
  }

  static Index Leaf(Kind kind, int id, Range range, const std::optional<Index>& extent = {}) {
    // An axis that may be empty stays, so that nothing is read outside its loop.
    if (range.min > range.max || (range.min == range.max && !extent)) return range.min;
    uint64_t hash = MixHash(MixHash(MixHash(static_cast<int>(kind), id), range.min), range.max);
    if (extent) hash = MixHash(hash, extent->hash());
    return FromTerm({1, std::make_shared<Atom>(
                            Atom{.kind = kind,
                                 .id = id,
                                 .range = range,
                                 .hash = hash,
                                 .variables = kind == Kind::kVariable ? VariableBit(id) : 0,
                                 .depends_on_sizes = kind == Kind::kSize || extent.has_value(),
                                 .extent = extent})});
  }

  static Index Node(Kind kind, const Index& left, const Index& right) {
    Atom atom{.kind = kind, .left = left, .right = right};
    atom.range = RangeOf(kind, left.range(), right.range());
    atom.hash = MixHash(MixHash(static_cast<int>(kind), left.hash()), right.hash());
    for (const Index* side : {&left, &right}) {
      for (const Index::Term& term : side->terms_) atom.variables |= term.atom->variables;
    }
    atom.depends_on_sizes = left.DependsOnSizes() || right.DependsOnSizes();
    return FromTerm({1, std::make_shared<Atom>(std::move(atom))});
  }

  // The factors are sorted, so that a product has one form however it arose.
  static Index Product(const Index::Term& a, const Index::Term& b) {
    auto factors = FactorsOf(a.atom);
    std::ranges::copy(FactorsOf(b.atom), std::back_inserter(factors));
    std::ranges::sort(factors, {}, [](const auto& atom) { return SortKey(*atom); });
    Index product = Index::Of(factors.back());
    for (size_t i = factors.size() - 1; i-- > 0;) {
      product = Node(Kind::kProduct, Index::Of(factors[i]), product);
    }
    return product * a.factor * b.factor;
  }

  static Division DivideBySizes(const Index& index, const Index& divisor) {
    Division division = divisor.HasVariables() ? Division{0, index} : DivideTerms(index, divisor);
    if (division.is_complete) return division;
    const Index& rest = division.rest;
    if (const auto unit =
            divisor.HasVariables() ? std::nullopt : hone::DigitBoundary(rest, divisor)) {
      const Division digits = DivideTerms(rest, *unit);
      const Index period = divisor / *unit;
      return {division.quotient + digits.quotient / period,
              digits.quotient % period * *unit + digits.rest};
    }
    return {division.quotient + Node(Kind::kDiv, rest, divisor), Node(Kind::kMod, rest, divisor)};
  }

  static Index Scale(Index index, int64_t factor) {
    if (factor == 0) return 0;
    index.offset_ = WrappingMultiply(index.offset_, factor);
    for (Index::Term& term : index.terms_) term.factor = WrappingMultiply(term.factor, factor);
    return index;
  }

  // index == divisor * quotient + rest, moving whole terms only.
  struct Parts {
    Index quotient;
    Index rest;
  };

  static Parts Split(const Index& index, int64_t divisor) {
    Parts parts{FloorDiv(index.offset_, divisor), FloorMod(index.offset_, divisor)};
    for (const Index::Term& term : index.terms_) {
      if (term.factor % divisor == 0) {
        parts.quotient.terms_.push_back({term.factor / divisor, term.atom});
      } else {
        parts.rest.terms_.push_back(term);
      }
    }
    // A rest that stays within one period gives the period's number to the quotient.
    const Range range = parts.rest.range();
    const int64_t period = FloorDiv(range.min, divisor);
    if (period == FloorDiv(range.max, divisor)) {
      parts.quotient.offset_ += period;
      parts.rest.offset_ -= period * divisor;
    }
    return parts;
  }

  static bool IsBelow(const Index& index, int64_t limit) {
    const Range range = index.range();
    return range.min >= 0 && range.max < limit;
  }

  // A factor of the divisor at which the index splits into high and low digits.
  static std::optional<int64_t> DigitBoundary(const Index& index, int64_t divisor) {
    std::optional<int64_t> best;
    for (const Index::Term& term : index.terms_) {
      const int64_t unit = std::gcd(term.factor, divisor);
      if (unit > best.value_or(1) && IsBelow(Split(index, unit).rest, unit)) best = unit;
    }
    return best;
  }

  // The atom, if the index is one atom of this kind with a constant right side, plus a constant.
  static const Atom* SoleAtom(const Index& index, Kind kind) {
    if (index.terms_.size() != 1 || index.terms_[0].factor != 1) return nullptr;
    const Atom& atom = *index.terms_[0].atom;
    return atom.kind == kind && atom.right.is_constant() ? &atom : nullptr;
  }

  static Index Divide(const Index& index, int64_t divisor) {
    const auto [quotient, rest] = Split(index, divisor);
    if (IsBelow(rest, divisor)) return quotient;
    if (const auto unit = DigitBoundary(rest, divisor)) {
      return quotient + Divide(Split(rest, *unit).quotient, divisor / *unit);
    }
    // (a + b / c) / d is (a * c + b) / (c * d), so a quotient has one form however it arose.
    for (const Index::Term& term : rest.terms_) {
      const Atom& inner = *term.atom;
      if (inner.kind != Kind::kDiv || term.factor != 1 || !inner.right.is_constant()) continue;
      const Range outer = rest.range();
      const Wide largest = Wide{std::max({-outer.min, outer.max, divisor})} * inner.right.value();
      if (largest > Wide{1} << 60) break;
      const Index dividend = (rest - FromTerm(term)) * inner.right + inner.left;
      return quotient + dividend / (inner.right * divisor);
    }
    const Atom* inner = SoleAtom(rest, Kind::kMod);
    if (inner != nullptr && rest.offset_ == 0 && inner->right.value() % divisor == 0) {
      return quotient + inner->left / divisor % (inner->right.value() / divisor);
    }
    return quotient + Node(Kind::kDiv, rest, divisor);
  }

  static Index Remainder(const Index& index, int64_t divisor) {
    Index rest = Split(index, divisor).rest;
    if (IsBelow(rest, divisor)) return rest;
    if (const auto unit = DigitBoundary(rest, divisor)) {
      const auto [high, low] = Split(rest, *unit);
      return Remainder(high, divisor / *unit) * *unit + low;
    }
    const Atom* inner = SoleAtom(rest, Kind::kMod);
    if (inner != nullptr && inner->right.value() % divisor == 0) {
      return Remainder(inner->left + rest.offset_, divisor);
    }
    return Node(Kind::kMod, rest, divisor);
  }

  static Index Recombine(const Index& index) {
    const auto compound_terms = [](const Index& sum) {
      return std::count_if(sum.terms_.begin(), sum.terms_.end(),
                           [](const Index::Term& term) { return !term.atom->is_leaf(); });
    };
    for (const Index::Term& term : index.terms_) {
      const Atom& atom = *term.atom;
      if (atom.kind != Kind::kMod) continue;
      const Index expanded = atom.left - atom.left / atom.right * atom.right;
      const Index candidate = index - FromTerm(term) + expanded * term.factor;
      if (compound_terms(candidate) < compound_terms(index) + compound_terms(atom.left)) {
        return Recombine(candidate);
      }
    }
    return index;
  }
};

Index Index::Variable(int id, Range range) {
  return IndexAlgebra::Leaf(Kind::kVariable, id, range);
}

Index Index::Axis(int id, const Index& extent) {
  const Range range{0, extent.range().max - 1};
  if (!extent.DependsOnSizes()) return Variable(id, range);
  return IndexAlgebra::Leaf(Kind::kVariable, id, range, extent);
}

Index Index::Size(int id, Range range) { return IndexAlgebra::Leaf(Kind::kSize, id, range); }

Index Index::Of(std::shared_ptr<const Atom> atom) {
  return IndexAlgebra::FromTerm({1, std::move(atom)});
}

bool Index::HasVariables() const {
  return std::ranges::any_of(terms_, [](const Term& term) { return term.atom->variables != 0; });
}

bool Index::DependsOnSizes() const {
  return std::ranges::any_of(terms_, [](const Term& term) { return term.atom->depends_on_sizes; });
}

Range Index::range() const {
  Range sum{offset_, offset_};
  for (const Term& term : terms_) {
    const Range part = RangeOf(Kind::kProduct, term.atom->range, {term.factor, term.factor});
    sum = {Saturate(Wide{sum.min} + part.min), Saturate(Wide{sum.max} + part.max)};
  }
  return sum;
}

uint64_t Index::hash() const {
  uint64_t hash = MixHash(0, offset_);
  for (const Term& term : terms_) hash = MixHash(MixHash(hash, term.factor), term.atom->hash);
  return hash;
}

namespace {

bool AtomUses(const Atom& atom, int variable) {
  if ((atom.variables & VariableBit(variable)) == 0) return false;
  if (atom.is_leaf()) return atom.id == variable;
  return atom.left.Uses(variable) || atom.right.Uses(variable);
}

}  // namespace

bool Index::Uses(int variable) const {
  return std::any_of(terms_.begin(), terms_.end(),
                     [&](const Term& term) { return AtomUses(*term.atom, variable); });
}

int64_t Index::FactorOf(int variable) const {
  for (const Term& term : terms_) {
    if (term.atom->kind == Kind::kVariable && term.atom->id == variable) return term.factor;
  }
  return 0;
}

bool Index::IsLinearIn(int variable) const {
  return std::none_of(terms_.begin(), terms_.end(), [&](const Term& term) {
    return !term.atom->is_leaf() && AtomUses(*term.atom, variable);
  });
}

std::optional<Index> Index::StrideOf(int variable) const {
  Index stride = FactorOf(variable);
  for (const Term& term : terms_) {
    if (term.atom->is_leaf() || !AtomUses(*term.atom, variable)) continue;
    // Variables sort before sizes.
    const bool scales = term.atom->kind == Kind::kProduct && !term.atom->right.HasVariables() &&
                        term.atom->left.IsLinearIn(variable);
    if (!scales) return std::nullopt;
    stride = stride + term.atom->right * term.factor;
  }
  return stride;
}

bool Index::IsAffine() const {
  bool affine = true;
  ForEachAtom([&](const Atom& atom) { affine = affine && !atom.is_irregular(); });
  return affine;
}

void Index::ForEachAtom(const std::function<void(const Atom&)>& visit) const {
  for (const Term& term : terms_) {
    visit(*term.atom);
    term.atom->left.ForEachAtom(visit);
    term.atom->right.ForEachAtom(visit);
  }
}

Index Index::Substitute(std::span<const Index> values) const {
  Index sum = offset_;
  for (const Term& term : terms_) {
    const Atom& atom = *term.atom;
    if (atom.variables == 0 || (atom.is_leaf() && atom.id >= values.size())) {
      sum = sum + IndexAlgebra::FromTerm(term);
    } else if (atom.is_leaf()) {
      sum = sum + values[atom.id] * term.factor;
    } else {
      sum = sum + Combine(atom.kind, atom.left.Substitute(values), atom.right.Substitute(values)) *
                      term.factor;
    }
  }
  return IndexAlgebra::Recombine(sum);
}

Index Index::BindSizes(std::span<const int64_t> values) const {
  return SubstituteSizes([&](const Atom& size) { return values[size.id]; });
}

Index Index::SubstituteSizes(const std::function<Index(const Atom&)>& value_of) const {
  if (!DependsOnSizes()) return *this;
  Index sum = offset_;
  for (const auto& [factor, atom] : terms_) {
    Index bound = Of(atom);
    if (atom->kind == Kind::kSize) bound = value_of(*atom);
    if (atom->extent) bound = Axis(atom->id, atom->extent->SubstituteSizes(value_of));
    if (!atom->is_leaf()) {
      Index right = atom->right.SubstituteSizes(value_of);
      // Only an empty tensor's subscripts divide by zero, and they are never used.
      const bool divides = atom->kind == Kind::kDiv || atom->kind == Kind::kMod;
      if (divides && right.range().max < 1) right = 1;
      bound = Combine(atom->kind, atom->left.SubstituteSizes(value_of), right);
    }
    sum = sum + bound * factor;
  }
  return IndexAlgebra::Recombine(sum);
}

int64_t Index::AtSizes(std::span<const int64_t> sizes) const {
  const auto value_of = [&](const Atom& atom) {
    if (atom.is_leaf()) return sizes[atom.id];
    const int64_t a = atom.left.AtSizes(sizes);
    const int64_t b = atom.right.AtSizes(sizes);
    if (atom.kind == Kind::kProduct) return Saturate(Wide{a} * b);
    if (atom.kind == Kind::kDiv) return FloorDiv(a, std::max<int64_t>(b, 1));
    if (atom.kind == Kind::kMod) return FloorMod(a, std::max<int64_t>(b, 1));
    return atom.kind == Kind::kMin ? std::min(a, b) : std::max(a, b);
  };
  int64_t sum = offset_;
  for (const auto& [factor, atom] : terms_) sum = Saturate(sum + Wide{factor} * value_of(*atom));
  return sum;
}

Index Index::Recombined() const { return IndexAlgebra::Recombine(*this); }

int64_t Index::Evaluate(std::span<const int64_t> variables) const {
  int64_t sum = offset_;
  for (const auto& [factor, atom] : terms_) {
    HONE_CHECK(atom->kind != Kind::kSize);
    const int64_t value = atom->is_leaf() ? variables[atom->id]
                                          : Combine(atom->kind, atom->left.Evaluate(variables),
                                                    atom->right.Evaluate(variables))
                                                .value();
    sum = WrappingAdd(sum, WrappingMultiply(factor, value));
  }
  return sum;
}

std::string Index::ToString() const {
  constexpr const char* kNames[] = {"i", "n", "mul", "div", "mod", "min", "max"};
  std::string text;
  for (const auto& [factor, atom] : terms_) {
    if (factor < 0 || !text.empty()) text += factor < 0 ? "-" : "+";
    if (factor != 1 && factor != -1) text += std::to_string(factor < 0 ? -factor : factor) + "*";
    text += kNames[static_cast<int>(atom->kind)];
    text += atom->is_leaf() ? std::to_string(atom->id)
                            : "(" + atom->left.ToString() + "," + atom->right.ToString() + ")";
  }
  if (offset_ > 0 && !text.empty()) text += "+";
  if (offset_ != 0 || text.empty()) text += std::to_string(offset_);
  return text;
}

Index operator+(const Index& a, const Index& b) {
  Index sum(WrappingAdd(a.offset_, b.offset_));
  sum.terms_.reserve(a.terms_.size() + b.terms_.size());
  auto left = a.terms_.begin();
  auto right = b.terms_.begin();
  while (left != a.terms_.end() && right != b.terms_.end()) {
    if (SortKey(*left->atom) < SortKey(*right->atom)) {
      sum.terms_.push_back(*left++);
    } else if (SortKey(*right->atom) < SortKey(*left->atom)) {
      sum.terms_.push_back(*right++);
    } else {
      const int64_t factor = WrappingAdd(left->factor, right->factor);
      if (factor != 0) sum.terms_.push_back({factor, left->atom});
      ++left;
      ++right;
    }
  }
  sum.terms_.insert(sum.terms_.end(), left, a.terms_.end());
  sum.terms_.insert(sum.terms_.end(), right, b.terms_.end());
  return sum;
}

Index operator*(const Index& a, const Index& b) {
  if (b.is_constant()) return IndexAlgebra::Scale(a, b.offset_);
  if (a.is_constant()) return IndexAlgebra::Scale(b, a.offset_);
  Index sum = a * b.offset_ + (b - b.offset_) * a.offset_;
  for (const Index::Term& left : a.terms_) {
    for (const Index::Term& right : b.terms_) sum = sum + IndexAlgebra::Product(left, right);
  }
  return sum;
}

Index operator/(const Index& a, const Index& b) {
  HONE_CHECK(b.range().max > 0);
  if (!b.is_constant()) return a == b ? 1 : IndexAlgebra::DivideBySizes(a, b).quotient;
  return a.is_constant() ? FloorDiv(a.offset_, b.offset_) : IndexAlgebra::Divide(a, b.offset_);
}

Index operator%(const Index& a, const Index& b) {
  HONE_CHECK(b.range().max > 0);
  if (!b.is_constant()) return a == b ? 0 : IndexAlgebra::DivideBySizes(a, b).rest;
  return a.is_constant() ? FloorMod(a.offset_, b.offset_) : IndexAlgebra::Remainder(a, b.offset_);
}

Index Min(const Index& a, const Index& b) {
  if (a.is_constant() && b.is_constant()) return std::min(a.offset_, b.offset_);
  const Range gap = (a - b).range();
  if (gap.max <= 0) return a;
  return gap.min >= 0 ? b : IndexAlgebra::Node(Kind::kMin, a, b);
}

Index Max(const Index& a, const Index& b) {
  if (a.is_constant() && b.is_constant()) return std::max(a.offset_, b.offset_);
  const Range gap = (a - b).range();
  if (gap.min >= 0) return a;
  return gap.max <= 0 ? b : IndexAlgebra::Node(Kind::kMax, a, b);
}

bool operator==(const Index& a, const Index& b) {
  return a.offset_ == b.offset_ &&
         std::equal(a.terms_.begin(), a.terms_.end(), b.terms_.begin(), b.terms_.end(),
                    [](const Index::Term& left, const Index::Term& right) {
                      return left.factor == right.factor && left.atom->hash == right.atom->hash;
                    });
}

}  // namespace hone
