#pragma once

#include <map>

#include "compiler/gpu/emit/emit.h"
#include "llvm/IR/IRBuilder.h"

namespace hone::gpu {

inline constexpr unsigned kGlobalSpace = 1;
inline constexpr unsigned kSharedSpace = 3;

// The indices, loads and stores of one step. Each access states its alignment, by which LLVM joins
// neighbours into vectors.
class PtxAddressing {
 public:
  PtxAddressing(llvm::IRBuilder<>& builder, const LoopKernel& kernel, llvm::Function& function);

  llvm::Value* status() const { return function_.getArg(kernel_.sizes_argument); }
  llvm::Value* call() const { return function_.getArg(kernel_.sizes_argument + 1); }

  void Bind(int variable, llvm::Value* value) { variables_[variable] = value; }
  // In as few bits as it needs, or else in these.
  llvm::Value* Emit(const Index& index);
  llvm::Value* Emit(const Index& index, llvm::Type* type);

  llvm::Value* Pointer(int buffer, DType type, const Index& index);
  // `predicate` and `offset` may be null.
  llvm::Value* Load(const Instruction& load, llvm::Value* predicate, llvm::Value* offset);
  void Store(const Instruction& store, llvm::Value* value, llvm::Value* offset);

 private:
  llvm::Value* EmitAtom(const Atom& atom);
  llvm::Type* MemoryType(DType type);
  llvm::Align AlignmentOf(int buffer, DType type, const Index& index) const;

  llvm::IRBuilder<>& builder_;
  const LoopKernel& kernel_;
  llvm::Function& function_;
  std::map<int, llvm::Value*> variables_;
};

}  // namespace hone::gpu
