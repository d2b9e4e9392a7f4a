// TensorFlow's TFRecord: plain, or wrapped whole in gzip or zlib.

#include <fmt/format.h>

#include "base/checksum.h"
#include "base/endian.h"
#include "recordio/codecs/decompress_stream.h"
#include "recordio/format.h"

namespace riomaster::recordio {
namespace {

constexpr size_t kHeaderBytes = 12;
constexpr size_t kFooterBytes = 4;
constexpr std::string_view kCutShort = "the record is cut short";

bool StartsRecord(std::string_view bytes) {
  return bytes.size() >= kHeaderBytes &&
         MaskedCrc32c(bytes.substr(0, 8)) == Load32(bytes.data() + 8);
}

// What is wrong with the header at the start of `bytes`.
std::optional<std::string> Fault(std::string_view bytes) {
  if (bytes.size() < kHeaderBytes) return std::string(kCutShort);
  if (!StartsRecord(bytes)) return "the checksum of the record's length does not match";
  if (const uint64_t size = Load64(bytes.data()); size > kMaxChunkBytes) {
    return fmt::format("the record claims {} bytes, over the limit of {}", size, kMaxChunkBytes);
  }
  return std::nullopt;
}

size_t StoredBytes(const char* header) { return kHeaderBytes + Load64(header) + kFooterBytes; }

std::unique_ptr<ByteStream> NewSource(const File& file, const DecodeRange& range) {
  return Decompress(std::make_unique<FileStream>(file, range.offset, range.length), range.variant,
                    /*max_padding=*/UINT64_MAX);
}

class TfrecordDecoder final : public BlockDecoder {
 public:
  TfrecordDecoder(const File& file, const DecodeRange& range)
      : stream_(NewSource(file, range)), block_bytes_(range.block_bytes) {}

  StatusOr<bool> Next(Block& block) override {
    RIO_ASSIGN_OR_RETURN(std::string_view bytes, stream_->Peek(kHeaderBytes));
    if (bytes.empty()) return false;
    if (const auto fault = Fault(bytes)) return stream_->Damage(*fault);
    const size_t first = StoredBytes(bytes.data());
    if (bytes.size() < first || bytes.size() < block_bytes_ / 2) {
      // A failure further on must wait until the first record is delivered.
      const auto more = stream_->Peek(std::max(first, block_bytes_));
      RIO_ASSIGN_OR_RETURN(bytes, more.ok() ? more : stream_->Peek(first));
      if (bytes.size() < first) return stream_->Damage(kCutShort);
    }

    const size_t good = GoodBytes(bytes);
    if (good == 0) {
      block.Lose(1, stream_->Damage("the record's checksum does not match"));
      RIO_RETURN_IF_ERROR(stream_->Skip(first).status());
      return true;
    }
    const char* at = stream_->Take(good, block.bytes);
    for (const char* end = at + good; at < end; at += StoredBytes(at)) {
      block.records.emplace_back(at + kHeaderBytes, Load64(at));
    }
    return true;
  }

 private:
  // How much of `bytes` is whole records with matching checksums.
  static size_t GoodBytes(std::string_view bytes) {
    std::string_view rest = bytes;
    while (!Fault(rest) && StoredBytes(rest.data()) <= rest.size()) {
      const std::string_view data = rest.substr(kHeaderBytes, Load64(rest.data()));
      if (MaskedCrc32c(data) != Load32(data.data() + data.size())) break;
      rest.remove_prefix(StoredBytes(rest.data()));
    }
    return bytes.size() - rest.size();
  }

  std::unique_ptr<ByteStream> stream_;
  size_t block_bytes_;
};

class Tfrecord final : public FramedFormat {
  std::string_view name() const override { return "tfrecord"; }

  std::optional<std::string> Recognise(const File& file, std::string_view head) const override {
    if (StartsRecord(head)) return "";
    if (head.size() < 2) return std::nullopt;
    const unsigned start =
        static_cast<unsigned char>(head[0]) << 8 | static_cast<unsigned char>(head[1]);
    const bool zlib = (start & 0x8f20) == 0x0800 && start % 31 == 0;
    if (start != 0x1f8b && !zlib) return std::nullopt;

    std::string variant(zlib ? kZlib : kGzip);
    const std::unique_ptr<ByteStream> stream =
        NewSource(file, {.variant = variant, .length = file.size()});
    const auto inflated = stream->Peek(kHeaderBytes);
    // A broken gzip file is claimed, so that indexing says where it breaks. Zlib's two bytes prove
    // too little for that.
    if (inflated.ok() ? inflated->empty() || StartsRecord(*inflated) : !zlib) return variant;
    return std::nullopt;
  }

  Status Index(const File& file, IndexBuilder& builder) const override {
    builder.index().streamed = !builder.index().variant.empty();
    const auto stream =
        NewSource(file, {.variant = builder.index().variant, .length = file.size()});
    while (true) {
      const uint64_t offset = stream->offset();
      RIO_ASSIGN_OR_RETURN(std::string_view bytes, stream->Peek(kHeaderBytes));
      if (bytes.empty()) return {};
      if (const auto fault = Fault(bytes)) return stream->Damage(*fault);
      const uint64_t size = Load64(bytes.data());
      RIO_RETURN_IF_ERROR(stream->Skip(kHeaderBytes + size).status());
      RIO_ASSIGN_OR_RETURN(bytes, stream->Peek(kFooterBytes));
      if (bytes.size() < kFooterBytes) return stream->Damage(kCutShort, offset - stream->offset());
      RIO_RETURN_IF_ERROR(builder.AddRecord(offset, size << 32 | Load32(bytes.data())));
      RIO_RETURN_IF_ERROR(stream->Skip(kFooterBytes).status());
    }
  }

  std::unique_ptr<BlockDecoder> NewDecoder(const File& file,
                                           const DecodeRange& range) const override {
    return std::make_unique<TfrecordDecoder>(file, range);
  }
};

}  // namespace

const FramedFormat& TfrecordFormat() {
  static const Tfrecord format;
  return format;
}

}  // namespace riomaster::recordio
