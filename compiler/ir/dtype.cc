#include "compiler/ir/dtype.h"

#include "base/check.h"

namespace hone {
namespace {

struct Facts {
  DType type;
  int bits;
  std::string_view name;
};

constexpr Facts kFacts[] = {
    {DType::kFloat32, 32, "float32"},
    {DType::kInt64, 64, "int64"},
    {DType::kBool, 8, "bool"},
    {DType::kInt32, 32, "int32"},
    {DType::kUint8, 8, "uint8"},
    {DType::kInt8, 8, "int8"},
    {DType::kUint16, 16, "uint16"},
    {DType::kInt16, 16, "int16"},
    {DType::kFloat16, 16, "float16"},
    {DType::kFloat64, 64, "float64"},
    {DType::kUint32, 32, "uint32"},
    {DType::kUint64, 64, "uint64"},
    {DType::kBfloat16, 16, "bfloat16"},
    {DType::kFloat8E4m3fn, 8, "float8e4m3fn"},
    {DType::kFloat8E4m3fnuz, 8, "float8e4m3fnuz"},
    {DType::kFloat8E5m2, 8, "float8e5m2"},
    {DType::kFloat8E5m2fnuz, 8, "float8e5m2fnuz"},
    {DType::kUint4, 4, "uint4"},
    {DType::kInt4, 4, "int4"},
    {DType::kFloat4E2m1, 4, "float4e2m1"},
    {DType::kUint2, 2, "uint2"},
    {DType::kInt2, 2, "int2"},
};

const Facts& FactsOf(DType type) {
  for (const Facts& facts : kFacts) {
    if (facts.type == type) return facts;
  }
  CheckFailed("unknown DType", __FILE__, __LINE__);
}

}  // namespace

int ByteSize(DType type) { return (FactsOf(type).bits + 7) / 8; }

int BitWidth(DType type) { return FactsOf(type).bits; }

std::string_view DTypeName(DType type) { return FactsOf(type).name; }

std::optional<DType> DTypeFromName(std::string_view name) {
  for (const Facts& facts : kFacts) {
    if (facts.name == name) return facts.type;
  }
  return std::nullopt;
}

std::optional<DType> DTypeFromNumber(int number) {
  for (const Facts& facts : kFacts) {
    if (static_cast<int>(facts.type) == number) return facts.type;
  }
  return std::nullopt;
}

}  // namespace hone
