#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/hash_mix.h"
#include "io/file/file.h"
#include "recordio/traits.h"
#include "riomaster/block.h"
#include "riomaster/index.h"
#include "riomaster/reader.h"
#include "riomaster/status.h"

namespace riomaster::recordio {

// Collects what a format finds as it walks a file.
class IndexBuilder {
 public:
  IndexBuilder(FileIndex& index, const IndexOptions& options) : index_(index), options_(options) {}

  FileIndex& index() { return index_; }

  // `digest` is whatever cheaply identifies the contents.
  Status AddChunk(uint64_t offset, uint64_t records, uint64_t digest) {
    if (records > 0) StartChunk(offset);
    return Count(records, digest);
  }

  // For formats without chunks.
  Status AddRecord(uint64_t offset, uint64_t digest) {
    if (index_.chunks.empty()) {
      index_.chunk_bytes = index_.streamed ? 0 : options_.chunk_bytes;
      StartChunk(offset);
    } else if (!index_.streamed &&
               (chunk_ends_ || offset - index_.chunks.back().offset >= index_.chunk_bytes)) {
      StartChunk(offset);
    }
    chunk_ends_ = false;
    return Count(1, digest);
  }

  // For a record that will be read as lost. In a chunk of its own, it costs no others.
  Status AddDamagedRecord(uint64_t offset, uint64_t digest) {
    chunk_ends_ = has_damage_ = true;
    const Status status = AddRecord(offset, digest);
    chunk_ends_ = true;
    return status;
  }
  bool has_damage() const { return has_damage_; }

  uint64_t chunk_bytes() const { return options_.chunk_bytes; }

  void Warn(const std::string& line) const {
    if (options_.warn) options_.warn(line);
  }

 private:
  void StartChunk(uint64_t offset) {
    if (index_.chunks.size() == index_.chunks.capacity()) Grow(offset);
    index_.chunks.push_back({offset, index_.records});
  }

  Status Count(uint64_t records, uint64_t digest) {
    index_.records += records;
    index_.fingerprint = HashMix(index_.fingerprint + records, digest);
    if (++steps_ % 256 == 0 && options_.interrupted && options_.interrupted()) {
      return absl::CancelledError("indexing was interrupted");
    }
    return {};
  }

  void Grow(uint64_t offset);

  FileIndex& index_;
  const IndexOptions& options_;
  uint64_t steps_ = 0;
  bool chunk_ends_ = false;
  bool has_damage_ = false;
};

// Turns a range of a file into blocks.
class BlockDecoder {
 public:
  virtual ~BlockDecoder() = default;
  // Fills the cleared `block`, maybe with nothing, or returns false at the end. Damage that it can
  // step over is a block of lost records. After an error it must not be called again.
  virtual StatusOr<bool> Next(Block& block) = 0;
  // Roughly what it keeps between calls besides a block, and the same on every machine.
  virtual uint64_t held_bytes() const { return 0; }
};

// Small enough to stay in a core's cache between the read and the checksum.
inline constexpr size_t kBlockBytes = size_t{256} << 10;

// A range of whole chunks.
struct DecodeRange {
  std::string variant;
  uint64_t offset = 0;
  uint64_t length = 0;
  size_t block_bytes = kBlockBytes;  // For formats without chunks: what to put in one block.
  // What the index says of the range. Without an index, the range is the whole file.
  uint64_t first_record = 0;
  std::optional<uint64_t> records;
  bool one_block = false;  // It is to be shuffled.
  const RowReader* rows = nullptr;
  uint64_t ahead_bytes = kReadAheadBytes;  // For File::WillRead(), if the format is not walked.
  std::vector<uint32_t> checksums;         // As Span::checksums, or none.
  uint64_t most_shuffled_bytes = kMaxChunkBytes;  // Of a row group, once it is decoded.
};

// A compressed file or a row group that decodes to more is `streamed`.
inline constexpr uint64_t kMaxShuffledBytes = uint64_t{4} << 20;

// The tokens of a file, and how many of them are in no record.
struct Leftover {
  uint64_t tokens = 0;
  uint64_t unused = 0;
  uint64_t stride = 0;
};

// Errors name the offset and leave the file's name to the caller.
class Format {
 public:
  virtual ~Format() = default;
  virtual std::string_view name() const = 0;
  virtual Traits traits() const = 0;
  virtual Status Index(const File& file, IndexBuilder& builder) const = 0;
  // `file` must outlive the decoder.
  virtual std::unique_ptr<BlockDecoder> NewDecoder(const File& file,
                                                   const DecodeRange& range) const = 0;
  // If the end of such a file can be too short for a record.
  virtual std::optional<Leftover> LeftoverOf(const FileIndex& /*index*/) const { return {}; }
};

class FramedFormat : public Format {
 public:
  Traits traits() const override { return kFramedTraits; }
  // The variant, if the file that starts with `head` has this format.
  virtual std::optional<std::string> Recognise(const File& file, std::string_view head) const = 0;
};

const FramedFormat& FluidFormat();
const FramedFormat& MxnetFormat();
const FramedFormat& PaddleFormat();
const FramedFormat& PyrecordioFormat();
const FramedFormat& TfrecordFormat();
const Format& JsonlFormat();
const Format& LinesFormat();
const Format& ParquetFormat();
const Format& TarFormat();
const Format& TokensFormat();

StatusOr<const Format*> FormatNamed(std::string_view name);
// What to give as --format for such a file.
std::string FormatOption(std::string_view name, std::string_view variant);

// Of a compressed file, beyond kMaxChunkRecords.
inline constexpr uint64_t kMostRecordsPerByte = 32;
// How many records a chunk of so many bytes can have, in a file with such an index.
uint64_t MostRecordsIn(const FileIndex& index, uint64_t bytes);
// How many of FileIndex::checksums a file with such an index gets.
uint64_t ChecksumsDue(const FileIndex& index, uint64_t chunks);

// The error of a range that does not hold what its index says.
Status RecordsAreGone(uint64_t offset, uint64_t records);

}  // namespace riomaster::recordio
