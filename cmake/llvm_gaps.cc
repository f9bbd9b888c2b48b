// What Debian's archives of LLVM call, and either do not have or would take from a recent glibc.

#include <cstdint>
#include <cstdlib>
#include <random>

// It names temporary files. glibc has it from 2.36, and the wheel runs on 2.34.
extern "C" __attribute__((visibility("hidden"))) uint32_t LlvmRandom() __asm__("arc4random");
uint32_t LlvmRandom() { return std::random_device()(); }

// Only link-time optimisation asks for Polly, and Hone has none.
extern "C" void PollyPluginInfo() __asm__("_Z18getPollyPluginInfov");
void PollyPluginInfo() { std::abort(); }
