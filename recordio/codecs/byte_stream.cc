#include "recordio/codecs/byte_stream.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

namespace riomaster::recordio {
namespace {

constexpr size_t kMinReadAheadBytes = 32;  // The next header comes along with a body.
constexpr size_t kMaxReadAheadBytes = size_t{256} << 10;

}  // namespace

Status ByteStream::Fill(size_t size) {
  read_ahead_ = std::clamp(read_ahead_ * 4, kMinReadAheadBytes, kMaxReadAheadBytes);
  while (end_ - begin_ < size) {
    const size_t kept = end_ - begin_;
    const size_t wanted = Plausible(std::max(size - kept + kMinReadAheadBytes, read_ahead_));
    if (wanted == 0) break;
    if (kept + wanted > buffer_.capacity()) {
      Buffer larger;
      std::copy_n(buffer_.data() + begin_, kept, larger.Reserve(kept + wanted));
      buffer_ = std::move(larger);
    } else {
      std::memmove(buffer_.data(), buffer_.data() + begin_, kept);
    }
    begin_ = 0;
    end_ = kept;
    RIO_ASSIGN_OR_RETURN(const size_t got, Read(buffer_.data() + kept, wanted));
    end_ += got;
    if (got < wanted) break;
  }
  return {};
}

ByteStream::View ByteStream::PeekAhead(size_t size) {
  Status failure = Peek(size).status();
  // A stream may deliver its last bytes first, and fail at the next read.
  if (failure.ok() && end_ - begin_ < size) failure = Fill(end_ - begin_ + 1);
  return {{buffer_.data() + begin_, end_ - begin_}, failure.ok() && end_ - begin_ < size, failure};
}

StatusOr<uint64_t> ByteStream::SkipUnbuffered(uint64_t size) {
  const size_t buffered = end_ - begin_;
  Consume(buffered);
  if (size > kSmallStepBytes) read_ahead_ = 0;
  RIO_ASSIGN_OR_RETURN(const uint64_t discarded, Discard(size - buffered));
  offset_ += discarded;
  return buffered + discarded;
}

char* ByteStream::Take(size_t size, Buffer& owner) {
  RIO_CHECK(size <= end_ - begin_);
  char* taken = buffer_.data() + begin_;
  Consume(size);
  const size_t rest = end_ - begin_;
  if (size <= rest) {
    std::copy_n(taken, size, owner.Reserve(size));
    return owner.data();
  }
  std::copy_n(taken + size, rest, owner.Reserve(rest));
  std::swap(buffer_, owner);
  begin_ = 0;
  end_ = rest;
  return taken;
}

StatusOr<size_t> ByteStream::ReadInto(char* out, size_t size) {
  const size_t buffered = std::min(size, end_ - begin_);
  std::copy_n(buffer_.data() + begin_, buffered, out);
  Consume(buffered);
  if (buffered == size) return size;
  if (size > kSmallStepBytes) read_ahead_ = 0;
  RIO_ASSIGN_OR_RETURN(const size_t got, Read(out + buffered, size - buffered));
  offset_ += got;
  return buffered + got;
}

Status ByteStream::Damage(std::string_view what, uint64_t ahead) const {
  return absl::DataLossError(fmt::format("offset {}: {}", offset() + ahead, what));
}

StatusOr<size_t> FileStream::Read(char* out, size_t size) {
  size = Plausible(size);
  RIO_RETURN_IF_ERROR(file_.Read(next_, size, out));
  return Discard(size);
}

StatusOr<uint64_t> FileStream::Discard(uint64_t size) {
  size = std::min(size, left_);
  next_ += size;
  left_ -= size;
  return size;
}

}  // namespace riomaster::recordio
