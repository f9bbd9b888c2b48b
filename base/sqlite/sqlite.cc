#include "base/sqlite/sqlite.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sqlite3.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "base/descriptor.h"
#include "base/draft_file.h"
#include "base/status_macros.h"

namespace hone {
namespace {

namespace fs = std::filesystem;

constexpr int kBusyMilliseconds = 60'000;

// The users of a write-ahead log share memory, so they must be on one host. A file system that is
// not known to be local may have users on others.
bool IsLocal(const std::string& file) {
  constexpr uint32_t kZfs = 0x2fc12fc1;
  constexpr uint32_t kBcachefs = 0xca451a4e;
  constexpr uint32_t kLocal[] = {EXT4_SUPER_MAGIC,
                                 XFS_SUPER_MAGIC,
                                 BTRFS_SUPER_MAGIC,
                                 F2FS_SUPER_MAGIC,
                                 TMPFS_MAGIC,
                                 OVERLAYFS_SUPER_MAGIC,
                                 kZfs,
                                 kBcachefs};
  struct statfs facts{};
  return statfs(file.c_str(), &facts) == 0 &&
         std::ranges::count(kLocal, static_cast<uint32_t>(facts.f_type)) > 0;
}

// Reads the header directly, because any SQL statement would open the write-ahead log. Uses
// SQLite's own descriptor, because closing another would drop this process's POSIX locks.
bool IsInWalMode(sqlite3* connection) {
  constexpr int kReadVersionOffset = 19;
  sqlite3_file* file = nullptr;
  sqlite3_file_control(connection, "main", SQLITE_FCNTL_FILE_POINTER, static_cast<void*>(&file));
  char version = 0;
  return file != nullptr && file->pMethods != nullptr &&
         file->pMethods->xRead(file, &version, 1, kReadVersionOffset) == SQLITE_OK && version == 2;
}

bool MayWrite(const fs::path& path) {
  return faccessat(AT_FDCWD, path.c_str(), W_OK, AT_EACCESS) == 0;
}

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

absl::StatusOr<std::unique_ptr<Database>> Database::Open(const fs::path& path) {
  std::error_code ignored;  // The open below reports a folder that is still missing.
  if (fs::is_directory(path, ignored)) {
    return absl::InvalidArgumentError(path.string() + ": is a folder; name a file");
  }
  fs::create_directories(path.parent_path(), ignored);
  std::unique_ptr<Database> database(new Database(path));
  HONE_RETURN_IF_ERROR(database->Connect(path, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE));
  HONE_RETURN_IF_ERROR(database->SuitFileSystem());
  // Without a limit, the log keeps the size of the largest transaction.
  HONE_RETURN_IF_ERROR(
      database->Script("PRAGMA foreign_keys = ON; PRAGMA synchronous = EXTRA; PRAGMA "
                       "journal_size_limit = 67108864"));
  return database;
}

absl::Status Database::Connect(const std::string& name, int flags) {
  sqlite3_close(connection_);
  const int code = sqlite3_open_v2(name.c_str(), &connection_, flags, nullptr);
  if (code != SQLITE_OK) return Error(code);
  sqlite3_busy_timeout(connection_, kBusyMilliseconds);
  return absl::OkStatus();
}

absl::Status Database::SuitFileSystem() {
  const std::string file = sqlite3_db_filename(connection_, "main");  // absolute, without links
  if (file.empty()) return absl::OkStatus();
  is_local_ = IsLocal(file);
  const bool is_wal = IsInWalMode(connection_);
  // In this mode the log's index is in private memory.
  constexpr char kExclusive[] = "PRAGMA locking_mode = EXCLUSIVE";
  if (!IsReadOnly() && MayWrite(FolderOf(file))) {
    if (is_local_ || !is_wal) return absl::OkStatus();
    sqlite3_busy_timeout(connection_, 0);  // Two processes could deadlock on this lock.
    return Script(kExclusive);
  }
  // SQLite would create the log and its index even to read. That fails, or else leaves files which
  // the cache's owner cannot write.
  const std::string uri =
      "file:" + absl::StrReplaceAll(file, {{"%", "%25"}, {"?", "%3f"}, {"#", "%23"}});
  constexpr int kFlags = SQLITE_OPEN_READONLY | SQLITE_OPEN_URI;
  std::error_code ignored;
  if (!is_wal) return Connect(uri, kFlags);
  if (!fs::exists(file + "-wal", ignored)) return Connect(uri + "?immutable=1", kFlags);
  if (is_local_ && fs::exists(file + "-shm", ignored)) return Connect(uri, kFlags);
  // This VFS takes no locks. An exclusive lock would need write access.
  HONE_RETURN_IF_ERROR(Connect(uri + "?vfs=unix-none", kFlags));
  return Script(kExclusive);
}

absl::Status Database::ChooseJournalMode() {
  if (IsReadOnly()) return absl::OkStatus();
  if (is_local_) {
    // Only a new file gets WAL. An existing one may have left it because other hosts use it by NFS.
    HONE_ASSIGN_OR_RETURN(const int64_t pages, QueryInteger("PRAGMA page_count"));
    return pages == 0 ? Script("PRAGMA journal_mode = WAL") : absl::OkStatus();
  }
  // SQLite releases the exclusive lock only at the next read, which is why user_version is read.
  HONE_RETURN_IF_ERROR(
      Script("PRAGMA journal_mode = DELETE; PRAGMA locking_mode = NORMAL; PRAGMA user_version"));
  sqlite3_busy_timeout(connection_, kBusyMilliseconds);
  return absl::OkStatus();
}

Database::~Database() {
  for (const auto& [sql, statement] : statements_) sqlite3_finalize(statement);
  sqlite3_close(connection_);
}

bool Database::IsReadOnly() const { return sqlite3_db_readonly(connection_, "main") == 1; }

absl::Status Database::Error(int code) const {
  const std::string message = absl::StrCat(path_.string(), ": ", sqlite3_errmsg(connection_));
  switch (code & 0xff) {
    case SQLITE_CORRUPT:
    case SQLITE_NOTADB:
      return absl::DataLossError(message + "\nmove the damaged file aside, or name another");
    case SQLITE_CANTOPEN:
    case SQLITE_READONLY:
      return absl::InternalError(
          message +
          "\nname a file that you may write, in a folder that you may write, with --cache");
    case SQLITE_IOERR:  // SQLite's message omits errno, such as a full disk or quota.
      if (sqlite3_system_errno(connection_) == 0) return absl::InternalError(message);
      return absl::InternalError(
          absl::ErrnoToStatus(sqlite3_system_errno(connection_), message).message());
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
  const Descriptor log(open(unsynced_log_.c_str(), O_RDONLY | O_CLOEXEC));
  if (log.ok() && fdatasync(log.get()) == 0) return absl::OkStatus();
  return absl::ErrnoToStatus(errno, unsynced_log_);
}

}  // namespace hone
