#include <isa-l/igzip_lib.h>

#include <algorithm>

#include "recordio/codecs/decompress_stream.h"

namespace riomaster::recordio {
namespace {

class InflateStream final : public DecompressStream {
 public:
  InflateStream(std::unique_ptr<ByteStream> input, bool gzip, uint64_t max_padding)
      : DecompressStream(std::move(input)), gzip_(gzip), max_padding_(max_padding) {}

 private:
  StatusOr<bool> Step(ByteStream& input, char* out, size_t size, size_t& filled) override {
    // ISA-L mishandles a member's header that arrives in pieces, so a new member gets a full step.
    RIO_ASSIGN_OR_RETURN(std::string_view bytes, input.Peek(in_member_ ? 1 : kStepBytes / 2));
    if (!in_member_) {
      if (bytes.empty()) return false;
      if (const size_t zeros = std::min(bytes.find_first_not_of('\0'), bytes.size()); zeros > 0) {
        padding_ += zeros;
        if (padding_ > max_padding_)
          return input.Damage("it has zeros here, as a copy that is not finished does",
                              zeros - padding_);
        RIO_RETURN_IF_ERROR(input.Skip(zeros).status());
        return true;
      }
      padding_ = 0;
      isal_inflate_init(&state_);
      state_.crc_flag = gzip_ ? ISAL_GZIP : ISAL_ZLIB;
    }
    state_.next_in = reinterpret_cast<uint8_t*>(const_cast<char*>(bytes.data()));
    state_.avail_in = bytes.size();
    state_.next_out = reinterpret_cast<uint8_t*>(out + filled);
    state_.avail_out = size - filled;
    const int result = isal_inflate(&state_);
    const size_t produced = size - filled - std::min<size_t>(state_.avail_out, size - filled);
    if (result == ISAL_INCORRECT_CHECKSUM) {
      filled += produced;  // A TFRecord has its own checksum, which says whether it is good.
      return input.Damage("the checksum of the compressed stream does not match");
    }
    if (result != ISAL_DECOMP_OK)
      return input.Damage("the compressed stream is damaged after here");
    filled += produced;
    in_member_ = state_.block_state != ISAL_BLOCK_FINISH;
    if (in_member_ && bytes.empty() && produced == 0) {
      return input.Damage("the compressed stream is cut short");
    }
    RIO_RETURN_IF_ERROR(input.Skip(bytes.size() - state_.avail_in).status());
    if (state_.avail_in == 0) RIO_RETURN_IF_ERROR(input.Peek(kStepBytes).status());
    return true;
  }

  const bool gzip_;
  const uint64_t max_padding_;
  uint64_t padding_ = 0;
  inflate_state state_{};
  bool in_member_ = false;
};

}  // namespace

std::unique_ptr<ByteStream> NewInflateStream(std::unique_ptr<ByteStream> input, bool gzip,
                                             uint64_t max_padding) {
  return std::make_unique<InflateStream>(std::move(input), gzip, max_padding);
}

}  // namespace riomaster::recordio
