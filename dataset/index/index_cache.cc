#include "dataset/index/index_cache.h"

#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <optional>

#include "base/atomic_file.h"
#include "base/checksum.h"
#include "dataset/index/chunk_steps.h"
#include "recordio/format.h"
#include "recordio/version.h"

namespace riomaster {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kVersion = 1;
// Lines, tar and tokens that were indexed by earlier rules are indexed again.
constexpr uint64_t kRules = 1;
constexpr size_t kMaxCacheBytes = size_t{4} << 30;

struct Stamp {
  uint64_t size = 0;
  uint64_t modified_ns = 0;
  uint64_t changed_ns = 0;  // No tool can set it back, as `cp -p` and rsync do with the other.
  bool operator==(const Stamp&) const = default;
};
BOOST_DESCRIBE_STRUCT(Stamp, (), (size, modified_ns, changed_ns))

struct Entry {
  Stamp stamp;
  std::string format;
  std::string variant;
  bool streamed = false;
  uint64_t chunk_bytes = 0;
  uint64_t records = 0;
  uint64_t fingerprint = 0;
  uint64_t chunks = 0;
  std::string steps;
  std::vector<uint32_t> samples;  // Release 0.1 wrote none.
  std::string asked;              // IndexOptions::format.
  std::vector<uint32_t> checksums;
  uint64_t rules = 0;  // The kRules by which it was made.
};
BOOST_DESCRIBE_STRUCT(Entry, (),
                      (stamp, format, variant, streamed, chunk_bytes, records, fingerprint, chunks,
                       steps, samples, asked, checksums, rules))

struct NamedEntry {
  std::string name;
  std::string entry;
};
BOOST_DESCRIBE_STRUCT(NamedEntry, (), (name, entry))

struct CacheFile {
  uint64_t version = 0;
  std::string data_folder;
  std::vector<NamedEntry> entries;
};
BOOST_DESCRIBE_STRUCT(CacheFile, (), (version, data_folder, entries))

Stamp StampOf(const std::string& path) {
  struct stat info {};
  if (::stat(path.c_str(), &info) != 0) return {};
  const auto ns = [](timespec time) {
    return static_cast<uint64_t>(time.tv_sec) * 1000000000 + time.tv_nsec;
  };
  return {static_cast<uint64_t>(info.st_size), ns(info.st_mtim), ns(info.st_ctim)};
}

Stamp StampOf(const ObjectVersion& version) { return {version.size, 0, version.stamp()}; }

std::string FolderOf(const std::string& path) {
  return IsUrl(path) ? path.substr(0, path.rfind('/')) : fs::path(path).parent_path().native();
}

std::string Pack(const Stamp& stamp, const recordio::FileIndex& index, const std::string& asked) {
  Entry entry{
      stamp,         index.format,      index.variant,      index.streamed, index.chunk_bytes,
      index.records, index.fingerprint, index.chunks.size()};
  entry.samples.assign(index.samples.begin(), index.samples.end());
  entry.steps = EncodeSteps(index.chunks);
  entry.asked = asked;
  entry.checksums = index.checksums;
  entry.rules = kRules;
  return Encode(entry);
}

std::optional<recordio::FileIndex> Unpack(const std::string& bytes, const std::string& path,
                                          const Stamp& stamp,
                                          const recordio::IndexOptions& options) {
  const StatusOr<Entry> entry = Decode<Entry>(bytes);
  if (!entry.ok() || entry->stamp != stamp || entry->asked != options.format ||
      (entry->chunk_bytes != 0 && entry->chunk_bytes != options.chunk_bytes)) {
    return std::nullopt;
  }
  recordio::FileIndex index{entry->format, entry->variant, entry->streamed,   entry->chunk_bytes,
                            stamp.size,    entry->records, entry->fingerprint};
  if (!DecodeSteps(entry->steps, entry->chunks, index.chunks)) return std::nullopt;
  const recordio::Traits traits = recordio::TraitsOf(index.format);
  index.checksums = entry->checksums;
  if ((entry->rules != kRules && !traits.framed && !traits.columnar) ||
      index.checksums.size() != recordio::ChecksumsDue(index, index.chunks.size()))
    return std::nullopt;
  if (entry->samples.size() == index.samples.size()) {
    std::ranges::copy(entry->samples, index.samples.begin());
    return index;
  }
  const StatusOr<File> file = File::Open(path);
  if (!file.ok()) return std::nullopt;
  const recordio::Sampled sampled = recordio::SampleFile(*file, stamp.size);
  if (!sampled.error.ok()) return std::nullopt;
  index.samples = sampled.samples;
  return index;
}

StatusOr<CacheFile> ReadCacheFile(const std::string& path) {
  RIO_ASSIGN_OR_RETURN(const std::string sealed, ReadFile(path, kMaxCacheBytes));
  RIO_ASSIGN_OR_RETURN(const std::string_view bytes, Unseal(sealed));
  return Decode<CacheFile>(bytes);
}

}  // namespace

std::optional<recordio::FileIndex> IndexCache::Find(const std::string& path,
                                                    const recordio::IndexOptions& options) {
  const std::string& entry = EntryOf(path);
  return entry.empty() ? std::nullopt : Unpack(entry, path, StampOf(path), options);
}

std::optional<recordio::FileIndex> IndexCache::Find(const std::string& url,
                                                    const ObjectVersion& version,
                                                    const recordio::IndexOptions& options) {
  std::optional<recordio::FileIndex> index = Unpack(EntryOf(url), url, StampOf(version), options);
  if (index) index->etag = version.etag;
  return index;
}

StatusOr<recordio::FileIndex> IndexCache::Index(const std::string& path,
                                                const recordio::IndexOptions& options) {
  const Stamp stamp = StampOf(path);  // Before reading, so that a change meanwhile shows next time.
  RIO_ASSIGN_OR_RETURN(recordio::FileIndex index, recordio::IndexFile(path, options));
  IsUrl(path) ? RememberObject(path, index, options)
              : Put(path, Pack(stamp, index, options.format));
  return index;
}

void IndexCache::RememberObject(const std::string& url, const recordio::FileIndex& index,
                                const recordio::IndexOptions& options) {
  if (!index.etag.empty())
    Put(url, Pack(StampOf(ObjectVersion{index.size, index.etag}), index, options.format));
}

// Each file is asked for by one thread, so the entry is this one's alone.
const std::string& IndexCache::EntryOf(const std::string& path) {
  const std::lock_guard lock(mutex_);
  return ShelfOf(FolderOf(path)).entries[fs::path(path).filename()];
}

void IndexCache::Put(const std::string& path, std::string entry) {
  const std::lock_guard lock(mutex_);
  Shelf& shelf = ShelfOf(FolderOf(path));
  shelf.entries[fs::path(path).filename()] = std::move(entry);
  shelf.changed = true;
}

IndexCache::Shelf& IndexCache::ShelfOf(const std::string& data_folder) {
  const auto [shelf, added] = shelves_.try_emplace(data_folder);
  if (!added) return shelf->second;
  StatusOr<CacheFile> file = ReadCacheFile(CachePath(data_folder));
  if (file.ok() && file->version == kVersion && file->data_folder == data_folder) {
    for (NamedEntry& named : file->entries)
      shelf->second.entries[named.name] = std::move(named.entry);
  } else if (!absl::IsNotFound(file.status())) {
    warn_(fmt::format("rebuilding the index cache {}, which is damaged or of another version",
                      CachePath(data_folder)));
  }
  return shelf->second;
}

std::string IndexCache::CachePath(const std::string& data_folder) const {
  return fmt::format("{}/{:08x}{:08x}.index", folder_, Crc32(data_folder), Crc32c(data_folder));
}

Status IndexCache::Save() {
  const std::lock_guard lock(mutex_);
  std::error_code error;
  fs::create_directories(folder_, error);
  if (error)
    return absl::UnavailableError(fmt::format("cannot create {}: {}", folder_, error.message()));
  for (auto& [data_folder, shelf] : std::exchange(shelves_, {})) {
    if (!shelf.changed) continue;
    CacheFile contents{kVersion, data_folder};
    for (auto& [name, entry] : shelf.entries) {
      if (!entry.empty() &&
          (IsUrl(data_folder) || fs::exists(fs::path(data_folder) / name, error))) {
        contents.entries.push_back({name, std::move(entry)});
      }
    }
    RIO_ASSIGN_OR_RETURN(AtomicFile file, AtomicFile::Create(CachePath(data_folder)));
    RIO_RETURN_IF_ERROR(file.Append(Seal(Encode(contents))));
    RIO_RETURN_IF_ERROR(file.Commit(/*durable=*/false));
  }
  return {};
}

}  // namespace riomaster
