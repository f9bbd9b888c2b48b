#pragma once

#include <cstdint>

#include "compiler/ir/dtype.h"

namespace hone {

// One value of any type.
class Scalar {
 public:
  Scalar() = default;
  // These convert as CastTo does.
  static Scalar FromDouble(DType type, double value);
  static Scalar FromInteger(DType type, int64_t value);
  // From the bits as stored in memory; higher bits are ignored.
  static Scalar FromBits(DType type, uint64_t bits);
  static Scalar Read(DType type, const void* array, int64_t position);
  // The ends of the type's range; infinities for floats.
  static Scalar Lowest(DType type);
  static Scalar Highest(DType type);

  DType type() const { return type_; }
  uint64_t bits() const { return bits_; }
  double AsDouble() const;
  int64_t AsInteger() const;  // a uint64 keeps its bits
  void Write(void* array, int64_t position) const;

  // Floats round to nearest even (to half types by way of float32), and integers wrap. A float
  // goes to an integer by truncation to int64, which saturates and takes NaN as 0, and then wraps.
  Scalar CastTo(DType type) const;

  friend bool operator==(const Scalar&, const Scalar&) = default;

 private:
  DType type_ = DType::kFloat32;
  uint64_t bits_ = 0;
};

}  // namespace hone
