#include "worker/cpu/host.h"

#include <algorithm>
#include <sstream>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "compiler/cpu/emit/compile_kernel.h"
#include "compiler/cpu/targets.h"
#include "worker/class_name.h"

namespace hone {
namespace {

std::string ModelName(const std::string& info) {
  std::istringstream facts(info);
  std::string arm_name = "Arm";
  for (std::string line; std::getline(facts, line);) {
    const std::string value(absl::StripAsciiWhitespace(line.substr(line.find(':') + 1)));
    if (line.starts_with("model name")) return value;
    if (line.starts_with("CPU implementer") || line.starts_with("CPU part")) {
      absl::StrAppend(&arm_name, " ", value);
    }
  }
  return arm_name;
}

}  // namespace

std::string CpuName(const CpuTopology& topology, const std::vector<int>& cpus) {
  const std::map<int, std::string> info = topology.ReadCpuInfo();
  const auto kind_of = [&](int cpu) {
    const auto [l1, l2, l3] = topology.CacheBytesOf(cpu);
    return absl::StrCat(ModelName(InfoOf(info, cpu)), " (", l1 >> 10, "K, ", l2 >> 10, "K, ",
                        l3 >> 10, "K)");
  };
  std::map<std::string, std::vector<int>> kinds;
  for (const int cpu : cpus) kinds[kind_of(cpu)].push_back(cpu);
  if (kinds.size() > 1) {
    return absl::StrJoin(kinds, " + ", [&](std::string* text, const auto& kind) {
      absl::StrAppend(text, kind.first, " x", topology.CoresOf(kind.second).size());
    });
  }
  const std::string& kind = kinds.begin()->first;
  const bool is_hybrid = std::ranges::any_of(info, [&](const auto& other) {
    return !std::ranges::binary_search(cpus, other.first) && kind_of(other.first) != kind;
  });
  return is_hybrid ? kind : ModelName(InfoOf(info, cpus.front()));
}

v1::Device DescribeDevice(const Target& target, int threads) {
  v1::Device device;
  device.set_codegen_version(CodegenVersion());
  v1::DeviceClass& kind = *device.mutable_device_class();
  if (HostCanRun(target)) kind.set_cpu(CpuName(CpuTopology(), AllowedCpus()));
  kind.set_target(target.name);
  kind.set_l1_bytes(target.l1_bytes);
  kind.set_l2_bytes(target.l2_bytes);
  kind.set_l3_bytes(target.l3_bytes);
  kind.set_threads(threads);
  const std::string rest = absl::StrCat(kind.cpu(), "|", target.llvm_features, "|", target.l1_bytes,
                                        "|", target.l2_bytes, "|", target.l3_bytes);
  kind.set_name(ClassName(kind, rest, absl::StrCat("_", threads, "t")));
  return device;
}

}  // namespace hone
