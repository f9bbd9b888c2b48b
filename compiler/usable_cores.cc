#include "compiler/usable_cores.h"

#include <algorithm>

#include "base/cpus.h"
#include "runtime/cpu/machine.h"
#include "runtime/cpu/pool.h"

namespace hone {

int UsableCores() {
  const std::set<int> cores = CpuTopology().CoresOf(AllowedCpus());
  return std::min({static_cast<int>(cores.size()), hone_cpu_quota(""), int{kHoneMaxThreads}});
}

}  // namespace hone
