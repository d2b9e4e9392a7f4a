#include "riomaster/writer.h"

#include <absl/strings/match.h>
#include <fmt/format.h>

#include "base/atomic_file.h"
#include "base/endian.h"
#include "io/store/object_store.h"
#include "recordio/formats/paddle.h"

namespace riomaster::recordio {

StatusOr<Compressor> CompressorNamed(std::string_view name) {
  if (name == "none") return Compressor::kNone;
  if (name == "snappy") return Compressor::kSnappy;
  if (name == "gzip") return Compressor::kGzip;
  return absl::InvalidArgumentError(
      fmt::format("unknown compressor \"{}\": use none, snappy or gzip", name));
}

StatusOr<Writer> Writer::Create(const std::string& path, const WriterOptions& options) {
  if (options.chunk_bytes < 1 || options.chunk_bytes > kMaxChunkBytes ||
      options.chunk_records < 1 || options.chunk_records > kMaxChunkRecords) {
    return absl::InvalidArgumentError(
        fmt::format("chunk_bytes must be from 1 to {}, and chunk_records from 1 to {}",
                    kMaxChunkBytes, kMaxChunkRecords));
  }
  if (IsUrl(path))
    return absl::InvalidArgumentError(
        "records are not written to a URL: write a file, and upload it");
  for (const char* ending :
       {".parquet", ".arrow", ".jsonl", ".ndjson", ".json", ".csv", ".txt", ".tar", ".tgz", ".gz",
        ".zst", ".zip", ".npy", ".rec", ".tfrecord", ".tfrecords"}) {
    if (!absl::EndsWithIgnoreCase(path, ending)) continue;
    return absl::InvalidArgumentError(fmt::format(
        "{}: records are written in riomaster's own format, which no reader of {} files knows: end "
        "the name with .rio",
        path, ending));
  }
  RIO_ASSIGN_OR_RETURN(AtomicFile file, AtomicFile::Create(path));
  return Writer(std::make_unique<AtomicFile>(std::move(file)), options);
}

Writer::Writer(std::unique_ptr<AtomicFile> file, const WriterOptions& options)
    : file_(std::move(file)), options_(options) {}
Writer::Writer(Writer&&) noexcept = default;
Writer::~Writer() = default;

Status Writer::Write(std::string_view record) {
  RIO_RETURN_IF_ERROR(failure_);
  if (record.size() > kMaxChunkBytes - 4) {
    return absl::InvalidArgumentError(fmt::format("a record of {} bytes is over the limit of {}",
                                                  record.size(), kMaxChunkBytes - 4));
  }
  if (records_ == options_.chunk_records ||
      body_.size() + 4 + record.size() > options_.chunk_bytes) {
    RIO_RETURN_IF_ERROR(EndChunk());
  }
  Append32(record.size(), body_);
  body_ += record;
  ++records_;
  return {};
}

Status Writer::Close() {
  RIO_RETURN_IF_ERROR(failure_);
  RIO_RETURN_IF_ERROR(EndChunk());
  failure_ = absl::FailedPreconditionError("the writer is closed");
  return file_->Commit(/*durable=*/true);
}

Status Writer::EndChunk() {
  if (records_ == 0) return {};
  EncodePaddleChunk(body_, records_, options_.compressor, chunk_);
  body_.clear();
  records_ = 0;
  failure_ = file_->Append(chunk_);
  return failure_;
}

}  // namespace riomaster::recordio
