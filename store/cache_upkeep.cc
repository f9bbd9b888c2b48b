#include "store/cache_upkeep.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/format.h"
#include "base/status_macros.h"
#include "compiler/backends.h"
#include "store/cache_schema.h"

namespace hone {
namespace {

constexpr int64_t kEmptyBytes = 128 << 10;  // more than the tables take without rows

// SQL for the searches of the class ?1, or for all if that is empty.
constexpr char kInClassSql[] =
    " (?1 = '' OR device_class IN (SELECT id FROM device_classes WHERE name = ?1)) ";

absl::StatusOr<int64_t> BytesOf(Database& database) {
  return database.QueryInteger(
      "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size");
}

// Keeps the fastest trials of the searches that `condition` selects, and those that builds use.
absl::Status KeepBest(Database& database, const std::string& condition, const v1::PruneRule& rule,
                      int64_t count) {
  return database.Execute(
      absl::StrCat("DELETE FROM trials WHERE id IN (SELECT trial FROM (SELECT trials.id AS trial, "
                   "row_number() OVER (PARTITION BY search ORDER BY outcome != 1, "
                   "schedule != chosen, seconds, trials.id) AS place "
                   "FROM trials JOIN searches ON searches.id = search WHERE",
                   kInClassSql, "AND ", condition, ") WHERE place > ?2)"),
      {rule.device_class(), count});
}

absl::Status RemoveOrphans(Database& database) {
  return database.Script(R"(
      DELETE FROM subgraphs WHERE id NOT IN (SELECT subgraph FROM searches);
      DELETE FROM device_classes WHERE id NOT IN (SELECT device_class FROM searches);)");
}

// Cost models and final timings are named KIND/.../CODEGEN_VERSION/CLASS/....
absl::Status RemoveOrphanedDerived(Database& database) {
  return database.Execute(absl::StrCat(
      "DELETE FROM derived WHERE NOT EXISTS (SELECT 1 FROM (SELECT DISTINCT '/' || codegen_version "
      "|| '/' || name || '/' AS part",
      kSearchesJoinedSql, ") WHERE instr(derived.name || '/', part))"));
}

absl::Status ShrinkTo(Database& database, const v1::PruneRule& rule) {
  for (;;) {
    HONE_ASSIGN_OR_RETURN(const int64_t used,
                          database.QueryInteger("SELECT (page_count - freelist_count) * page_size "
                                                "FROM pragma_page_count, pragma_freelist_count, "
                                                "pragma_page_size"));
    if (used <= rule.max_bytes()) return absl::OkStatus();
    // Trials are dearer than what can be worked out from them.
    HONE_ASSIGN_OR_RETURN(
        int64_t removed,
        database.Change("DELETE FROM derived WHERE ?1 = '' OR instr(name || '/', '/' || ?1 || '/')",
                        {rule.device_class()}));
    if (removed > 0) continue;
    HONE_ASSIGN_OR_RETURN(
        removed,
        database.Change(
            absl::StrCat("DELETE FROM searches WHERE id IN (SELECT id FROM searches WHERE",
                         kInClassSql,
                         "ORDER BY updated, id LIMIT (SELECT 1 + count(*) / 50 FROM searches))"),
            {rule.device_class()}));
    if (removed == 0 && used <= kEmptyBytes) return absl::OkStatus();
    if (removed == 0) {
      return absl::FailedPreconditionError(absl::StrCat(
          "nothing was removed, since other classes' trials or a server's jobs alone take ",
          FormatBytes(static_cast<double>(used)), "\ngive a larger size"));
    }
    HONE_RETURN_IF_ERROR(RemoveOrphans(database));
  }
}

absl::Status Remove(Database& database, const v1::PruneRule& rule) {
  const std::string remove_searches = absl::StrCat("DELETE FROM searches WHERE", kInClassSql);
  if (rule.older_than_seconds() > 0) {
    HONE_RETURN_IF_ERROR(database.Execute(remove_searches + "AND updated < unixepoch() - ?2",
                                          {rule.device_class(), rule.older_than_seconds()}));
  }
  if (rule.keep_best() > 0) HONE_RETURN_IF_ERROR(KeepBest(database, "1", rule, rule.keep_best()));
  if (rule.older_than_seconds() == 0 && rule.keep_best() == 0 && rule.max_bytes() == 0) {
    HONE_RETURN_IF_ERROR(
        rule.device_class().empty()
            ? KeepBest(database,
                       "codegen_version NOT IN ('" + absl::StrJoin(CodegenVersions(), "','") + "')",
                       rule, 1)
            : database.Execute(remove_searches, {rule.device_class()}));
  }
  HONE_RETURN_IF_ERROR(RemoveOrphans(database));
  HONE_RETURN_IF_ERROR(RemoveOrphanedDerived(database));
  return rule.max_bytes() > 0 ? ShrinkTo(database, rule) : absl::OkStatus();
}

}  // namespace

absl::StatusOr<v1::CacheStats> StatsOf(Cache& cache) {
  Database& database = cache.database();
  v1::CacheStats stats;
  stats.set_schema_version(SchemaVersionAfter(CacheMigrations()));
  HONE_ASSIGN_OR_RETURN(const int64_t bytes, BytesOf(database));
  stats.set_bytes(bytes);
  HONE_RETURN_IF_ERROR(database.Query(
      absl::StrCat("SELECT name, codegen_version, count(*), "
                   "sum((SELECT count(*) FROM trials WHERE search = searches.id)), "
                   "sum((SELECT count(*) FROM trials WHERE search = searches.id AND outcome > 1)), "
                   "max(updated)",
                   kSearchesJoinedSql, "GROUP BY name, codegen_version"),
      {}, [&](const SqlRow& row) {
        v1::CacheStats::Group& group = *stats.add_groups();
        group.set_device_class(row.Text(0));
        group.set_codegen_version(row.Text(1));
        group.set_subgraphs(row.Integer(2));
        group.set_trials(row.Integer(3));
        group.set_trials_failed(row.Integer(4));
        group.set_last_tuned(row.Integer(5));
      }));
  return stats;
}

absl::StatusOr<v1::PruneResult> Prune(Cache& cache, const v1::PruneRule& rule) {
  if (rule.older_than_seconds() < 0 || rule.keep_best() < 0 || rule.max_bytes() < 0) {
    return absl::InvalidArgumentError("a rule for pruning cannot hold a negative number");
  }
  Database& database = cache.database();
  v1::PruneResult result;
  HONE_ASSIGN_OR_RETURN(const int64_t bytes_before, BytesOf(database));
  result.set_bytes_before(bytes_before);
  HONE_RETURN_IF_ERROR(database.Transaction([&]() -> absl::Status {
    HONE_ASSIGN_OR_RETURN(
        const int64_t matches,
        database.QueryInteger("SELECT count(*) FROM device_classes WHERE name = ?",
                              {rule.device_class()}));
    if (!rule.device_class().empty() && matches == 0) {
      return absl::NotFoundError("the cache has no device class " + rule.device_class() +
                                 "\nhone cache stats lists them");
    }
    HONE_ASSIGN_OR_RETURN(const int64_t before,
                          database.QueryInteger("SELECT count(*) FROM trials"));
    HONE_RETURN_IF_ERROR(Remove(database, rule));
    HONE_ASSIGN_OR_RETURN(const int64_t after,
                          database.QueryInteger("SELECT count(*) FROM trials"));
    result.set_trials_removed(before - after);
    return absl::OkStatus();
  }));
  HONE_ASSIGN_OR_RETURN(const int64_t free_pages, database.QueryInteger("PRAGMA freelist_count"));
  if (result.trials_removed() > 0 || free_pages > 0) {
    HONE_RETURN_IF_ERROR(database.Script("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)"));
  }
  HONE_ASSIGN_OR_RETURN(const int64_t bytes_after, BytesOf(database));
  result.set_bytes_after(bytes_after);
  return result;
}

}  // namespace hone
