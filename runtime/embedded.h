#pragma once

#include <string_view>

namespace hone {

// A file that the build made for libraries: "hone_model.h", "device_math.bc", or for ARCH "x86_64"
// or "aarch64", "ARCH/cpu.o", "ARCH/gpu.o" and the link-time stand-ins "ARCH/libc.so.6",
// "ARCH/libm.so.6", "ARCH/libdl.so.2" and "ARCH/libpthread.so.0". Empty for any other name.
std::string_view EmbeddedRuntimeFile(std::string_view name);

}  // namespace hone
