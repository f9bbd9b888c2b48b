#pragma once

#include "compiler/backend.h"
#include "compiler/gpu/target.h"

namespace hone::gpu {

std::string CodegenVersion(Api api);
std::unique_ptr<Backend> MakeBackend(const Target& target);

}  // namespace hone::gpu
