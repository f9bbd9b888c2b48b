#include "compiler/llvm/slow_path.h"

#include <vector>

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
  BasicBlock* before = builder.GetInsertBlock();
  BasicBlock* body = NewBlock(builder);
  BasicBlock* after = NewBlock(builder);
  builder.CreateBr(body);
  builder.SetInsertPoint(body);
  llvm::PHINode* lane = builder.CreatePHI(builder.getInt64Ty(), 2);
  std::vector<Value*> arguments;
  arguments.reserve(arrays.size());
  for (Value* array : arrays) {
    arguments.push_back(builder.CreateLoad(scalar, builder.CreateGEP(scalar, array, lane)));
  }
  Value* result = builder.CreateCall(callee, arguments);
  builder.CreateStore(result, builder.CreateGEP(scalar, arrays[0], lane));
  Value* next = builder.CreateAdd(lane, builder.getInt64(1));
  lane->addIncoming(builder.getInt64(0), before);
  lane->addIncoming(next, body);
  builder.CreateCondBr(builder.CreateICmpNE(next, builder.getInt64(vector->getNumElements())), body,
                       after);
  builder.SetInsertPoint(after);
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
