#include "store/tuning_log.h"

#include <google/protobuf/util/json_util.h>

#include <map>
#include <unordered_map>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/status_macros.h"
#include "compiler/backends.h"
#include "store/cache_schema.h"

namespace hone {
namespace {

constexpr size_t kLongestLine = 16 << 20;
constexpr size_t kLongestField = 64 << 10;  // but for the subgraph
constexpr int64_t kBytesOfOverhead = 256;   // for each thing that an import keeps

struct ImportedSearch {
  SearchKey key;
  std::vector<v1::Trial> trials;
  std::string chosen;
  bool ended = false;
};

// Validates records, and keeps them by search.
class Staging {
 public:
  absl::Status Add(const v1::TrialRecord& record) {
    if (record.version() != kTuningLogVersion) {
      return absl::InvalidArgumentError(
          record.version() > kTuningLogVersion
              ? absl::StrCat("version ", record.version(), " is from a newer Hone; upgrade Hone")
              : "the record has no version");
    }
    HONE_RETURN_IF_ERROR(Select(record));
    v1::Trial trial = record.trial();
    if (!IsWellFormed(trial)) {
      return absl::InvalidArgumentError(
          "a trial needs an outcome, and a positive time exactly if that is OUTCOME_OK");
    }
    if (trial.ByteSizeLong() > kLongestField)
      return absl::InvalidArgumentError("the trial is too long");
    const absl::StatusOr<std::string> schedule = backend_->Canonical(trial.schedule());
    if (!absl::IsUnimplemented(schedule.status())) {
      HONE_RETURN_IF_ERROR(schedule.status());
      trial.set_schedule(*schedule);
      // Those of other versions only ever reach the compiler adapted, and checked then.
      if (space_ && IsOk(trial)) HONE_RETURN_IF_ERROR(space_->FeaturesOf(*schedule).status());
    }
    if (record.chosen() && IsOk(trial)) current_->chosen = trial.schedule();
    current_->ended |= record.search_ended();
    bytes_ += kBytesOfOverhead + static_cast<int64_t>(trial.ByteSizeLong());
    current_->trials.push_back(std::move(trial));
    return absl::OkStatus();
  }

  int64_t bytes() const { return bytes_; }
  const std::map<std::string, ImportedSearch>& searches() const { return searches_; }

 private:
  // Records of one search usually come together, so the last one's space is kept.
  absl::Status Select(const v1::TrialRecord& record) {
    if (current_ != nullptr && current_->key.subgraph == record.subgraph() &&
        current_->key.codegen_version == record.codegen_version() &&
        current_->key.device_class.SerializeAsString() ==
            record.device_class().SerializeAsString()) {
      return absl::OkStatus();
    }
    if (record.codegen_version().empty() || record.codegen_version().size() > 64 ||
        record.device_class().ByteSizeLong() > kLongestField) {
      return absl::InvalidArgumentError("the record needs a codegen_version and a device_class");
    }
    HONE_ASSIGN_OR_RETURN(backend_, BackendFor(record.device_class()));
    HONE_ASSIGN_OR_RETURN(const Subgraph subgraph, ParseSubgraph(record.subgraph()));
    v1::Device device;
    *device.mutable_device_class() = record.device_class();
    device.set_codegen_version(record.codegen_version());
    const SearchKey key = SearchKey::For(subgraph, device);
    const auto [place, is_new] = searches_.try_emplace(
        absl::StrCat(key.subgraph_key, key.device_class.name(), "/", key.codegen_version),
        ImportedSearch{key});
    if (is_new) bytes_ += kBytesOfOverhead + static_cast<int64_t>(record.ByteSizeLong());
    current_ = &place->second;
    space_ =
        key.codegen_version == backend_->codegen_version() ? backend_->SpaceOf(subgraph) : nullptr;
    return absl::OkStatus();
  }

  std::map<std::string, ImportedSearch> searches_;
  ImportedSearch* current_ = nullptr;
  std::unique_ptr<Backend> backend_;
  std::unique_ptr<Space> space_;
  int64_t bytes_ = 0;
};

using TrialsBySchedule = std::unordered_map<std::string_view, const v1::Trial*>;

// What to multiply the log's times by, so that a schedule which both sides know agrees.
double ScaleBetween(const std::vector<v1::Trial>& imported, const TrialsBySchedule& known) {
  for (const v1::Trial& trial : imported) {
    const auto same = known.find(trial.schedule());
    if (same == known.end() || !IsOk(trial) || !IsOk(*same->second)) continue;
    return same->second->seconds() / trial.seconds();
  }
  return 1;
}

absl::Status Merge(Cache& cache, const ImportedSearch& search, ImportCounts& counts) {
  HONE_ASSIGN_OR_RETURN(const SearchState before, cache.Load(search.key));
  TrialsBySchedule known;
  for (const v1::Trial& trial : before.trials) known.emplace(trial.schedule(), &trial);
  const auto is_known = [&](const v1::Trial& trial) { return known.contains(trial.schedule()); };
  if (std::ranges::all_of(search.trials, is_known) && (before.ended || !search.ended)) {
    counts.known += std::ssize(search.trials);
    return absl::OkStatus();
  }
  HONE_ASSIGN_OR_RETURN(const int64_t id, cache.EnsureSearch(search.key));
  const double scale = ScaleBetween(search.trials, known);
  const v1::Trial* best = before.Fastest();
  bool overtaken = best == nullptr;
  for (v1::Trial trial : search.trials) {
    trial.set_seconds(trial.seconds() * scale);
    HONE_ASSIGN_OR_RETURN(const bool added, cache.AddTrial(id, trial));
    ++(added ? counts.added : counts.known);
    overtaken = overtaken || (added && IsOk(trial) && trial.seconds() < best->seconds());
  }
  return cache.database().Execute(
      "UPDATE searches SET chosen = ?, ended = ? WHERE id = ?",
      {overtaken ? search.chosen : before.chosen, int64_t{before.ended || search.ended}, id});
}

}  // namespace

absl::Status ExportTrials(Cache& cache, bool best_only, const RecordSink& sink) {
  for (int64_t id = 0;;) {
    std::optional<v1::TrialRecord> record;
    std::string chosen;
    std::string best;
    HONE_RETURN_IF_ERROR(cache.database().Query(
        absl::StrCat("SELECT searches.id, text, description, codegen_version, ended, chosen, "
                     "(SELECT schedule FROM trials WHERE id = ",
                     kBestTrialSql, ")", kSearchesJoinedSql,
                     "WHERE searches.id > ? ORDER BY searches.id LIMIT 1"),
        {id}, [&](const SqlRow& row) {
          id = row.Integer(0);
          record.emplace().set_version(kTuningLogVersion);
          record->set_subgraph(row.Text(1));
          record->mutable_device_class()->ParseFromString(row.Text(2));
          record->set_codegen_version(row.Text(3));
          record->set_search_ended(row.Integer(4) != 0);
          chosen = row.Text(5);
          best = row.Text(6);
        }));
    if (!record) return absl::OkStatus();
    HONE_ASSIGN_OR_RETURN(const std::vector<v1::Trial> trials, cache.TrialsOf(id));
    for (const v1::Trial& trial : trials) {
      if (best_only && trial.schedule() != best) continue;
      *record->mutable_trial() = trial;
      record->set_chosen(trial.schedule() == chosen);
      HONE_RETURN_IF_ERROR(sink(*record));
    }
  }
}

absl::StatusOr<ImportCounts> ImportTrials(Cache& cache, const RecordSource& source,
                                          const std::function<std::string()>& position,
                                          int64_t max_bytes) {
  Staging staging;
  for (int64_t number = 1;; ++number) {
    HONE_ASSIGN_OR_RETURN(const std::optional<v1::TrialRecord> record, source());
    if (!record) break;
    if (const absl::Status status = staging.Add(*record); !status.ok()) {
      return absl::InvalidArgumentError(
          absl::StrCat(position ? position() : absl::StrCat("record ", number), ": ",
                       status.message(), "\nnothing was imported"));
    }
    if (staging.bytes() > max_bytes) {
      return absl::ResourceExhaustedError(
          absl::StrCat("the log needs more than ", max_bytes,
                       " bytes of memory\nimport it in parts, or export only the best trials"));
    }
  }
  ImportCounts counts;
  HONE_RETURN_IF_ERROR(cache.database().Transaction([&]() -> absl::Status {
    for (const auto& [name, search] : staging.searches()) {
      HONE_RETURN_IF_ERROR(Merge(cache, search, counts));
    }
    return absl::OkStatus();
  }));
  return counts;
}

std::string ToLogLine(const v1::TrialRecord& record) {
  google::protobuf::util::JsonPrintOptions options;
  options.preserve_proto_field_names = true;
  std::string line;
  HONE_CHECK(google::protobuf::util::MessageToJsonString(record, &line, options).ok());
  return line + "\n";
}

absl::StatusOr<std::optional<v1::TrialRecord>> LogReader::Next() {
  const auto bad = [&](const std::string& cause) {
    return absl::InvalidArgumentError(Position() + ": " + cause + "\nnothing was imported");
  };
  buffer_.resize(kLongestLine);
  while (stream_.peek() != std::istream::traits_type::eof()) {
    ++line_;
    if (!stream_.getline(buffer_.data(), kLongestLine)) return bad("the line is too long");
    absl::string_view text(buffer_.data(), stream_.gcount() - (stream_.eof() ? 0 : 1));
    // Logs may have been joined, so a mark can start any line.
    text = absl::StripAsciiWhitespace(absl::StripPrefix(text, "\xef\xbb\xbf"));
    if (text.empty()) continue;
    google::protobuf::util::JsonParseOptions options;
    options.ignore_unknown_fields = true;
    v1::TrialRecord record;
    const auto status =
        google::protobuf::util::JsonStringToMessage(std::string(text), &record, options);
    if (status.ok()) return record;
    const std::string cause = status.message().ToString();
    return bad("not a trial in JSON: " + cause.substr(0, std::min<size_t>(cause.find('\n'), 200)));
  }
  if (stream_.bad()) return absl::InternalError(name_ + ": cannot read the file");
  return std::nullopt;
}

std::string LogReader::Position() const { return absl::StrCat(name_, ":", line_); }

}  // namespace hone
