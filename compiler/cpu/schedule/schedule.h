#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/rewrite/algorithms.h"

namespace hone {

enum class Placement : uint8_t {
  kWhole,   // computed completely, as a parallel step of its own
  kTile,    // computed in per-thread scratch, for each cache tile of the stage that it feeds
  kInline,  // substituted into its readers
};

// Where the operand that varies along the vector axis is copied into panels. The cost model's
// features hold these numbers.
enum class Packing : uint8_t {
  kWhole,  // all at once; for a constant, at compile time
  kTile,   // for each cache tile
  kNone,   // it is read in place
};

// How one stage is computed. Axes are numbered as in its expressions: the inner ones come last.
struct StageSchedule {
  Placement placement = Placement::kWhole;
  // An output axis, the last inner axis, or -1 for scalar code.
  int vector_axis = -1;
  // By output axis: the register tile, in vectors on the vector axis and elements on the others.
  std::vector<int64_t> registers;
  // By output axis, for kWhole: register tiles in a cache tile, which is one work item.
  // 0 takes the whole axis.
  std::vector<int64_t> tile;
  // Whether the vector axis is the outermost loop, not the innermost: among the register tiles of
  // a cache tile, and among the cache tiles.
  bool vector_outer = false;
  bool tiles_vector_outer = false;
  // Points of the inner axes in one pass of the innermost loop.
  int64_t unroll = 1;
  // Length of the blocks that the first inner axis is cut into; 0 for one block.
  int64_t reduction_block = 0;
  Packing packing = Packing::kNone;
  // Whether to fetch the next panel of weights while this one is in use, or a cache's later keys.
  bool prefetch = false;
  // The name of a wide dot instruction, from their table. Empty to take one term at a time.
  std::string_view dot;

  friend bool operator==(const StageSchedule&, const StageSchedule&) = default;
};

struct Schedule {
  Algorithm algorithm = Algorithm::kDirect;
  std::vector<StageSchedule> stages;  // of the subgraph as the algorithm rewrites it

  friend bool operator==(const Schedule&, const Schedule&) = default;
};

// The one-line form, in which schedules are stored, sent and shown.
std::string ToText(const Schedule& schedule);
// Checks the syntax only; ScheduleSpace::Validate checks the fit to a subgraph. Unimplemented for
// a schedule with `pairs=`, which stored files may hold.
absl::StatusOr<Schedule> ParseSchedule(std::string_view text);

}  // namespace hone
