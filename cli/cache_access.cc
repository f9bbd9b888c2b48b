#include "cli/cache_access.h"

#include "base/status_macros.h"
#include "store/cache_upkeep.h"

namespace hone {
namespace {

class LocalCache : public CacheAccess {
 public:
  explicit LocalCache(Cache cache) : cache_(std::move(cache)) {}
  absl::StatusOr<v1::CacheStats> Stats() override { return StatsOf(cache_); }
  absl::Status Export(bool best_only, const RecordSink& sink) override {
    return ExportTrials(cache_, best_only, sink);
  }
  absl::StatusOr<ImportCounts> Import(LogReader& log) override {
    return ImportTrials(cache_, [&] { return log.Next(); }, [&] { return log.Position(); });
  }
  absl::StatusOr<v1::PruneResult> Prune(const v1::PruneRule& rule) override {
    return hone::Prune(cache_, rule);
  }

 private:
  Cache cache_;
};

class ServerCache : public CacheAccess {
 public:
  explicit ServerCache(FleetClient client) : client_(std::move(client)) {}
  absl::StatusOr<v1::CacheStats> Stats() override { return client_.Stats(); }
  absl::Status Export(bool best_only, const RecordSink& sink) override {
    return client_.Export(best_only, sink);
  }
  // Checked here first, since the server does not know a record's line.
  absl::StatusOr<ImportCounts> Import(LogReader& log) override {
    std::vector<v1::TrialRecord> records;
    const auto next = [&] {
      auto record = log.Next();
      if (record.ok() && *record) records.push_back(**record);
      return record;
    };
    HONE_ASSIGN_OR_RETURN(Cache scratch, Cache::Open(":memory:"));
    HONE_RETURN_IF_ERROR(ImportTrials(scratch, next, [&] { return log.Position(); }).status());
    HONE_ASSIGN_OR_RETURN(const v1::ImportTrialsResponse counts, client_.Import(records));
    return ImportCounts{counts.added(), counts.known()};
  }
  absl::StatusOr<v1::PruneResult> Prune(const v1::PruneRule& rule) override {
    return client_.Prune(rule);
  }

 private:
  FleetClient client_;
};

}  // namespace

std::unique_ptr<CacheAccess> AccessTo(Cache cache) {
  return std::make_unique<LocalCache>(std::move(cache));
}

std::unique_ptr<CacheAccess> AccessTo(FleetClient server) {
  return std::make_unique<ServerCache>(std::move(server));
}

}  // namespace hone
