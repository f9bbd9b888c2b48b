#include "compiler/cpu/schedule/schedule.h"

#include <algorithm>
#include <span>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "compiler/cpu/dot_instructions.h"

namespace hone {
namespace {

constexpr absl::string_view kAlgorithms[] = {"direct",   "im2col",    "winograd2", "winograd4",
                                             "strassen", "streaming", "split"};
constexpr absl::string_view kPlacements[] = {"whole", "tile", "inline"};
constexpr absl::string_view kPackings[] = {"whole", "tile", "inline"};

template <typename Enum>
bool ParseName(absl::string_view word, std::span<const absl::string_view> names, Enum& value) {
  const auto found = std::find(names.begin(), names.end(), word);
  value = static_cast<Enum>(found - names.begin());
  return found != names.end();
}

bool ParseList(absl::string_view text, std::vector<int64_t>& list) {
  list.clear();
  for (const absl::string_view number : absl::StrSplit(text, 'x')) {
    if (!absl::SimpleAtoi(number, &list.emplace_back())) return false;
  }
  return true;
}

bool ParseChoice(absl::string_view word, StageSchedule& stage) {
  const std::pair<absl::string_view, absl::string_view> parts =
      absl::StrSplit(word, absl::MaxSplits('=', 1));
  const auto& [name, value] = parts;
  if (name == "vector") return absl::SimpleAtoi(value, &stage.vector_axis);
  if (name == "registers") return ParseList(value, stage.registers);
  if (name == "tile") return ParseList(value, stage.tile);
  if (name == "unroll") return absl::SimpleAtoi(value, &stage.unroll);
  if (name == "block") return absl::SimpleAtoi(value, &stage.reduction_block);
  if (name == "pack") return ParseName(value, kPackings, stage.packing);
  if (name == "dot") {
    stage.dot = WideDotNamed({value.data(), value.size()}).value_or("");
    return !stage.dot.empty();
  }
  bool* flag = nullptr;
  if (word == "outer") flag = &stage.vector_outer;
  if (word == "tiles-outer") flag = &stage.tiles_vector_outer;
  if (word == "prefetch") flag = &stage.prefetch;
  if (flag != nullptr) *flag = true;
  return flag != nullptr;
}

}  // namespace

std::string ToText(const Schedule& schedule) {
  std::string text(kAlgorithms[static_cast<int>(schedule.algorithm)]);
  for (const StageSchedule& stage : schedule.stages) {
    absl::StrAppend(&text, " | ", kPlacements[static_cast<int>(stage.placement)]);
    if (stage.vector_axis != -1) absl::StrAppend(&text, " vector=", stage.vector_axis);
    if (!stage.registers.empty()) {
      absl::StrAppend(&text, " registers=", absl::StrJoin(stage.registers, "x"));
    }
    if (!stage.tile.empty()) absl::StrAppend(&text, " tile=", absl::StrJoin(stage.tile, "x"));
    if (stage.vector_outer) text += " outer";
    if (stage.tiles_vector_outer) text += " tiles-outer";
    if (stage.unroll != 1) absl::StrAppend(&text, " unroll=", stage.unroll);
    if (stage.reduction_block != 0) absl::StrAppend(&text, " block=", stage.reduction_block);
    if (stage.packing != Packing::kNone) {
      absl::StrAppend(&text, " pack=", kPackings[static_cast<int>(stage.packing)]);
    }
    if (stage.prefetch) text += " prefetch";
    if (!stage.dot.empty()) text.append(" dot=").append(stage.dot);
  }
  return text;
}

absl::StatusOr<Schedule> ParseSchedule(std::string_view text) {
  Schedule schedule;
  bool at_start = true;
  bool at_stage = false;
  for (const absl::string_view word :
       absl::StrSplit(absl::string_view(text.data(), text.size()), ' ', absl::SkipEmpty())) {
    bool known = true;
    if (std::exchange(at_start, false)) {
      known = ParseName(word, kAlgorithms, schedule.algorithm);
    } else if (std::exchange(at_stage, false)) {
      known = ParseName(word, kPlacements, schedule.stages.emplace_back().placement);
    } else if (word == "|") {
      at_stage = true;
    } else if (absl::StartsWith(word, "pairs=")) {
      return absl::UnimplementedError("a schedule with pairs= cannot be compiled");
    } else {
      known = !schedule.stages.empty() && ParseChoice(word, schedule.stages.back());
    }
    if (!known) {
      return absl::InvalidArgumentError(absl::StrCat("unexpected \"", word, "\" in a schedule"));
    }
  }
  if (at_stage || schedule.stages.empty()) {
    return absl::InvalidArgumentError("a schedule lacks a stage");
  }
  return schedule;
}

}  // namespace hone
