#include "dataset/index/index_file.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "base/atomic_file.h"
#include "base/checksum.h"
#include "base/text.h"
#include "dataset/index/chunk_steps.h"
#include "recordio/detect/magic_bytes.h"
#include "recordio/detect/recognise.h"

namespace riomaster {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kIndexFileVersion = 1;
constexpr size_t kMaxIndexFileBytes = (size_t{2} << 30) - 1;
constexpr uint64_t kMaxListedRecords = uint64_t{1} << 40;

struct ListedFile {
  std::string path;
  std::string format;
  std::string variant;
  bool streamed = false;
  uint64_t chunk_bytes = 0;
  uint64_t size = 0;
  uint64_t records = 0;
  uint64_t fingerprint = 0;
  std::vector<uint32_t> samples;
  uint64_t chunks = 0;
  std::string steps;
  std::string etag;
  uint32_t etag_at = 0;  // The CRC-32C of the URL. A copy elsewhere may have another ETag.
  std::vector<uint32_t> checksums;
};
BOOST_DESCRIBE_STRUCT(ListedFile, (),
                      (path, format, variant, streamed, chunk_bytes, size, records, fingerprint,
                       samples, chunks, steps, etag, etag_at, checksums))

// Absolute, or a URL.
std::string FolderOfIndex(const std::string& path) {
  return IsUrl(path) ? path.substr(0, path.rfind('/')) : fs::absolute(path).parent_path().native();
}

std::string ResolveAtUrl(std::string folder, std::string_view listed) {
  for (; listed.starts_with("../") && std::ranges::count(folder, '/') > 2; listed.remove_prefix(3))
    folder.resize(folder.rfind('/'));
  return Rebase("/" + std::string(listed), "", folder);
}

std::string Resolve(const std::string& folder, const std::string& listed) {
  if (IsUrl(listed)) return listed;
  if (IsUrl(folder) && !listed.starts_with('/')) return ResolveAtUrl(folder, listed);
  // A `..` leads out of the folder that a symlink points to, and not back to the link's.
  std::error_code error;
  const bool leaves = listed == ".." || listed.starts_with("../");
  return ((leaves ? fs::weakly_canonical(folder, error) : fs::path(folder)) / listed)
      .lexically_normal();
}

// Relative, if the two share a bucket, or a folder other than the root.
std::string PathToList(const fs::path& folder, const fs::path& file) {
  const bool related = std::distance(file.begin(), std::ranges::mismatch(file, folder).in1) > 1;
  const fs::path relative = file.lexically_relative(folder);
  return related && Resolve(folder, relative) == file.native() ? relative : file;
}

bool IsSound(const recordio::FileIndex& index) {
  for (size_t i = 0; i < index.chunks.size(); ++i) {
    if (index.start(i).offset >= index.start(i + 1).offset ||
        index.start(i).record >= index.start(i + 1).record ||
        index.start(i + 1).record - index.start(i).record >
            recordio::MostRecordsIn(index, index.start(i + 1).offset - index.start(i).offset))
      return false;
  }
  const bool has_all_checksums =
      index.checksums.size() == recordio::ChecksumsDue(index, index.chunks.size());
  return (has_all_checksums || index.checksums.empty()) && index.start(0).record == 0 &&
         index.records <= kMaxListedRecords;
}

StatusOr<DataFile> FileOfListed(const ListedFile& listed, const std::string& folder) {
  DataFile file{Resolve(folder, listed.path),
                {listed.format, listed.variant, listed.streamed, listed.chunk_bytes, listed.size,
                 listed.records, listed.fingerprint}};
  file.index.checksums = listed.checksums;
  RIO_RETURN_IF_ERROR(
      recordio::CheckFormatOption(recordio::FormatOption(listed.format, listed.variant)));
  if (!DecodeSteps(listed.steps, listed.chunks, file.index.chunks) || !IsSound(file.index) ||
      listed.samples.size() != file.index.samples.size() || !IsUtf8(file.path) ||
      file.path.find('\0') != std::string::npos) {
    return absl::DataLossError(fmt::format("the entry of {} is malformed", Printable(listed.path)));
  }
  if (IsUrl(file.path)) {
    RIO_RETURN_IF_ERROR(ObjectUrl::Parse(file.path).status());
    // It goes into a header.
    if (Crc32c(file.path) == listed.etag_at) file.index.etag = Printable(listed.etag);
  }
  std::ranges::copy(listed.samples, file.index.samples.begin());
  return file;
}

StatusOr<std::vector<DataFile>> ParseIndexFile(std::string_view sealed, const std::string& folder) {
  RIO_ASSIGN_OR_RETURN(std::string_view bytes, Unseal(sealed));
  const size_t header = recordio::kIndexFileMagic.size() + 1;
  if (bytes.size() < header || bytes[header - 1] != kIndexFileVersion)
    return absl::DataLossError("it has a version that this release does not know");
  // An entry that is not malformed takes over a sixteenth as much on disk as in memory.
  RIO_ASSIGN_OR_RETURN(const auto entries,
                       Decode<std::vector<ListedFile>>(bytes.substr(header), 16 * bytes.size()));
  std::vector<DataFile> files;
  for (const ListedFile& listed : entries) {
    RIO_ASSIGN_OR_RETURN(files.emplace_back(), FileOfListed(listed, folder));
  }
  return files;
}

}  // namespace

bool IsIndexFile(const File& file) {
  std::string head(recordio::kIndexFileMagic.size(), '\0');
  return file.Read(0, head.size(), head.data()).ok() && head == recordio::kIndexFileMagic;
}

Status WriteIndexFile(const std::string& path, const std::vector<DataFile>& files) {
  const std::string folder =
      FolderOfIndex(IsUrl(path) ? path : fs::absolute(path).lexically_normal().native());
  std::vector<ListedFile> entries;
  entries.reserve(files.size());
  for (const DataFile& file : files) {
    const recordio::FileIndex& index = file.index;
    entries.push_back({PathToList(folder, file.path),
                       index.format,
                       index.variant,
                       index.streamed,
                       index.chunk_bytes,
                       index.size,
                       index.records,
                       index.fingerprint,
                       {index.samples.begin(), index.samples.end()},
                       index.chunks.size(),
                       EncodeSteps(index.chunks),
                       index.etag,
                       index.etag.empty() ? 0 : Crc32c(file.path),
                       index.checksums});
  }
  const std::string sealed =
      Seal(std::string(recordio::kIndexFileMagic) + Encode(kIndexFileVersion) + Encode(entries));
  if (const ObjectStore* store = StoreOf(path))
    return WithContext(path + ": cannot write", store->Write(path, sealed, /*if_absent=*/false));
  RIO_ASSIGN_OR_RETURN(AtomicFile out, AtomicFile::Create(path));
  RIO_RETURN_IF_ERROR(out.Append(sealed));
  return out.Commit(/*durable=*/true);
}

StatusOr<std::vector<DataFile>> ReadIndexFile(const File& file) {
  const std::string& path = file.path();
  if (file.size() > kMaxIndexFileBytes)
    return absl::InvalidArgumentError(Printable(path) + ": an index file must be below 2 GiB");
  std::string sealed(file.size(), '\0');
  RIO_RETURN_IF_ERROR(WithContext(path, file.Read(0, sealed.size(), sealed.data())));
  StatusOr<std::vector<DataFile>> files = ParseIndexFile(sealed, FolderOfIndex(path));
  if (files.ok()) return files;
  return absl::InvalidArgumentError(Printable(
      fmt::format("{}: the index file cannot be used: {}. `riomaster index` makes it anew", path,
                  Message(files.status()))));
}

}  // namespace riomaster
