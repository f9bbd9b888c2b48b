#include "compiler/cpu/targets.h"

#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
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

// Each with what the other features must include for it to be of use.
constexpr std::pair<std::string_view, std::string_view> kDotExtensions[] = {
    {"avx512vnni", "+avx512f"}, {"avx512bf16", "+avx512f"}, {"avxvnni", "+avx2"},
    {"dotprod", "+neon"},       {"i8mm", "+neon"},          {"bf16", "+neon"}};

// Says whether the target has it now.
bool AddDotExtension(std::string_view name, Target& target) {
  const std::string feature = "+" + std::string(name);
  if (std::ranges::count(target.dot_features, feature) > 0) return true;
  const bool fits = std::ranges::any_of(kDotExtensions, [&](const auto& row) {
    return row.first == name && target.llvm_features.find(row.second) != std::string::npos;
  });
  // AVX-VNNI has no form for the full width of AVX-512.
  if (!fits || (name == "avxvnni" && target.vector_bytes == 64)) return false;
  target.dot_features.push_back(feature);
  return true;
}

std::string AllFeatures(const Target& target) {
  return absl::StrCat(target.llvm_features, ",", absl::StrJoin(target.dot_features, ","));
}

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
  for (const auto& [name, base] : kDotExtensions) {
    if (offered.lookup(name)) AddDotExtension(name, target);
  }
  return target;
}

std::optional<Target> ArmTarget(const std::string& name) {
  const bool generic = name == "aarch64";
  const std::optional<llvm::AArch64::CpuInfo> cpu = llvm::AArch64::parseCpu(name);
  if (!generic && (name == "generic" || !cpu)) return std::nullopt;
  Target target{.name = name,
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
  llvm::AArch64::ExtensionSet extensions;
  if (cpu) extensions.addCPUDefaults(*cpu);
  if (extensions.Enabled[llvm::AArch64::AEK_DOTPROD]) AddDotExtension("dotprod", target);
  if (extensions.Enabled[llvm::AArch64::AEK_I8MM]) AddDotExtension("i8mm", target);
  if (extensions.Enabled[llvm::AArch64::AEK_BF16]) AddDotExtension("bf16", target);
  return target;
}

// A CPU or a level, and then any extensions for dot instructions, each after a "+".
std::optional<Target> NamedTarget(const std::string& name) {
  const std::vector<std::string> parts = absl::StrSplit(name, '+');
  std::optional<Target> target = X86Target(parts[0]);
  if (!target) target = ArmTarget(parts[0]);
  if (!target) return std::nullopt;
  for (const std::string& extension : std::span(parts).subspan(1)) {
    if (!AddDotExtension(extension, *target)) return std::nullopt;
  }
  target->name = name;
  TuneFor(target->llvm_cpu, *target);
  target->dots = DotInstructionsWith(AllFeatures(*target));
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
  for (const auto& [name, base] : kDotExtensions) {
    Target extended = target;
    if (AddDotExtension(name, extended) && extended.dot_features != target.dot_features &&
        HostCanRun(extended)) {
      target = extended;
      target.name += target.dot_features.back();
    }
  }
  target.dots = DotInstructionsWith(AllFeatures(target));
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
  return absl::InvalidArgumentError(
      absl::StrCat("unknown target \"", std::string(name),
                   "\"\nuse host, x86-64-v2, x86-64-v3, x86-64-v4, "
                   "aarch64, or an LLVM CPU name such as znver4\n"
                   "to add dot instructions, append +avxvnni, +avx512vnni, +avx512bf16, +dotprod, "
                   "+i8mm or +bf16"));
}

bool HostCanRun(const Target& target) {
  return target.architecture == kHostArchitecture &&
         hone_missing_feature(AllFeatures(target).c_str()) == nullptr;
}

}  // namespace hone
