#include "compiler/cpu/emit/interleave.h"

#include <algorithm>
#include <unordered_set>

#include "llvm/IR/BasicBlock.h"
#include "llvm/IR/Instruction.h"

namespace hone {
namespace {

// A value that strands share belongs to the first of them, and may be needed ahead of its turn.
void MoveToEnd(llvm::Instruction* instruction, std::unordered_set<const llvm::Value*>& waiting) {
  if (waiting.erase(instruction) == 0) return;
  for (llvm::Value* operand : instruction->operand_values()) {
    if (waiting.contains(operand)) MoveToEnd(llvm::cast<llvm::Instruction>(operand), waiting);
  }
  llvm::BasicBlock& block = *instruction->getParent();
  instruction->moveBefore(block, block.end());
}

}  // namespace

void Interleave(const std::vector<Strand>& strands) {
  std::unordered_set<const llvm::Value*> waiting;
  size_t longest = 0;
  for (const Strand& strand : strands) {
    waiting.insert(strand.begin(), strand.end());
    longest = std::max(longest, strand.size());
  }
  // Lined up at their ends, since the first also computes what they share.
  for (size_t left = longest; left > 0; --left) {
    for (const Strand& strand : strands) {
      if (left <= strand.size()) MoveToEnd(strand[strand.size() - left], waiting);
    }
  }
}

}  // namespace hone
