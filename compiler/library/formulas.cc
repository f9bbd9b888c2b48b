#include "compiler/library/formulas.h"

#include <algorithm>
#include "base/integers.h"

namespace hone {

Formulas::Formulas(const v1::Plan& plan) : steps_(plan.blocks_size()) {
  for (const v1::Plan::Size& size : plan.sizes()) {
    ranges_.emplace(ranges_.size(), Range{size.min(), size.max()});
    values_.push_back({size.block(), size.max()});
  }
}

Index Formulas::Parse(const std::string& formula) const {
  return ParseIndices("[" + formula + "]", {}, ranges_).value().front();
}

Shape Formulas::ParseShape(const std::string& extents) const {
  return ParseIndices(extents, {}, ranges_).value();
}

Shape Formulas::ShapeOf(const v1::Plan::Port& port) const {
  if (port.extents().empty()) return {port.shape().begin(), port.shape().end()};
  return ParseShape(port.extents());
}

int64_t Formulas::Append(int64_t operation, int64_t left, int64_t right) {
  Value value{.most = left, .is_constant = true};
  if (operation != kHoneConstant) {
    const Value& a = values_[left];
    const Value& b = values_[right];
    value = {std::max(a.block, b.block)};
    if (operation == kHoneAdd) value.most = Saturate(__int128{a.most} + b.most);
    if (operation == kHoneMaximum) value.most = std::max(a.most, b.most);
  }
  steps_[value.block].push_back({operation, left, right, count()});
  values_.push_back(value);
  return count() - 1;
}

int64_t Formulas::Step(int64_t operation, int64_t left, int64_t right) {
  if (operation == kHoneAdd || operation == kHoneMaximum) {
    const Value a = values_[left];
    const Value b = values_[right];
    if (a.is_constant && b.is_constant) {
      return PlaceOf(operation == kHoneAdd ? a.most + b.most : std::max(a.most, b.most));
    }
  }
  const auto known = known_.find({operation, left, right});
  if (known != known_.end()) return known->second;
  return known_[{operation, left, right}] = Append(operation, left, right);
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
  values_[sum].most = std::min(values_[sum].most, index.range().max);
  return sum;
}

int64_t Formulas::PlaceOf(const Indices& indices) {
  const int64_t zero = Step(kHoneConstant, 0, 0);
  std::vector<int64_t> sources;
  sources.reserve(indices.size());
  for (const Index& index : indices) sources.push_back(PlaceOf(index));
  const int64_t first = count();
  for (const int64_t source : sources) Append(kHoneAdd, source, zero);
  return first;
}

}  // namespace hone
