#include "compiler/ir/scalar.h"

#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

namespace hone {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

float Float16Value(uint64_t bits) {
  const int exponent = static_cast<int>(bits >> 10) & 31;
  const auto fraction = static_cast<float>(bits & 1023);
  float magnitude = std::ldexp(fraction + 1024, exponent - 25);
  if (exponent == 0) magnitude = std::ldexp(fraction, -24);
  if (exponent == 31) magnitude = fraction == 0 ? INFINITY : NAN;
  return (bits & 0x8000) != 0 ? -magnitude : magnitude;
}

uint64_t Float16Bits(float value) {
  const uint64_t sign = std::signbit(value) ? 0x8000 : 0;
  const float magnitude = std::fabs(value);
  if (std::isnan(value)) return sign | 0x7e00;
  if (magnitude >= 65520) return sign | 0x7c00;
  const int exponent = magnitude < 0x1p-14F ? -14 : std::ilogb(magnitude);
  // The leading one, and a carry from rounding, add themselves to the exponent field.
  const auto steps = static_cast<uint64_t>(std::nearbyint(std::ldexp(magnitude, 10 - exponent)));
  return sign | ((static_cast<uint64_t>(exponent + 14) << 10) + steps);
}

uint64_t Bfloat16Bits(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  if (std::isnan(value)) return (bits >> 16) | 0x40;
  return (bits + 0x7fff + ((bits >> 16) & 1)) >> 16;
}

uint64_t TruncateToBits(double value, bool to_uint64) {
  if (std::isnan(value)) return 0;
  if (to_uint64 && value >= 0x1p63) {
    return value >= 0x1p64 ? UINT64_MAX : static_cast<uint64_t>(value);
  }
  if (value >= 0x1p63) return INT64_MAX;
  return value <= -0x1p63 ? INT64_MIN : static_cast<int64_t>(value);
}

}  // namespace

Scalar Scalar::FromBits(DType type, uint64_t bits) {
  Scalar scalar;
  scalar.type_ = type;
  scalar.bits_ = bits & (UINT64_MAX >> (64 - 8 * ByteSize(type)));
  if (type == DType::kBool) scalar.bits_ = scalar.bits_ != 0 ? 1 : 0;
  return scalar;
}

Scalar Scalar::FromDouble(DType type, double value) {
  switch (type) {
    case DType::kFloat64:
      return FromBits(type, std::bit_cast<uint64_t>(value));
    case DType::kFloat32:
      return FromBits(type, std::bit_cast<uint32_t>(static_cast<float>(value)));
    case DType::kFloat16:
      return FromBits(type, Float16Bits(static_cast<float>(value)));
    case DType::kBfloat16:
      return FromBits(type, Bfloat16Bits(static_cast<float>(value)));
    case DType::kBool:
      return FromBits(type, value != 0 ? 1 : 0);
    default:
      return FromBits(type, TruncateToBits(value, type == DType::kUint64));
  }
}

Scalar Scalar::FromInteger(DType type, int64_t value) {
  if (IsInteger(type)) return FromBits(type, value);
  // Going through double would round twice.
  if (type == DType::kFloat32) return FromDouble(type, static_cast<float>(value));
  return FromDouble(type, static_cast<double>(value));
}

Scalar Scalar::Read(DType type, const void* array, int64_t position) {
  const int size = ByteSize(type);
  uint64_t bits = 0;
  std::memcpy(&bits, static_cast<const char*>(array) + position * size, size);
  return FromBits(type, bits);
}

Scalar Scalar::Lowest(DType type) {
  if (IsFloat(type)) return FromDouble(type, -kInfinity);
  return FromBits(type, IsSignedInteger(type) ? uint64_t{1} << (8 * ByteSize(type) - 1) : 0);
}

Scalar Scalar::Highest(DType type) {
  return IsFloat(type) ? FromDouble(type, kInfinity) : FromBits(type, ~Lowest(type).bits());
}

double Scalar::AsDouble() const {
  switch (type_) {
    case DType::kFloat64:
      return std::bit_cast<double>(bits_);
    case DType::kFloat32:
      return std::bit_cast<float>(static_cast<uint32_t>(bits_));
    case DType::kFloat16:
      return Float16Value(bits_);
    case DType::kBfloat16:
      return std::bit_cast<float>(static_cast<uint32_t>(bits_ << 16));
    case DType::kUint64:
      return static_cast<double>(bits_);
    default:
      return static_cast<double>(AsInteger());
  }
}

int64_t Scalar::AsInteger() const {
  if (IsFloat(type_)) return static_cast<int64_t>(TruncateToBits(AsDouble(), false));
  const int unused = IsSignedInteger(type_) ? 64 - 8 * ByteSize(type_) : 0;
  return static_cast<int64_t>(bits_ << unused) >> unused;
}

void Scalar::Write(void* array, int64_t position) const {
  const int size = ByteSize(type_);
  std::memcpy(static_cast<char*>(array) + position * size, &bits_, size);
}

Scalar Scalar::CastTo(DType type) const {
  if (type == type_) return *this;
  const bool is_large = type_ == DType::kUint64 && IsFloat(type);
  return IsFloat(type_) || is_large ? FromDouble(type, AsDouble()) : FromInteger(type, AsInteger());
}

}  // namespace hone
