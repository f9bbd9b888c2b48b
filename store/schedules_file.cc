#include "store/schedules_file.h"

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/file.h"
#include "base/status_macros.h"
#include "compiler/backends.h"
#include "compiler/choice_source.h"
#include "store/mix_text.h"

namespace hone {
namespace {

constexpr char kHeading[] = "hone-schedules ";
// Version 2 adds the lines of mix_text.h, and is written only if there are any.
constexpr int kVersion = 2;

absl::Status At(const std::string& name, int line, const absl::Status& status) {
  return absl::InvalidArgumentError(absl::StrCat(name, ":", line, ": ", status.message()));
}

absl::Status CheckHeading(absl::string_view text) {
  int version = 0;
  if (!absl::ConsumePrefix(&text, kHeading) || !absl::SimpleAtoi(text, &version) || version < 1) {
    return absl::InvalidArgumentError(
        "not a schedules file\nwrite one with hone tune --save-schedules");
  }
  if (version <= kVersion) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("version ", version, " is from a newer Hone\nupgrade Hone"));
}

}  // namespace

std::string SchedulesText(const v1::TuneSummary& summary, const v1::Device& device) {
  const v1::DeviceClass& kind = device.device_class();
  std::string text = absl::StrCat(
      kHeading, summary.has_mix() ? 2 : 1, "\ncodegen ", device.codegen_version(), "\nclass ",
      kind.name(), "\ntarget ", kind.target(), "\nthreads ", kind.threads(), "\ncaches ",
      kind.l1_bytes(), " ", kind.l2_bytes(), " ", kind.l3_bytes(), "\n");
  if (summary.has_mix()) text += MixText(summary.mix());
  for (const v1::TuneSummary::Subgraph& subgraph : summary.subgraphs()) {
    absl::StrAppend(&text, "\n# ", subgraph.label(), "\n", subgraph.key(), " ",
                    SourceName(subgraph.choice().source()), " ", subgraph.choice().schedule(),
                    "\n");
  }
  return text;
}

absl::Status SchedulesFile::ReadLine(const std::string& text, int line) {
  const std::vector<std::string> words =
      absl::StrSplit(text, absl::ByAnyChar(" \t"), absl::SkipEmpty());
  HONE_ASSIGN_OR_RETURN(const bool is_of_mix, ReadMixLine(words, mix_));
  if (is_of_mix) return absl::OkStatus();
  const auto is = [&](const char* name, size_t values) {
    return words[0] == name && words.size() == 1 + values;
  };
  // Anything else reads as 0, which no device has.
  const auto number = [&](size_t word) {
    int64_t value = 0;
    return absl::SimpleAtoi(words[word], &value) ? value : 0;
  };
  v1::DeviceClass& kind = *device_.mutable_device_class();
  v1::Choice::Source source = v1::Choice::SOURCE_UNSPECIFIED;
  if (is("codegen", 1)) {
    device_.set_codegen_version(words[1]);
  } else if (is("class", 1)) {
    kind.set_name(words[1]);
  } else if (is("target", 1)) {
    kind.set_target(words[1]);
  } else if (is("threads", 1)) {
    kind.set_threads(static_cast<int>(std::clamp<int64_t>(number(1), 0, INT32_MAX)));
  } else if (is("caches", 3)) {
    kind.set_l1_bytes(number(1));
    kind.set_l2_bytes(number(2));
    kind.set_l3_bytes(number(3));
  } else if (words.size() > 2 && words[0].size() == SubgraphKey("").size() &&
             v1::Choice::Source_Parse("SOURCE_" + absl::AsciiStrToUpper(words[1]), &source) &&
             source != v1::Choice::SOURCE_UNSPECIFIED) {
    const auto [place, is_new] = entries_.try_emplace(words[0], Entry{.line = line});
    if (!is_new) {
      return absl::InvalidArgumentError(
          absl::StrCat("line ", place->second.line, " has a schedule for this subgraph already"));
    }
    place->second.choice.set_schedule(absl::StrJoin(words.begin() + 2, words.end(), " "));
    place->second.choice.set_source(source);
  } else {
    return absl::InvalidArgumentError(
        "expected a subgraph's key, then tuned, predicted or default, then a schedule");
  }
  return absl::OkStatus();
}

absl::StatusOr<SchedulesFile> SchedulesFile::Read(const std::filesystem::path& path) {
  HONE_ASSIGN_OR_RETURN(const Bytes bytes, ReadFile(path));
  SchedulesFile file;
  file.name_ = path.string();
  const absl::string_view contents =
      absl::StripPrefix({bytes.data(), bytes.size()}, "\xef\xbb\xbf");
  int line = 0;
  bool started = false;
  for (const absl::string_view raw : absl::StrSplit(contents, '\n')) {
    ++line;
    const absl::string_view text = absl::StripAsciiWhitespace(raw);
    if (text.empty() || text.front() == '#') continue;
    const absl::Status status =
        std::exchange(started, true) ? file.ReadLine(std::string(text), line) : CheckHeading(text);
    if (!status.ok()) return At(file.name_, line, status);
  }
  if (!started) return At(file.name_, 1, CheckHeading(""));
  absl::StatusOr<std::unique_ptr<Backend>> backend = BackendFor(file.device_.device_class());
  if (!backend.ok()) {
    return absl::InvalidArgumentError(absl::StrCat(file.name_, ": ", backend.status().message()));
  }
  file.backend_ = *std::move(backend);
  for (auto& [key, entry] : file.entries_) {
    const absl::StatusOr<std::string> schedule = file.backend_->Canonical(entry.choice.schedule());
    if (absl::IsUnimplemented(schedule.status())) continue;
    if (!schedule.ok()) return At(file.name_, entry.line, schedule.status());
    entry.choice.set_schedule(*schedule);
  }
  return file;
}

absl::StatusOr<v1::PrecisionMix> SchedulesFile::MixFor(const std::string& model_hash) const {
  if (!mix_.has_max_error() || mix_.model_hash() == model_hash) return mix_;
  return absl::InvalidArgumentError(
      name_ +
      ": its error was measured on another model file or other weights\n"
      "tune this model with --samples and --max-error");
}

absl::StatusOr<std::vector<v1::Choice>> SchedulesFile::ChoicesFor(const v1::Plan& plan) const {
  const bool is_current = device_.codegen_version() == backend_->codegen_version();
  std::vector<v1::Choice> choices;
  for (const v1::Plan::Task& task : plan.tasks()) {
    HONE_ASSIGN_OR_RETURN(const Subgraph subgraph, ParseSubgraph(task.subgraph()));
    const std::unique_ptr<Space> space = backend_->SpaceOf(subgraph);
    v1::Choice& choice = choices.emplace_back();
    if (const auto found = entries_.find(SubgraphKey(task.subgraph())); found != entries_.end()) {
      choice = found->second.choice;
      if (!is_current) choice.set_source(std::max(choice.source(), v1::Choice::SOURCE_PREDICTED));
      const absl::Status valid = space->FeaturesOf(choice.schedule()).status();
      if (valid.ok()) continue;
      // Another code generator may have allowed what this one does not.
      if (is_current && !absl::IsUnimplemented(valid)) return At(name_, found->second.line, valid);
    }
    choice.set_schedule(space->Seeds().front());
    choice.set_source(v1::Choice::SOURCE_DEFAULT);
  }
  return choices;
}

}  // namespace hone
