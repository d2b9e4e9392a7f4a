#include "recordio/codecs/checked_stream.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/checksum.h"

namespace riomaster::recordio {
namespace {

// A reader holds one segment, and a span carries the checksums of all.
uint64_t SegmentBytes(uint64_t size) {
  return std::clamp<uint64_t>(size / 1024, uint64_t{128} << 10, uint64_t{16} << 20);
}

}  // namespace

uint64_t SegmentsOf(uint64_t size) { return (size + SegmentBytes(size) - 1) / SegmentBytes(size); }

Status NotAsIndexed(uint64_t offset) {
  return absl::DataLossError(fmt::format(
      "offset {}: the checksum is wrong, so the file was edited or damaged after it was indexed",
      offset));
}

CheckedStream::CheckedStream(const File& file, uint64_t size, std::vector<uint32_t>& checksums)
    : ByteStream(0),
      file_(file),
      size_(size),
      segment_bytes_(SegmentBytes(size)),
      checksums_(checksums) {}

size_t CheckedStream::Plausible(size_t wanted) const {
  return std::min<uint64_t>(wanted, size_ - next_ + unread_.size());
}

StatusOr<size_t> CheckedStream::Read(char* out, size_t size) { return Copy(out, size); }

StatusOr<uint64_t> CheckedStream::Copy(char* out, uint64_t size) {
  uint64_t done = 0;
  while (done < size && Plausible(1) > 0) {
    if (unread_.empty()) RIO_RETURN_IF_ERROR(ReadSegment());
    const size_t count = std::min<uint64_t>(size - done, unread_.size());
    if (out != nullptr) unread_.copy(out + done, count);
    unread_.remove_prefix(count);
    done += count;
  }
  return done;
}

Status CheckedStream::ReadSegment() {
  const size_t size = std::min(segment_bytes_, size_ - next_);
  RIO_RETURN_IF_ERROR(file_.Read(next_, size, segment_.Reserve(size)));
  const std::string_view bytes(segment_.data(), size);
  const uint64_t number = next_ / segment_bytes_;
  if (number == checksums_.size()) {
    checksums_.push_back(Crc32c(bytes));
  } else if (checksums_[number] != Crc32c(bytes)) {
    return NotAsIndexed(next_);
  }
  unread_ = bytes;
  next_ += size;
  return {};
}

}  // namespace riomaster::recordio
