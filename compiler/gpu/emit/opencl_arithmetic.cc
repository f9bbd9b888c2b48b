#include "compiler/gpu/emit/opencl_arithmetic.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "base/check.h"

namespace hone::gpu {

const char kOpenClPrelude[] = R"(#pragma OPENCL FP_CONTRACT OFF
float hone_fma(float a, float b, float c) {
#pragma OPENCL FP_CONTRACT ON
  return a * b + c;
}
float hone_from_float16(ushort bits) { return vload_half(0, (const half*)&bits); }
ushort hone_to_float16(float x) {
  ushort bits;
  vstore_half_rte(x, 0, (half*)&bits);
  return bits;
}
float hone_from_bfloat16(ushort bits) { return as_float((uint)bits << 16); }
ushort hone_to_bfloat16(float x) {
  return isnan(x) ? 0x7fc0 : (as_uint(x) + 0x7fff + (as_uint(x) >> 16 & 1)) >> 16;
}
long hone_floor_div(long a, long b) { return a < 0 ? ~(~a / b) : a / b; }
)";

namespace {

std::string Converted(const std::string& x, DType from, DType to) {
  if (IsHalf(from)) {
    return Converted(absl::StrCat("hone_from_", std::string(DTypeName(from)), "(", x, ")"),
                     DType::kFloat32, to);
  }
  if (IsHalf(to)) return absl::StrCat("hone_to_", std::string(DTypeName(to)), "((float)", x, ")");
  if (to == DType::kBool) return x + " != 0";
  if (!IsFloat(from) || IsFloat(to)) return x;
  return absl::Substitute(to == DType::kUint64
                              ? "$0 < 0 ? (ulong)convert_long_sat($0) : convert_ulong_sat($0)"
                              : "convert_long_sat($0)",
                          x);
}

// $0 and $1 are the operands. Null where the operation has the name of a built-in function.
const char* FloatPattern(Op op) {
  switch (op) {
      // clang-format off
    case Op::kRoundEven: return "rint($0)";
    case Op::kNeg: return "-$0";
    case Op::kAbs: return "fabs($0)";
    case Op::kAdd: return "$0 + $1";
    case Op::kSub: return "$0 - $1";
    case Op::kMul: return "$0 * $1";
    case Op::kDiv: return "$0 / $1";
    case Op::kRem: return "fmod($0, $1)";
    case Op::kMin: return "$1 < $0 || isnan($1) ? $1 : $0";
    case Op::kMax: return "$1 > $0 || isnan($1) ? $1 : $0";
    case Op::kPow: return "pow($0, $1)";
    default: return nullptr;
      // clang-format on
  }
}

// $2 is an unsigned type that holds the operands, since only those wrap, and $3 their width.
const char* IntegerPattern(Op op, DType type) {
  const bool is_signed = IsSignedInteger(type);
  switch (op) {
      // clang-format off
    case Op::kNeg: return "0 - ($2)$0";
    case Op::kAbs: return "abs($0)";
    case Op::kNot: return type == DType::kBool ? "!$0" : "~$0";
    case Op::kAdd: return "($2)$0 + ($2)$1";
    case Op::kSub: return "($2)$0 - ($2)$1";
    case Op::kMul: return "($2)$0 * ($2)$1";
    case Op::kDiv: return is_signed ? "$1 == 0 ? 0 : $1 == -1 ? 0 - ($2)$0 : $0 / $1" : "$1 == 0 ? 0 : $0 / $1";
    case Op::kRem: return is_signed ? "$1 == 0 || $1 == -1 ? 0 : $0 % $1" : "$1 == 0 ? 0 : $0 % $1";
    case Op::kMin: return "min($0, $1)";
    case Op::kMax: return "max($0, $1)";
    case Op::kAnd: return "$0 & $1";
    case Op::kOr: return "$0 | $1";
    case Op::kXor: return "$0 ^ $1";
    case Op::kShiftLeft: return "($2)$1 < $3 ? ($2)$0 << $1 : 0";
    case Op::kShiftRight: return "($2)$1 < $3 ? (($2)$0 & ~0UL >> (64 - $3)) >> $1 : 0";
    default: CheckFailed("not an integer operation", __FILE__, __LINE__);
      // clang-format on
  }
}

}  // namespace

const char* OpenClType(DType type) {
  if (type == DType::kFloat32) return "float";
  if (type == DType::kFloat64) return "double";
  const char* name = ByteSize(type) == 1   ? "uchar"
                     : ByteSize(type) == 2 ? "ushort"
                     : ByteSize(type) == 4 ? "uint"
                                           : "ulong";
  return IsSignedInteger(type) ? name + 1 : name;
}

std::string OpenClConstant(Scalar value) {
  const std::string bits =
      absl::StrCat("0x", absl::Hex(value.bits()), ByteSize(value.type()) == 8 ? "UL" : "U");
  return ByteSize(value.type()) < 4 ? bits
                                    : absl::StrCat("as_", OpenClType(value.type()), "(", bits, ")");
}

std::string OpenClOperation(Op op, DType from, DType to, std::span<const std::string> operands) {
  const std::string& a = operands.front();
  const std::string& b = operands.back();
  switch (op) {
    case Op::kCast:
      return from == to ? a : Converted(a, from, to);
    case Op::kBitcast:
      return absl::StrCat("as_", OpenClType(to), "(", a, ")");
    case Op::kSelect:
      return absl::StrCat(a, " ? ", operands[1], " : ", b);
    case Op::kMultiplyAdd:
      return absl::StrCat(to == DType::kFloat32 ? "hone_fma(" : "fma(", a, ", ", operands[1], ", ",
                          b, ")");
    case Op::kQuantize:
      return absl::StrCat("convert_uchar_sat(rint(", a, ") + ", b, ")");
    case Op::kEqual:
    case Op::kLess:
    case Op::kLessEqual:
      return absl::StrCat(a, op == Op::kEqual ? " == " : op == Op::kLess ? " < " : " <= ", b);
    default:
      break;
  }
  if (!IsFloat(from)) {
    return absl::Substitute(IntegerPattern(op, from), a, b, ByteSize(from) == 8 ? "ulong" : "uint",
                            8 * ByteSize(from));
  }
  const char* pattern = FloatPattern(op);
  return pattern != nullptr ? absl::Substitute(pattern, a, b)
                            : absl::StrCat(std::string(OpName(op)), "(", a, ")");
}

}  // namespace hone::gpu
