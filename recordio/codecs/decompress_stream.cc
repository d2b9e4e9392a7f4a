#include "recordio/codecs/decompress_stream.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/endian.h"

namespace riomaster::recordio {
namespace {

// Real data comes nowhere near both.
constexpr uint64_t kBombBytes = uint64_t{8} << 30;
constexpr uint64_t kBombRatio = 2000;

}  // namespace

std::string_view CodecOf(std::string_view head) {
  if (head.starts_with("\x1f\x8b")) return kGzip;
  const uint32_t magic = head.size() < 4 ? 0 : Load32(head.data());
  const bool skippable_frame = (magic & ~0xfU) == 0x184d2a50;
  return magic == 0xfd2fb528 || skippable_frame ? kZstd : "";
}

std::unique_ptr<ByteStream> Decompress(std::unique_ptr<ByteStream> input, std::string_view codec,
                                       uint64_t max_padding) {
  if (codec == kZstd) return NewZstdStream(std::move(input));
  if (codec == kGzip || codec == kZlib)
    return NewInflateStream(std::move(input), codec == kGzip, max_padding);
  return input;
}

Status DecompressStream::Damage(std::string_view what, uint64_t ahead) const {
  // What follows a break in the stream looks cut, so the break is the better explanation.
  if (!failure_.ok()) return failure_;
  return absl::DataLossError(fmt::format("offset {} after inflating: {}", offset() + ahead, what));
}

// Memory doubles only as fast as bytes turn up.
size_t DecompressStream::Plausible(size_t wanted) const {
  return std::min<uint64_t>(wanted, std::max<uint64_t>(8 * kStepBytes, decoded_ - offset()));
}

StatusOr<size_t> DecompressStream::Read(char* out, size_t size) {
  if (decoded_ > kBombBytes && decoded_ / kBombRatio > input_->offset()) {
    failure_.Update(input_->Damage(fmt::format(
        "it has grown to over {} GiB and {} times its size, as a decompression bomb does",
        kBombBytes >> 30, kBombRatio)));
  }
  size_t filled = 0;
  while (filled < size && !ended_ && failure_.ok()) {
    const StatusOr<bool> more = Step(*input_, out, size, filled);
    failure_ = more.status();
    ended_ = !more.value_or(true);
  }
  decoded_ += filled;
  if (filled == 0 && !failure_.ok()) return failure_;
  return filled;
}

StatusOr<uint64_t> DecompressStream::Discard(uint64_t size) {
  uint64_t done = 0;
  while (done < size && !ended_) {
    const size_t step = std::min<uint64_t>(size - done, kStepBytes);
    RIO_ASSIGN_OR_RETURN(const size_t got, Read(scratch_.Reserve(step), step));
    done += got;
  }
  return done;
}

}  // namespace riomaster::recordio
