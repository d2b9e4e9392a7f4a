#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "io/file.h"
#include "riomaster/block.h"
#include "riomaster/span.h"
#include "riomaster/status.h"

namespace riomaster::recordio {

class BlockDecoder;

// Reads a slice: `records` records after the first `skip` of some spans.
class SliceReader {
 public:
  SliceReader();
  ~SliceReader();

  // Starts on a slice. The last file stays open, as the next slice is often in it.
  Status Start(std::vector<Span> spans, uint64_t skip, uint64_t records);

  // Fills `block` with at least one position, or returns false at the end. Each position of the
  // slice comes once, as a record or as lost to damage. An error means that a file cannot be opened
  // (NotFound) or read, and ends the slice.
  StatusOr<bool> Next(Block& block);

  // Which of the spans the last block is from.
  size_t span_index() const { return span_; }

 private:
  const Span& span() const { return spans_[span_]; }
  Status OpenSpan();
  Status Decode(Block& block);
  Status DecodeShuffled(Block& block);

  std::vector<Span> spans_;
  size_t span_ = 0;
  uint64_t span_done_ = 0;  // Positions of the span that have been decoded.
  uint64_t skip_ = 0;
  uint64_t left_ = 0;
  std::optional<File> file_;
  std::unique_ptr<BlockDecoder> decoder_;
};

}  // namespace riomaster::recordio
