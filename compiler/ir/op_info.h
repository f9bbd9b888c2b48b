#pragma once

#include <span>
#include <string_view>

#include "compiler/ir/expr.h"

namespace hone {

using TypeSet = uint32_t;
constexpr TypeSet TypeBit(DType type) { return TypeSet{1} << static_cast<int>(type); }
constexpr bool Has(TypeSet set, DType type) { return (set & TypeBit(type)) != 0; }

// No arithmetic takes a half type.
inline constexpr TypeSet kFloatTypes = TypeBit(DType::kFloat32) | TypeBit(DType::kFloat64);
inline constexpr TypeSet kIntegerTypes = TypeBit(DType::kInt8) | TypeBit(DType::kUint8) |
                                         TypeBit(DType::kInt16) | TypeBit(DType::kUint16) |
                                         TypeBit(DType::kInt32) | TypeBit(DType::kUint32) |
                                         TypeBit(DType::kInt64) | TypeBit(DType::kUint64);

enum class OpClass : uint8_t {
  kStructure,   // leaves, guards and checks, which have builders of their own in expr.h
  kConversion,  // to another type; likewise
  kElementary,  // gives the type of its operands
  kPolynomial,  // the same; inline for float32, and for float64 if it has a cost for that
  kCall,        // the same; a call for each lane
  kComparison,  // gives a bool
  kSelection,   // its first operand is a bool
  kRounding,    // its first operand is a float32
};

struct OpInfo {
  Op op;
  std::string_view name;  // in subgraph text, and in libm for a call
  OpClass op_class;
  int arity;             // of arithmetic
  TypeSet types;         // that arithmetic takes; its operands all have the same
  int cost;              // in vector instructions, or for each lane of a kCall
  int float64_cost = 0;  // of a kPolynomial that is inline for float64

  // Whether Apply builds it.
  bool is_arithmetic() const {
    return op_class != OpClass::kStructure && op_class != OpClass::kConversion;
  }
};

std::span<const OpInfo> AllOps();
const OpInfo& InfoOf(Op op);

// Instructions, roughly, for a vector of results of this type.
int InstructionsOf(Op op, DType type, int lanes);
// The distinct arithmetic nodes of an expression, which may be empty.
int CountArithmetic(const Expr& root);

}  // namespace hone
