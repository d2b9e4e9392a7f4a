#include "master/store/store.h"

#include "tests/support/testing.h"

namespace riomaster {
namespace {

class SqliteFolder : public ::testing::Test {
 protected:
  StatusOr<std::string> Reopen() {
    store_.reset();
    RIO_ASSIGN_OR_RETURN(store_, OpenSqliteStore(folder_ / "state"));
    return store_->Load();
  }
  TemporaryFolder folder_;
  std::unique_ptr<Store> store_;
};

TEST_F(SqliteFolder, LostEndOfTheWriteAheadLogIsNoticed) {
  ASSERT_OK(Reopen().status());
  for (const char* entry : {"a", "b", "c"}) ASSERT_OK(store_->Append(entry));
  // What a kill leaves, less the last write.
  std::filesystem::copy(folder_ / "state", folder_ / "copy");
  const std::string log = folder_ / "copy/state.db-wal";
  std::filesystem::resize_file(log, std::filesystem::file_size(log) - 1);
  EXPECT_THAT(Message(OpenSqliteStore(folder_ / "copy").value()->Load().status()),
              HasSubstr("it ends at entry 2, and 3 were written"));
}

TEST_F(SqliteFolder, ChangedEntryIsNoticed) {
  ASSERT_OK(Reopen().status());
  ASSERT_OK(store_->Append("an entry"));
  store_.reset();
  std::string bytes = Contents(folder_ / "state/state.db");
  bytes[bytes.find("an entry")] = 'A';
  Overwrite(folder_ / "state/state.db", bytes);
  EXPECT_THAT(Message(Reopen().status()), HasSubstr("is damaged: entry 1"));
}

}  // namespace
}  // namespace riomaster
