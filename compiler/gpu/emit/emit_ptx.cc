#include "absl/strings/str_cat.h"
#include "compiler/gpu/emit/ptx_addressing.h"
#include "compiler/gpu/emit/ptx_module.h"
#include "compiler/llvm/arithmetic.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/IntrinsicsNVPTX.h"
#include "runtime/gpu/driver.h"

namespace hone::gpu {
namespace {

namespace Intrinsic = llvm::Intrinsic;
using llvm::BasicBlock;
using llvm::Value;

class StepEmitter {
 public:
  StepEmitter(const LoopKernel& kernel, const LoopStep& step, llvm::Function& function)
      : step_(step),
        function_(function),
        builder_(BasicBlock::Create(function.getContext(), "", &function)),
        addressing_(builder_, kernel, function) {}

  void Run() {
    addressing_.Bind(kLaneVariable,
                     builder_.CreateIntrinsic(Intrinsic::nvvm_read_ptx_sreg_tid_x, {}, {}));
    addressing_.Bind(kWorkItemVariable,
                     builder_.CreateIntrinsic(Intrinsic::nvvm_read_ptx_sreg_ctaid_x, {}, {}));
    for (const Instruction& instruction : step_.instructions) values_.push_back(Emit(instruction));
    builder_.CreateRetVoid();
  }

 private:
  struct Loop {
    llvm::BranchInst* entry;
    BasicBlock* exit;
    llvm::PHINode* variable = nullptr;  // null if the body runs at most once
    Value* limit = nullptr;
  };

  BasicBlock* NewBlock() { return BasicBlock::Create(builder_.getContext()); }

  void Enter(BasicBlock* block) {
    block->insertInto(&function_);
    builder_.SetInsertPoint(block);
  }

  void OpenIf(Value* condition) {
    BasicBlock* body = NewBlock();
    BasicBlock* exit = NewBlock();
    loops_.push_back({builder_.CreateCondBr(condition, body, exit), exit});
    Enter(body);
  }

  void OpenLoop(const Instruction& loop) {
    llvm::Type* type = builder_.getIntNTy(FitsInt32(loop.index) && FitsInt32(loop.limit) ? 32 : 64);
    Value* begin = addressing_.Emit(loop.index, type);
    Value* limit = addressing_.Emit(loop.limit, type);
    BasicBlock* before = builder_.GetInsertBlock();
    OpenIf(loop.predicate != kNoValue ? values_[loop.predicate]
                                      : builder_.CreateICmpSLT(begin, limit));
    addressing_.Bind(loop.slot, begin);
    if ((loop.limit - loop.index).range().max <= 1) return;
    loops_.back().variable = builder_.CreatePHI(type, 2);
    loops_.back().variable->addIncoming(begin, before);
    loops_.back().limit = limit;
    addressing_.Bind(loop.slot, loops_.back().variable);
  }

  void Close() {
    const auto [entry, exit, variable, limit] = loops_.back();
    loops_.pop_back();
    if (variable == nullptr) {
      builder_.CreateBr(exit);
    } else {
      Value* next = builder_.CreateNSWAdd(variable, llvm::ConstantInt::get(limit->getType(), 1));
      variable->addIncoming(next, builder_.GetInsertBlock());
      builder_.CreateCondBr(builder_.CreateICmpSLT(next, limit), variable->getParent(), exit);
    }
    Enter(exit);
  }

  Value* Optional(ValueId id) const { return id == kNoValue ? nullptr : values_[id]; }

  llvm::AllocaInst* Accumulator(const Instruction& instruction) {
    llvm::AllocaInst*& slot = accumulators_[instruction.slot];
    if (slot == nullptr) {
      BasicBlock& entry = function_.getEntryBlock();
      slot = llvm::IRBuilder<>(&entry, entry.begin())
                 .CreateAlloca(RegisterType(builder_.getContext(), instruction.type, 1));
    }
    return slot;
  }

  Value* Assembly(llvm::Type* result, const std::string& text, const std::string& constraints,
                  llvm::ArrayRef<Value*> operands) {
    std::vector<llvm::Type*> types;
    for (Value* operand : operands) types.push_back(operand->getType());
    llvm::CallInst* call =
        builder_.CreateCall(llvm::InlineAsm::get(llvm::FunctionType::get(result, types, false),
                                                 text, constraints, true),
                            operands);
    call->setConvergent();
    return call;
  }

  static llvm::Type* Four(llvm::Type* type) {
    return llvm::StructType::get(type, type, type, type);
  }

  Value* SharedAddress(const Instruction& instruction) {
    return builder_.CreatePtrToInt(
        addressing_.Pointer(instruction.slot, instruction.type, instruction.index),
        builder_.getInt32Ty());
  }

  // Of the source, it reads as many bytes as the last operand says, and fills the rest with zeros.
  Value* CopyAsync(const Instruction& copy) {
    Value* holds = copy.predicate == kNoValue ? builder_.getTrue() : values_[copy.predicate];
    Value* source = addressing_.Pointer(copy.source, copy.type, copy.limit);
    return Assembly(
        builder_.getVoidTy(), "cp.async.cg.shared.global [$0], [$1], 16, $2;", "r,l,r,~{memory}",
        {SharedAddress(copy), builder_.CreateSelect(holds, source, addressing_.status()),
         builder_.CreateSelect(holds, builder_.getInt32(16), builder_.getInt32(0))});
  }

  Value* MatrixProduct(const Instruction& product, llvm::ArrayRef<Value*> operands) {
    const bool is_deep = operands.size() == 10;
    const char* type = product.constant.type() == DType::kFloat16 ? ".f16" : ".bf16";
    return Assembly(Four(builder_.getFloatTy()),
                    absl::StrCat("mma.sync.aligned.m16n8k", is_deep ? 16 : 8, ".row.col.f32", type,
                                 type, ".f32 {$0, $1, $2, $3}, ",
                                 is_deep ? "{$8, $9, $10, $11}, {$12, $13}" : "{$8, $9}, {$10}",
                                 ", {$4, $5, $6, $7};"),
                    absl::StrCat("=f,=f,=f,=f,f,f,f,f,r,r,r", is_deep ? ",r,r,r" : ""), operands);
  }

  // Word by word.
  Value* Shuffle(Value* value, int mask) {
    const unsigned bits = value->getType()->getPrimitiveSizeInBits();
    llvm::Type* wide = builder_.getIntNTy(std::max(bits, 32U));
    Value* whole =
        builder_.CreateZExt(builder_.CreateBitCast(value, builder_.getIntNTy(bits)), wide);
    Value* moved = nullptr;
    for (unsigned shift = 0; shift < bits; shift += 32) {
      Value* word = builder_.CreateIntrinsic(
          Intrinsic::nvvm_shfl_sync_bfly_i32, {},
          {builder_.getInt32(-1),
           builder_.CreateTrunc(builder_.CreateLShr(whole, shift), builder_.getInt32Ty()),
           builder_.getInt32(mask), builder_.getInt32(kWarp - 1)});
      word = builder_.CreateShl(builder_.CreateZExt(word, wide), shift);
      moved = moved == nullptr ? word : builder_.CreateOr(moved, word);
    }
    return builder_.CreateBitCast(builder_.CreateTrunc(moved, builder_.getIntNTy(bits)),
                                  value->getType());
  }

  Value* CheckIndex(const Instruction& check, Value* position) {
    Value* extent = addressing_.Emit(check.index, position->getType());
    Value* counted = builder_.CreateSelect(builder_.CreateIsNeg(position),
                                           builder_.CreateAdd(position, extent), position);
    Value* outside = builder_.CreateICmpUGE(counted, extent);
    OpenIf(check.predicate == kNoValue ? outside
                                       : builder_.CreateAnd(outside, values_[check.predicate]));
    // The first thread to fail fills in the status.
    OpenIf(builder_.CreateIsNull(builder_.CreateAtomicRMW(
        llvm::AtomicRMWInst::Xchg, addressing_.status(), builder_.getInt32(1), llvm::Align(4),
        llvm::AtomicOrdering::Monotonic)));
    for (const auto& [offset, value] :
         {std::pair{offsetof(HoneGpuStatus, call), addressing_.call()},
          std::pair{offsetof(HoneGpuStatus, value), position},
          std::pair{offsetof(HoneGpuStatus, extent), extent}}) {
      builder_.CreateStore(value,
                           builder_.CreatePtrAdd(addressing_.status(), builder_.getInt64(offset)));
    }
    Close();
    Close();
    return builder_.CreateSelect(outside, builder_.getInt64(0), counted);
  }

  Value* Compute(const Instruction& instruction, std::span<Value* const> operands) {
    const DType from = step_.instructions[instruction.operands.back()].type;
    if (std::minmax(from, instruction.type) == std::minmax(DType::kFloat16, DType::kFloat32)) {
      return EmitNativeHalfCast(builder_, operands[0]);
    }
    return EmitOp(builder_, instruction.op, from, instruction.type, operands);
  }

  Value* Emit(const Instruction& instruction) {
    std::vector<Value*> operands;
    for (const ValueId id : instruction.operands) operands.push_back(values_[id]);
    switch (instruction.action) {
      case Action::kConstant:
        return EmitConstant(builder_.getContext(), instruction.constant);
      case Action::kIndex:
        return addressing_.Emit(instruction.index, builder_.getInt64Ty());
      case Action::kHolds:
        return builder_.CreateIsNotNeg(addressing_.Emit(instruction.index));
      case Action::kCompute:
        return Compute(instruction, operands);
      case Action::kCheckIndex:
        return CheckIndex(instruction, operands[0]);
      case Action::kLoad:
        return addressing_.Load(instruction, Optional(instruction.predicate),
                                Optional(instruction.offset));
      case Action::kStore:
        addressing_.Store(instruction, operands[0], Optional(instruction.offset));
        return nullptr;
      case Action::kRead:
        return builder_.CreateLoad(Accumulator(instruction)->getAllocatedType(),
                                   Accumulator(instruction));
      case Action::kWrite:
        return builder_.CreateStore(operands[0], Accumulator(instruction));
      case Action::kLet:
        addressing_.Bind(instruction.slot, addressing_.Emit(instruction.index));
        return nullptr;
      case Action::kFor:
        OpenLoop(instruction);
        return nullptr;
      case Action::kElse:
        builder_.CreateBr(loops_.back().exit);
        loops_.back().entry->setSuccessor(1, NewBlock());
        Enter(loops_.back().entry->getSuccessor(1));
        return nullptr;
      case Action::kEnd:
        Close();
        return nullptr;
      case Action::kBarrier:
        return builder_.CreateIntrinsic(Intrinsic::nvvm_barrier0, {}, {});
      case Action::kShuffle:
        return Shuffle(operands[0], instruction.source);
      case Action::kCopyAsync:
        return CopyAsync(instruction);
      case Action::kCommitCopies:
        return Assembly(builder_.getVoidTy(), "cp.async.commit_group;", "~{memory}", {});
      case Action::kAwaitCopies:
        return Assembly(builder_.getVoidTy(),
                        absl::StrCat("cp.async.wait_group ", instruction.source, ";"), "~{memory}",
                        {});
      case Action::kLoadMatrices:
        return Assembly(Four(builder_.getInt32Ty()),
                        "ldmatrix.sync.aligned.m8n8.x4.shared.b16 {$0, $1, $2, $3}, [$4];",
                        "=r,=r,=r,=r,r,~{memory}", {SharedAddress(instruction)});
      case Action::kMatrixProduct:
        return MatrixProduct(instruction, operands);
      case Action::kPart:
        return builder_.CreateExtractValue(operands[0], instruction.source);
      default:
        CheckFailed("an instruction for CPUs", __FILE__, __LINE__);
    }
  }

  const LoopStep& step_;
  llvm::Function& function_;
  llvm::IRBuilder<> builder_;
  PtxAddressing addressing_;
  std::vector<Value*> values_;
  std::map<int, llvm::AllocaInst*> accumulators_;
  std::vector<Loop> loops_;
};

llvm::Function& DeclareStep(const LoopKernel& kernel, const LoopStep& step,
                            const std::string& symbol, llvm::Module& module) {
  llvm::IRBuilder<> types(module.getContext());
  std::vector<llvm::Type*> arguments(kernel.sizes_argument + 1, types.getPtrTy(kGlobalSpace));
  arguments.insert(arguments.end(), 1 + SizeCount(kernel), types.getInt64Ty());
  llvm::Function* function =
      llvm::Function::Create(llvm::FunctionType::get(types.getVoidTy(), arguments, false),
                             llvm::Function::ExternalLinkage, symbol, module);
  function->setConvergent();
  for (int i = 0; i <= kernel.sizes_argument; ++i) {
    function->addParamAttr(i, llvm::Attribute::NoAlias);
    // All but the result, the scratch and the status.
    if (i < kernel.sizes_argument - 2) function->addParamAttr(i, llvm::Attribute::ReadOnly);
  }
  // Without the last, ptxas spills to make room for more blocks.
  for (const auto& [name, value] :
       {std::pair{"kernel", 1}, std::pair{"maxntidx", step.threads}, std::pair{"minctasm", 1}}) {
    module.getOrInsertNamedMetadata("nvvm.annotations")
        ->addOperand(llvm::MDNode::get(
            module.getContext(),
            {llvm::ValueAsMetadata::get(function), llvm::MDString::get(module.getContext(), name),
             llvm::ValueAsMetadata::get(types.getInt32(value))}));
  }
  return *function;
}

}  // namespace

std::string EmitPtx(const LoopKernel& kernel, std::span<const std::string> symbols,
                    const Target& target, const IrDump& dump) {
  llvm::LLVMContext context;
  llvm::Module module("hone", context);
  PreparePtxModule(module, target);
  // Each launch says how large it is.
  auto* tiles =
      new llvm::GlobalVariable(module, llvm::ArrayType::get(llvm::Type::getInt8Ty(context), 0),
                               false, llvm::GlobalValue::ExternalLinkage, nullptr, "tiles", nullptr,
                               llvm::GlobalValue::NotThreadLocal, kSharedSpace);
  tiles->setAlignment(llvm::Align(kWidestAccess));
  for (size_t i = 0; i < kernel.steps.size(); ++i) {
    StepEmitter(kernel, kernel.steps[i], DeclareStep(kernel, kernel.steps[i], symbols[i], module))
        .Run();
  }
  TidyPtxModule(module, target);
  if (dump) {
    std::string text;
    llvm::raw_string_ostream(text) << module;
    dump("llvm", text);
  }
  return PtxOf(module, target);
}

}  // namespace hone::gpu
