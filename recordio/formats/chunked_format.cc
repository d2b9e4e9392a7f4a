#include "recordio/formats/chunked_format.h"

#include <fmt/format.h>

#include "base/endian.h"
#include "recordio/codecs/byte_stream.h"
#include "recordio/codecs/compression.h"

namespace riomaster::recordio {
namespace {

uint64_t MostRecords(uint64_t body_bytes, Compressor compressor) {
  if (compressor == Compressor::kSnappy) body_bytes *= kMaxSnappyRatio;
  if (compressor == Compressor::kGzip) body_bytes *= kMaxGzipRatio;
  return std::min(body_bytes / 4, kMaxChunkRecords);
}

// Checks the header at the start of `bytes`, which `stream` has peeked.
Status ReadHeader(const ChunkedFormat& format, const ByteStream& stream, std::string_view bytes,
                  ChunkHeader& header) {
  if (bytes.size() < kChunkHeaderBytes) return stream.Damage("the chunk header is cut short");
  if (!bytes.starts_with(kChunkMagic)) return stream.Damage("no chunk starts here");
  header = format.ParseHeader(bytes.data());
  if (!header.compressor) return stream.Damage("the chunk names an unknown compressor");
  if (header.body_bytes > kMaxChunkBytes) {
    return stream.Damage(fmt::format("the chunk claims {} bytes, over the limit of {}",
                                     header.body_bytes, kMaxChunkBytes));
  }
  if (const uint64_t most = MostRecords(header.body_bytes, *header.compressor);
      header.records > most) {
    return stream.Damage(
        fmt::format("the chunk claims {} records, and can hold at most {}", header.records, most));
  }
  return {};
}

Status CutShort(uint64_t offset, uint64_t present, uint64_t size) {
  return absl::DataLossError(fmt::format(
      "offset {}: the chunk is cut short: {} of its {} bytes are there", offset, present, size));
}

Status SplitRecords(std::string_view body, uint32_t count, Block& block) {
  while (block.records.size() < count && body.size() >= 4) {
    const uint32_t size = Load32(body.data());
    if (size > body.size() - 4) break;
    block.records.emplace_back(body.data() + 4, size);
    body.remove_prefix(size_t{4} + size);
  }
  if (block.records.size() == count && body.empty()) return {};
  return absl::DataLossError(
      fmt::format("the chunk does not hold the {} records that its header counts", count));
}

class ChunkDecoder final : public BlockDecoder {
 public:
  ChunkDecoder(const ChunkedFormat& format, const File& file, const DecodeRange& range)
      : format_(format),
        stream_(file, range.offset, range.length),
        end_(range.offset + range.length) {}

  StatusOr<bool> Next(Block& block) override {
    const uint64_t offset = stream_.offset();
    RIO_ASSIGN_OR_RETURN(std::string_view bytes, stream_.Peek(kChunkHeaderBytes));
    if (bytes.empty()) return false;
    ChunkHeader header;
    RIO_RETURN_IF_ERROR(ReadHeader(format_, stream_, bytes, header));
    const size_t size = kChunkHeaderBytes + header.body_bytes;
    if (size > end_ - offset) return CutShort(offset, end_ - offset, size);

    const char* chunk = nullptr;
    if (header.compressor == Compressor::kNone) {
      RIO_RETURN_IF_ERROR(stream_.ReadInto(block.bytes.Reserve(size), size).status());
      chunk = block.bytes.data();
    } else {
      RIO_ASSIGN_OR_RETURN(bytes, stream_.Peek(size));
      chunk = bytes.data();
      RIO_RETURN_IF_ERROR(stream_.Skip(size).status());
    }
    const Status status = Unpack(header, {chunk + kChunkHeaderBytes, header.body_bytes}, block);
    if (!status.ok()) {
      Status damage = WithContext(fmt::format("offset {}", offset), status);
      if (header.records == 0) return damage;
      block.Lose(header.records, damage);
    }
    return true;
  }

 private:
  Status Unpack(const ChunkHeader& header, std::string_view body, Block& block) const {
    if (format_.Checksum(body) != header.checksum) {
      return absl::DataLossError("the chunk's checksum does not match");
    }
    if (header.compressor == Compressor::kSnappy) {
      RIO_ASSIGN_OR_RETURN(body, format_.Unsnappy(body, block.bytes));
    } else if (header.compressor == Compressor::kGzip) {
      RIO_ASSIGN_OR_RETURN(body, Gunzip(body, block.bytes));
    }
    return SplitRecords(body, header.records, block);
  }

  const ChunkedFormat& format_;
  FileStream stream_;
  uint64_t end_;
};

}  // namespace

Traits ChunkedFormat::traits() const {
  Traits traits = kFramedTraits;
  traits.decodes_in_place = true;
  return traits;
}

std::optional<std::string> ChunkedFormat::Recognise(const File& /*file*/,
                                                    std::string_view head) const {
  if (!head.starts_with(kChunkMagic)) return std::nullopt;
  // Whichever format gets a cut header reports it in the same words.
  if (head.size() < kChunkHeaderBytes) return "";
  if (!Claims(Load32(head.data() + 12), head.substr(kChunkHeaderBytes))) return std::nullopt;
  return "";
}

Status ChunkedFormat::Index(const File& file, IndexBuilder& builder) const {
  FileStream stream(file);
  ChunkHeader header;
  while (stream.offset() < file.size()) {
    const uint64_t offset = stream.offset();
    RIO_ASSIGN_OR_RETURN(const std::string_view bytes, stream.Peek(kChunkHeaderBytes));
    RIO_RETURN_IF_ERROR(ReadHeader(*this, stream, bytes, header));
    const uint64_t size = kChunkHeaderBytes + header.body_bytes;
    RIO_ASSIGN_OR_RETURN(const uint64_t present, stream.Skip(size));
    if (present < size) return CutShort(offset, present, size);
    if (header.records == 0) {  // No task will read it, so a count that lies must show here.
      Block block;
      RIO_RETURN_IF_ERROR(
          ChunkDecoder(*this, file, {.offset = offset, .length = size}).Next(block).status());
    }
    RIO_RETURN_IF_ERROR(builder.AddChunk(offset, header.records, size << 32 | header.checksum));
  }
  return {};
}

std::unique_ptr<BlockDecoder> ChunkedFormat::NewDecoder(const File& file,
                                                        const DecodeRange& range) const {
  return std::make_unique<ChunkDecoder>(*this, file, range);
}

}  // namespace riomaster::recordio
