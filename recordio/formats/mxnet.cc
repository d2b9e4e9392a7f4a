// MXNet's .rec and SageMaker's recordio-protobuf. They differ in how a record's parts are joined:
// MXNet splits a record at the magic and drops it, so the reader must put it back.

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "base/checksum.h"
#include "base/endian.h"
#include "recordio/codecs/byte_stream.h"
#include "recordio/format.h"

namespace riomaster::recordio {
namespace {

constexpr std::string_view kMagic = "\x0a\x23\xd7\xce";
constexpr size_t kPartHeaderBytes = 8;
constexpr size_t kDigestBytes = 24;  // With no checksum to take, a part is known by its start.
constexpr std::string_view kDmlc = "dmlc";
constexpr std::string_view kSagemaker = "sagemaker";

struct Part {
  enum Flag : uint32_t { kWhole, kFirst, kMiddle, kLast };

  explicit Part(const char* header)
      : flag(Load32(header + 4) >> 29), size(Load32(header + 4) & ((1U << 29) - 1)) {}

  bool starts_record() const { return flag <= kFirst; }
  bool ends_record() const { return flag == kWhole || flag == kLast; }
  size_t stored_bytes() const { return kPartHeaderBytes + (size + 3) / 4 * 4; }

  uint32_t flag;
  size_t size;
};

// What is wrong with the part at the start of `bytes`, which follows `before` bytes of its record.
std::optional<std::string> FaultInPart(std::string_view bytes, uint64_t before) {
  if (bytes.size() < kPartHeaderBytes) return "the record is cut short";
  if (!bytes.starts_with(kMagic)) return "no record starts here";
  const Part part(bytes.data());
  if (part.flag > Part::kLast || part.starts_record() != (before == 0)) {
    return "the record's parts are out of order";
  }
  if (before + part.size > kMaxChunkBytes) {
    return fmt::format("the record is over the limit of {} bytes", kMaxChunkBytes);
  }
  return std::nullopt;
}

// Indexes the file, which also settles its variant.
Status Walk(const File& file, IndexBuilder& builder) {
  FileStream stream(file);
  builder.index().variant = kDmlc;
  uint64_t start = 0;
  uint64_t digest = 0;
  while (start < file.size()) {
    RIO_ASSIGN_OR_RETURN(const std::string_view bytes,
                         stream.Peek(kPartHeaderBytes + kDigestBytes));
    if (const auto fault = FaultInPart(bytes, stream.offset() - start))
      return stream.Damage(*fault);
    const Part part(bytes.data());
    if (part.stored_bytes() > file.size() - stream.offset()) {
      return stream.Damage("the record is cut short");
    }
    if (!part.ends_record() && part.size % 4 != 0) builder.index().variant = kSagemaker;
    digest = HashMix(digest,
                     Crc32c(bytes.substr(0, kPartHeaderBytes + std::min(part.size, kDigestBytes))));
    RIO_RETURN_IF_ERROR(stream.Skip(part.stored_bytes()).status());
    if (part.ends_record()) {
      RIO_RETURN_IF_ERROR(builder.AddRecord(start, std::exchange(digest, 0)));
      start = stream.offset();
    }
  }
  return {};
}

class MxnetDecoder final : public BlockDecoder {
 public:
  MxnetDecoder(const File& file, const DecodeRange& range)
      : file_(file),
        stream_(file, range.offset, range.length),
        variant_(range.variant),
        block_bytes_(range.block_bytes) {}

  StatusOr<bool> Next(Block& block) override {
    RIO_ASSIGN_OR_RETURN(const size_t size, PeekWholeRecords());
    if (size == 0) return false;
    char* at = stream_.Take(size, block.bytes);
    char* record = nullptr;
    char* record_end = nullptr;
    for (const char* end = at + size; at < end;) {
      const Part part(at);
      if (part.starts_record()) {
        record = at + kPartHeaderBytes;
        record_end = record;
      } else {
        // Parts are joined in place, over the header between them.
        if (RestoresMagic()) record_end = std::ranges::copy(kMagic, record_end).out;
        std::memmove(record_end, at + kPartHeaderBytes, part.size);
      }
      record_end += part.size;
      if (part.ends_record()) block.records.emplace_back(record, record_end);
      at += part.stored_bytes();
    }
    return true;
  }

 private:
  // How many peeked bytes are whole records. A fault is reported once nothing good precedes it.
  StatusOr<size_t> PeekWholeRecords() {
    RIO_ASSIGN_OR_RETURN(std::string_view bytes, stream_.Peek(block_bytes_));
    size_t whole = 0;
    for (size_t at = 0; at < bytes.size() || at > whole;) {
      if (whole == 0 && bytes.size() < at + kPartHeaderBytes) {
        RIO_ASSIGN_OR_RETURN(bytes, stream_.Peek(2 * at + kPartHeaderBytes));
      }
      if (const auto fault = FaultInPart(bytes.substr(at), at - whole)) {
        if (whole > 0) break;
        return stream_.Damage(*fault, at);
      }
      const Part part(bytes.data() + at);
      const size_t end = at + part.stored_bytes();
      if (end > bytes.size()) {
        if (whole > 0) break;
        RIO_ASSIGN_OR_RETURN(bytes, stream_.Peek(end + at));
        if (end > bytes.size()) return stream_.Damage("the record is cut short", at);
      }
      at = end;
      if (part.ends_record()) whole = at;
    }
    return whole;
  }

  bool RestoresMagic() {
    if (variant_.empty()) {
      // Read without an index, the file is walked when the first split record turns up. Damage
      // further on is reported when reading gets there.
      FileIndex index{.size = file_.size()};
      const IndexOptions options;
      IndexBuilder builder(index, options);
      Walk(file_, builder).IgnoreError();
      variant_ = index.variant;
    }
    return variant_ != kSagemaker;
  }

  const File& file_;
  FileStream stream_;
  std::string variant_;
  size_t block_bytes_;
};

class Mxnet final : public FramedFormat {
  std::string_view name() const override { return "mxnet"; }

  std::optional<std::string> Recognise(const File& /*file*/, std::string_view head) const override {
    if (!head.starts_with(kMagic)) return std::nullopt;
    return "";
  }

  Status Index(const File& file, IndexBuilder& builder) const override {
    return Walk(file, builder);
  }

  std::unique_ptr<BlockDecoder> NewDecoder(const File& file,
                                           const DecodeRange& range) const override {
    return std::make_unique<MxnetDecoder>(file, range);
  }
};

}  // namespace

const FramedFormat& MxnetFormat() {
  static const Mxnet format;
  return format;
}

}  // namespace riomaster::recordio
