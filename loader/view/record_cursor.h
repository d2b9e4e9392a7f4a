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

  // Has streamed chunks read in another way: it fills the block with the first of some records of a
  // span, or returns false.
  using Shortcut = std::function<StatusOr<bool>(const recordio::Span&, Run, ReadGuard&,
                                                const Interrupted&, recordio::Block&)>;
  void Use(Shortcut shortcut) { shortcut_ = std::move(shortcut); }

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

  // Whether it holds something that the next cursor would have to make anew.
  bool inside_chunk() const { return started_ && (shortcut_ || read_.end < span_end_); }

 private:
  Status Start(Run range, const Interrupted& interrupted);
  StatusOr<std::optional<Some>> TakeShortcut(Run range, const Interrupted& interrupted);

  const std::shared_ptr<Catalog> catalog_;
  const DatasetIdentity files_;
  const PathMap path_map_;
  ReadGuard guard_;
  recordio::SliceReader reader_;
  std::vector<recordio::Span> spans_;
  recordio::Block block_;
  recordio::Block copied_;
  Shortcut shortcut_;
  bool started_ = false;
  Run read_;               // The block's records.
  uint64_t span_end_ = 0;  // Of the block's span.
  uint64_t begin_ = 0;     // Of the first span.
  uint64_t end_ = 0;       // Of all spans.
};

}  // namespace riomaster
