#include "compiler/cpu/emit/emit_dot.h"

#include <array>

#include "compiler/llvm/arithmetic.h"
#include "llvm/Analysis/VectorUtils.h"
#include "llvm/IR/IntrinsicsAArch64.h"
#include "llvm/IR/IntrinsicsX86.h"

namespace hone {
namespace {

namespace Intrinsic = llvm::Intrinsic;
using llvm::Value;

class DotEmitter {
 public:
  DotEmitter(llvm::IRBuilder<>& builder, const Target& target, int words)
      : builder_(builder), target_(target), words_(words) {}

  // The terms of one lane, in all lanes.
  TypedValue Repeated(TypedValue terms) {
    Value* word = builder_.CreateBitCast(Broadcast(builder_, terms.value, 4 / ByteSize(terms.type)),
                                         builder_.getInt32Ty());
    return {builder_.CreateVectorSplat(words_, word), terms.type};
  }

  Value* AddProducts(Value* sum, TypedValue a, TypedValue b) {
    if (a.type == DType::kBfloat16) return AddBfloat16(sum, a.value, b.value);
    if (b.type == DType::kUint8) std::swap(a, b);
    const bool is_mixed = a.type != b.type;
    if (is_mixed && (Has("+avx512vnni") || Has("+avxvnni"))) {
      return Call(
          words_ == 16 ? Intrinsic::x86_avx512_vpdpbusd_512 : Intrinsic::x86_avx512_vpdpbusd_256,
          sum->getType(), {sum, As(32, a.value), As(32, b.value)});
    }
    if (Has(is_mixed ? "+i8mm" : "+dotprod")) {
      return Call(is_mixed ? Intrinsic::aarch64_neon_usdot : Intrinsic::aarch64_neon_sdot,
                  sum->getType(), {sum, As(8, a.value), As(8, b.value)});
    }
    for (const bool odd : {false, true}) {
      Value* halves = Widened(a, odd);
      sum = builder_.CreateAdd(sum, SumsOfWords(halves, Widened(b, odd)));
    }
    return sum;
  }

  Value* PairProducts(TypedValue a, TypedValue b) {
    if (b.type == DType::kUint8) std::swap(a, b);
    if (HasX86Words() && words_ > 4) {
      return Call(
          words_ == 16 ? Intrinsic::x86_avx512_pmaddubs_w_512 : Intrinsic::x86_avx2_pmadd_ub_sw,
          Vector(16), {As(8, a.value), As(8, b.value)});
    }
    std::array<Value*, 2> products{};
    for (const bool odd : {false, true}) {
      Value* halves = Widened(a, odd);
      products[odd ? 1 : 0] = builder_.CreateMul(halves, Widened(b, odd));
    }
    return builder_.CreateBinaryIntrinsic(Intrinsic::sadd_sat, products[0], products[1]);
  }

  Value* AddPairs(Value* sum, Value* pairs) {
    return builder_.CreateAdd(sum, SumsOfWords(pairs, llvm::ConstantInt::get(Vector(16), 1)));
  }

 private:
  bool Has(const char* feature) const { return HasFeature(target_, feature); }

  bool HasX86Words() const {
    return Has(words_ == 16 ? "+avx512bw" : words_ == 8 ? "+avx2" : "+sse2");
  }

  llvm::Type* Vector(int bits) {
    return llvm::FixedVectorType::get(builder_.getIntNTy(bits), words_ * 32 / bits);
  }

  Value* As(int bits, Value* value) { return builder_.CreateBitCast(value, Vector(bits)); }

  Value* Call(Intrinsic::ID id, llvm::Type* result, llvm::ArrayRef<Value*> operands) {
    return builder_.CreateIntrinsic(result, id, operands);
  }

  // The odd or the even elements, at twice their width.
  Value* Widened(Value* vector, int bits, bool is_signed, bool odd) {
    Value* pairs = As(2 * bits, vector);
    if (!is_signed) {
      return odd ? builder_.CreateLShr(pairs, bits) : builder_.CreateAnd(pairs, (1 << bits) - 1);
    }
    return builder_.CreateAShr(odd ? pairs : builder_.CreateShl(pairs, bits), bits);
  }

  Value* Widened(TypedValue bytes, bool odd) {
    return Widened(bytes.value, 8, bytes.type == DType::kInt8, odd);
  }

  // Of the products of two int16 in each word.
  Value* SumsOfWords(Value* a, Value* b) {
    if (HasX86Words()) {
      return Call(words_ == 16  ? Intrinsic::x86_avx512_pmaddw_d_512
                  : words_ == 8 ? Intrinsic::x86_avx2_pmadd_wd
                                : Intrinsic::x86_sse2_pmadd_wd,
                  Vector(32), {a, b});
    }
    std::array<Value*, 2> products{};
    for (const bool odd : {false, true}) {
      Value* words = Widened(a, 16, true, odd);
      products[odd ? 1 : 0] = builder_.CreateMul(words, Widened(b, 16, true, odd));
    }
    return builder_.CreateAdd(products[0], products[1]);
  }

  Value* AddBfloat16(Value* sum, Value* a, Value* b) {
    if (Has("+avx512bf16") || Has("+bf16")) {
      llvm::Type* halves = llvm::FixedVectorType::get(builder_.getBFloatTy(), 2 * words_);
      return Call(Has("+bf16") ? Intrinsic::ID{Intrinsic::aarch64_neon_bfdot}
                               : Intrinsic::ID{Intrinsic::x86_avx512bf16_dpbf16ps_512},
                  sum->getType(),
                  {sum, builder_.CreateBitCast(a, halves), builder_.CreateBitCast(b, halves)});
    }
    for (const bool odd : {true, false}) {
      const auto widened = [&](Value* pairs) {
        Value* bits = odd ? builder_.CreateAnd(As(32, pairs), 0xffff0000)
                          : builder_.CreateShl(As(32, pairs), 16);
        return builder_.CreateBitCast(bits, sum->getType());
      };
      sum = Call(Intrinsic::fmuladd, sum->getType(), {widened(a), widened(b), sum});
    }
    return sum;
  }

  llvm::IRBuilder<>& builder_;
  const Target& target_;
  int words_;  // of 32 bits, in a vector
};

// In scalar registers, since the vector units have no time to spare.
Value* PairsFit(llvm::IRBuilder<>& builder, Value* risk, std::span<const TypedValue> words) {
  llvm::Type* type = builder.getInt32Ty();
  Value* bits = builder.getInt32(0);
  for (const TypedValue& word : words) {
    // A load of its own, or else the broadcast would take its word from the scalar register.
    auto* load = llvm::dyn_cast<llvm::LoadInst>(word.value);
    bits = builder.CreateOr(
        load != nullptr && load->getType()->isVectorTy()
            ? builder.CreateAlignedLoad(type, load->getPointerOperand(), llvm::Align(1), true)
            : builder.CreateBitCast(Broadcast(builder, word.value, 4), type),
        bits);
  }
  return builder.CreateIsNull(
      builder.CreateAnd(builder.CreateAnd(bits, builder.CreateSExt(risk, type)), 0x80808080));
}

}  // namespace

Value* EmitDot(llvm::IRBuilder<>& builder, const Target& target, const Instruction& dot,
               std::span<const TypedValue> operands) {
  DotEmitter emitter(builder, target, dot.lanes * ByteSize(dot.type) / 4);
  switch (dot.dot) {
    case DotStep::kAddProducts:
      return emitter.AddProducts(operands[0].value, emitter.Repeated(operands[1]), operands[2]);
    case DotStep::kPairProducts:
      return emitter.PairProducts(emitter.Repeated(operands[0]), operands[1]);
    case DotStep::kPairsFit:
      return PairsFit(builder, operands[0].value, operands.subspan(1));
    case DotStep::kAddPairs:
      break;
  }
  return emitter.AddPairs(operands[0].value, operands[1].value);
}

}  // namespace hone
