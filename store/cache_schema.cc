#include "store/cache_schema.h"

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"

namespace hone {
namespace {

constexpr int64_t kApplicationId = 0x486f6e65;  // "Hone"
// Checking more would slow every start. Damage to a larger file is reported when it is met.
constexpr int64_t kLargestCheckedBytes = 32 << 20;

// A search's edition lets a reader fetch only what is new. It is random, since rows' ids can be
// reused.
constexpr char kTables[] = R"(
  CREATE TABLE subgraphs (
    id INTEGER PRIMARY KEY,
    key TEXT NOT NULL UNIQUE,
    family TEXT NOT NULL,
    extents TEXT NOT NULL,
    text TEXT NOT NULL);
  CREATE INDEX subgraphs_by_family ON subgraphs (family);

  CREATE TABLE device_classes (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    description BLOB NOT NULL);  -- hone.v1.DeviceClass

  CREATE TABLE searches (
    id INTEGER PRIMARY KEY,
    subgraph INTEGER NOT NULL REFERENCES subgraphs,
    device_class INTEGER NOT NULL REFERENCES device_classes,
    codegen_version TEXT NOT NULL,
    chosen TEXT NOT NULL DEFAULT '',
    ended INTEGER NOT NULL DEFAULT 0,
    updated INTEGER NOT NULL,  -- seconds since 1970
    edition INTEGER NOT NULL DEFAULT 0,
    UNIQUE (subgraph, device_class, codegen_version));

  CREATE TABLE trials (
    id INTEGER PRIMARY KEY,
    search INTEGER NOT NULL REFERENCES searches ON DELETE CASCADE,
    schedule TEXT NOT NULL,
    outcome INTEGER NOT NULL,  -- hone.v1.Trial.Outcome, in which 1 is success
    seconds REAL NOT NULL,
    message TEXT NOT NULL,
    noisy INTEGER NOT NULL,
    UNIQUE (search, schedule));
  CREATE INDEX trials_by_speed ON trials (search, outcome, seconds);
  CREATE INDEX trials_by_age ON trials (search);

  CREATE TABLE derived (name TEXT PRIMARY KEY, value BLOB NOT NULL, updated INTEGER NOT NULL);

  CREATE TRIGGER search_added AFTER INSERT ON searches BEGIN
    UPDATE searches SET edition = random() WHERE id = new.id; END;
  CREATE TRIGGER trial_changed AFTER UPDATE ON trials BEGIN
    UPDATE searches SET edition = random() WHERE id = old.search; END;
  CREATE TRIGGER trial_removed AFTER DELETE ON trials BEGIN
    UPDATE searches SET edition = random() WHERE id = old.search; END;
)";

constexpr const char* kMigrations[] = {kTables};

absl::StatusOr<int64_t> VersionOf(Database& database, int64_t latest) {
  int64_t version = 0;
  bool foreign = false;
  HONE_RETURN_IF_ERROR(database.Query(
      "SELECT user_version, application_id, (SELECT count(*) FROM sqlite_schema) "
      "FROM pragma_user_version, pragma_application_id",
      {}, [&](const SqlRow& row) {
        version = row.Integer(0);
        const bool empty = version == 0 && row.Integer(1) == 0 && row.Integer(2) == 0;
        foreign = !empty && (version < 2 || row.Integer(1) != kApplicationId);
      }));
  const std::string path = database.path().string();
  if (foreign) {
    return absl::FailedPreconditionError(
        path + ": this SQLite file is not a Hone cache\nname another file with --cache");
  }
  if (version > latest) {
    return absl::FailedPreconditionError(absl::StrCat(
        path, ": this cache is from a newer Hone (schema version ", version, "; this Hone knows ",
        latest, ")\nupgrade Hone, or name another file with --cache"));
  }
  return version;
}

absl::Status CheckIntegrity(Database& database) {
  std::error_code no_file;
  const auto bytes = std::filesystem::file_size(database.path(), no_file);
  if (no_file || bytes > kLargestCheckedBytes) return absl::OkStatus();
  bool sound = true;
  HONE_RETURN_IF_ERROR(database.Query("PRAGMA quick_check(1)", {},
                                      [&](const SqlRow& row) { sound = row.Text(0) == "ok"; }));
  if (sound) return absl::OkStatus();
  return absl::DataLossError(
      database.path().string() +
      ": the cache is corrupt\nmove the damaged file aside, or name another");
}

}  // namespace

std::span<const char* const> CacheMigrations() { return kMigrations; }

absl::Status PrepareCache(Database& database, std::span<const char* const> migrations) {
  const int64_t latest = SchemaVersionAfter(migrations);
  HONE_ASSIGN_OR_RETURN(const int64_t found, VersionOf(database, latest));
  HONE_RETURN_IF_ERROR(CheckIntegrity(database));
  HONE_RETURN_IF_ERROR(database.ChooseJournalMode());
  if (found == latest) return absl::OkStatus();
  return database.Transaction([&]() -> absl::Status {
    // Another process may have been first.
    HONE_ASSIGN_OR_RETURN(const int64_t version, VersionOf(database, latest));
    for (const char* step : version == 0 ? migrations : migrations.last(latest - version))
      HONE_RETURN_IF_ERROR(database.Script(step));
    return database.Script(absl::StrCat("PRAGMA application_id = ", kApplicationId,
                                        "; PRAGMA user_version = ", latest));
  });
}

}  // namespace hone
