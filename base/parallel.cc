#include "base/parallel.h"

#include <algorithm>
#include <atomic>
#include <thread>
#include <vector>

#include "base/status_macros.h"

namespace hone {

absl::Status ParallelFor(int64_t count, int threads,
                         const std::function<absl::Status(int64_t)>& body) {
  std::vector<absl::Status> results(count);
  std::atomic<int64_t> next = 0;
  const auto work = [&] {
    for (int64_t index = next++; index < count; index = next++) {
      results[index] = body(index);
      if (!results[index].ok()) next = count;
    }
  };
  {
    std::vector<std::jthread> helpers;
    for (int i = 1; i < std::min<int64_t>(threads, count); ++i) helpers.emplace_back(work);
    work();
  }
  for (const absl::Status& result : results) HONE_RETURN_IF_ERROR(result);
  return absl::OkStatus();
}

}  // namespace hone
