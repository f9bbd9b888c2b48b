#include "tuner/sqlite.h"

#include <fcntl.h>
#include <sqlite3.h>
#include <unistd.h>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "base/status_macros.h"

namespace hone {
namespace {

constexpr int kBusyMilliseconds = 60'000;

struct Binder {
  int operator()(std::nullptr_t) const { return sqlite3_bind_null(statement, position); }
  int operator()(int64_t value) const { return sqlite3_bind_int64(statement, position, value); }
  int operator()(double value) const { return sqlite3_bind_double(statement, position, value); }
  // A null pointer would bind NULL.
  int operator()(std::string_view text) const {
    return sqlite3_bind_text64(statement, position, text.empty() ? "" : text.data(), text.size(),
                               SQLITE_STATIC, SQLITE_UTF8);
  }
  int operator()(SqlBlob blob) const {
    return sqlite3_bind_blob64(statement, position, blob.bytes.empty() ? "" : blob.bytes.data(),
                               blob.bytes.size(), SQLITE_STATIC);
  }

  sqlite3_stmt* statement;
  int position;
};

}  // namespace

int64_t SqlRow::Integer(int column) const { return sqlite3_column_int64(statement_, column); }

double SqlRow::Real(int column) const { return sqlite3_column_double(statement_, column); }

std::string SqlRow::Text(int column) const {
  const auto* data = static_cast<const char*>(sqlite3_column_blob(statement_, column));
  return data == nullptr ? "" : std::string(data, sqlite3_column_bytes(statement_, column));
}

absl::StatusOr<std::unique_ptr<Database>> Database::Open(const std::filesystem::path& path) {
  std::error_code ignored;  // The open below reports a folder that is still missing.
  if (std::filesystem::is_directory(path, ignored)) {
    return absl::InvalidArgumentError(path.string() + ": is a folder; name a file");
  }
  std::filesystem::create_directories(path.parent_path(), ignored);
  std::unique_ptr<Database> database(new Database(path));
  const int code = sqlite3_open_v2(path.c_str(), &database->connection_,
                                   SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE, nullptr);
  if (code != SQLITE_OK) return database->Error(code);
  sqlite3_busy_timeout(database->connection_, kBusyMilliseconds);
  // Without a limit, the log keeps the size of the largest transaction.
  HONE_RETURN_IF_ERROR(database->Script(
      "PRAGMA foreign_keys = ON; PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 67108864"));
  return database;
}

Database::~Database() {
  for (const auto& [sql, statement] : statements_) sqlite3_finalize(statement);
  sqlite3_close(connection_);
}

bool Database::IsReadOnly() const { return sqlite3_db_readonly(connection_, "main") == 1; }

absl::Status Database::SwitchToCopy() {
  HONE_ASSIGN_OR_RETURN(const std::unique_ptr<Database> copy, Open(""));
  sqlite3_backup* backup = sqlite3_backup_init(copy->connection_, "main", connection_, "main");
  const int code = backup == nullptr ? SQLITE_ERROR : sqlite3_backup_step(backup, -1);
  sqlite3_backup_finish(backup);
  std::swap(connection_, copy->connection_);
  std::swap(statements_, copy->statements_);
  return code == SQLITE_DONE ? absl::OkStatus() : Error(code);
}

absl::Status Database::Error(int code) const {
  const std::string message = absl::StrCat(path_.string(), ": ", sqlite3_errmsg(connection_));
  switch (code & 0xff) {
    case SQLITE_CORRUPT:
    case SQLITE_NOTADB:
      return absl::DataLossError(message + "\nmove the damaged file aside, or name another");
    case SQLITE_FULL:
      return absl::ResourceExhaustedError(message);
    case SQLITE_BUSY:
    case SQLITE_LOCKED:
      return absl::UnavailableError(message);
    default:
      return absl::InternalError(message);
  }
}

absl::Status Database::Script(const std::string& sql) {
  const std::lock_guard lock(mutex_);
  const int code = sqlite3_exec(connection_, sql.c_str(), nullptr, nullptr, nullptr);
  return code == SQLITE_OK ? absl::OkStatus() : Error(code);
}

absl::Status Database::Query(const std::string& sql, SqlValues values,
                             const std::function<void(const SqlRow&)>& visit) {
  const std::lock_guard lock(mutex_);
  sqlite3_stmt*& statement = statements_[sql];
  if (statement == nullptr) {
    const int code = sqlite3_prepare_v2(connection_, sql.c_str(), -1, &statement, nullptr);
    if (code != SQLITE_OK) return Error(code);
  }
  const absl::Cleanup reset = [statement] {
    sqlite3_reset(statement);
    sqlite3_clear_bindings(statement);
  };
  int position = 0;
  for (const SqlValue& value : values) {
    const int code = std::visit(Binder{statement, ++position}, value);
    if (code != SQLITE_OK) return Error(code);
  }
  int code = 0;
  while ((code = sqlite3_step(statement)) == SQLITE_ROW) visit(SqlRow(statement));
  return code == SQLITE_DONE ? absl::OkStatus() : Error(code);
}

absl::Status Database::Execute(const std::string& sql, SqlValues values) {
  return Query(sql, values, [](const SqlRow&) {});
}

absl::StatusOr<int64_t> Database::Change(const std::string& sql, SqlValues values) {
  const std::lock_guard lock(mutex_);
  HONE_RETURN_IF_ERROR(Execute(sql, values));
  return sqlite3_changes64(connection_);
}

absl::StatusOr<int64_t> Database::QueryInteger(const std::string& sql, SqlValues values) {
  int64_t result = 0;
  HONE_RETURN_IF_ERROR(Query(sql, values, [&](const SqlRow& row) { result = row.Integer(0); }));
  return result;
}

absl::Status Database::Transaction(const std::function<absl::Status()>& body) {
  const std::lock_guard lock(mutex_);
  HONE_RETURN_IF_ERROR(Execute("BEGIN IMMEDIATE"));
  absl::Status status = body();
  if (status.ok()) status = Execute("COMMIT");
  // SQLite has rolled back by itself after some errors, and then this fails harmlessly.
  if (!status.ok()) Execute("ROLLBACK").IgnoreError();
  return status;
}

absl::Status Database::DeferSyncs() {
  HONE_ASSIGN_OR_RETURN(const int64_t has_log,
                        QueryInteger("SELECT journal_mode = 'wal' FROM pragma_journal_mode"));
  if (has_log == 0) return absl::OkStatus();
  unsynced_log_ = sqlite3_filename_wal(sqlite3_db_filename(connection_, "main"));
  return Script("PRAGMA synchronous = NORMAL");
}

absl::Status Database::Sync() const {
  if (unsynced_log_.empty()) return absl::OkStatus();
  // SQLite has no lock on this file, so closing it releases none.
  const int log = open(unsynced_log_.c_str(), O_RDONLY | O_CLOEXEC);
  const int error = log >= 0 && fdatasync(log) == 0 ? 0 : errno;
  if (log >= 0) close(log);
  return error == 0 ? absl::OkStatus() : absl::ErrnoToStatus(error, unsynced_log_);
}

}  // namespace hone
