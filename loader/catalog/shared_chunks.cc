#include "loader/catalog/shared_chunks.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <malloc.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>

#include "base/atomic_file.h"
#include "base/hash_mix.h"

namespace riomaster {
namespace {

using recordio::ChunkStart;

constexpr uint64_t kLeastSharedChunks = 1 << 16;

Status WriteTable(const std::string& path, const Dataset& data) {
  RIO_ASSIGN_OR_RETURN(AtomicFile out, AtomicFile::Create(path));
  for (const DataFile& file : data.files()) {
    RIO_RETURN_IF_ERROR(out.Append(
        {reinterpret_cast<const char*>(file.chunks().data()), file.chunks().size_bytes()}));
  }
  return out.Commit(/*durable=*/false);
}

// Null unless the file holds the dataset's table, and no other user can change it.
std::shared_ptr<const ChunkStart> MapTable(const std::string& path, const Dataset& data) {
  const size_t size = data.chunks() * sizeof(ChunkStart);
  const Descriptor fd(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK));
  struct stat info {};
  if (::fstat(fd.get(), &info) != 0 || info.st_uid != ::geteuid() ||
      static_cast<size_t>(info.st_size) != size || ::fchmod(fd.get(), 0400) != 0)
    return nullptr;
  void* const memory = ::mmap(nullptr, size, PROT_READ, MAP_SHARED, fd.get(), 0);
  if (memory == MAP_FAILED) return nullptr;
  std::shared_ptr<const ChunkStart> table(static_cast<const ChunkStart*>(memory),
                                          [=](const ChunkStart*) { ::munmap(memory, size); });
  for (const ChunkStart* at = table.get(); const DataFile& file : data.files()) {
    if (!std::equal(file.chunks().begin(), file.chunks().end(), at)) return nullptr;
    at += file.chunks().size();
  }
  return table;
}

}  // namespace

std::shared_ptr<const Dataset> ShareChunks(std::shared_ptr<const Dataset> data) {
  // Not the cache folder: a home may be on NFS, where a mapped file can go stale.
  std::error_code error;
  const std::filesystem::path folder = std::filesystem::temp_directory_path(error);
  if (data->chunks() < kLeastSharedChunks || error) return data;
  const std::string path =
      folder / fmt::format("riomaster-{}-{:016x}.chunks", ::geteuid(),
                           HashMix(IdentityOf(*data).fingerprint, data->chunks()));
  std::shared_ptr<const ChunkStart> table = MapTable(path, *data);
  if (!table && WriteTable(path, *data).ok()) table = MapTable(path, *data);
  if (!table) return data;

  std::vector<DataFile> files;
  files.reserve(data->files().size());
  for (const ChunkStart* at = table.get(); const DataFile& file : data->files()) {
    DataFile& shared = files.emplace_back(file);
    shared.index.chunks = std::vector<ChunkStart>();
    shared.mapping = table;
    shared.mapped = {at, file.chunks().size()};
    at += file.chunks().size();
  }
  data =
      std::make_shared<const Dataset>(std::move(files), data->chunk_per_task(), data->left_out());
  ::malloc_trim(0);
  return data;
}

}  // namespace riomaster
