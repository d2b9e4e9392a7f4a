#pragma once

#include <memory>
#include <string_view>

#include "recordio/codecs/byte_stream.h"

namespace riomaster::recordio {

// What a whole file may be compressed with. They are also the names of the formats' variants.
inline constexpr std::string_view kGzip = "gzip";
inline constexpr std::string_view kZlib = "zlib";
inline constexpr std::string_view kZstd = "zstd";

// kGzip or kZstd if `head` starts with that magic, or else "".
std::string_view CodecOf(std::string_view head);

// The decoded bytes of `input`, which has one or more members or frames, in bounded memory. For
// the codec "" that is `input` itself. Some writers pad gzip with zeros, and more than
// `max_padding` in a row are damage.
std::unique_ptr<ByteStream> Decompress(std::unique_ptr<ByteStream> input, std::string_view codec,
                                       uint64_t max_padding = uint64_t{1} << 20);

// What the codecs share. The bytes before a failure are delivered first, so that good records can
// be counted.
class DecompressStream : public ByteStream {
 public:
  Status Damage(std::string_view what, uint64_t ahead) const final;

 protected:
  static constexpr size_t kStepBytes = size_t{128} << 10;

  explicit DecompressStream(std::unique_ptr<ByteStream> input)
      : ByteStream(0), input_(std::move(input)) {}

  // Decodes some more into out[filled, size), or returns false at the end.
  virtual StatusOr<bool> Step(ByteStream& input, char* out, size_t size, size_t& filled) = 0;

 private:
  size_t Plausible(size_t wanted) const final;
  StatusOr<size_t> Read(char* out, size_t size) final;
  StatusOr<uint64_t> Discard(uint64_t size) final;

  std::unique_ptr<ByteStream> input_;
  Buffer scratch_;
  uint64_t decoded_ = 0;
  bool ended_ = false;
  Status failure_;
};

std::unique_ptr<ByteStream> NewInflateStream(std::unique_ptr<ByteStream> input, bool gzip,
                                             uint64_t max_padding);
std::unique_ptr<ByteStream> NewZstdStream(std::unique_ptr<ByteStream> input);

}  // namespace riomaster::recordio
