#include "store/cache.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <sstream>

#include "base/temporaries.h"
#include "store/cache_schema.h"
#include "store/cache_upkeep.h"
#include "store/tuning_log.h"
#include "tests/tuner/fixtures.h"

namespace hone {
namespace {

Subgraph MatMulOf(int64_t rows) { return *ParseSubgraph(MatMulPlan({rows}).tasks(0).subgraph()); }

class CacheTest : public testing::Test {
 protected:
  CacheTest() {
    const std::unique_ptr<Space> space = TestBackend().SpaceOf(MatMulOf(40));
    std::mt19937_64 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp): the test is repeatable.
    std::set<std::string> distinct;
    while (distinct.size() < 40) distinct.insert(space->Sample(random));
    names.assign(distinct.begin(), distinct.end());
  }

  // Pairs of a schedule's number and its time, the baseline first.
  void Record(const SearchKey& under, const std::vector<std::pair<int, double>>& timings,
              bool noisy = false, const std::string& rival = "") {
    v1::BatchResult batch;
    for (const auto& [number, seconds] : timings) {
      v1::Trial* trial = batch.has_baseline() ? batch.add_trials() : batch.mutable_baseline();
      (*trial = MakeTrial(names.at(number), seconds)).set_noisy(noisy);
    }
    ASSERT_EQ(cache.Record(under, batch, rival), absl::OkStatus());
  }

  static std::vector<double> Times(Cache& from, const SearchKey& under) {
    std::vector<double> times;
    const SearchState state = from.Load(under).value();
    for (const v1::Trial& trial : state.trials) times.push_back(trial.seconds());
    return times;
  }

  std::string Export(bool best_only = false) {
    std::string log;
    EXPECT_TRUE(ExportTrials(cache, best_only, [&](const v1::TrialRecord& record) {
                  log += ToLogLine(record);
                  return absl::OkStatus();
                }).ok());
    return log;
  }

  absl::StatusOr<ImportCounts> Import(const std::string& log, int64_t max_bytes = 1 << 20) {
    std::istringstream stream(log);
    LogReader reader(stream, "log");
    return ImportTrials(
        other, [&] { return reader.Next(); }, [&] { return reader.Position(); }, max_bytes);
  }

  using Seconds = std::vector<double>;
  Cache cache = Cache::Open(":memory:").value();
  Cache other = Cache::Open(":memory:").value();
  const SearchKey key = SearchKey::For(MatMulOf(40), TestDevice());
  std::vector<std::string> names;
};

TEST_F(CacheTest, ASlowDeviceCountsOnlyByItsRatios) {
  Record(key, {{0, 4}, {1, 2}, {2, 0}});
  Record(key, {{1, 20}, {3, 10}, {4, 30}});
  EXPECT_EQ(Times(cache, key), (Seconds{4, 2, 0, 1, 3}));
}

TEST_F(CacheTest, ALoadFromKnownTrialsSeesAdditionsAndChanges) {
  SearchState state;
  const auto reload = [&] {
    state = cache.Load(key, std::move(state)).value();
    Seconds times;
    for (const v1::Trial& trial : state.trials) times.push_back(trial.seconds());
    return times;
  };
  Record(key, {{0, 4}, {1, 2}});
  EXPECT_EQ(reload(), (Seconds{4, 2}));
  Record(key, {{1, 2}, {2, 6}, {3, 0}});
  EXPECT_EQ(reload(), (Seconds{4, 2, 6, 0}));
  Record(key, {{1, 1}, {4, 5}});
  EXPECT_EQ(reload(), (Seconds{2, 1, 3, 0, 5}));
  Record(key, {{1, 1}, {0, 0}});
  EXPECT_EQ(reload(), (Seconds{0, 1, 3, 0, 5}));
  v1::PruneRule rule;
  rule.set_keep_best(2);
  ASSERT_TRUE(Prune(cache, rule).ok());
  EXPECT_EQ(reload(), (Seconds{1, 3}));
}

TEST_F(CacheTest, ALoadReadsNoKnownTrialAgain) {
  Record(key, {{0, 4}, {1, 2}});
  SearchState state = cache.Load(key).value();
  state.trials[0].set_message("read before");
  Record(SearchKey::For(MatMulOf(80), TestDevice()), {{0, 1}});
  Record(key, {{1, 2}, {2, 6}});
  state = cache.Load(key, std::move(state)).value();
  EXPECT_EQ(state.trials[0].message(), "read before");
  EXPECT_EQ(state.places, (std::vector<int64_t>{0, 1, 2}));
}

TEST_F(CacheTest, ASearchThatWasRemovedIsNotTakenForItsSuccessor) {
  Record(key, {{0, 4}, {1, 2}});
  const SearchState old = cache.Load(key).value();
  ASSERT_TRUE(cache.database().Execute("DELETE FROM searches").ok());
  EXPECT_EQ(cache.Load(key, old)->count, 0);
  Record(key, {{2, 7}, {3, 8}});
  EXPECT_EQ(cache.Load(key, old)->Fastest()->seconds(), 7);
}

TEST_F(CacheTest, ALongSearchTeachesWithItsFastestAndNewest) {
  const int64_t search = cache.EnsureSearch(key).value();
  for (int i = 1; i <= 1000; ++i) {
    ASSERT_TRUE(cache.AddTrial(search, MakeTrial(std::to_string(i), i)).ok());
  }
  const std::vector<v1::Trial> trials = cache.RecentSearches(key.codegen_version, 1)->at(0).trials;
  ASSERT_EQ(trials.size(), 256);
  EXPECT_EQ(trials[127].seconds(), 128);
  EXPECT_EQ(trials[128].seconds(), 873);
}

TEST_F(CacheTest, AFasterTimingOfTheBaselineRescalesAll) {
  Record(key, {{0, 4}, {1, 8}});
  Record(key, {{0, 2}, {2, 3}});
  EXPECT_EQ(Times(cache, key), (Seconds{2, 4, 3}));
}

TEST_F(CacheTest, OnlyANoisyTimingIsReplaced) {
  Record(key, {{0, 4}, {1, 6}});
  Record(key, {{0, 4}, {2, 6}}, /*noisy=*/true);
  Record(key, {{0, 4}, {1, 5}, {2, 5}});
  EXPECT_EQ(Times(cache, key), (Seconds{4, 6, 5}));
}

TEST_F(CacheTest, ARematchShrinksALeadAndNeverWidensIt) {
  Record(key, {{0, 8}, {1, 4}});
  Record(key, {{1, 4}, {0, 16}}, /*noisy=*/false, names[0]);
  EXPECT_EQ(Times(cache, key), (Seconds{8, 4}));
  Record(key, {{1, 12}, {2, 18}, {0, 16}}, /*noisy=*/false, names[0]);
  EXPECT_EQ(Times(cache, key), (Seconds{8, 6, 9}));
}

TEST_F(CacheTest, WhatWasTimedAgainstALuckyLeaderFallsBackWithIt) {
  Record(key, {{0, 100}, {1, 80}});
  Record(key, {{1, 100}, {2, 110}});
  Record(key, {{1, 100}, {0, 100}}, /*noisy=*/false, names[0]);
  const Seconds times = Times(cache, key);
  EXPECT_EQ(times[1], 100);
  EXPECT_DOUBLE_EQ(times[2], 110);
}

TEST_F(CacheTest, AVerdictHoldsUntilSomethingIsFaster) {
  Record(key, {{0, 4}, {1, 5}});
  ASSERT_TRUE(cache.End(key, names[1]).ok());
  EXPECT_TRUE(cache.Load(key)->ended);
  Record(key, {{0, 4}, {2, 4}});
  EXPECT_EQ(cache.Load(key)->chosen, names[1]);
  EXPECT_FALSE(cache.Load(key)->ended);
  Record(key, {{0, 4}, {3, 3}});
  EXPECT_EQ(cache.Load(key)->chosen, "");
}

TEST_F(CacheTest, OtherKeysAreNeverHitsButAreNearInOrder) {
  SearchKey older = key;
  older.codegen_version = "0-llvm1";
  Record(SearchKey::For(MatMulOf(4000), TestDevice()), {{0, 1}});
  Record(SearchKey::For(MatMulOf(40), TestDevice(2)), {{1, 1}});
  Record(older, {{3, 2}, {2, 1}});
  EXPECT_TRUE(cache.Load(key)->trials.empty());
  EXPECT_EQ(*cache.NearSchedules(key, 5), (std::vector{names[2], names[1], names[0]}));
}

TEST_F(CacheTest, ALogCarriesEverythingAndImportsOnce) {
  Record(key, {{0, 4}, {1, 2}, {2, 0}});
  ASSERT_TRUE(cache.End(key, names[0]).ok());
  EXPECT_EQ(Import(Export())->added, 3);
  EXPECT_EQ(Import(Export())->known, 3);
  EXPECT_EQ(Times(other, key), (Seconds{4, 2, 0}));
  EXPECT_EQ(other.Load(key)->chosen, names[0]);
  EXPECT_TRUE(other.Load(key)->ended);
  EXPECT_EQ(std::ranges::count(Export(/*best_only=*/true), '\n'), 1);
}

TEST_F(CacheTest, ALogFromASlowerMachineIsRescaled) {
  Record(key, {{0, 4}});
  ASSERT_TRUE(Import(Export()).ok());
  cache = Cache::Open(":memory:").value();
  Record(key, {{0, 40}, {1, 30}});
  ASSERT_TRUE(Import(Export()).ok());
  EXPECT_EQ(Times(other, key), (Seconds{4, 3}));
}

TEST_F(CacheTest, ABadOrHugeLogImportsNothing) {
  Record(key, {{0, 4}});
  names[1] = "direct | whole vector=7 registers=1x1x1x1";
  Record(key, {{0, 4}, {1, 1}});
  EXPECT_TRUE(Import(Export()).status().message().substr(0, 6) == "log:2:");
  EXPECT_TRUE(absl::IsResourceExhausted(Import(Export(), 100).status()));
  EXPECT_TRUE(StatsOf(other)->groups().empty());
}

TEST_F(CacheTest, PruningKeepsWhatBuildsAndWarmStartsUse) {
  SearchKey older = key;
  older.codegen_version = "0-llvm1";
  Record(older, {{0, 4}, {1, 2}, {2, 0}});
  Record(key, {{0, 4}, {1, 2}, {2, 0}, {3, 3}});
  ASSERT_TRUE(cache.End(key, names[0]).ok());
  v1::PruneRule rule;
  EXPECT_EQ(Prune(cache, rule)->trials_removed(), 2);
  EXPECT_EQ(Times(cache, older), Seconds{2});
  rule.set_keep_best(2);
  EXPECT_EQ(Prune(cache, rule)->trials_removed(), 2);
  EXPECT_EQ(Times(cache, key), (Seconds{4, 2}));

  ASSERT_TRUE(cache.database().Execute("UPDATE searches SET updated = 5 WHERE id = 1").ok());
  rule.set_older_than_seconds(3600);
  EXPECT_EQ(Prune(cache, rule)->trials_removed(), 1);
  rule.set_max_bytes(1);
  EXPECT_EQ(Prune(cache, rule)->trials_removed(), 2);
}

TEST_F(CacheTest, PruningOneClassToASizeSparesTheOthersAndRefusesTheImpossible) {
  const SearchKey large = SearchKey::For(MatMulOf(40), TestDevice(2));
  Record(key, {{0, 4}});
  Record(large, {{0, 4}});
  const std::string model = "cost-model/" + large.codegen_version + "/" + large.device_class.name();
  ASSERT_TRUE(cache.PutDerived(model, std::string(1 << 20, 'x')).ok());
  v1::PruneRule rule;
  rule.set_device_class(key.device_class.name());
  rule.set_max_bytes(1 << 19);
  EXPECT_TRUE(absl::IsFailedPrecondition(Prune(cache, rule).status()));
  EXPECT_EQ(Times(cache, key), Seconds{4});
  EXPECT_TRUE(cache.GetDerived(model)->has_value());
}

TEST_F(CacheTest, AMigrationKeepsTheTrialsOrChangesNothing) {
  const ScratchFolder folder = ScratchFolder::Create().value();
  const std::filesystem::path path = folder.path() / "cache.db";
  cache = Cache::Open(path).value();
  Record(key, {{0, 4}});
  std::vector<const char*> steps(CacheMigrations().begin(), CacheMigrations().end());
  steps.push_back("ALTER TABLE trials ADD COLUMN joules REAL");
  steps.push_back("not SQL");
  EXPECT_FALSE(PrepareCache(cache.database(), steps).ok());
  EXPECT_TRUE(Cache::Open(path).ok());
  steps.pop_back();
  EXPECT_EQ(PrepareCache(cache.database(), steps), absl::OkStatus());
  EXPECT_EQ(Times(cache, key), Seconds{4});
  EXPECT_TRUE(absl::IsFailedPrecondition(Cache::Open(path).status()));
}

TEST_F(CacheTest, AReaderWhoMayNotWriteGetsTheTrialsAndLeavesNoFiles) {
  namespace fs = std::filesystem;
  for (const auto& [of_folder, of_file] : {std::pair{0555, 0666}, {0555, 0444}, {0777, 0444}}) {
    const ScratchFolder folder = ScratchFolder::Create().value();
    const fs::path path = folder.path() / "cache.db";
    cache = Cache::Open(path).value();
    Record(key, {{0, 4}});
    cache = Cache::Open(":memory:").value();
    fs::permissions(folder.path(), fs::perms(of_folder));
    fs::permissions(path, fs::perms(of_file));
    const uid_t user = geteuid();
    ASSERT_EQ(seteuid(user == 0 ? 65534 : user), 0);  // Root may write to any file.
    absl::StatusOr<Cache> opened = Cache::Open(path);
    ASSERT_EQ(seteuid(user), 0);
    ASSERT_EQ(opened.status(), absl::OkStatus());
    EXPECT_EQ(Times(*opened, key), Seconds{4});
    EXPECT_EQ(std::distance(fs::directory_iterator(folder.path()), {}), 1);
    fs::permissions(folder.path(), fs::perms::owner_all);
  }
}

}  // namespace
}  // namespace hone
