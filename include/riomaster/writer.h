#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "riomaster/block.h"
#include "riomaster/index.h"
#include "riomaster/status.h"

namespace riomaster {
class AtomicFile;
}

namespace riomaster::recordio {

enum class Compressor { kNone, kSnappy, kGzip };

StatusOr<Compressor> CompressorNamed(std::string_view name);

struct WriterOptions {
  Compressor compressor = Compressor::kSnappy;
  // A chunk ends before its uncompressed body would pass `chunk_bytes`, and at `chunk_records`.
  uint64_t chunk_bytes = kDefaultChunkBytes;
  uint64_t chunk_records = kMaxChunkRecords;
};

// Writes a `paddle` file. The file appears when Close() succeeds; without that, nothing is left.
class Writer {
 public:
  static StatusOr<Writer> Create(const std::string& path, const WriterOptions& options = {});
  Writer(Writer&&) noexcept;
  ~Writer();

  Status Write(std::string_view record);
  Status Close();

 private:
  Writer(std::unique_ptr<AtomicFile> file, const WriterOptions& options);
  Status EndChunk();

  std::unique_ptr<AtomicFile> file_;
  WriterOptions options_;
  std::string body_;
  std::string chunk_;
  uint32_t records_ = 0;
  Status failure_;  // A file with a failed write, or a closed one, takes nothing more.
};

}  // namespace riomaster::recordio
