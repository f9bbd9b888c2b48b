#include "store/cache.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <random>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "base/status_macros.h"
#include "store/cache_schema.h"

namespace hone {
namespace {

constexpr int64_t kMostRelatives = 1000;  // that are weighed for a warm start, the newest first
constexpr int64_t kMostDerived = 2000;

constexpr char kTrialColumns[] = "schedule, outcome, seconds, message, noisy";

// The row starts with those columns.
v1::Trial TrialIn(const SqlRow& row) {
  v1::Trial trial;
  trial.set_schedule(row.Text(0));
  trial.set_outcome(static_cast<v1::Trial::Outcome>(row.Integer(1)));
  trial.set_seconds(row.Real(2));
  trial.set_message(row.Text(3));
  trial.set_noisy(row.Integer(4) != 0);
  return trial;
}

std::vector<double> LogExtents(const std::string& extents) {
  std::vector<double> logs;
  for (const absl::string_view word : absl::StrSplit(extents, ' ', absl::SkipEmpty())) {
    double extent = 1;
    logs.push_back(absl::SimpleAtod(word, &extent) ? std::log2(extent + 1) : 0);
  }
  return logs;
}

// In doublings of one extent.
double Distance(const std::vector<double>& a, const std::vector<double>& b) {
  double distance = 0;
  for (size_t i = 0; i < std::min(a.size(), b.size()); ++i) distance += std::abs(a[i] - b[i]);
  return distance;
}

double Distance(const v1::DeviceClass& a, const v1::DeviceClass& b) {
  return (a.name() == b.name() ? 0 : 0.5) + (a.target() == b.target() ? 0 : 1) +
         0.5 * std::abs(std::log2((a.threads() + 1.0) / (b.threads() + 1.0)));
}

v1::DeviceClass ParseClass(const std::string& bytes) {
  v1::DeviceClass device_class;
  if (!device_class.ParseFromString(bytes)) device_class.Clear();
  return device_class;
}

}  // namespace

bool IsWellFormed(const v1::Trial& trial) {
  if (IsOk(trial)) return trial.seconds() >= 1e-12 && trial.seconds() <= 1e6;
  return v1::Trial::Outcome_IsValid(trial.outcome()) &&
         trial.outcome() != v1::Trial::OUTCOME_UNSPECIFIED && trial.seconds() == 0;
}

bool Answers(const v1::BatchResult& result, const v1::BatchRequest& request) {
  const auto is_trial_of = [](const v1::Trial& trial, const std::string& schedule) {
    return trial.schedule() == schedule && IsWellFormed(trial);
  };
  if (!is_trial_of(result.baseline(), request.baseline())) return false;
  if (!IsOk(result.baseline())) return result.trials().empty();
  return std::ranges::equal(result.trials(), request.candidates(), is_trial_of);
}

SearchKey SearchKey::For(const Subgraph& subgraph, const v1::Device& device) {
  SearchKey key{.subgraph = ToText(subgraph),
                .device_class = device.device_class(),
                .codegen_version = device.codegen_version()};
  key.subgraph_key = SubgraphKey(key.subgraph);
  for (const Tensor& stage : subgraph.tensors) {
    if (!stage.is_stage()) continue;
    absl::StrAppend(&key.family, static_cast<int>(stage.kind), stage.is_contraction() ? "c" : ":",
                    stage.rank(), ",", stage.inner_shape.size(), " ");
    for (const Index& extent : stage.IterationShape()) {
      absl::StrAppend(&key.extents, extent.BindSizes(subgraph.Point()).value(), " ");
    }
  }
  return key;
}

const v1::Trial* SearchState::Fastest() const {
  const v1::Trial* best = nullptr;
  for (const v1::Trial& trial : trials) {
    if (IsOk(trial) && (best == nullptr || trial.seconds() < best->seconds())) best = &trial;
  }
  return best;
}

std::vector<const v1::Trial*> SearchState::FastestFirst() const {
  std::vector<const v1::Trial*> ranking;
  for (const v1::Trial& trial : trials) {
    if (IsOk(trial)) ranking.push_back(&trial);
  }
  std::ranges::sort(ranking, {}, [](auto* trial) { return std::pair(trial->seconds(), trial); });
  return ranking;
}

const v1::Trial* SearchState::Find(const std::string& schedule) const {
  const auto found = std::ranges::find(trials, schedule, &v1::Trial::schedule);
  return found == trials.end() ? nullptr : &*found;
}

const v1::Trial* SearchState::FindTimed(const std::string& schedule) const {
  const v1::Trial* trial = Find(schedule);
  return trial != nullptr && IsOk(*trial) ? trial : nullptr;
}

absl::StatusOr<Cache> Cache::Open(const std::filesystem::path& path) {
  const auto attempt = [&]() -> absl::StatusOr<Cache> {
    HONE_ASSIGN_OR_RETURN(std::unique_ptr<Database> database, Database::Open(path));
    HONE_RETURN_IF_ERROR(PrepareCache(*database, CacheMigrations()));
    return Cache(std::move(database));
  };
  // SQLite does not wait for other connections when the journal's mode changes.
  const absl::Time deadline = absl::Now() + absl::Seconds(10);
  std::random_device random;
  for (;; absl::SleepFor(absl::Milliseconds(1 + random() % 50))) {
    absl::StatusOr<Cache> cache = attempt();
    if (!absl::IsUnavailable(cache.status())) return cache;
    if (absl::Now() < deadline) continue;
    return absl::UnavailableError(
        absl::StrCat(cache.status().message(),
                     "\nwait for the process that uses it, or name another with --cache"));
  }
}

absl::StatusOr<std::vector<v1::Trial>> Cache::SelectTrials(const std::string& condition,
                                                           SqlValues values) {
  std::vector<v1::Trial> trials;
  HONE_RETURN_IF_ERROR(database_->Query(
      absl::StrCat("SELECT ", kTrialColumns, " FROM trials WHERE ", condition, " ORDER BY id"),
      values, [&](const SqlRow& row) { trials.push_back(TrialIn(row)); }));
  return trials;
}

absl::StatusOr<std::vector<v1::Trial>> Cache::TrialsOf(int64_t search) {
  return SelectTrials("search = ?", {search});
}

absl::StatusOr<SearchState> Cache::Load(const SearchKey& key, SearchState state) {
  // One statement, so that no other writer comes between the edition and the trials.
  static const std::string kSql = absl::StrCat(
      "SELECT ", kTrialColumns,
      ", trials.id, edition, chosen, ended FROM searches "
      "LEFT JOIN trials ON search = searches.id AND trials.id > iif(edition = ?, ?, 0) "
      "WHERE searches.id = (SELECT searches.id",
      kSearchesJoinedSql, "WHERE key = ? AND name = ? AND codegen_version = ?) ORDER BY trials.id");
  bool is_stored = false;
  const auto take = [&](const SqlRow& row) {
    if (!std::exchange(is_stored, true)) {
      if (row.Integer(6) != state.edition) state = {.edition = row.Integer(6)};
      state.chosen = row.Text(7);
      state.ended = row.Integer(8) != 0;
    }
    if (row.Integer(5) == 0) return;  // There is no new trial.
    state.last_row = row.Integer(5);
    state.places.push_back(state.count++);
    state.trials.push_back(TrialIn(row));
  };
  HONE_RETURN_IF_ERROR(database_->Query(kSql,
                                        {state.edition, state.last_row, key.subgraph_key,
                                         key.device_class.name(), key.codegen_version},
                                        take));
  if (!is_stored) return SearchState();
  // Another run may have chosen a trial that this one dropped.
  const bool has_dropped = state.count > std::ssize(state.trials);
  if (has_dropped && !state.chosen.empty() && state.Find(state.chosen) == nullptr) return Load(key);
  return state;
}

absl::StatusOr<int64_t> Cache::EnsureSearch(const SearchKey& key) {
  HONE_RETURN_IF_ERROR(database_->Execute(
      "INSERT OR IGNORE INTO subgraphs (key, family, extents, text) VALUES (?, ?, ?, ?)",
      {key.subgraph_key, key.family, key.extents, key.subgraph}));
  HONE_RETURN_IF_ERROR(
      database_->Execute("INSERT OR IGNORE INTO device_classes (name, description) VALUES (?, ?)",
                         {key.device_class.name(), SqlBlob{key.device_class.SerializeAsString()}}));
  return database_->QueryInteger(
      "INSERT INTO searches (subgraph, device_class, codegen_version, updated) VALUES ("
      "(SELECT id FROM subgraphs WHERE key = ?), (SELECT id FROM device_classes WHERE name = ?),"
      "?, unixepoch()) ON CONFLICT DO UPDATE SET updated = excluded.updated RETURNING id",
      {key.subgraph_key, key.device_class.name(), key.codegen_version});
}

absl::StatusOr<bool> Cache::AddTrial(int64_t search, const v1::Trial& trial) {
  HONE_ASSIGN_OR_RETURN(
      const int64_t added,
      database_->Change(
          "INSERT OR IGNORE INTO trials (search, schedule, outcome, seconds, message, "
          "noisy) VALUES (?, ?, ?, ?, ?, ?)",
          {search, trial.schedule(), int64_t{trial.outcome()}, trial.seconds(), trial.message(),
           int64_t{trial.noisy()}}));
  return added > 0;
}

absl::Status Cache::Store(int64_t search, const v1::Trial& trial) {
  HONE_ASSIGN_OR_RETURN(const bool added, AddTrial(search, trial));
  if (added) return absl::OkStatus();
  return database_->Execute(
      "UPDATE trials SET outcome = ?3, seconds = ?4, message = ?5, noisy = ?6 "
      "WHERE search = ?1 AND schedule = ?2 AND outcome = 1 AND (noisy OR ?3 != 1)",
      {search, trial.schedule(), int64_t{trial.outcome()}, trial.seconds(), trial.message(),
       int64_t{trial.noisy()}});
}

absl::StatusOr<double> Cache::StoredSeconds(int64_t search, const std::string& schedule) {
  double seconds = 0;
  HONE_RETURN_IF_ERROR(database_->Query(
      "SELECT seconds FROM trials WHERE search = ? AND schedule = ? AND outcome = 1",
      {search, schedule}, [&](const SqlRow& row) { seconds = row.Real(0); }));
  return seconds;
}

absl::StatusOr<double> Cache::PlaceBaseline(int64_t search, const v1::BatchResult& batch,
                                            const std::string& former_best) {
  const v1::Trial& baseline = batch.baseline();
  HONE_ASSIGN_OR_RETURN(const double stored, StoredSeconds(search, baseline.schedule()));
  if (stored == 0) return baseline.seconds();
  const auto again = std::ranges::find(batch.trials(), former_best, &v1::Trial::schedule);
  if (again == batch.trials().end() || !IsOk(*again)) return stored;
  HONE_ASSIGN_OR_RETURN(const double of_former, StoredSeconds(search, former_best));
  const double borne_out = of_former * (baseline.seconds() / again->seconds());
  if (borne_out <= stored * (1 + 1e-9)) return stored;
  // Those that it would fall behind may have been timed against it, and share its luck.
  HONE_RETURN_IF_ERROR(database_->Execute(
      "UPDATE trials SET seconds = seconds * ? WHERE search = ? AND outcome = 1 AND seconds < ?",
      {borne_out / stored, search, std::min(borne_out, of_former)}));
  HONE_RETURN_IF_ERROR(database_->Execute(
      "UPDATE trials SET seconds = ?, noisy = ? WHERE search = ? AND schedule = ?",
      {borne_out, int64_t{again->noisy()}, search, baseline.schedule()}));
  return borne_out;
}

absl::Status Cache::Record(const SearchKey& key, const v1::BatchResult& batch,
                           const std::string& former_best) {
  constexpr char kFastestSql[] =
      "SELECT id FROM trials WHERE search = ? AND outcome = 1 ORDER BY seconds, id LIMIT 1";
  return database_->Transaction([&]() -> absl::Status {
    HONE_ASSIGN_OR_RETURN(const int64_t search, EnsureSearch(key));
    HONE_ASSIGN_OR_RETURN(const int64_t best, database_->QueryInteger(kFastestSql, {search}));
    const v1::Trial& baseline = batch.baseline();
    HONE_ASSIGN_OR_RETURN(const double scale, PlaceBaseline(search, batch, former_best));
    HONE_RETURN_IF_ERROR(IsOk(baseline) ? AddTrial(search, baseline).status()
                                        : Store(search, baseline));
    for (v1::Trial trial : batch.trials()) {
      trial.set_seconds(scale * (trial.seconds() / baseline.seconds()));
      HONE_RETURN_IF_ERROR(Store(search, trial));
    }
    // The first timing may have been at a bad moment, or on a slow member of the class.
    if (IsOk(baseline) && baseline.seconds() < 0.95 * scale) {
      HONE_RETURN_IF_ERROR(
          database_->Execute("UPDATE trials SET seconds = seconds * ? WHERE search = ?",
                             {baseline.seconds() / scale, search}));
    }
    HONE_ASSIGN_OR_RETURN(const int64_t new_best, database_->QueryInteger(kFastestSql, {search}));
    return database_->Execute(
        "UPDATE searches SET ended = 0, chosen = iif(?, '', chosen) WHERE id = ?",
        {int64_t{best != new_best}, search});
  });
}

absl::Status Cache::End(const SearchKey& key, const std::string& chosen) {
  return database_->Transaction([&]() -> absl::Status {
    HONE_ASSIGN_OR_RETURN(const int64_t search, EnsureSearch(key));
    return database_->Execute(
        "UPDATE searches SET ended = 1, chosen = iif(?1 = '', chosen, ?1) WHERE id = ?2",
        {chosen, search});
  });
}

absl::StatusOr<std::vector<std::string>> Cache::NearSchedules(const SearchKey& key, int limit) {
  const std::vector<double> extents = LogExtents(key.extents);
  std::vector<std::pair<double, int64_t>> relatives;
  HONE_RETURN_IF_ERROR(database_->Query(
      absl::StrCat("SELECT searches.id, key, extents, description, codegen_version",
                   kSearchesJoinedSql, "WHERE family = ? ORDER BY subgraphs.id DESC LIMIT ?"),
      {key.family, kMostRelatives}, [&](const SqlRow& row) {
        const double distance = (row.Text(1) == key.subgraph_key ? 0 : 0.25) +
                                Distance(extents, LogExtents(row.Text(2))) +
                                Distance(key.device_class, ParseClass(row.Text(3))) +
                                (row.Text(4) == key.codegen_version ? 0 : 0.25);
        if (distance > 0) relatives.emplace_back(distance, row.Integer(0));
      }));
  std::ranges::sort(relatives);
  std::vector<std::string> schedules;
  for (const auto& [distance, search] : relatives) {
    if (schedules.size() >= limit) break;
    HONE_RETURN_IF_ERROR(
        database_->Query(absl::StrCat("SELECT schedule FROM trials WHERE id = (SELECT ",
                                      kBestTrialSql, " FROM searches WHERE id = ?)"),
                         {search}, [&](const SqlRow& row) {
                           if (std::ranges::count(schedules, row.Text(0)) == 0)
                             schedules.push_back(row.Text(0));
                         }));
  }
  return schedules;
}

absl::StatusOr<std::vector<PastSearch>> Cache::RecentSearches(const std::string& codegen_version,
                                                              int trials) {
  constexpr int64_t kMostSearches = 100;
  constexpr char kFastestAndNewest[] =
      "id IN (SELECT * FROM (SELECT id FROM trials WHERE search = ?1 AND outcome = 1 "
      "ORDER BY seconds LIMIT 128) UNION "
      "SELECT * FROM (SELECT id FROM trials WHERE search = ?1 ORDER BY id DESC LIMIT 128))";
  std::vector<std::pair<int64_t, PastSearch>> found;
  HONE_RETURN_IF_ERROR(database_->Query(
      absl::StrCat("SELECT searches.id, text, description", kSearchesJoinedSql,
                   "WHERE searches.id IN (SELECT id FROM searches WHERE codegen_version = ? "
                   "ORDER BY updated DESC LIMIT ?) ORDER BY updated DESC"),
      {codegen_version, kMostSearches}, [&](const SqlRow& row) {
        found.emplace_back(row.Integer(0), PastSearch{row.Text(1), ParseClass(row.Text(2))});
      }));
  std::vector<PastSearch> searches;
  for (auto& [id, search] : found) {
    if (trials <= 0) break;
    HONE_ASSIGN_OR_RETURN(search.trials, SelectTrials(kFastestAndNewest, {id}));
    trials -= static_cast<int>(search.trials.size());
    searches.push_back(std::move(search));
  }
  return searches;
}

absl::StatusOr<std::optional<std::string>> Cache::GetDerived(const std::string& name) {
  std::optional<std::string> value;
  HONE_RETURN_IF_ERROR(database_->Query("SELECT value FROM derived WHERE name = ?", {name},
                                        [&](const SqlRow& row) { value = row.Text(0); }));
  return value;
}

absl::Status Cache::PutDerived(const std::string& name, const std::string& value) {
  return database_->Transaction([&]() -> absl::Status {
    HONE_RETURN_IF_ERROR(database_->Execute(
        "INSERT OR REPLACE INTO derived VALUES (?, ?, unixepoch())", {name, SqlBlob{value}}));
    return database_->Execute(
        "DELETE FROM derived WHERE rowid <= (SELECT max(rowid) FROM derived) - ?", {kMostDerived});
  });
}

absl::StatusOr<std::filesystem::path> DefaultCachePath() {
  const auto variable = [](const char* name) {
    const char* value = std::getenv(name);
    return std::filesystem::path(value == nullptr ? "" : value);
  };
  if (!variable("HONE_CACHE").empty()) return variable("HONE_CACHE");
  if (variable("XDG_CACHE_HOME").is_absolute()) return variable("XDG_CACHE_HOME") / "hone/cache.db";
  if (!variable("HOME").empty()) return variable("HOME") / ".cache/hone/cache.db";
  return absl::InvalidArgumentError(
      "there is no home folder to keep the cache in\nname a file with --cache or HONE_CACHE");
}

}  // namespace hone
