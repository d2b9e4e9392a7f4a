#include <fmt/format.h>
#include <zstd.h>
#include <zstd_errors.h>

#include <bit>

#include "recordio/codecs/decompress_stream.h"

namespace riomaster::recordio {
namespace {

class ZstdStream final : public DecompressStream {
 public:
  explicit ZstdStream(std::unique_ptr<ByteStream> input) : DecompressStream(std::move(input)) {
    RIO_CHECK(context_ != nullptr);
    // For files made with --long=31. Only what is decoded of a window takes memory.
    ZSTD_DCtx_setParameter(context_.get(), ZSTD_d_windowLogMax, 31);
  }

  // Rounded to the window, so that it is the same with any version of the library.
  uint64_t held_bytes() const override { return std::bit_floor(ZSTD_sizeof_DCtx(context_.get())); }

 private:
  StatusOr<bool> Step(ByteStream& input, char* out, size_t size, size_t& filled) override {
    RIO_ASSIGN_OR_RETURN(const std::string_view bytes, input.Peek(1));
    if (bytes.empty() && !in_frame_) return false;
    ZSTD_inBuffer from{bytes.data(), bytes.size(), 0};
    ZSTD_outBuffer to{out, size, filled};
    const size_t result = ZSTD_decompressStream(context_.get(), &to, &from);
    if (ZSTD_getErrorCode(result) == ZSTD_error_memory_allocation)
      return absl::UnavailableError("there is no memory for its zstd window");
    if (ZSTD_isError(result) != 0) {
      return input.Damage(fmt::format("the compressed stream is damaged after here (zstd: {})",
                                      ZSTD_getErrorName(result)));
    }
    in_frame_ = result != 0;
    if (in_frame_ && bytes.empty() && to.pos == filled)
      return input.Damage("the compressed stream is cut short");
    filled = to.pos;
    RIO_RETURN_IF_ERROR(input.Skip(from.pos).status());
    if (from.pos == from.size) RIO_RETURN_IF_ERROR(input.Peek(kStepBytes).status());
    return true;
  }

  std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context_{ZSTD_createDCtx(), &ZSTD_freeDCtx};
  bool in_frame_ = false;
};

}  // namespace

std::unique_ptr<ByteStream> NewZstdStream(std::unique_ptr<ByteStream> input) {
  return std::make_unique<ZstdStream>(std::move(input));
}

}  // namespace riomaster::recordio
