#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <initializer_list>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <variant>

#include "absl/status/statusor.h"

struct sqlite3;
struct sqlite3_stmt;

namespace hone {

struct SqlBlob {
  std::string_view bytes;
};
using SqlValue = std::variant<std::nullptr_t, int64_t, double, std::string_view, SqlBlob>;
using SqlValues = std::initializer_list<SqlValue>;

// One row of a result, valid during its callback. NULL reads as zero or as empty.
class SqlRow {
 public:
  explicit SqlRow(sqlite3_stmt* statement) : statement_(statement) {}
  int64_t Integer(int column) const;
  double Real(int column) const;
  std::string Text(int column) const;  // or a blob

 private:
  sqlite3_stmt* statement_;
};

// One connection to an SQLite file. Thread-safe: calls, and whole transactions, take turns. Errors
// start with the path. A damaged file is DataLoss, and a full disk ResourceExhausted.
class Database {
 public:
  // Creates the file and its folder if they are missing, and writes nothing to one that exists.
  // ":memory:" is a private database. A file in a read-only folder is read-only.
  static absl::StatusOr<std::unique_ptr<Database>> Open(const std::filesystem::path& path);
  Database(const Database&) = delete;
  Database& operator=(const Database&) = delete;
  ~Database();

  const std::filesystem::path& path() const { return path_; }

  // A write-ahead log for a new file on a local disk, and a rollback journal for any file on a
  // network. Call it once the file is known to be Hone's: until then it may be locked. If this or
  // an earlier call is Unavailable, close the database and open it again.
  absl::Status ChooseJournalMode();

  // Any number of statements without parameters.
  absl::Status Script(const std::string& sql);
  // One statement, which is kept prepared. Gives the number of rows that it changed.
  absl::StatusOr<int64_t> Change(const std::string& sql, SqlValues values = {});
  absl::Status Execute(const std::string& sql, SqlValues values = {});
  // `visit` may run other statements.
  absl::Status Query(const std::string& sql, SqlValues values,
                     const std::function<void(const SqlRow&)>& visit);
  // The first column of the last row, or 0.
  absl::StatusOr<int64_t> QueryInteger(const std::string& sql, SqlValues values = {});

  // Commits if `body` succeeds, and leaves no trace if not. Waits for other writers. Does not nest.
  absl::Status Transaction(const std::function<absl::Status()>& body);

  // From now on a commit survives a crash of the process, but a loss of power only after Sync, for
  // which threads do not take turns. Call it before threads share the database.
  absl::Status DeferSyncs();
  absl::Status Sync() const;

 private:
  explicit Database(std::filesystem::path path) : path_(std::move(path)) {}
  absl::Status Connect(const std::string& name, int flags);
  // Before the first statement: sets up a connection that is safe where the file lies.
  absl::Status SuitFileSystem();
  bool IsReadOnly() const;
  absl::Status Error(int code) const;

  std::filesystem::path path_;
  bool is_local_ = true;
  std::string unsynced_log_;  // the write-ahead log, once syncs are deferred
  std::recursive_mutex mutex_;
  sqlite3* connection_ = nullptr;
  std::map<std::string, sqlite3_stmt*> statements_;
};

}  // namespace hone
