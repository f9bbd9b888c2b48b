#include "compiler/ir/index/size_algebra.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace hone {
namespace {

using Factors = std::vector<std::shared_ptr<const Atom>>;

std::optional<Index> ExactQuotient(const Index::Term& term, const Index::Term& divisor) {
  if (term.factor % divisor.factor != 0) return std::nullopt;
  Factors factors = FactorsOf(term.atom);
  for (const auto& wanted : FactorsOf(divisor.atom)) {
    const auto found =
        std::ranges::find_if(factors, [&](const auto& atom) { return atom->hash == wanted->hash; });
    if (found == factors.end()) return std::nullopt;
    factors.erase(found);
  }
  Index quotient = term.factor / divisor.factor;
  for (const auto& atom : factors) quotient = quotient * Index::Of(atom);
  return quotient;
}

// Returns whether it found a multiple whose removal leaves fewer terms.
bool TakeMultiple(Division& division, const Index& divisor) {
  const Index::Term& lead = *std::ranges::max_element(
      divisor.terms(), {}, [](const Index::Term& term) { return FactorsOf(term.atom).size(); });
  for (const Index::Term& term : division.rest.terms()) {
    const std::optional<Index> multiple = ExactQuotient(term, lead);
    if (!multiple) continue;
    Index rest = division.rest - *multiple * divisor;
    if (rest.terms().size() >= division.rest.terms().size()) continue;
    division = {division.quotient + *multiple, std::move(rest)};
    return true;
  }
  return false;
}

bool IsRemainder(const Index& index, const Index& divisor) {
  // A divisor is at least 1 wherever it is used, even if its range starts at 0.
  const auto is_natural = [&](const Index& bound) {
    return bound.range().min >= 0 || (bound - (divisor - 1)).range().min >= 0;
  };
  return is_natural(index.Least()) && is_natural(divisor - 1 - index.Greatest());
}

Index Bound(const Index& index, bool upper);

Index BoundOfAtom(const std::shared_ptr<const Atom>& atom, bool upper) {
  if (atom->variables == 0) return Index::Of(atom);
  if (upper && atom->extent) return *atom->extent - 1;
  if (!atom->is_leaf() && !atom->right.HasVariables()) {
    if (atom->kind == Atom::Kind::kDiv) return Bound(atom->left, upper) / atom->right;
    if (atom->kind == Atom::Kind::kMod && upper) return atom->right - 1;
    if (atom->kind == (upper ? Atom::Kind::kMin : Atom::Kind::kMax)) return atom->right;
  }
  return upper ? atom->range.max : atom->range.min;
}

Index Bound(const Index& index, bool upper) {
  Index sum = index.offset();
  for (const auto& [factor, atom] : index.terms()) {
    const bool atom_upper = upper == (factor > 0);
    Factors factors = FactorsOf(atom);
    if (std::ranges::any_of(factors, [](const auto& part) { return part->range.min < 0; })) {
      factors = {atom};
    }
    Index product = factor;
    double scale = std::abs(static_cast<double>(factor));
    for (const auto& part : factors) {
      const Index bound = BoundOfAtom(part, atom_upper);
      scale *= std::max(std::abs(static_cast<double>(bound.offset())), 1.0);
      product = product * bound;
    }
    // The numeric bounds of open sizes would wrap.
    if (scale > 0x1p56) return upper ? index.range().max : index.range().min;
    sum = sum + product;
  }
  return sum;
}

}  // namespace

Index Index::Least() const { return Bound(*this, false); }
Index Index::Greatest() const { return Bound(*this, true); }

Factors FactorsOf(const std::shared_ptr<const Atom>& atom) {
  if (atom->kind != Atom::Kind::kProduct) return {atom};
  Factors factors = FactorsOf(atom->right.terms().front().atom);
  factors.insert(factors.begin(), atom->left.terms().front().atom);
  return factors;
}

Division DivideTerms(const Index& index, const Index& divisor) {
  if (divisor.is_constant()) {
    const Index quotient = index / divisor;
    const Index rest = index - quotient * divisor;
    return {quotient, rest, rest == index % divisor};
  }
  Division division{0, index};
  while (TakeMultiple(division, divisor)) {
  }
  for (const int64_t carry : {0, -1}) {
    const Index rest = division.rest - divisor * carry;
    if (IsRemainder(rest, divisor)) return {division.quotient + carry, rest, true};
  }
  return division;
}

std::optional<Index> DigitBoundary(const Index& index, const Index& divisor) {
  int64_t content = divisor.offset();
  for (const Index::Term& term : divisor.terms()) content = std::gcd(content, term.factor);
  std::vector<Index> units = {divisor / content, content};
  if (divisor.offset() == 0 && divisor.terms().size() == 1) {
    for (const auto& atom : FactorsOf(divisor.terms().front().atom)) {
      if (atom->range.min >= 0) units.push_back(Index::Of(atom));
    }
  }
  for (const Index& unit : units) {
    if (unit == 1 || unit == divisor) continue;
    const Division digits = DivideTerms(index, unit);
    if (digits.is_complete && digits.quotient != 0) return unit;
  }
  return std::nullopt;
}

}  // namespace hone
