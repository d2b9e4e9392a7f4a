#pragma once

#include <memory>
#include <span>
#include <vector>

#include "loader/catalog/catalog.h"

namespace riomaster {

// Reads a dataset's records by their numbers in file order. Going forward in a chunk is cheap.
class RecordCursor {
 public:
  RecordCursor(std::shared_ptr<Catalog> catalog, const DatasetIdentity& files,
               const ClientOptions& client);

  // Neighbours in one file. The views last until the next call.
  struct Some {
    const recordio::Span* span;
    uint64_t first_index;  // In the file.
    std::span<const std::string_view> records;
    uint64_t lost = 0;  // In place of `records`.
    Status damage;

    uint64_t size() const { return records.size() + lost; }
  };
  // The first few of a range that is not empty. After an error it can be called again.
  StatusOr<Some> Read(Run range, const Interrupted& interrupted);

  // Whether it is in the middle of a chunk, which another cursor would have to read from its start.
  bool inside_chunk() const { return started_ && read_.end < span_end_; }

 private:
  Status Start(Run range, const Interrupted& interrupted);

  const std::shared_ptr<Catalog> catalog_;
  const DatasetIdentity files_;
  const PathMap path_map_;
  ReadGuard guard_;
  recordio::SliceReader reader_;
  std::vector<recordio::Span> spans_;
  recordio::Block block_;
  bool started_ = false;
  Run read_;               // The block's records.
  uint64_t span_end_ = 0;  // Of the block's span.
  uint64_t end_ = 0;       // Of all spans.
};

}  // namespace riomaster
