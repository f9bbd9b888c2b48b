#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "llvm/IR/IRBuilder.h"

namespace hone {

// A loop, for code that should be small. The body gets the step and some values, and gives their
// next ones. Returns the last.
using LoopBody =
    std::function<std::vector<llvm::Value*>(llvm::Value*, std::span<llvm::Value* const>)>;
std::vector<llvm::Value*> Repeat(llvm::IRBuilder<>& builder, uint64_t count,
                                 std::vector<llvm::Value*> values, const LoopBody& body);

// Calls the function with this float64 name, or its float32 form, for each lane.
llvm::Value* CallLibm(llvm::IRBuilder<>& builder, std::string name,
                      std::span<llvm::Value* const> operands);

// `quick` in the lanes where `is_rare` is false, and elsewhere what `slow` emits. That code runs
// only if a lane needs it, so the builder ends in another block.
llvm::Value* UnlessRare(llvm::IRBuilder<>& builder, llvm::Value* quick, llvm::Value* is_rare,
                        const std::function<llvm::Value*()>& slow);

}  // namespace hone
