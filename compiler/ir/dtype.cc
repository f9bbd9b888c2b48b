#include "compiler/ir/dtype.h"

#include "base/check.h"

namespace hone {
namespace {

struct Facts {
  DType type;
  int bytes;
  std::string_view name;
};

constexpr Facts kFacts[] = {
    {DType::kFloat32, 4, "float32"},   {DType::kInt64, 8, "int64"},
    {DType::kBool, 1, "bool"},         {DType::kInt32, 4, "int32"},
    {DType::kUint8, 1, "uint8"},       {DType::kInt8, 1, "int8"},
    {DType::kUint16, 2, "uint16"},     {DType::kInt16, 2, "int16"},
    {DType::kFloat16, 2, "float16"},   {DType::kFloat64, 8, "float64"},
    {DType::kUint32, 4, "uint32"},     {DType::kUint64, 8, "uint64"},
    {DType::kBfloat16, 2, "bfloat16"},
};

const Facts& FactsOf(DType type) {
  for (const Facts& facts : kFacts) {
    if (facts.type == type) return facts;
  }
  CheckFailed("unknown DType", __FILE__, __LINE__);
}

}  // namespace

int ByteSize(DType type) { return FactsOf(type).bytes; }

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
