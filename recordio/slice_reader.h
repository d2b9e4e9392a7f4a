#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "io/file/file.h"
#include "riomaster/block.h"
#include "riomaster/span.h"
#include "riomaster/status.h"

namespace riomaster::recordio {

class BlockDecoder;
class RowReader;

// Reads a slice: `records` records after the first `skip` of some spans.
class SliceReader {
 public:
  // Up to `ahead_bytes` of objects are fetched before they are read.
  explicit SliceReader(std::shared_ptr<const RowReader> rows = nullptr,
                       uint64_t ahead_bytes = kReadAheadBytes);
  ~SliceReader();

  // A shuffled row group that decodes to more is an InvalidArgument error.
  void LimitRowGroups(uint64_t bytes) { most_shuffled_bytes_ = bytes; }

  // Starts on a slice. The last file stays open, as the next slice is often in it.
  Status Start(std::vector<Span> spans, uint64_t skip, uint64_t records);
  // After Start(): downloads that have some of the slice.
  void ReadFrom(std::vector<std::shared_ptr<Download>> downloads) { lent_ = std::move(downloads); }

  // Fills `block` with at least one position, or returns false at the end. Each position of the
  // slice comes once, as a record or as lost to damage. An error means that a file cannot be opened
  // (NotFound), cannot be read, or is of another version than its span.
  StatusOr<bool> Next(Block& block);

  // The file that Next() will read, or "" at the end.
  std::string NextPath();

  // Which of the spans the last block or error is from, and the place in it where that starts.
  size_t span_index() const { return span_; }
  uint64_t span_position() const { return last_position_; }
  const Span& span() const { return spans_[span_]; }
  // After an error: the version that the file has, if that is what is wrong.
  const std::optional<std::string>& found_version() const { return found_version_; }
  // As BlockDecoder::held_bytes().
  uint64_t held_bytes() const;

  // Takes back the last block or error, so that Next() reads it again from the file that has this
  // name by then.
  void Retry();
  // Lets the last span's file have `version`, for as long as this reader lives.
  void AcceptVersion(const std::string& version);
  // Turns the last error into a block that loses the rest of its span.
  void LoseRestOfSpan(Block& block, Status why);

 private:
  void SkipWholeSpans();
  bool ListIndices(Block& block);
  Status OpenSpan();
  void DownloadAhead();
  void DropDownloads();
  Status CheckVersion();
  Status Decode(Block& block);
  Status DecodeShuffled(Block& block);

  std::shared_ptr<const RowReader> rows_;
  uint64_t ahead_bytes_;
  uint64_t most_shuffled_bytes_ = kMaxChunkBytes;
  std::vector<Span> spans_;
  std::vector<std::shared_ptr<Download>> downloads_;  // Of the first spans. Any may be null.
  std::vector<std::shared_ptr<Download>> lent_;
  size_t span_ = 0;
  uint64_t span_done_ = 0;  // Positions of the span that have been decoded.
  uint64_t skip_ = 0;
  uint64_t left_ = 0;
  uint64_t last_position_ = 0;
  uint64_t last_left_ = 0;
  std::optional<File> file_;
  std::set<std::pair<std::string, uint64_t>> checked_;  // Versions, and their files' times then.
  std::optional<std::string> found_version_;
  std::map<std::string, std::string> accepted_;  // By path.
  std::unique_ptr<BlockDecoder> decoder_;
};

}  // namespace riomaster::recordio
