#include "dataset/dataset.h"

#include <algorithm>

#include "base/permutation.h"
#include "io/store/object_store.h"
#include "recordio/format.h"
#include "recordio/version.h"

namespace riomaster {

std::optional<std::vector<uint64_t>> DataFile::ChecksumsOf(size_t chunk) const {
  if (index.checksums.empty()) return std::nullopt;
  if (index.variant.empty()) return std::vector<uint64_t>{index.checksums[chunk]};
  return std::vector<uint64_t>(index.checksums.begin(), index.checksums.end());
}

Dataset::Dataset(std::vector<DataFile> files, uint64_t chunk_per_task,
                 std::vector<LeftOutFile> left_out)
    : files_(std::move(files)), left_out_(std::move(left_out)), chunk_per_task_(chunk_per_task) {
  RIO_CHECK(chunk_per_task_ > 0);
  for (DataFile& file : files_) {
    file.version = recordio::VersionOf(file.index.size, file.index.samples);
    first_chunk_.push_back(chunks() + file.chunks().size());
    first_record_.push_back(records() + file.index.records);
    for (const uint32_t checksum : file.index.checksums)
      content_ = HashMix(content_.value_or(0), checksum);
  }
  const auto lacks_checksums = [](const DataFile& file) {
    return file.index.checksums.empty() &&
           recordio::ChecksumsDue(file.index, file.chunks().size()) > 0;
  };
  if (std::ranges::any_of(files_, lacks_checksums)) content_.reset();
}

size_t Dataset::FileOf(uint64_t chunk) const {
  return std::ranges::upper_bound(first_chunk_, chunk) - first_chunk_.begin() - 1;
}

uint64_t Dataset::RecordsBefore(uint64_t chunk) const {
  if (chunk >= chunks()) return records();
  const size_t file = FileOf(chunk);
  return first_record_[file] + files_[file].chunks()[chunk - first_chunk_[file]].record;
}

uint64_t Dataset::RecordsOfTasks(uint64_t begin, uint64_t end) const {
  return RecordsBefore(end * chunk_per_task_) - RecordsBefore(begin * chunk_per_task_);
}

std::pair<uint64_t, uint64_t> Dataset::TasksUnder(const std::string& prefix) const {
  const auto chunk_at = [&](const std::string& path) {
    return first_chunk_[std::ranges::lower_bound(files_, path, {}, &DataFile::path) -
                        files_.begin()];
  };
  // No byte of UTF-8 is 0xff.
  for (const auto& [from, to] :
       {std::pair(prefix + '/', prefix + "/\xff"), std::pair(prefix, prefix + '\0'),
        std::pair(prefix, prefix + '\xff')}) {
    const uint64_t begin = chunk_at(from);
    const uint64_t end = chunk_at(to);
    if (begin < end) return {begin / chunk_per_task_, (end - 1) / chunk_per_task_ + 1};
  }
  return {0, 0};
}

Location Dataset::Locate(uint64_t task, uint64_t begin, uint64_t end,
                         std::optional<uint64_t> shuffle_key, bool span_per_chunk) const {
  const uint64_t first = task * chunk_per_task_;
  const uint64_t count = std::min(chunk_per_task_, chunks() - first);
  const Permutation shuffled(shuffle_key.value_or(0), count);
  Location location;
  size_t last_file = files_.size();
  for (uint64_t i = 0, position = 0; i < count && position < end; ++i) {
    const uint64_t nth = shuffle_key ? shuffled.At(i) : i;
    const size_t file = FileOf(first + nth);
    const recordio::FileIndex& index = files_[file].index;
    const recordio::ChunkStart start = files_[file].start(first + nth - first_chunk_[file]);
    const recordio::ChunkStart next = files_[file].start(first + nth - first_chunk_[file] + 1);
    const uint64_t records = next.record - start.record;
    position += records;
    if (position <= begin) continue;

    if (location.spans.empty()) location.skip = begin - (position - records);
    // Only framed records can be checked without knowing how many each chunk has.
    if (file != last_file || shuffle_key || span_per_chunk ||
        !recordio::TraitsOf(index.format).framed) {
      recordio::Span& span = location.spans.emplace_back();
      span.path = files_[file].path;
      span.format = index.format;
      if (!index.variant.empty()) span.variant = index.variant;
      span.version = files_[file].version;
      if (index.streamed) span.streamed = true;
      if (!index.etag.empty()) span.etag = index.etag;
      span.checksums = files_[file].ChecksumsOf(first + nth - first_chunk_[file]);
      span.offset = start.offset;
      span.first_record = start.record;
      // 53 bits, to be exact in JSON.
      if (shuffle_key && !index.streamed) span.shuffle_key = HashMix(~*shuffle_key, nth) >> 11;
      last_file = file;
    }
    recordio::Span& span = location.spans.back();
    span.length = next.offset - span.offset;
    span.records += records;
    ++span.chunks;
  }
  return location;
}

DatasetIdentity IdentityOf(const Dataset& data) {
  DatasetIdentity identity{.files = data.files().size(),
                           .records = data.records(),
                           .chunks = data.chunks(),
                           .chunk_per_task = data.chunk_per_task()};
  identity.content = data.content();
  for (const DataFile& file : data.files()) {
    if (file.index.format == recordio::kIndicesFormat) --identity.files;
    identity.bytes += file.index.size;
    identity.fingerprint = HashMix(identity.fingerprint, file.index.fingerprint);
    identity.chunk_bytes = std::max(identity.chunk_bytes, file.index.chunk_bytes);
  }
  return identity;
}

std::vector<std::string> PathsOf(const Dataset& data) {
  std::vector<std::string> paths;
  paths.reserve(data.files().size());
  for (const DataFile& file : data.files()) paths.push_back(file.path);
  return paths;
}

std::vector<uint64_t> TaskSizesOf(const Dataset& data) {
  std::vector<uint64_t> sizes(data.tasks());
  for (uint64_t task = 0; task < sizes.size(); ++task) sizes[task] = data.RecordsOfTask(task);
  return sizes;
}

uint64_t ObjectStampOf(const DataFile& file) {
  return file.index.etag.empty() ? 0 : ObjectVersion{.etag = file.index.etag}.stamp();
}

std::vector<uint64_t> StampsOf(const Dataset& data) {
  std::vector<uint64_t> stamps;
  if (std::ranges::any_of(data.files(), ObjectStampOf))
    std::ranges::transform(data.files(), std::back_inserter(stamps), ObjectStampOf);
  return stamps;
}

std::string FormatOptionOf(const Dataset& data) {
  for (const DataFile& file : data.files()) {
    if (file.index.records > 0 && !recordio::TraitsOf(file.index.format).framed)
      return recordio::FormatOption(file.index.format, file.index.variant);
  }
  return "";
}

std::vector<LeftOutFile> LostFilesOf(const Dataset& data) {
  std::vector<LeftOutFile> lost;
  std::ranges::copy_if(data.left_out(), std::back_inserter(lost), &LeftOutFile::lost);
  return lost;
}

}  // namespace riomaster
