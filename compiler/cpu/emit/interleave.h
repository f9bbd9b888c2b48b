#pragma once

#include <vector>

namespace llvm {
class Instruction;
}

namespace hone {

using Strand = std::vector<llvm::Instruction*>;

// Reorders strands that end their block so that they take turns. A core looks only so far ahead:
// one long chain of dependent instructions after another would leave most of it idle. No strand may
// read memory that another writes.
void Interleave(const std::vector<Strand>& strands);

}  // namespace hone
