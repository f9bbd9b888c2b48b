#include <fstream>
#include <iostream>
#include <nlohmann/json.hpp>

#include "absl/strings/str_cat.h"
#include "base/draft_file.h"
#include "base/file.h"
#include "base/status_macros.h"
#include "cli/commands/commands.h"
#include "cli/flags/build_flags.h"
#include "cli/flags/server_flags.h"
#include "cli/library_store.h"
#include "store/cache_upkeep.h"
#include "store/tuning_log.h"

namespace hone {
namespace {

struct CacheFlags {
  std::string cache;
  ServerFlags server;
  bool json = false;
  std::string file;
  bool best = false;
  bool libraries = false;
  std::optional<absl::Duration> older_than;
  std::string device;
  std::optional<int64_t> keep_best;
  std::optional<int64_t> max_size;
};

// Has one of the two.
struct CacheAccess {
  std::optional<Cache> local;
  std::optional<FleetClient> server;
};

absl::StatusOr<CacheAccess> Reach(const CacheFlags& flags, bool create) {
  if (flags.server.given()) {
    if (!flags.cache.empty())
      return absl::InvalidArgumentError("give --cache or --server, not both");
    HONE_ASSIGN_OR_RETURN(FleetClient client, flags.server.Connect());
    return CacheAccess{.server = std::move(client)};
  }
  HONE_ASSIGN_OR_RETURN(Cache cache, OpenCache(flags.cache, create));
  return CacheAccess{.local = std::move(cache)};
}

absl::StatusOr<ImportCounts> ImportLog(CacheAccess& cache, LogReader& log) {
  const auto position = [&] { return log.Position(); };
  if (cache.local) return ImportTrials(*cache.local, [&] { return log.Next(); }, position);
  // Checked here first, since the server does not know a record's line.
  std::vector<v1::TrialRecord> records;
  const auto next = [&] {
    auto record = log.Next();
    if (record.ok() && *record) records.push_back(**record);
    return record;
  };
  HONE_ASSIGN_OR_RETURN(Cache scratch, Cache::Open(":memory:"));
  HONE_RETURN_IF_ERROR(ImportTrials(scratch, next, position).status());
  HONE_ASSIGN_OR_RETURN(const v1::ImportTrialsResponse counts, cache.server->Import(records));
  return ImportCounts{counts.added(), counts.known()};
}

void Report(const CacheFlags& flags, const Json& object, const std::string& line) {
  flags.json ? PrintJson(object) : PrintLine(line);
}

std::string Described(const LibraryStore& store) {
  return absl::StrCat(store.libraries.size(), " (", FormatBytes(static_cast<double>(store.bytes)),
                      ")");
}

absl::Status ShowStats(const CacheFlags& flags) {
  HONE_ASSIGN_OR_RETURN(CacheAccess cache, Reach(flags, false));
  HONE_ASSIGN_OR_RETURN(const v1::CacheStats stats,
                        cache.local ? StatsOf(*cache.local) : cache.server->Stats());
  Table table({"device class", "code generator", ">subgraphs", ">trials", ">failed", "last tuned"});
  Json groups = Json::array();
  int64_t trials = 0;
  for (const v1::CacheStats::Group& group : stats.groups()) {
    const absl::Time time = absl::FromUnixSeconds(group.last_tuned());
    table.AddRow({group.device_class(), group.codegen_version(), absl::StrCat(group.subgraphs()),
                  absl::StrCat(group.trials()), absl::StrCat(group.trials_failed()),
                  absl::FormatTime("%Y-%m-%d %H:%M", time, absl::LocalTimeZone())});
    groups.push_back({{"device_class", group.device_class()},
                      {"codegen_version", group.codegen_version()},
                      {"subgraphs", group.subgraphs()},
                      {"trials", group.trials()},
                      {"trials_failed", group.trials_failed()},
                      {"last_tuned", absl::FormatTime(time, absl::UTCTimeZone())}});
    trials += group.trials();
  }
  if (!flags.json && !groups.empty()) table.Print();
  Json object = {{"schema_version", stats.schema_version()},
                 {"bytes", stats.bytes()},
                 {"trials", trials},
                 {"groups", groups}};
  std::string text = groups.empty() ? "The cache is empty."
                                    : absl::StrCat("\n", Counted(trials, "trial"), " in ",
                                                   FormatBytes(static_cast<double>(stats.bytes())));
  if (cache.local) {
    const LibraryStore store = LibraryStore::Beside(flags.cache);
    object["libraries"] = store.libraries.size();
    object["library_bytes"] = store.bytes;
    object["library_folder"] = store.folder.string();
    if (!store.libraries.empty()) {
      absl::StrAppend(&text, "\nLibraries of Python sessions: ", Described(store), ", in ",
                      store.folder.string());
    }
  }
  Report(flags, object, text);
  return absl::OkStatus();
}

absl::Status CheckLogOutput(const CacheFlags& flags) {
  if (FileStartsWith(flags.file, "SQLite format 3")) {
    return absl::InvalidArgumentError(
        flags.file +
        ": this is a database, which the log would replace\nname the cache with "
        "--cache, and a new file for the log");
  }
  HONE_RETURN_IF_ERROR(CheckIsNot(flags.file, flags.server.token_file, "the token file"));
  HONE_RETURN_IF_ERROR(CheckIsNot(flags.file, flags.server.tls_ca, "the file of certificates"));
  return CheckIsNoCacheFile(flags.file, flags.cache);
}

absl::Status Export(const CacheFlags& flags) {
  if (flags.file != "-") HONE_RETURN_IF_ERROR(CheckLogOutput(flags));
  HONE_ASSIGN_OR_RETURN(CacheAccess cache, Reach(flags, false));
  const auto export_to = [&](const RecordSink& sink) {
    return cache.local ? ExportTrials(*cache.local, flags.best, sink)
                       : cache.server->Export(flags.best, sink);
  };
  if (flags.file == "-") {
    return export_to([](const v1::TrialRecord& record) {
      return std::fputs(ToLogLine(record).c_str(), stdout) < 0
                 ? absl::ErrnoToStatus(errno, "standard output")
                 : absl::OkStatus();
    });
  }
  HONE_ASSIGN_OR_RETURN(DraftFile file, DraftFile::Create(flags.file));
  int64_t trials = 0;
  int64_t end = 0;
  HONE_RETURN_IF_ERROR(export_to([&](const v1::TrialRecord& record) {
    const std::string line = ToLogLine(record);
    ++trials;
    return file.WriteAt(std::exchange(end, end + std::ssize(line)), line);
  }));
  HONE_RETURN_IF_ERROR(file.Commit());
  Report(flags, {{"trials", trials}}, "Wrote " + Counted(trials, "trial") + " to " + flags.file);
  return absl::OkStatus();
}

absl::Status Import(const CacheFlags& flags) {
  std::ifstream file;
  if (flags.file != "-") {
    std::error_code ignored;
    if (std::filesystem::is_directory(flags.file, ignored)) {
      return absl::InvalidArgumentError(flags.file + ": is a folder; name a file");
    }
    file.open(flags.file, std::ios::binary);
    if (!file) return absl::ErrnoToStatus(errno, flags.file);
  }
  LogReader log(file.is_open() ? file : std::cin, file.is_open() ? flags.file : "standard input");
  HONE_ASSIGN_OR_RETURN(CacheAccess cache, Reach(flags, true));
  HONE_ASSIGN_OR_RETURN(const ImportCounts counts, ImportLog(cache, log));
  Report(flags, {{"added", counts.added}, {"known", counts.known}},
         absl::StrCat("Added ", Counted(counts.added, "trial"), "; the cache had ", counts.known,
                      " already"));
  return absl::OkStatus();
}

absl::Status PruneLibraries(const CacheFlags& flags) {
  if (flags.server.given() || flags.older_than || flags.keep_best || flags.max_size ||
      !flags.device.empty()) {
    return absl::InvalidArgumentError("--libraries takes no other rule, and no --server");
  }
  const LibraryStore store = LibraryStore::Beside(flags.cache);
  HONE_RETURN_IF_ERROR(store.Clear());
  Report(flags, {{"libraries_removed", store.libraries.size()}},
         "Libraries removed: " + Described(store));
  return absl::OkStatus();
}

absl::Status PruneCache(const CacheFlags& flags) {
  if (flags.libraries) return PruneLibraries(flags);
  v1::PruneRule rule;
  if (flags.older_than) {
    rule.set_older_than_seconds(std::max<int64_t>(absl::ToInt64Seconds(*flags.older_than), 1));
  }
  rule.set_device_class(flags.device);
  rule.set_keep_best(flags.keep_best.value_or(0));
  rule.set_max_bytes(flags.max_size.value_or(0));
  HONE_ASSIGN_OR_RETURN(CacheAccess cache, Reach(flags, false));
  HONE_ASSIGN_OR_RETURN(const v1::PruneResult result,
                        cache.local ? Prune(*cache.local, rule) : cache.server->Prune(rule));
  Report(
      flags,
      {{"trials_removed", result.trials_removed()},
       {"bytes_before", result.bytes_before()},
       {"bytes_after", result.bytes_after()}},
      absl::StrCat("Removed ", Counted(result.trials_removed(), "trial"), "; the cache went from ",
                   FormatBytes(static_cast<double>(result.bytes_before())), " to ",
                   FormatBytes(static_cast<double>(result.bytes_after()))));
  return absl::OkStatus();
}

}  // namespace

Command CacheCommand() {
  const auto flags = std::make_shared<CacheFlags>();
  Command command{
      .name = "cache",
      .summary = "Show, share and trim the cache of trials",
      .examples = {"hone cache stats", "hone cache export trials.jsonl --best",
                   "hone cache import trials.jsonl", "hone cache prune --max-size 200M"}};
  command.subcommands = {
      {.name = "stats",
       .summary = "Count the trials by device class",
       .examples = {"hone cache stats --json"},
       .run = [flags] { return ShowStats(*flags); }},
      {.name = "export",
       .summary = "Write trials as JSON Lines",
       .examples = {"hone cache export trials.jsonl",
                    "hone cache export - --best | gzip > best.gz"},
       .arguments = {Positional("FILE", "The log to write, or - for standard output", flags->file),
                     Switch("--best", "Only the trial that a build uses, for each subgraph",
                            flags->best)},
       .run = [flags] { return Export(*flags); }},
      {.name = "import",
       .summary = "Add the trials of a log, all or none",
       .examples = {"hone cache import trials.jsonl"},
       .arguments = {Positional("FILE", "The log to read, or - for standard input", flags->file)},
       .run = [flags] { return Import(*flags); }},
      {.name = "prune",
       .summary = "Remove trials; by default, all but the best from other code generators",
       .examples = {"hone cache prune", "hone cache prune --older-than 90d --keep-best 20"},
       .arguments = {Duration("--older-than",
                              "Remove subgraphs last tuned before this, such as 90d",
                              flags->older_than),
                     Integer("--keep-best", "Keep only this many trials of each subgraph", 1,
                             INT32_MAX, flags->keep_best),
                     ByteCount("--max-size", "Remove the least recently tuned until the rest fits",
                               flags->max_size),
                     Text("--device", "CLASS", "Prune only this class; alone, remove all of it",
                          flags->device),
                     Switch("--libraries", "Remove the libraries of Python sessions, and no trial",
                            flags->libraries)},
       .run = [flags] { return PruneCache(*flags); }}};
  for (Command& subcommand : command.subcommands) {
    subcommand.arguments.insert(subcommand.arguments.end(),
                                {CacheFlag(flags->cache), JsonFlag(flags->json)});
    flags->server.AddTo(subcommand);
  }
  command.arguments = {CacheFlag(flags->cache), JsonFlag(flags->json)};
  flags->server.AddTo(command);
  return command;
}

}  // namespace hone
