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

Traits TraitsOf(std::string_view format) {
  const StatusOr<const Format*> found = FormatNamed(format);
  return found.ok() ? (*found)->traits() : kFramedTraits;
}

std::string FormatOption(std::string_view name, std::string_view variant) {
  return TraitsOf(name).needs_variant ? fmt::format("{}:{}", name, variant) : std::string(name);
}

uint64_t MostRecordsIn(const FileIndex& index, uint64_t bytes) {
  const Traits traits = TraitsOf(index.format);
  if (traits.columnar) return index.streamed ? uint64_t{1} << 32 : kMaxChunkRecords;
  if (!traits.framed && (index.variant.empty() || traits.needs_variant)) return bytes;
  return kMaxChunkRecords + (index.streamed ? kMostRecordsPerByte * bytes : 0);
}

uint64_t ChecksumsDue(const FileIndex& index, uint64_t chunks) {
  const Traits traits = TraitsOf(index.format);
  if (index.variant.empty()) return traits.sums_plain_chunks ? chunks : 0;
  return traits.walked && !traits.framed ? SegmentsOf(index.size) : 0;
}

Status RecordsAreGone(uint64_t offset, uint64_t records) {
  return absl::DataLossError(fmt::format(
      "offset {}: the {} records that were indexed here are not there", offset, records));
}

}  // namespace riomaster::recordio
