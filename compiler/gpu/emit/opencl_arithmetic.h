// Scalars and their operations as OpenCL C 1.2.
#pragma once

#include <span>
#include <string>

#include "compiler/ir/op.h"

namespace hone::gpu {

// Functions that the expressions below call.
extern const char kOpenClPrelude[];

// A bool is a uchar, and a half type is its 16 bits.
const char* OpenClType(DType type);
std::string OpenClConstant(Scalar value);
// As EvaluateOp defines it. The operands are variables, and the last of them is of type `from`.
std::string OpenClOperation(Op op, DType from, DType to, std::span<const std::string> operands);

}  // namespace hone::gpu
