#pragma once

#include <memory>
#include <string>
#include <vector>

#include "loader/view/record_cursor.h"
#include "order/grouping.h"

namespace riomaster {

// The records that are to be measured, by their numbers in file order.
class ViewedRecords {
 public:
  ViewedRecords(std::shared_ptr<Catalog> catalog, const DatasetIdentity& files,
                const ClientOptions& client)
      : catalog_(std::move(catalog)),
        files_(files),
        client_(client),
        cursor_(catalog_, files, client) {}

  const DatasetIdentity& identity() const { return files_; }
  StatusOr<RecordCursor::Some> Read(Run range);
  // Whether to get at a record takes no long run through a compressed file.
  StatusOr<bool> IsNearby(uint64_t record);

  // So that the numbers of a file are found again among other files.
  struct File {
    uint64_t key;
    uint64_t records;
  };
  // These two take a look at every chunk.
  StatusOr<std::vector<File>> Files();
  StatusOr<Grouping> Divide(const ViewRule& rule, int numbers);

  // The master's.
  std::optional<SkipLimit> max_skipped() const { return catalog_->max_skipped(); }

 private:
  Status List();

  const std::shared_ptr<Catalog> catalog_;
  const DatasetIdentity files_;
  const ClientOptions client_;
  RecordCursor cursor_;
  std::vector<File> listed_;
  std::vector<StoredChunk> chunks_;
};

}  // namespace riomaster
