#pragma once

#include <array>
#include <unordered_map>
#include <vector>

#include "compiler/cpu/target.h"
#include "compiler/loops/loop_ir.h"
#include "llvm/IR/IRBuilder.h"

namespace hone {

// Emits the indices and memory accesses of one step.
class Addressing {
 public:
  // Reads the step's buffer pointers and sizes where the builder stands.
  Addressing(llvm::IRBuilder<>& builder, const Target& target, const LoopKernel& kernel,
             const LoopStep& step, llvm::Value* buffers, llvm::Value* thread_scratch);

  void Bind(int variable, llvm::Value* value) { variables_[variable] = value; }
  // Values from inside a loop cannot be reused after it. `counter` is for an innermost loop only,
  // and has just its first value so far.
  void EnterLoop(int variable, llvm::PHINode* counter);
  // At the end of the loop's body.
  void LeaveLoop();

  // A vector of `lanes` if the index uses the lane, else a scalar.
  llvm::Value* Emit(const Index& index, int lanes = 1);
  llvm::Value* Pointer(int buffer, DType type, const Index& index);
  // The lanes that an instruction may touch, or null for all. `predicate` may be null.
  llvm::Value* Mask(const Instruction& access, llvm::Value* predicate);

  // `predicate` and `offset` may be null.
  llvm::Value* Load(const Instruction& load, llvm::Value* predicate, llvm::Value* offset);
  void Store(const Instruction& store, llvm::Value* value, llvm::Value* predicate,
             llvm::Value* offset);
  // A strided vector of floats, and those that start at the next elements.
  std::array<llvm::Value*, kTransposedRows> LoadTransposed(const Instruction& load);

 private:
  // A pointer that moves by a constant in each pass of a loop.
  struct Cursor {
    uint64_t key;
    llvm::PHINode* pointer;
    int64_t stride_bytes;
  };
  struct Scope {
    size_t defined_outside;
    int variable;
    llvm::PHINode* counter;
    std::vector<Cursor> cursors;
  };

  llvm::Value* SumUp(int buffer, DType type, const Index& moving);
  // Null unless the index moves evenly with an innermost loop that has a register to spare.
  llvm::Value* CursorAt(int buffer, DType type, const Index& moving, uint64_t key);
  // The load's pointer where the predicate holds, and one inside its buffer elsewhere.
  llvm::Value* SafePointer(const Instruction& load, llvm::Value* predicate);
  llvm::Value* EmitAtom(const Atom& atom, int lanes);
  llvm::Type* MemoryType(DType type, int lanes);
  llvm::Value* LoadStored(const Instruction& load, llvm::Value* predicate, llvm::Value* offset);
  llvm::Value* LoadContiguous(const Instruction& load, llvm::Value* pointer,
                              llvm::Value* predicate);
  // Null unless the load has a short stride, and spans at least a vector.
  llvm::Value* LoadShuffled(const Instruction& load);

  llvm::IRBuilder<>& builder_;
  const Target& target_;
  const LoopKernel& kernel_;
  std::vector<llvm::Value*> bases_;  // by buffer
  std::unordered_map<int, llvm::Value*> variables_;
  std::unordered_map<int, llvm::Value*> sizes_;
  llvm::Value* discarded_ = nullptr;  // takes the stores that must not happen
  std::unordered_map<uint64_t, llvm::Value*> pointers_;
  std::vector<uint64_t> defined_;  // the keys of `pointers_`, oldest first
  std::vector<Scope> scopes_;
};

}  // namespace hone
