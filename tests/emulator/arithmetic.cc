// The meaning of PTX's instructions on registers.

#include <algorithm>
#include <bit>
#include <cmath>

#include "tests/emulator/program.h"

namespace hone::emulator {
namespace {

using Wide = __int128;
constexpr Type kWord = {'u', 32};

template <typename T>
T As(uint64_t bits) {
  if constexpr (std::is_same_v<T, float>)
    return std::bit_cast<float>(static_cast<uint32_t>(bits));
  else
    return std::bit_cast<T>(bits);
}

uint64_t BitsOf(float x) { return std::bit_cast<uint32_t>(x); }
uint64_t BitsOf(double x) { return std::bit_cast<uint64_t>(x); }
uint64_t BitsOf(std::integral auto x) { return static_cast<uint64_t>(x); }

// The function takes as many sources as it wants, as T.
template <typename T, typename Function>
Arithmetic Each(Function function) {
  return [function](Lanes& result, const Lanes* in) {
    for (int i = 0; i < kWarp; ++i) {
      if constexpr (std::is_invocable_v<Function, T>) {
        result[i] = BitsOf(function(As<T>(in[0][i])));
      } else if constexpr (std::is_invocable_v<Function, T, T>) {
        result[i] = BitsOf(function(As<T>(in[0][i]), As<T>(in[1][i])));
      } else if constexpr (std::is_invocable_v<Function, T, T, T>) {
        result[i] = BitsOf(function(As<T>(in[0][i]), As<T>(in[1][i]), As<T>(in[2][i])));
      } else {
        result[i] = BitsOf(function(in[0][i], in[1][i], in[2][i], in[3][i]));
      }
    }
  };
}

template <typename T>
Arithmetic Comparison(const std::string& word) {
  // The outcomes for which it holds: less, equal, greater and unordered.
  static const std::map<std::string, int> kOutcomes = {
      {"lt", 1},  {"lo", 1},   {"eq", 2},   {"le", 3},   {"ls", 3},   {"gt", 4},
      {"hi", 4},  {"ne", 5},   {"ge", 6},   {"hs", 6},   {"num", 7},  {"nan", 8},
      {"ltu", 9}, {"equ", 10}, {"leu", 11}, {"gtu", 12}, {"neu", 13}, {"geu", 14}};
  return Each<T>([holds = kOutcomes.at(word)](T a, T b) {
    return (holds & (a < b ? 1 : a == b ? 2 : a > b ? 4 : 8)) != 0;
  });
}

template <typename T>
Arithmetic OfFloats(const Instruction& instruction) {
  const std::string& name = instruction.words[0];
  // Without a rounding mode, ptxas may fuse these.
  const bool is_rounded = instruction.Has("rn");
  if (name == "setp") return Comparison<T>(instruction.words[1]);
  if (name == "add" && is_rounded) return Each<T>([](T a, T b) { return a + b; });
  if (name == "sub" && is_rounded) return Each<T>([](T a, T b) { return a - b; });
  if (name == "mul" && is_rounded) return Each<T>([](T a, T b) { return a * b; });
  if (name == "div" && is_rounded) return Each<T>([](T a, T b) { return a / b; });
  if (name == "rcp" && is_rounded) return Each<T>([](T a) { return 1 / a; });
  if (name == "sqrt" && is_rounded) return Each<T>([](T a) { return std::sqrt(a); });
  if (name == "fma") return Each<T>([](T a, T b, T c) { return std::fma(a, b, c); });
  if (name == "neg") return Each<T>([](T a) { return -a; });
  if (name == "abs") return Each<T>([](T a) { return std::abs(a); });
  if (name == "min") return Each<T>([](T a, T b) { return std::fmin(a, b); });
  if (name == "max") return Each<T>([](T a, T b) { return std::fmax(a, b); });
  if (name == "copysign") return Each<T>([](T a, T b) { return std::copysign(b, a); });
  return {};
}

template <typename T>
Arithmetic OfIntegers(Instruction& instruction) {
  using U = uint64_t;
  const std::string& name = instruction.words[0];
  const int bits = instruction.type.bits;
  std::vector<Operand>& sources = instruction.sources;
  if (name == "setp") return Comparison<T>(instruction.words[1]);
  if (name == "add") return Each<U>([](U a, U b) { return a + b; });
  if (name == "sub") return Each<U>([](U a, U b) { return a - b; });
  if (name == "mul" && instruction.Has("hi")) {
    return Each<T>([=](T a, T b) {
      return static_cast<U>(static_cast<unsigned __int128>(Wide{a}) * Wide{b} >> bits);
    });
  }
  if (name == "mul") return Each<U>([](U a, U b) { return a * b; });
  if (name == "mad" && instruction.Has("lo"))
    return Each<U>([](U a, U b, U c) { return a * b + c; });
  if (name == "div")
    return Each<T>([](T a, T b) { return b == 0 ? ~U{0} : static_cast<U>(Wide{a} / b); });
  if (name == "rem")
    return Each<T>([](T a, T b) { return b == 0 ? ~U{0} : static_cast<U>(Wide{a} % b); });
  if (name == "neg") return Each<U>([](U a) { return -a; });
  if (name == "abs")
    return Each<T>([](T a) { return static_cast<U>(std::max(Wide{a}, -Wide{a})); });
  if (name == "min") return Each<T>([](T a, T b) { return std::min(a, b); });
  if (name == "max") return Each<T>([](T a, T b) { return std::max(a, b); });
  if (name == "and") return Each<U>([](U a, U b) { return a & b; });
  if (name == "or") return Each<U>([](U a, U b) { return a | b; });
  if (name == "xor") return Each<U>([](U a, U b) { return a ^ b; });
  if (name == "not") return Each<U>([](U a) { return ~a; });
  if (name == "clz") return Each<U>([=](U a) { return std::countl_zero(a) - (64 - bits); });
  if (name == "prmt") {
    return Each<U>([](U a, U b, U picks) {
      U word = 0;
      for (int i = 0; i < 4; ++i, picks >>= 4) {
        const U byte = (b << 32 | a) >> 8 * (picks & 7) & 0xff;
        word |= ((picks & 8) != 0 ? byte / 128 * 255 : byte) << 8 * i;
      }
      return word;
    });
  }
  if (name == "shf" && instruction.Has("wrap")) {
    return Each<U>([is_left = instruction.Has("l")](U low, U high, U n) {
      return is_left ? (high << 32 | low) << n % 32 >> 32 : (high << 32 | low) >> n % 32;
    });
  }
  for (size_t i = name == "bfi" ? 2 : 1; i < sources.size(); ++i) sources[i].type = kWord;
  if (name == "shl") return Each<U>([](U a, U n) { return n < 64 ? a << n : 0; });
  if (name == "shr")
    return Each<T>([](T a, T n) { return static_cast<U>(Wide{a} >> std::min<T>(n, 64)); });
  if (name == "bfe") {
    return Each<T>([](T a, T first, T count) {
      return static_cast<T>(static_cast<U>(a >> first) << (64 - count)) >> (64 - count);
    });
  }
  if (name == "bfi") {
    return Each<U>([](U field, U into, U first, U count) {
      const U mask = ((U{1} << count) - 1) << first;
      return (into & ~mask) | (field << first & mask);
    });
  }
  return {};
}

Arithmetic Conversion(const Instruction& instruction, Type to, Type from) {
  if (to.kind != 'f' && from.kind != 'f') return Each<uint64_t>([](uint64_t a) { return a; });
  using Real = long double;  // which holds every value exactly
  const char mode = instruction.Has("rni")   ? 'n'
                    : instruction.Has("rzi") ? 'z'
                    : instruction.Has("rmi") ? 'm'
                    : instruction.Has("rpi") ? 'p'
                                             : 0;
  return Each<uint64_t>([=](uint64_t a) -> uint64_t {
    Real x = from.kind == 's' ? Real(static_cast<int64_t>(a)) : Real(a);
    if (from.kind == 'f') {
      x = from.bits == 64   ? As<double>(a)
          : from.bits == 32 ? As<float>(a)
                            : static_cast<float>(std::bit_cast<_Float16>(static_cast<uint16_t>(a)));
    }
    if (mode != 0)
      x = mode == 'n'   ? std::rint(x)
          : mode == 'z' ? std::trunc(x)
          : mode == 'm' ? std::floor(x)
                        : std::ceil(x);
    if (to.kind == 'f' && to.bits == 16)
      return std::bit_cast<uint16_t>(static_cast<_Float16>(static_cast<float>(x)));
    if (to.kind == 'f')
      return to.bits == 64 ? BitsOf(static_cast<double>(x)) : BitsOf(static_cast<float>(x));
    const Real end = std::ldexp(Real(1), to.kind == 's' ? to.bits - 1 : to.bits);
    // As on a GPU, NaN gives 0 only in narrow types.
    if (std::isnan(x)) return to.bits == 64 || from.bits == 64 ? uint64_t{1} << (to.bits - 1) : 0;
    return static_cast<uint64_t>(
        static_cast<Wide>(std::clamp(x, to.kind == 's' ? -end : 0, end - 1)));
  });
}

Arithmetic OfAnyType(Instruction& instruction, const std::vector<Type>& types) {
  using U = uint64_t;
  const std::string& name = instruction.words[0];
  std::vector<Operand>& sources = instruction.sources;
  const Type type = instruction.type;
  if (name == "mov" && sources.size() == 2) {
    sources[0].type = sources[1].type = {'u', type.bits / 2};
    return Each<U>([=](U low, U high) { return low | high << type.bits / 2; });
  }
  if (name == "mov" || name == "ld") return Each<U>([](U a) { return a; });
  if (name == "selp") {
    sources[2].type = {'p', 1};
    return Each<U>([](U a, U b, U first) { return first != 0 ? a : b; });
  }
  if (name == "cvt") return Conversion(instruction, type, sources[0].type = types[1]);
  if (name == "setp") instruction.results[0].type = {'p', 1};
  if (instruction.Has("wide")) instruction.results[0].type.bits *= 2;
  if (type.kind == 'f')
    return type.bits == 64   ? OfFloats<double>(instruction)
           : type.bits == 32 ? OfFloats<float>(instruction)
                             : nullptr;
  return type.kind == 's' ? OfIntegers<int64_t>(instruction) : OfIntegers<uint64_t>(instruction);
}

}  // namespace

Arithmetic ArithmeticOf(Instruction& instruction, const std::vector<Type>& types) {
  Arithmetic arithmetic = OfAnyType(instruction, types);
  if (!arithmetic || instruction.Has("ftz") || instruction.Has("approx") ||
      instruction.Has("sat")) {
    throw Fault("unknown instruction: " + instruction.text);
  }
  return arithmetic;
}

}  // namespace hone::emulator
