#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "base/endian.h"
#include "riomaster/status.h"

namespace riomaster {

enum class Framing { kNone, kLines, kLengthPrefixed };

// Takes "lines" and "length_prefixed".
StatusOr<Framing> ParseFraming(const std::string& text);

// Buffered records on stdout.
class RecordOutput {
 public:
  // `interrupted` ends a write that a stalled reader blocks, with a Cancelled error, or
  // with DataLoss if that may have cut a record.
  explicit RecordOutput(Framing framing, std::function<bool()> interrupted = {})
      : framing_(framing), interrupted_(std::move(interrupted)) {}

  Status Write(std::string_view record) {
    if (framing_ == Framing::kNone) return {};
    if (framing_ == Framing::kLengthPrefixed) Append32(record.size(), buffer_);
    buffer_ += record;
    if (framing_ == Framing::kLines) buffer_ += '\n';
    return buffer_.size() >= kBufferBytes ? Flush() : Status();
  }

  Status Flush();

  // Whether a write failed because the reader has gone, as `head` does.
  bool reader_left() const { return reader_left_; }

 private:
  static constexpr size_t kBufferBytes = size_t{32} << 10;

  Framing framing_;
  std::function<bool()> interrupted_;
  std::string buffer_;
  bool reader_left_ = false;
};

}  // namespace riomaster
