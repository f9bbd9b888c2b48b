#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/check.h"

namespace hone {

// Both ends are included.
struct Range {
  int64_t min = 0;
  int64_t max = 0;
};

// The upper bound of a size that was given none. Exporters compute shapes in int32.
constexpr int64_t kOpenSize = INT32_MAX;
constexpr bool IsOpen(Range range) { return range.max >= kOpenSize; }

// Where a decision needs one large value of a size, this stands in for an open bound.
constexpr int64_t LargeValueOf(Range range) {
  return IsOpen(range) ? std::max<int64_t>(range.min, 4096) : range.max;
}

struct Atom;

// An integer expression for extents, subscripts and addresses: a constant plus multiples of atoms.
// Every variable carries its range, so each operation simplifies as it builds, and `==` compares
// normal forms. Division rounds down.
class Index {
 public:
  struct Term {
    int64_t factor;
    std::shared_ptr<const Atom> atom;
  };

  Index(int64_t constant = 0) : offset_(constant) {}  // NOLINT(google-explicit-constructor)
  // A loop variable. One with a single value is that constant.
  static Index Variable(int id, Range range);
  // A loop variable from 0 to below an extent, which may depend on sizes.
  static Index Axis(int id, const Index& extent);
  // A size that is known only at run time.
  static Index Size(int id, Range range);
  static Index Of(std::shared_ptr<const Atom> atom);

  bool is_constant() const { return terms_.empty(); }
  int64_t value() const {
    HONE_CHECK(is_constant());
    return offset_;
  }
  int64_t offset() const { return offset_; }
  const std::vector<Term>& terms() const { return terms_; }

  Range range() const;
  // Bounds over the variables, in terms of the sizes.
  Index Least() const;
  Index Greatest() const;
  uint64_t hash() const;
  bool HasVariables() const;
  // Also through a variable's extent.
  bool DependsOnSizes() const;
  bool Uses(int variable) const;
  // The factor of the variable's own term, or 0.
  int64_t FactorOf(int variable) const;
  // True unless the variable is inside a division, remainder, product, minimum or maximum.
  bool IsLinearIn(int variable) const;
  // How far a step of the variable moves the index, if that depends on sizes at most.
  std::optional<Index> StrideOf(int variable) const;
  // True unless a variable is inside a division, remainder, minimum or maximum.
  bool IsAffine() const;
  // Visits nested atoms too.
  void ForEachAtom(const std::function<void(const Atom&)>& visit) const;

  // Replaces variable i by values[i], all at once. Variables beyond `values` stay.
  Index Substitute(std::span<const Index> values) const;
  // Replaces size i by values[i].
  Index BindSizes(std::span<const int64_t> values) const;
  // Replaces each size by what `value_of` gives for its atom.
  Index SubstituteSizes(const std::function<Index(const Atom&)>& value_of) const;
  // With each x / c * c + x % c rewritten to x.
  Index Recombined() const;
  // Of an index without sizes.
  int64_t Evaluate(std::span<const int64_t> variables) const;
  // Of an index without variables. Much quicker than BindSizes.
  int64_t AtSizes(std::span<const int64_t> sizes) const;
  // Variables print as i0, i1, ... and sizes as n0, n1, ...
  std::string ToString() const;

  friend Index operator+(const Index& a, const Index& b);
  friend Index operator*(const Index& a, const Index& b);
  friend Index operator/(const Index& a, const Index& b);  // b must be positive
  friend Index operator%(const Index& a, const Index& b);  // b must be positive
  friend Index Min(const Index& a, const Index& b);
  friend Index Max(const Index& a, const Index& b);
  friend bool operator==(const Index& a, const Index& b);

 private:
  friend class IndexAlgebra;

  int64_t offset_;
  std::vector<Term> terms_;  // sorted by atom, no zero factors
};

struct Atom {
  enum class Kind : uint8_t { kVariable, kSize, kProduct, kDiv, kMod, kMin, kMax };

  Kind kind;
  int id = 0;  // kVariable and kSize
  Index left;  // the other kinds
  Index right;
  Range range;
  uint64_t hash = 0;
  uint64_t variables = 0;  // bit (id % 64) for each variable inside
  bool depends_on_sizes = false;
  std::optional<Index> extent;  // of a variable, if it depends on sizes

  bool is_leaf() const { return kind == Kind::kVariable || kind == Kind::kSize; }
  // A division, remainder, minimum or maximum of variables.
  bool is_irregular() const { return kind > Kind::kProduct && variables != 0; }
};

inline Index operator-(const Index& a) { return a * -1; }
inline Index operator-(const Index& a, const Index& b) { return a + b * -1; }
inline Index CeilDiv(const Index& a, const Index& b) { return (a + b - 1) / b; }

}  // namespace hone
