#include "compiler/library/formulas.h"

namespace hone {

int64_t Formulas::Step(int64_t operation, int64_t left, int64_t right) {
  const auto [entry, is_new] =
      known_.try_emplace({operation, left, right}, sizes_ + std::ssize(steps_));
  if (is_new) steps_.push_back({operation, left, right});
  return entry->second;
}

int64_t Formulas::PlaceOf(const Atom& atom) {
  HONE_CHECK(atom.variables == 0);
  if (atom.kind == Atom::Kind::kSize) return atom.id;
  const int64_t left = PlaceOf(atom.left);
  const int64_t right = PlaceOf(atom.right);
  switch (atom.kind) {
    case Atom::Kind::kProduct:
      return Step(kHoneMultiply, left, right);
    case Atom::Kind::kMin:
      return Step(kHoneMinimum, left, right);
    case Atom::Kind::kMax:
      return Step(kHoneMaximum, left, right);
    case Atom::Kind::kDiv:
      return Step(kHoneDivide, left, right);
    default: {
      const int64_t quotient = Step(kHoneDivide, left, right);
      return Step(kHoneAdd, left, Step(kHoneMultiply, quotient, PlaceOf(-atom.right)));
    }
  }
}

int64_t Formulas::PlaceOf(const Index& index) {
  int64_t sum =
      index.offset() != 0 || index.is_constant() ? Step(kHoneConstant, index.offset(), 0) : -1;
  for (const auto& [factor, atom] : index.terms()) {
    int64_t term = PlaceOf(*atom);
    if (factor != 1) term = Step(kHoneMultiply, term, Step(kHoneConstant, factor, 0));
    sum = sum < 0 ? term : Step(kHoneAdd, sum, term);
  }
  return sum;
}

int64_t Formulas::PlaceOf(const Indices& indices) {
  const int64_t zero = Step(kHoneConstant, 0, 0);
  std::vector<HoneFormula> copies;
  copies.reserve(indices.size());
  for (const Index& index : indices) copies.push_back({kHoneAdd, PlaceOf(index), zero});
  const int64_t first = sizes_ + std::ssize(steps_);
  steps_.insert(steps_.end(), copies.begin(), copies.end());
  return first;
}

}  // namespace hone
