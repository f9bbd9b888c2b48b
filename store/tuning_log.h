#pragma once

#include <functional>
#include <istream>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "hone/v1/trial.pb.h"
#include "store/cache.h"

namespace hone {

inline constexpr int kTuningLogVersion = 1;

using RecordSink = std::function<absl::Status(const v1::TrialRecord&)>;
// Gives the next record, or nothing at the end.
using RecordSource = std::function<absl::StatusOr<std::optional<v1::TrialRecord>>()>;

// Gives every trial, or only the one that a build would use for each key. The cache is not held
// while `sink` runs.
absl::Status ExportTrials(Cache& cache, bool best_only, const RecordSink& sink);

struct ImportCounts {
  int64_t added = 0;
  int64_t known = 0;  // the cache had these already
};

// Validates and adds all records or none. The cache is held only after the source has ended; till
// then records wait in memory, with each subgraph once, and more than `max_bytes` of that is
// ResourceExhausted. A bad record is InvalidArgument, with `position()` in front ("log.jsonl:7"),
// or its number if that is empty.
absl::StatusOr<ImportCounts> ImportTrials(Cache& cache, const RecordSource& source,
                                          const std::function<std::string()>& position = {},
                                          int64_t max_bytes = int64_t{1} << 30);

// One line of a tuning log, with its line feed.
std::string ToLogLine(const v1::TrialRecord& record);

// Reads JSON Lines, with or without CRLF, a byte-order mark and blank lines.
class LogReader {
 public:
  LogReader(std::istream& stream, std::string name) : stream_(stream), name_(std::move(name)) {}
  // Errors start with the position.
  absl::StatusOr<std::optional<v1::TrialRecord>> Next();
  // "log.jsonl:7": the line last read.
  std::string Position() const;

 private:
  std::istream& stream_;
  std::string name_;
  int64_t line_ = 0;
  std::string buffer_;
};

}  // namespace hone
