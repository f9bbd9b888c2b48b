#include "compiler/cpu/targets.h"

#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "llvm/ADT/SmallVector.h"
#include "llvm/TargetParser/AArch64TargetParser.h"
#include "llvm/TargetParser/Host.h"
#include "llvm/TargetParser/X86TargetParser.h"
#include "runtime/cpu/machine.h"

namespace hone {
namespace {

#if defined(__x86_64__)
constexpr Architecture kHostArchitecture = Architecture::kX86;
#else
constexpr Architecture kHostArchitecture = Architecture::kAarch64;
#endif

// The extensions that help fp32 code. runtime/cpu/machine.c checks the CPU for each of them.
constexpr std::array kX86Extensions = {"sse3", "ssse3", "sse4.1", "sse4.2", "popcnt", "avx",
                                       "avx2", "fma",   "f16c",   "bmi",    "bmi2"};
// All or none: without the later three, masks and narrow vectors are second class.
constexpr std::array kAvx512Extensions = {"avx512f", "avx512dq", "avx512bw", "avx512vl"};

struct Microarchitecture {
  Architecture architecture;
  std::string_view cpu_prefix;  // of LLVM's names
  bool has_slow_subnormals;
  MachineCosts costs;
};

// The first match counts. Only Zen 3 has recorded timings, which the default costs fit.
constexpr Microarchitecture kMicroarchitectures[] = {
    {Architecture::kX86, "znver", false, {}},
    {Architecture::kX86, "", true, {}},
    {Architecture::kAarch64, "", false, {}},
};

// Changes no instruction set.
void TuneFor(const std::string& cpu, Target& target) {
  const Microarchitecture& core = *std::ranges::find_if(kMicroarchitectures, [&](const auto& row) {
    return row.architecture == target.architecture && cpu.starts_with(row.cpu_prefix);
  });
  target.llvm_cpu = cpu;
  target.has_slow_subnormals = core.has_slow_subnormals;
  target.costs = core.costs;
}

std::optional<Target> X86Target(const std::string& cpu) {
  if (llvm::X86::parseArchX86(cpu, /*Only64Bit=*/true) == llvm::X86::CK_None) return std::nullopt;
  llvm::SmallVector<llvm::StringRef> listed;
  llvm::X86::getFeaturesForCPU(cpu, listed);
  // The levels list AVX2, for one, and leave out the AVX that it implies.
  llvm::StringMap<bool> offered;
  for (const llvm::StringRef name : listed) {
    offered[name] = true;
    llvm::X86::updateImpliedFeatures(name, true, offered);
  }
  const auto has = [&](const char* name) { return offered.lookup(name); };

  std::vector<std::string> features = {"+sse2"};
  for (const char* name : kX86Extensions) {
    if (has(name)) features.push_back(absl::StrCat("+", name));
  }
  Target target{.name = cpu,
                .architecture = Architecture::kX86,
                .llvm_triple = "x86_64-unknown-linux-gnu",
                .llvm_cpu = cpu,
                .has_fma = has("fma"),
                .has_masked_memory = has("avx")};
  if (std::ranges::all_of(kAvx512Extensions, has)) {
    for (const char* name : kAvx512Extensions) features.push_back(absl::StrCat("+", name));
    features.emplace_back("+evex512");  // LLVM's switch for the full width, not a CPU flag
    target.vector_bytes = 64;
    target.vector_registers = 32;
    target.l2_bytes = 1 << 20;
    target.l3_bytes = 32 << 20;
  } else if (has("avx")) {
    target.vector_bytes = 32;
  } else {
    target.l2_bytes = 256 << 10;
    target.l3_bytes = 8 << 20;
  }
  target.llvm_features = absl::StrJoin(features, ",");
  return target;
}

std::optional<Target> ArmTarget(const std::string& name) {
  const bool generic = name == "aarch64";
  if (!generic && (name == "generic" || !llvm::AArch64::parseCpu(name))) return std::nullopt;
  return Target{.name = name,
                .architecture = Architecture::kAarch64,
                .llvm_triple = "aarch64-unknown-linux-gnu",
                .llvm_cpu = generic ? "generic" : name,
                .llvm_features = "+neon,+fp-armv8",
                .vector_bytes = 16,
                .vector_registers = 32,
                .has_fma = true,
                .l1_bytes = 64 << 10,
                .l2_bytes = 1 << 20,
                .l3_bytes = 32 << 20};
}

std::optional<Target> NamedTarget(const std::string& name) {
  std::optional<Target> target = X86Target(name);
  if (!target) target = ArmTarget(name);
  if (!target) return std::nullopt;
  TuneFor(target->llvm_cpu, *target);
  target->dots = DotInstructionsWith(target->llvm_features);
  return target;
}

// The cores of a hybrid x86 CPU share one model number. LLVM would name an Arm by its last core.
std::string LlvmNameOf(const CpuTopology& topology, int cpu) {
  if (kHostArchitecture == Architecture::kX86) return llvm::sys::getHostCPUName().str();
  return llvm::sys::detail::getHostCPUNameForARM(InfoOf(topology.ReadCpuInfo(), cpu)).str();
}

}  // namespace

Target HostTarget(const CpuTopology& topology, int cpu) {
  Target target;
  for (const char* level : {"aarch64", "x86-64", "x86-64-v2", "x86-64-v3", "x86-64-v4"}) {
    const std::optional<Target> named = NamedTarget(level);
    if (named && HostCanRun(*named)) target = *named;
  }
  // A hypervisor may hide extensions that the CPU's name implies, or give a new CPU an old name.
  const std::optional<Target> named = NamedTarget(LlvmNameOf(topology, cpu));
  if (named && named->architecture == kHostArchitecture) {
    TuneFor(named->llvm_cpu, target);
    if (HostCanRun(*named) && named->llvm_features.size() >= target.llvm_features.size()) {
      target = *named;
    }
  }
  const auto [l1, l2, l3] = topology.CacheBytesOf(cpu);
  if (l1 > 0) target.l1_bytes = l1;
  if (l2 > 0) target.l2_bytes = l2;
  if (l3 > 0) target.l3_bytes = l3;
  return target;
}

absl::StatusOr<Target> ResolveTarget(std::string_view name) {
  if (name == "host") {
    static const Target host = HostTarget(CpuTopology(), AllowedCpus().front());
    return host;
  }
  if (std::optional<Target> target = NamedTarget(std::string(name))) return *std::move(target);
  return absl::InvalidArgumentError(absl::StrCat("unknown target \"", std::string(name),
                                                 "\"\nuse host, x86-64-v2, x86-64-v3, x86-64-v4, "
                                                 "aarch64, or an LLVM CPU name such as znver4"));
}

bool HostCanRun(const Target& target) {
  return target.architecture == kHostArchitecture &&
         hone_missing_feature(target.llvm_features.c_str()) == nullptr;
}

}  // namespace hone
