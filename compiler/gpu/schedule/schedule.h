#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace hone::gpu {

// How a stage is computed. From kThreads on, it has a launch of its own.
enum class Kind : uint8_t {
  kInline,     // in its readers' expressions
  kFused,      // in registers, by the next launch
  kThreads,    // each thread has a few neighbouring elements
  kRows,       // a team of threads shares each reduction
  kProduct,    // by tiles in shared memory, and multiply-adds
  kMma,        // the same on tensor cores
  kAttention,  // two products around a streaming softmax
  kSerial,     // a scan, a sort or a scatter
};

struct StageSchedule {
  Kind kind = Kind::kInline;
  int block = 1;   // threads
  int vector = 1;  // elements of a thread
  int team = 1;    // threads of a row
  int across = 0;  // whether neighbouring threads have neighbouring rows, and not the same one
  // A block's tile. In attention, the rows are queries and the columns keys.
  int rows = 1;
  int columns = 1;
  int depth = 1;
  // The part of it that one thread sums, or with kMma one warp.
  int part_rows = 1;
  int part_columns = 1;
  int stages = 1;  // tiles that are in shared memory or on their way
  int split = 1;   // blocks that share a reduction; a second launch adds their results in order

  bool is_launch() const { return kind >= Kind::kThreads; }
  friend bool operator==(const StageSchedule&, const StageSchedule&) = default;
};

using Schedule = std::vector<StageSchedule>;  // in the order of the subgraph's stages

struct Knob {
  std::string_view word;
  int StageSchedule::* field;
  std::vector<int> values;
};

std::span<const Knob> KnobsOf(Kind kind);

std::string ToText(const Schedule& schedule);
absl::StatusOr<Schedule> ParseSchedule(std::string_view text);

}  // namespace hone::gpu
