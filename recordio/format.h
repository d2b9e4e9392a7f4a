#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/mix.h"
#include "io/file.h"
#include "riomaster/block.h"
#include "riomaster/index.h"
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
    } else if (!index_.streamed && offset - index_.chunks.back().offset >= index_.chunk_bytes) {
      StartChunk(offset);
    }
    return Count(1, digest);
  }

 private:
  void StartChunk(uint64_t offset) {
    if (index_.chunks.size() == index_.chunks.capacity()) Grow(offset);
    index_.chunks.push_back({offset, index_.records});
  }

  Status Count(uint64_t records, uint64_t digest) {
    index_.records += records;
    index_.fingerprint = Mix(index_.fingerprint + records, digest);
    if (++steps_ % 256 == 0 && options_.interrupted && options_.interrupted()) {
      return absl::CancelledError("indexing was interrupted");
    }
    return {};
  }

  void Grow(uint64_t offset);

  FileIndex& index_;
  const IndexOptions& options_;
  uint64_t steps_ = 0;
};

// Turns a range of a file into blocks.
class BlockDecoder {
 public:
  virtual ~BlockDecoder() = default;
  // Fills the cleared `block`, maybe with nothing, or returns false at the end. Damage that it can
  // step over is a block of lost records. After an error it must not be called again.
  virtual StatusOr<bool> Next(Block& block) = 0;
};

// Small enough to stay in a core's cache between the read and the checksum.
inline constexpr size_t kBlockBytes = size_t{256} << 10;

// A range of whole chunks.
struct DecodeRange {
  std::string variant;
  uint64_t offset = 0;
  uint64_t length = 0;
  size_t block_bytes = kBlockBytes;  // For formats without chunks: what to put in one block.
};

// Errors name the offset and leave the file's name to the caller.
class Format {
 public:
  virtual ~Format() = default;
  virtual std::string_view name() const = 0;
  // The variant, if the file that starts with `head` has this format.
  virtual std::optional<std::string> Recognise(const File& file, std::string_view head) const = 0;
  virtual Status Index(const File& file, IndexBuilder& builder) const = 0;
  // `file` must outlive the decoder.
  virtual std::unique_ptr<BlockDecoder> NewDecoder(const File& file,
                                                   const DecodeRange& range) const = 0;
};

const Format& FluidFormat();
const Format& MxnetFormat();
const Format& PaddleFormat();
const Format& PyrecordioFormat();
const Format& TfrecordFormat();

StatusOr<const Format*> FormatNamed(std::string_view name);

struct Recognised {
  const Format* format;
  std::string variant;
};

// Goes by content alone. An empty file is a `paddle` file without records.
StatusOr<Recognised> Recognise(const File& file);

}  // namespace riomaster::recordio
