#include "compiler/cpu/emit/emit_step.h"

#include <functional>
#include <limits>
#include <unordered_map>
#include <vector>

#include "compiler/cpu/emit/addressing.h"
#include "compiler/cpu/emit/emit_compute.h"
#include "compiler/cpu/emit/emit_dot.h"
#include "compiler/cpu/emit/interleave.h"
#include "compiler/llvm/arithmetic.h"
#include "llvm/Analysis/VectorUtils.h"
#include "llvm/IR/IntrinsicsX86.h"
#include "llvm/IR/MDBuilder.h"
#include "llvm/IR/Module.h"
#include "runtime/kernel_abi.h"

namespace hone {
namespace {

using llvm::BasicBlock;
using llvm::Value;

enum Argument : uint8_t { kBuffers, kBegin, kEnd, kThreadScratch, kFault };

Range TripsOf(const Instruction& loop) { return (loop.limit - loop.index).range(); }

// Whether no loop repeats in the body that starts at this instruction, but for code that seldom
// runs.
bool IsInnermostBody(const LoopStep& step, ValueId first) {
  int depth = 0;
  int seldom_from = INT_MAX;  // a depth
  for (ValueId id = first; id < step.instructions.size() && depth >= 0; ++id) {
    const Instruction& instruction = step.instructions[id];
    if (instruction.action == Action::kElse) seldom_from = std::min(seldom_from, depth);
    if (instruction.action == Action::kEnd && --depth < seldom_from) seldom_from = INT_MAX;
    if (instruction.action != Action::kFor) continue;
    if (TripsOf(instruction).max > 1 && depth < seldom_from) return false;
    ++depth;
  }
  return true;
}

class StepEmitter {
 public:
  StepEmitter(const LoopKernel& kernel, const LoopStep& step, const Target& target,
              llvm::Function* function)
      : step_(step),
        may_flush_subnormals_(kernel.may_flush_subnormals),
        target_(target),
        function_(function),
        builder_(BasicBlock::Create(function->getContext(), "", function)),
        addressing_(builder_, target, kernel, step, function->getArg(kBuffers),
                    function->getArg(kThreadScratch)),
        values_(step.instructions.size()) {}

  void Run() {
    Value* mode =
        may_flush_subnormals_ && target_.has_slow_subnormals ? FlushSubnormals() : nullptr;
    OpenLoop(kWorkItemVariable, function_->getArg(kBegin), function_->getArg(kEnd), {0, INT64_MAX},
             0);
    for (ValueId id = 0; id < values_.size(); ++id) {
      if (values_[id] == nullptr) values_[id] = Emit(id);
      if (step_.instructions[id].action == Action::kStore) EndStrand(id);
    }
    CloseLoop();
    if (mode != nullptr) builder_.CreateIntrinsic(llvm::Intrinsic::x86_sse_ldmxcsr, {}, {mode});
    builder_.CreateRetVoid();
  }

 private:
  struct Loop {
    llvm::PHINode* variable;  // null if the body runs at most once
    Value* limit;
    BasicBlock* exit;
    llvm::BranchInst* entry = nullptr;  // if the body may be skipped
  };

  // Returns where the earlier mode is kept.
  Value* FlushSubnormals() {
    constexpr uint32_t kFlushResultsAndOperands = 0x8040;
    llvm::Type* word = builder_.getInt32Ty();
    Value* earlier = builder_.CreateAlloca(word);
    Value* flushing = builder_.CreateAlloca(word);
    builder_.CreateIntrinsic(llvm::Intrinsic::x86_sse_stmxcsr, {}, {earlier});
    builder_.CreateStore(
        builder_.CreateOr(builder_.CreateLoad(word, earlier), kFlushResultsAndOperands), flushing);
    builder_.CreateIntrinsic(llvm::Intrinsic::x86_sse_ldmxcsr, {}, {flushing});
    return earlier;
  }

  BasicBlock* NewBlock() { return BasicBlock::Create(builder_.getContext()); }

  void Enter(BasicBlock* block) {
    block->insertInto(function_);
    builder_.SetInsertPoint(block);
  }

  void OpenLoop(int variable, Value* begin, Value* limit, Range trips, ValueId first) {
    const bool repeats = trips.max > 1;
    BasicBlock* before = builder_.GetInsertBlock();
    BasicBlock* body = NewBlock();
    Loop loop{nullptr, limit, NewBlock()};
    if (trips.min < 1) {
      loop.entry = builder_.CreateCondBr(builder_.CreateICmpSLT(begin, limit), body, loop.exit);
    } else {
      builder_.CreateBr(body);
    }
    Enter(body);
    if (repeats) {
      loop.variable = builder_.CreatePHI(builder_.getInt64Ty(), 2);
      loop.variable->addIncoming(begin, before);
    }
    addressing_.Bind(variable, repeats ? loop.variable : begin);
    addressing_.EnterLoop(variable, IsInnermostBody(step_, first) ? loop.variable : nullptr);
    loops_.push_back(loop);
  }

  void Else() {
    const Loop& loop = loops_.back();
    addressing_.LeaveLoop();
    builder_.CreateBr(loop.exit);
    BasicBlock* seldom = NewBlock();
    loop.entry->setSuccessor(1, seldom);
    loop.entry->setMetadata(llvm::LLVMContext::MD_prof,
                            llvm::MDBuilder(builder_.getContext()).createLikelyBranchWeights());
    Enter(seldom);
    addressing_.EnterLoop(-1, nullptr);
  }

  void CloseLoop() {
    const Loop loop = loops_.back();
    loops_.pop_back();
    addressing_.LeaveLoop();
    if (loop.variable == nullptr) {
      builder_.CreateBr(loop.exit);
    } else {
      Value* next = builder_.CreateNSWAdd(loop.variable, builder_.getInt64(1));
      loop.variable->addIncoming(next, builder_.GetInsertBlock());
      builder_.CreateCondBr(builder_.CreateICmpNE(next, loop.limit), loop.variable->getParent(),
                            loop.exit);
    }
    Enter(loop.exit);
  }

  Value* Optional(ValueId id) const { return id == kNoValue ? nullptr : values_[id]; }

  std::vector<Value*> Operands(const Instruction& instruction) {
    std::vector<Value*> operands;
    operands.reserve(instruction.operands.size());
    for (const ValueId id : instruction.operands) {
      operands.push_back(Broadcast(builder_, values_[id], instruction.lanes));
    }
    return operands;
  }

  llvm::AllocaInst* Accumulator(const Instruction& instruction) {
    llvm::AllocaInst*& slot = accumulators_[instruction.slot];
    if (slot == nullptr) {
      BasicBlock& entry = function_->getEntryBlock();
      slot = llvm::IRBuilder<>(&entry, entry.begin())
                 .CreateAlloca(
                     RegisterType(builder_.getContext(), instruction.type, instruction.lanes));
    }
    return slot;
  }

  Value* Emit(ValueId id) {
    const Instruction& instruction = step_.instructions[id];
    switch (instruction.action) {
      case Action::kConstant:
        return EmitConstant(builder_.getContext(), instruction.constant);
      case Action::kIndex:
        return addressing_.Emit(instruction.index, instruction.lanes);
      case Action::kHolds:
        return builder_.CreateIsNotNeg(addressing_.Emit(instruction.index, instruction.lanes));
      case Action::kCompute:
        return EmitCompute(builder_, target_, instruction,
                           step_.instructions[instruction.operands.back()].type,
                           Operands(instruction), may_flush_subnormals_);
      case Action::kDot: {
        std::vector<TypedValue> operands;
        operands.reserve(instruction.operands.size());
        for (const ValueId operand : instruction.operands) {
          operands.push_back({values_[operand], step_.instructions[operand].type});
        }
        return EmitDot(builder_, target_, instruction, operands);
      }
      case Action::kReduceLanes:
        return ReduceLanes(instruction);
      case Action::kCheckIndex:
        return CheckIndex(instruction);
      case Action::kLoad:
        if (LoadBlock(id)) return values_[id];
        return addressing_.Load(instruction, Optional(instruction.predicate),
                                Optional(instruction.offset));
      case Action::kRead: {
        llvm::AllocaInst* slot = Accumulator(instruction);
        return builder_.CreateLoad(slot->getAllocatedType(), slot, instruction.in_place);
      }
      default:
        EmitEffect(id);
        return nullptr;
    }
  }

  void EmitEffect(ValueId id) {
    const Instruction& instruction = step_.instructions[id];
    const auto pointer = [&] {
      return addressing_.Pointer(instruction.slot, instruction.type, instruction.index);
    };
    switch (instruction.action) {
      case Action::kStore:
        addressing_.Store(instruction, Operands(instruction)[0], Optional(instruction.predicate),
                          Optional(instruction.offset));
        break;
      case Action::kPrefetch:
        // For reading, into the second-level cache, as data.
        builder_.CreateIntrinsic(
            builder_.getVoidTy(), llvm::Intrinsic::prefetch,
            {pointer(), builder_.getInt32(0), builder_.getInt32(2), builder_.getInt32(1)});
        break;
      case Action::kWrite:
        builder_.CreateStore(Operands(instruction)[0], Accumulator(instruction),
                             instruction.in_place);
        break;
      case Action::kRequire:
        Report(builder_.CreateNot(Operands(instruction)[0]),
               [&] { return std::vector<Value*>{builder_.getInt64(kHoneUnsuitableData)}; });
        break;
      case Action::kSort:
        Sort(instruction, pointer());
        break;
      case Action::kStrand:
        strand_block_ = builder_.GetInsertBlock();
        before_strand_ = strand_block_->empty() ? nullptr : &strand_block_->back();
        break;
      case Action::kLet:
        addressing_.Bind(instruction.slot, instruction.operands.empty()
                                               ? addressing_.Emit(instruction.index)
                                               : values_[instruction.operands[0]]);
        break;
      case Action::kFor: {
        Value* begin = addressing_.Emit(instruction.index);
        Value* limit = addressing_.Emit(instruction.limit);
        Range trips = TripsOf(instruction);
        if (instruction.predicate != kNoValue) {
          limit = builder_.CreateSelect(values_[instruction.predicate], limit, begin);
          trips.min = 0;
        }
        OpenLoop(instruction.slot, begin, limit, trips, id + 1);
        break;
      }
      case Action::kElse:
        Else();
        break;
      default:
        CloseLoop();
    }
  }

  // The operand is how many positions are wanted. The routine's scratch follows the keys.
  void Sort(const Instruction& sort, Value* order) {
    llvm::Type* pointer = builder_.getPtrTy();
    llvm::Type* integer = builder_.getInt64Ty();
    builder_.CreateCall(
        function_->getParent()->getOrInsertFunction("hone_argsort", builder_.getVoidTy(), pointer,
                                                    integer, pointer, integer, pointer),
        {addressing_.Pointer(sort.source, sort.type, 0), addressing_.Emit(sort.limit), order,
         values_[sort.operands[0]], addressing_.Pointer(sort.source, sort.type, sort.limit)});
  }

  void EndStrand(ValueId store) {
    BasicBlock* block = std::exchange(strand_block_, nullptr);
    if (block != builder_.GetInsertBlock()) return strands_.clear();
    Strand& strand = strands_.emplace_back();
    auto first =
        before_strand_ == nullptr ? block->begin() : std::next(before_strand_->getIterator());
    for (; first != block->end(); ++first) strand.push_back(&*first);
    const bool continues = store + 1 < values_.size() &&
                           step_.instructions[store + 1].action == Action::kStrand &&
                           step_.instructions[store + 1].slot == step_.instructions[store].slot;
    constexpr int kRegistersOfStrand = 4;
    if (!continues || strands_.size() == target_.vector_registers / kRegistersOfStrand) {
      Interleave(std::exchange(strands_, {}));
    }
  }

  // Serves a strided load, and those of the next elements that follow it, by one transposition.
  bool LoadBlock(ValueId id) {
    const Instruction& first = step_.instructions[id];
    const auto is_plain = [&](const Instruction& load) {
      return load.action == Action::kLoad && load.slot == first.slot && load.lanes == first.lanes &&
             load.active == load.lanes && load.predicate == kNoValue && load.offset == kNoValue;
    };
    if (!is_plain(first) || first.type == DType::kBool || first.lanes % kTransposedRows != 0 ||
        (first.index.IsLinearIn(kLaneVariable) && first.index.FactorOf(kLaneVariable) == 1)) {
      return false;
    }
    std::vector<ValueId> rows = {id};
    for (ValueId next = id + 1; next < values_.size() && rows.size() < kTransposedRows; ++next) {
      const Instruction& other = step_.instructions[next];
      const bool overwrites = other.action == Action::kStore && other.slot == first.slot;
      if (ChangesScope(other.action) || overwrites) break;
      const auto row = static_cast<int64_t>(rows.size());
      if (is_plain(other) && other.index == first.index + row) rows.push_back(next);
    }
    if (rows.size() < kTransposedRows) return false;
    const auto loaded = addressing_.LoadTransposed(first);
    for (int row = 0; row < kTransposedRows; ++row) values_[rows[row]] = loaded[row];
    return true;
  }

  Value* ReduceLanes(const Instruction& instruction) {
    Value* vector = values_[instruction.operands[0]];
    const int lanes = step_.instructions[instruction.operands[0]].lanes;
    for (int half = lanes / 2; half > 0; half /= 2) {
      const auto part = [&](int first) {
        if (half == 1) return builder_.CreateExtractElement(vector, first);
        return builder_.CreateShuffleVector(vector, llvm::createSequentialMask(first, half, 0));
      };
      const std::array halves = {part(0), part(half)};
      vector = EmitOp(builder_, instruction.op, instruction.type, instruction.type, halves);
    }
    return vector;
  }

  // If it has failed, writes these first fields of the HoneFault.
  void Report(Value* failed, const std::function<std::vector<Value*>()>& fields) {
    BasicBlock* report = NewBlock();
    BasicBlock* after = NewBlock();
    builder_.CreateCondBr(failed, report, after);
    Enter(report);
    int field = 0;
    for (Value* value : fields()) {
      builder_.CreateStore(value, builder_.CreateConstGEP1_64(builder_.getInt64Ty(),
                                                              function_->getArg(kFault), field++));
    }
    builder_.CreateBr(after);
    Enter(after);
  }

  Value* CheckIndex(const Instruction& check) {
    const auto constant = [&](int64_t value) {
      return Broadcast(builder_, builder_.getInt64(value), check.lanes);
    };
    Value* extent = addressing_.Emit(check.index);
    Value* extents = Broadcast(builder_, extent, check.lanes);
    Value* position = Operands(check)[0];
    Value* counted = builder_.CreateSelect(builder_.CreateIsNeg(position),
                                           builder_.CreateAdd(position, extents), position);
    Value* outside = builder_.CreateICmpUGE(counted, extents);
    Value* mask = addressing_.Mask(check, Optional(check.predicate));
    Value* failed = mask == nullptr ? outside : builder_.CreateAnd(outside, mask);
    Report(check.lanes == 1 ? failed : builder_.CreateOrReduce(failed), [&] {
      Value* culprit = position;
      if (check.lanes > 1) {
        Value* least = constant(std::numeric_limits<int64_t>::min());
        culprit = builder_.CreateIntMaxReduce(builder_.CreateSelect(failed, position, least), true);
      }
      return std::vector<Value*>{builder_.getInt64(kHoneBadIndex), culprit, extent};
    });
    return builder_.CreateSelect(outside, constant(0), counted);
  }

  const LoopStep& step_;
  bool may_flush_subnormals_;
  const Target& target_;
  llvm::Function* function_;
  llvm::IRBuilder<> builder_;
  Addressing addressing_;
  std::vector<Value*> values_;
  std::unordered_map<int, llvm::AllocaInst*> accumulators_;
  std::vector<Loop> loops_;
  std::vector<Strand> strands_;
  BasicBlock* strand_block_ = nullptr;  // null outside a strand
  llvm::Instruction* before_strand_ = nullptr;
};

}  // namespace

void EmitStep(const LoopKernel& kernel, const LoopStep& step, const Target& target,
              const std::string& symbol, llvm::Module& module) {
  llvm::IRBuilder<> types(module.getContext());
  llvm::Type* pointer = types.getPtrTy();
  llvm::Type* integer = types.getInt64Ty();
  llvm::Function* function = llvm::Function::Create(
      llvm::FunctionType::get(types.getVoidTy(), {pointer, integer, integer, pointer, pointer},
                              false),
      llvm::Function::ExternalLinkage, symbol, module);
  function->setDoesNotThrow();
  function->addFnAttr("tune-cpu", target.llvm_cpu);
  function->addFnAttr("prefer-vector-width", std::to_string(8 * target.vector_bytes));
  StepEmitter(kernel, step, target, function).Run();
}

}  // namespace hone
