#include "recordio/formats/split_decoder.h"

#include <fmt/format.h>

#include <limits>

#include "base/checksum.h"
#include "recordio/codecs/checked_stream.h"
#include "recordio/codecs/decompress_stream.h"

namespace riomaster::recordio {
namespace {

std::unique_ptr<ByteStream> StoredBytes(const File& file, DecodeRange& range) {
  if (range.variant.empty() || range.checksums.empty())
    return std::make_unique<FileStream>(file, range.offset, range.length);
  return std::make_unique<CheckedStream>(file, range.length, range.checksums);
}

class SplitDecoder final : public BlockDecoder {
 public:
  SplitDecoder(const File& file, const DecodeRange& range, std::unique_ptr<Splitter> splitter,
               RecordLimit limit)
      : file_(file),
        range_(range),
        stream_(Decompress(StoredBytes(file, range_), range.variant)),
        splitter_(std::move(splitter)),
        limit_(limit),
        // The index has checked the limit, and a block also has what lies around its records.
        most_bytes_(limit.bytes * (range.records ? 3 : 1)) {}

  StatusOr<bool> Next(Block& block) override {
    if (range_.records == done_) return false;
    if (range_.records && range_.variant.empty()) return ReadChunk(block);
    RIO_ASSIGN_OR_RETURN(const bool more, ReadOn(block));
    done_ += block.positions();
    if (!range_.records || done_ < *range_.records) return more;
    // The reader will not ask again, and the stream's checksum is at its end.
    RIO_RETURN_IF_ERROR(stream_->Skip(std::numeric_limits<uint64_t>::max()).status());
    if (done_ > *range_.records) return Gone();
    return true;
  }

  uint64_t held_bytes() const override { return stream_->held_bytes(); }

 private:
  Status Gone() const { return RecordsAreGone(range_.offset, range_.records.value_or(0)); }

  // Even without a checksum, its count is checked before any record leaves, since a damaged
  // boundary would give all that follow another's number.
  StatusOr<bool> ReadChunk(Block& block) {
    if (range_.length > kMaxChunkBytes + most_bytes_) return Gone();
    char* bytes = block.bytes.Reserve(range_.length);
    RIO_RETURN_IF_ERROR(file_.Read(range_.offset, range_.length, bytes));
    if (!range_.checksums.empty() && range_.checksums[0] != Crc32c({bytes, range_.length}))
      return NotAsIndexed(range_.offset);
    RIO_ASSIGN_OR_RETURN(const size_t used,
                         splitter_->Split(*stream_, {bytes, range_.length}, /*last=*/true, block));
    done_ = block.positions();
    if (done_ == range_.records && (used == range_.length || block.lost > 0)) return true;
    // What follows the good records may say why they are too few.
    block.Clear();
    RIO_RETURN_IF_ERROR(stream_->Skip(used).status());
    RIO_RETURN_IF_ERROR(
        splitter_->Split(*stream_, {bytes + used, range_.length - used}, true, block).status());
    return Gone();
  }

  StatusOr<bool> ReadOn(Block& block) {
    for (size_t wanted = range_.one_block ? kMaxShuffledBytes + 1 : kBlockBytes;;) {
      const auto [bytes, last, failure] = stream_->PeekAhead(wanted);
      RIO_ASSIGN_OR_RETURN(const size_t used, splitter_->Split(*stream_, bytes, last, block));
      if (used > 0) {
        const char* taken = stream_->Take(used, block.bytes);
        for (std::string_view& record : block.records)
          record = {taken + (record.data() - bytes.data()), record.size()};
        return true;
      }
      RIO_RETURN_IF_ERROR(failure);
      if (last) return false;
      if (bytes.size() > most_bytes_) return limit_.Passed(*stream_);
      wanted = std::min(2 * bytes.size(), most_bytes_ + kBlockBytes);
    }
  }

  const File& file_;
  DecodeRange range_;
  const std::unique_ptr<ByteStream> stream_;
  const std::unique_ptr<Splitter> splitter_;
  const RecordLimit limit_;
  const size_t most_bytes_;
  uint64_t done_ = 0;
};

}  // namespace

Status RecordLimit::Passed(const ByteStream& stream, uint64_t ahead) const {
  return stream.Damage(
      fmt::format("the {}, with what lies before the next, is over the limit of {} MiB", record,
                  bytes >> 20),
      ahead);
}

std::unique_ptr<BlockDecoder> NewSplitDecoder(const File& file, const DecodeRange& range,
                                              std::unique_ptr<Splitter> splitter,
                                              RecordLimit limit) {
  return std::make_unique<SplitDecoder>(file, range, std::move(splitter), limit);
}

SplitIndexer::SplitIndexer(const File& file, IndexBuilder& builder)
    : builder_(builder),
      compressed_(!builder.index().variant.empty()),
      most_records_(kMaxChunkRecords + kMostRecordsPerByte * file.size()),
      stream_(compressed_ ? Decompress(std::make_unique<CheckedStream>(file, file.size(),
                                                                       builder.index().checksums),
                                       builder.index().variant)
                          : std::make_unique<FileStream>(file)) {
  builder.index().streamed = compressed_;
}

void SplitIndexer::Finish() {
  if (stream_->offset() <= kMaxShuffledBytes && !builder_.has_damage())
    builder_.index().streamed = false;
}

Status SplitIndexer::Bomb() const {
  return stream_->Damage(
      fmt::format("it has over {} records for each of its bytes, as a decompression bomb does",
                  kMostRecordsPerByte));
}

}  // namespace riomaster::recordio
