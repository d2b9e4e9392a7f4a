#include "recordio/format.h"

#include <fmt/format.h>

#include "recordio/codecs/checked_stream.h"

#include <algorithm>
#include <array>

namespace riomaster::recordio {

void IndexBuilder::Grow(uint64_t offset) {
  // Doubling would hold a large table twice. Aim for the final size instead.
  const auto size = static_cast<double>(index_.chunks.size());
  const double expected = size * static_cast<double>(index_.size) / static_cast<double>(offset + 1);
  index_.chunks.reserve(1 + static_cast<size_t>(std::clamp(expected * 1.2, size * 1.5, size * 32)));
}

StatusOr<const Format*> FormatNamed(std::string_view name) {
  static const std::array<const Format*, 10> formats = {
      &PaddleFormat(), &TfrecordFormat(), &FluidFormat(), &PyrecordioFormat(), &MxnetFormat(),
      &JsonlFormat(),  &LinesFormat(),    &TarFormat(),   &ParquetFormat(),    &TokensFormat()};
  for (const Format* format : formats) {
    if (format->name() == name) return format;
  }
  return absl::InvalidArgumentError(
      fmt::format("unknown format \"{}\": expected jsonl, lines, tar, parquet, tokens:N, "
                  "tokens:N:TYPE, paddle, "
                  "fluid, pyrecordio, mxnet or tfrecord",
                  name));
}

Kind KindOf(std::string_view name) {
  const StatusOr<const Format*> format = FormatNamed(name);
  return format.ok() ? (*format)->kind() : Kind::kFramed;
}

std::string FormatOption(std::string_view name, std::string_view variant) {
  return KindOf(name) == Kind::kWindow ? fmt::format("{}:{}", name, variant) : std::string(name);
}

uint64_t MostRecordsIn(const FileIndex& index, uint64_t bytes) {
  const Kind kind = KindOf(index.format);
  const bool plain = kind == Kind::kWindow ||
                     (index.variant.empty() && kind != Kind::kFramed && kind != Kind::kRow);
  if (plain) return bytes;
  if (!index.streamed) return kMaxChunkRecords;
  return kind == Kind::kRow ? uint64_t{1} << 32 : kMaxChunkRecords + kMostRecordsPerByte * bytes;
}

uint64_t ChecksumsDue(const FileIndex& index, uint64_t chunks) {
  const Kind kind = KindOf(index.format);
  if (kind == Kind::kLine && index.variant.empty()) return chunks;
  return (kind == Kind::kLine || kind == Kind::kSample) && !index.variant.empty()
             ? SegmentsOf(index.size)
             : 0;
}

std::string_view HowToDivide(std::string_view name) {
  const Kind kind = KindOf(name);
  if (kind == Kind::kFramed) return "rewrite the files with `riomaster convert`";
  return kind == Kind::kRow ? "write smaller row groups"
                            : "keep the files unpacked and in small chunks, or make more of them";
}

Status RecordsAreGone(uint64_t offset, uint64_t records) {
  return absl::DataLossError(fmt::format(
      "offset {}: the {} records that were indexed here are not there", offset, records));
}

}  // namespace riomaster::recordio
