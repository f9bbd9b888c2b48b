#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace hone {

// The numbers are ONNX's, which the C interface uses too.
enum class DType : uint8_t {
  kFloat32 = 1,
  kUint8 = 2,
  kInt8 = 3,
  kUint16 = 4,
  kInt16 = 5,
  kInt32 = 6,
  kInt64 = 7,
  kBool = 9,
  kFloat16 = 10,
  kFloat64 = 11,
  kUint32 = 12,
  kUint64 = 13,
  kBfloat16 = 16,
  // Codes, each in a byte of its own.
  kFloat8E4m3fn = 17,
  kFloat8E4m3fnuz = 18,
  kFloat8E5m2 = 19,
  kFloat8E5m2fnuz = 20,
  kUint4 = 21,
  kInt4 = 22,
  kFloat4E2m1 = 23,
  kUint2 = 25,
  kInt2 = 26,
};

int ByteSize(DType type);
// The bits that matter, which are all that a file or a packed weight keeps.
int BitWidth(DType type);
std::string_view DTypeName(DType type);  // NumPy's spelling
std::optional<DType> DTypeFromName(std::string_view name);
std::optional<DType> DTypeFromNumber(int number);

// Half types are for storage: they can be loaded, selected and cast, and nothing else.
constexpr bool IsHalf(DType type) { return type == DType::kFloat16 || type == DType::kBfloat16; }
constexpr bool IsFloat(DType type) {
  return type == DType::kFloat32 || type == DType::kFloat64 || IsHalf(type);
}
constexpr bool IsSignedInteger(DType type) {
  return type == DType::kInt8 || type == DType::kInt16 || type == DType::kInt32 ||
         type == DType::kInt64;
}
// Codes are for storage too, and a cast takes one as a uint8. The importer spells out what it
// means.
constexpr bool IsCode(DType type) { return type > DType::kBfloat16; }
constexpr bool IsInteger(DType type) {
  return !IsFloat(type) && !IsCode(type) && type != DType::kBool;
}
constexpr bool IsByte(DType type) { return type == DType::kUint8 || type == DType::kInt8; }

}  // namespace hone
