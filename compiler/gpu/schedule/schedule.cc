#include "compiler/gpu/schedule/schedule.h"

#include <algorithm>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace hone::gpu {
namespace {

struct Grammar {
  std::string word;
  std::vector<Knob> knobs;
};

// By Kind.
const std::vector<Grammar>& Grammars() {
  using S = StageSchedule;
  static const auto* const grammars = [] {
    const Knob block{"block", &S::block, {32, 64, 128, 256}};
    const Knob team{"team", &S::team, {1, 2, 4, 8, 16, 32, 64, 128, 256}};
    const Knob rows{"rows", &S::rows, {16, 32, 64, 128}};
    const Knob columns{"columns", &S::columns, {16, 32, 64, 128}};
    const Knob part_rows{"part-rows", &S::part_rows, {1, 2, 4, 8}};
    const Knob part_columns{"part-columns", &S::part_columns, {1, 2, 4, 8}};
    const Knob stages{"stages", &S::stages, {1, 2, 3, 4}};
    const Knob split{"split", &S::split, {1, 2, 4, 8, 16}};
    return new std::vector<Grammar>{
        {"inline"},
        {"fused"},
        {"threads", {block, {"vector", &S::vector, {1, 2, 4}}}},
        {"rows",
         {block, team, {"across", &S::across, {0, 1}}, {"split", &S::split, {1, 4, 16, 64, 256}}}},
        {"product",
         {rows,
          columns,
          {"depth", &S::depth, {8, 16, 32}},
          part_rows,
          part_columns,
          stages,
          split}},
        {"mma",
         {rows,
          columns,
          {"depth", &S::depth, {16, 32, 64}},
          {"part-rows", &S::part_rows, {16, 32, 64}},
          {"part-columns", &S::part_columns, {16, 32, 64}},
          stages,
          split}},
        {"attention", {{"rows", &S::rows, {8, 16, 32, 64}}, columns, part_rows, part_columns}},
        {"serial", {block, team}}};
  }();
  return *grammars;
}

absl::Status Unexpected(const std::string& word) {
  return absl::InvalidArgumentError(
      absl::StrCat("a schedule for a GPU cannot have \"", absl::CHexEscape(word), "\" there"));
}

}  // namespace

std::span<const Knob> KnobsOf(Kind kind) { return Grammars()[static_cast<int>(kind)].knobs; }

std::string ToText(const Schedule& schedule) {
  std::string text;
  for (const StageSchedule& stage : schedule) {
    absl::StrAppend(&text, text.empty() ? "" : " | ",
                    Grammars()[static_cast<int>(stage.kind)].word);
    for (const Knob& knob : KnobsOf(stage.kind)) {
      if (stage.*knob.field == StageSchedule().*knob.field) continue;
      absl::StrAppend(&text, " ", std::string(knob.word), "=", stage.*knob.field);
    }
  }
  return text;
}

absl::StatusOr<Schedule> ParseSchedule(std::string_view text) {
  Schedule schedule;
  for (const absl::string_view part : absl::StrSplit(std::string(text), '|')) {
    const std::vector<std::string> words = absl::StrSplit(part, ' ', absl::SkipEmpty());
    const std::string first = words.empty() ? "|" : words[0];
    const auto grammar = std::ranges::find(Grammars(), first, &Grammar::word);
    if (grammar == Grammars().end()) return Unexpected(first);
    StageSchedule& stage = schedule.emplace_back();
    stage.kind = static_cast<Kind>(grammar - Grammars().begin());
    for (const std::string& word : std::span(words).subspan(1)) {
      const std::pair<std::string, std::string> sides =
          absl::StrSplit(word, absl::MaxSplits('=', 1));
      const auto knob = std::ranges::find(grammar->knobs, sides.first, &Knob::word);
      if (knob == grammar->knobs.end() || !absl::SimpleAtoi(sides.second, &(stage.*knob->field))) {
        return Unexpected(word);
      }
    }
    for (const Knob& knob : grammar->knobs) {
      if (std::ranges::count(knob.values, stage.*knob.field) > 0) continue;
      return Unexpected(absl::StrCat(std::string(knob.word), "=", stage.*knob.field));
    }
  }
  return schedule;
}

}  // namespace hone::gpu
