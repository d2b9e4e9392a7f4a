#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "io/file/file.h"
#include "riomaster/block.h"
#include "riomaster/status.h"

namespace riomaster::recordio {

// Buffered sequential bytes. It reads ahead while its reader takes small steps and stops when they
// are large, so walking headers costs neither a call per small chunk nor the bodies of large ones.
class ByteStream {
 public:
  virtual ~ByteStream() = default;

  // Bytes consumed, plus the offset at which the stream began.
  uint64_t offset() const { return offset_; }

  // At least `size` bytes, or all that are left. The view lasts until the next call.
  StatusOr<std::string_view> Peek(size_t size) {
    if (end_ - begin_ < size) RIO_RETURN_IF_ERROR(Fill(size));
    return std::string_view(buffer_.data() + begin_, end_ - begin_);
  }

  struct View {
    std::string_view bytes;
    bool last;       // The stream ends with them, and is whole.
    Status failure;  // Why there are fewer than were asked for.
  };
  // As Peek(), for a reader that has use for the bytes before a failure.
  View PeekAhead(size_t size);

  // Consumes `size` bytes and says how many there were.
  StatusOr<uint64_t> Skip(uint64_t size) {
    if (size > end_ - begin_) return SkipUnbuffered(size);
    Consume(size);
    return size;
  }

  // Consumes `size` peeked bytes, which from then on live in `owner`. Large runs are not copied.
  char* Take(size_t size, Buffer& owner);

  // Consumes `size` bytes into `out`, without buffering those that are not buffered yet. Returns
  // how many there were.
  StatusOr<size_t> ReadInto(char* out, size_t size);

  // A DataLoss error that names the place `ahead` bytes after offset().
  virtual Status Damage(std::string_view what, uint64_t ahead = 0) const;

  // The memory that it needs besides its buffer.
  virtual uint64_t held_bytes() const { return 0; }

 protected:
  explicit ByteStream(uint64_t offset) : offset_(offset) {}

  // How many of `wanted` further bytes deserve memory now: a lying length must not get any.
  virtual size_t Plausible(size_t wanted) const = 0;
  // These return less than `size` only at the end.
  virtual StatusOr<size_t> Read(char* out, size_t size) = 0;
  virtual StatusOr<uint64_t> Discard(uint64_t size) = 0;

 private:
  static constexpr size_t kSmallStepBytes = 8192;

  Status Fill(size_t size);
  StatusOr<uint64_t> SkipUnbuffered(uint64_t size);

  void Consume(size_t size) {
    begin_ += size;
    offset_ += size;
    if (size > kSmallStepBytes) read_ahead_ = 0;
  }

  Buffer buffer_;
  size_t begin_ = 0;
  size_t end_ = 0;
  size_t read_ahead_ = 0;
  uint64_t offset_;
};

// A range of a file, which must outlive the stream.
class FileStream final : public ByteStream {
 public:
  FileStream(const File& file, uint64_t offset, uint64_t length)
      : ByteStream(offset), file_(file), next_(offset), left_(length) {}
  explicit FileStream(const File& file) : FileStream(file, 0, file.size()) {}

 private:
  size_t Plausible(size_t wanted) const override { return std::min<uint64_t>(wanted, left_); }
  StatusOr<size_t> Read(char* out, size_t size) override;
  StatusOr<uint64_t> Discard(uint64_t size) override;

  const File& file_;
  uint64_t next_;
  uint64_t left_;
};

}  // namespace riomaster::recordio
