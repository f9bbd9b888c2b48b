#pragma once

namespace hone {

// The physical cores that this process may use, within its cgroup quota. At least 1.
int UsableCores();

}  // namespace hone
