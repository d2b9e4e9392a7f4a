// docs/storage.md describes the folder.

#include <fcntl.h>
#include <fmt/format.h>
#include <sqlite3.h>
#include <sys/file.h>

#include <cerrno>
#include <filesystem>

#include "base/codec.h"
#include "base/descriptor.h"
#include "base/endian.h"
#include "master/store/store.h"

namespace riomaster {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kApplicationId = 0x72696f6d;  // "riom"
constexpr int64_t kVersion = 1;

using Database = std::unique_ptr<sqlite3, decltype([](sqlite3* db) { sqlite3_close_v2(db); })>;
using Statement =
    std::unique_ptr<sqlite3_stmt, decltype([](sqlite3_stmt* s) { sqlite3_finalize(s); })>;

class SqliteStore final : public Store {
 public:
  explicit SqliteStore(const std::string& folder) : folder_(folder), path_(folder + "/state.db") {}

  Status Open() {
    RIO_RETURN_IF_ERROR(Lock());
    std::error_code error;
    const uintmax_t size = fs::file_size(path_, error);
    if (error == std::errc::no_such_file_or_directory && committed_ == 0) {
      RIO_RETURN_IF_ERROR(Create());
    } else if (error || size == 0) {
      // SQLite would take an empty file for a new database, and delete its log.
      return Damaged(error ? "state.db: " + error.message() : "state.db is empty");
    }
    RIO_RETURN_IF_ERROR(Connect(path_, SQLITE_OPEN_READWRITE));
    // Until the first write, closing leaves the files exactly as they were found.
    sqlite3_db_config(db_.get(), SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, nullptr);
    RIO_ASSIGN_OR_RETURN(const int64_t application, Number("PRAGMA application_id"));
    RIO_ASSIGN_OR_RETURN(const int64_t version, Number("PRAGMA user_version"));
    if (application != kApplicationId) return Damaged("state.db is not a master's state");
    if (version != kVersion) {
      return absl::FailedPreconditionError(
          fmt::format("the state in {} has format version {}, and this master reads version {}: "
                      "use a newer release",
                      folder_, version, kVersion));
    }
    RIO_RETURN_IF_ERROR(
        Execute("PRAGMA wal_autocheckpoint=256; PRAGMA journal_size_limit=2097152"));
    RIO_ASSIGN_OR_RETURN(insert_, Prepare("INSERT INTO log VALUES (?, ?)"));
    return {};
  }

  StatusOr<std::string> Load() override {
    RIO_ASSIGN_OR_RETURN(const Statement rows,
                         Prepare("SELECT sequence, entry FROM log ORDER BY sequence"));
    std::string all;
    int result = sqlite3_step(rows.get());
    for (; result == SQLITE_ROW; result = sqlite3_step(rows.get())) {
      const uint64_t sequence = sqlite3_column_int64(rows.get(), 0);
      const auto* blob = static_cast<const char*>(sqlite3_column_blob(rows.get(), 1));
      const auto entry = Unseal({blob, static_cast<size_t>(sqlite3_column_bytes(rows.get(), 1))});
      if (!entry.ok())
        return Damaged(fmt::format("entry {}: {}", sequence, Message(entry.status())));
      const std::string header = Header(sequence, /*first=*/last_ == 0);
      if (!entry->starts_with(header) || (last_ != 0 && sequence != last_ + 1)) {
        return Damaged(fmt::format("what came before entry {} is missing", sequence));
      }
      all += entry->substr(header.size());
      last_ = sequence;
    }
    if (result != SQLITE_DONE) return Failure();
    if (last_ < committed_) {
      return Damaged(fmt::format("it ends at entry {}, and {} were written; is state.db-wal whole?",
                                 last_, committed_));
    }
    return all;
  }

  Status Append(std::string_view entry) override {
    RIO_RETURN_IF_ERROR(Insert(entry, /*first=*/last_ == 0));
    return Committed();
  }

  Status Replace(std::string_view snapshot) override {
    RIO_RETURN_IF_ERROR(Execute("BEGIN; DELETE FROM log"));
    RIO_RETURN_IF_ERROR(Insert(snapshot, /*first=*/true));
    RIO_RETURN_IF_ERROR(Execute("COMMIT; PRAGMA incremental_vacuum"));
    return Committed();
  }

 private:
  // Under the checksum, so that an entry cannot pass for another.
  static std::string Header(uint64_t sequence, bool first) {
    return Encode(sequence << 1 | (first ? 1 : 0));
  }

  Status Lock() {
    std::error_code error;
    if (fs::create_directories(folder_, error)) RIO_RETURN_IF_ERROR(SyncFolder(folder_ + "/.."));
    if (error) {
      return absl::UnavailableError(
          fmt::format("cannot create the state folder {}: {}", folder_, error.message()));
    }
    const std::string path = folder_ + "/lock";
    lock_ = Descriptor(::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
    if (!lock_.valid()) return ErrnoError(absl::StatusCode::kUnavailable, "cannot open " + path);
    if (::flock(lock_.get(), LOCK_EX | LOCK_NB) != 0) {
      if (errno != EWOULDBLOCK)
        return ErrnoError(absl::StatusCode::kUnavailable, "cannot lock " + path);
      return absl::FailedPreconditionError(
          fmt::format("the state folder {} is in use by another master", folder_));
    }
    RIO_ASSIGN_OR_RETURN(const std::string mark, ReadAll(lock_.get(), 4096, path));
    const auto bytes = Unseal(mark);
    if (bytes.ok()) committed_ = Decode<uint64_t>(*bytes).value_or(0);
    return {};
  }

  // Under another name first, so that state.db is never half made.
  Status Create() {
    const std::string temporary = folder_ + "/new.db";
    std::error_code error;
    for (const char* suffix : {"", "-journal", "-wal"}) fs::remove(temporary + suffix, error);
    RIO_RETURN_IF_ERROR(Connect(temporary, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE));
    RIO_RETURN_IF_ERROR(Execute(fmt::format(
        "PRAGMA auto_vacuum=INCREMENTAL; BEGIN; PRAGMA application_id={}; PRAGMA user_version={};"
        "CREATE TABLE log (sequence INTEGER PRIMARY KEY, entry BLOB NOT NULL); COMMIT; PRAGMA "
        "journal_mode=WAL",
        kApplicationId, kVersion)));
    db_.reset();
    fs::rename(temporary, path_, error);
    if (error)
      return absl::UnavailableError(fmt::format("cannot create {}: {}", path_, error.message()));
    return SyncFolder(folder_);
  }

  Status Connect(const std::string& path, int flags) {
    sqlite3* db = nullptr;
    // An absolute path is never taken for a "file:" URI.
    const int result =
        sqlite3_open_v2(fs::absolute(path).c_str(), &db, flags | SQLITE_OPEN_NOMUTEX, nullptr);
    db_.reset(db);
    if (result != SQLITE_OK) return Failure();
    return Execute("PRAGMA locking_mode=EXCLUSIVE; PRAGMA synchronous=FULL");
  }

  Status Insert(std::string_view bytes, bool first) {
    const std::string sealed = Seal(Header(last_ + 1, first).append(bytes));
    sqlite3_bind_int64(insert_.get(), 1, static_cast<int64_t>(last_ + 1));
    const bool done = sqlite3_bind_blob64(insert_.get(), 2, sealed.data(), sealed.size(),
                                          SQLITE_STATIC) == SQLITE_OK &&
                      sqlite3_step(insert_.get()) == SQLITE_DONE;
    Status status = done ? Status() : Failure();
    sqlite3_reset(insert_.get());
    return status;
  }

  // SQLite drops a damaged or missing end of its log in silence. The lock file keeps the last
  // sequence number to show that up. It is not synced, so it may lag, but it never leads.
  Status Committed() {
    sqlite3_db_config(db_.get(), SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0, nullptr);
    const std::string mark = Seal(Encode(++last_));
    if (::pwrite(lock_.get(), mark.data(), mark.size(), 0) < 0) {
      return ErrnoError(absl::StatusCode::kUnavailable, "cannot write the state in " + folder_);
    }
    return {};
  }

  Status Execute(const std::string& sql) {
    return sqlite3_exec(db_.get(), sql.c_str(), nullptr, nullptr, nullptr) == SQLITE_OK ? Status()
                                                                                        : Failure();
  }

  StatusOr<Statement> Prepare(const char* sql) {
    sqlite3_stmt* statement = nullptr;
    if (sqlite3_prepare_v2(db_.get(), sql, -1, &statement, nullptr) != SQLITE_OK) return Failure();
    return Statement(statement);
  }

  StatusOr<int64_t> Number(const char* sql) {
    RIO_ASSIGN_OR_RETURN(const Statement statement, Prepare(sql));
    if (sqlite3_step(statement.get()) != SQLITE_ROW) return Failure();
    return sqlite3_column_int64(statement.get(), 0);
  }

  Status Failure() const {
    const int code = sqlite3_errcode(db_.get());
    const std::string message = sqlite3_errmsg(db_.get());
    if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB || code == SQLITE_ERROR)
      return Damaged(message);
    const int cause = code == SQLITE_IOERR ? sqlite3_system_errno(db_.get()) : 0;
    return absl::UnavailableError(fmt::format(
        "cannot write the state in {}: {}{}. All that was acknowledged is kept; check that the "
        "disk "
        "is not full, and start the master again",
        folder_, message, cause == 0 ? "" : " (" + std::generic_category().message(cause) + ")"));
  }

  Status Damaged(std::string_view why) const {
    return absl::DataLossError(
        fmt::format("the state in {} is damaged: {}. It is left as it is; use another --state_dir "
                    "and Restore a checkpoint",
                    folder_, why));
  }

  std::string folder_;
  std::string path_;
  Descriptor lock_;
  Database db_;
  Statement insert_;
  uint64_t committed_ = 0;  // What the lock file said at the start.
  uint64_t last_ = 0;
};

}  // namespace

StatusOr<std::unique_ptr<Store>> OpenSqliteStore(const std::string& folder) {
  auto store = std::make_unique<SqliteStore>(folder);
  RIO_RETURN_IF_ERROR(store->Open());
  return store;
}

}  // namespace riomaster
