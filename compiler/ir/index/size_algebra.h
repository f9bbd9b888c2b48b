#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "compiler/ir/index/index.h"

// The rules for indices with run-time sizes, which `Index` applies as it builds.
namespace hone {

// The atoms whose product this one is, in order: itself, unless it is a product.
std::vector<std::shared_ptr<const Atom>> FactorsOf(const std::shared_ptr<const Atom>& atom);

// index == divisor * quotient + rest
struct Division {
  Index quotient;
  Index rest;
  bool is_complete = false;  // the rest is known to be from 0 to below the divisor
};

// Takes out the multiples of a divisor that is made of sizes alone.
Division DivideTerms(const Index& index, const Index& divisor);

// A proper factor of the divisor by which the index divides completely, if there is one.
std::optional<Index> DigitBoundary(const Index& index, const Index& divisor);

}  // namespace hone
