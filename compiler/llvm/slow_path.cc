#include "compiler/llvm/slow_path.h"

#include "llvm/IR/MDBuilder.h"
#include "llvm/IR/Module.h"

namespace hone {
namespace {

using llvm::BasicBlock;
using llvm::Value;

BasicBlock* NewBlock(llvm::IRBuilder<>& builder) {
  return BasicBlock::Create(builder.getContext(), "", builder.GetInsertBlock()->getParent());
}

// In the entry block, so that a loop does not grow the stack.
Value* NewVariable(llvm::IRBuilder<>& builder, llvm::Type* type) {
  BasicBlock& entry = builder.GetInsertBlock()->getParent()->getEntryBlock();
  return llvm::IRBuilder<>(&entry, entry.begin()).CreateAlloca(type);
}

}  // namespace

std::vector<Value*> Repeat(llvm::IRBuilder<>& builder, uint64_t count, std::vector<Value*> values,
                           const LoopBody& body) {
  BasicBlock* before = builder.GetInsertBlock();
  BasicBlock* loop = NewBlock(builder);
  BasicBlock* after = NewBlock(builder);
  builder.CreateBr(loop);
  builder.SetInsertPoint(loop);
  const auto carry = [&](Value* first) {
    llvm::PHINode* phi = builder.CreatePHI(first->getType(), 2);
    phi->addIncoming(first, before);
    return phi;
  };
  llvm::PHINode* step = carry(builder.getInt64(0));
  for (Value*& value : values) value = carry(value);
  std::vector<Value*> results = body(step, values);
  for (size_t i = 0; i < values.size(); ++i) {
    llvm::cast<llvm::PHINode>(values[i])->addIncoming(results[i], builder.GetInsertBlock());
  }
  Value* next = builder.CreateAdd(step, builder.getInt64(1));
  step->addIncoming(next, builder.GetInsertBlock());
  builder.CreateCondBr(builder.CreateICmpNE(next, builder.getInt64(count)), loop, after);
  builder.SetInsertPoint(after);
  return results;
}

Value* CallLibm(llvm::IRBuilder<>& builder, std::string name, std::span<Value* const> operands) {
  llvm::Type* scalar = operands[0]->getType()->getScalarType();
  if (scalar->isFloatTy()) name += "f";
  const llvm::FunctionCallee callee = builder.GetInsertBlock()->getModule()->getOrInsertFunction(
      name, llvm::FunctionType::get(scalar, std::vector(operands.size(), scalar), false));
  auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(operands[0]->getType());
  if (vector == nullptr) return builder.CreateCall(callee, {operands.data(), operands.size()});
  // A call overwrites every vector register, so the lanes wait in memory.
  std::vector<Value*> arrays;
  for (Value* operand : operands) {
    builder.CreateStore(operand, arrays.emplace_back(NewVariable(builder, vector)));
  }
  Repeat(builder, vector->getNumElements(), {}, [&](Value* lane, std::span<Value* const>) {
    std::vector<Value*> arguments;
    arguments.reserve(arrays.size());
    for (Value* array : arrays) {
      arguments.push_back(builder.CreateLoad(scalar, builder.CreateGEP(scalar, array, lane)));
    }
    Value* result = builder.CreateCall(callee, arguments);
    builder.CreateStore(result, builder.CreateGEP(scalar, arrays[0], lane));
    return std::vector<Value*>();
  });
  return builder.CreateLoad(vector, arrays[0]);
}

Value* UnlessRare(llvm::IRBuilder<>& builder, Value* quick, Value* is_rare,
                  const std::function<Value*()>& slow) {
  BasicBlock* before = builder.GetInsertBlock();
  BasicBlock* rare = NewBlock(builder);
  BasicBlock* after = NewBlock(builder);
  builder.CreateCondBr(is_rare->getType()->isVectorTy() ? builder.CreateOrReduce(is_rare) : is_rare,
                       rare, after,
                       llvm::MDBuilder(builder.getContext()).createUnlikelyBranchWeights());
  builder.SetInsertPoint(rare);
  // An element's result must not depend on its neighbours.
  Value* mixed = builder.CreateSelect(is_rare, slow(), quick);
  rare = builder.GetInsertBlock();
  builder.CreateBr(after);
  builder.SetInsertPoint(after);
  llvm::PHINode* result = builder.CreatePHI(quick->getType(), 2);
  result->addIncoming(quick, before);
  result->addIncoming(mixed, rare);
  return result;
}

}  // namespace hone
