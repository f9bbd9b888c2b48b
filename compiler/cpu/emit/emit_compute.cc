#include "compiler/cpu/emit/emit_compute.h"

#include "compiler/cpu/emit/erf_table.h"
#include "compiler/llvm/arithmetic.h"
#include "compiler/llvm/polynomials.h"
#include "llvm/IR/IntrinsicsX86.h"

namespace hone {
namespace {

namespace Intrinsic = llvm::Intrinsic;
using llvm::Value;

bool ConvertsHalves(const Target& target) {
  return target.architecture == Architecture::kAarch64 || HasFeature(target, "+f16c");
}

template <Intrinsic::ID kInstruction>
Value* Round(llvm::IRBuilder<>& builder, Value* x) {
  return builder.CreateIntrinsic(kInstruction, {}, {x});
}

Value* Round16(llvm::IRBuilder<>& builder, Value* x) {
  constexpr int kCurrentRounding = 4;
  Value* unused = llvm::Constant::getNullValue(x->getType()->getWithNewType(builder.getInt32Ty()));
  return builder.CreateIntrinsic(
      Intrinsic::x86_avx512_mask_cvtps2dq_512, {},
      {x, unused, builder.getInt16(UINT16_MAX), builder.getInt32(kCurrentRounding)});
}

NearestInt32 NearestInt32For(const Target& target, int lanes) {
  if (lanes == 16 && HasFeature(target, "+avx512f")) return Round16;
  if (lanes == 8 && HasFeature(target, "+avx")) return Round<Intrinsic::x86_avx_cvt_ps2dq_256>;
  if (lanes == 4 && HasFeature(target, "+sse2")) return Round<Intrinsic::x86_sse2_cvtps2dq>;
  return nullptr;
}

}  // namespace

Value* EmitCompute(llvm::IRBuilder<>& builder, const Target& target, const Instruction& compute,
                   DType from, std::span<Value* const> operands, bool may_flush_subnormals) {
  const DType to = compute.type;
  if (compute.op == Op::kExp && to == DType::kFloat32 && may_flush_subnormals) {
    return EmitFlushingExp(builder, operands[0]);
  }
  if (compute.op == Op::kErf && to == DType::kFloat32 && compute.lanes == 16 &&
      HasFeature(target, "+avx512f")) {
    return EmitErfByTable(builder, operands[0]);
  }
  const bool is_half_cast = (from == DType::kFloat16 && to == DType::kFloat32) ||
                            (from == DType::kFloat32 && to == DType::kFloat16);
  if (is_half_cast && ConvertsHalves(target)) return EmitNativeHalfCast(builder, operands[0]);
  if (compute.op == Op::kQuantize) {
    return EmitQuantize(builder, operands[0], operands[1], NearestInt32For(target, compute.lanes));
  }
  return EmitOp(builder, compute.op, from, to, operands);
}

}  // namespace hone
