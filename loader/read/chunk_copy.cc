#include "loader/read/chunk_copy.h"

#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <algorithm>

#include "base/checksum.h"
#include "base/hash_mix.h"
#include "io/cache/scratch.h"

namespace riomaster {
namespace {

constexpr uint64_t kMostEntriesRead = 4096;

uint32_t SumOfRecord(uint64_t number, std::string_view record) {
  return Crc32c(record) ^ static_cast<uint32_t>(HashMix(number));
}

template <class T>
std::string_view BytesOfAll(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

bool ReadAt(int fd, uint64_t offset, size_t size, void* out) {
  return std::cmp_equal(::pread(fd, out, size, static_cast<off_t>(offset)), size);
}

}  // namespace

// Closing would not end the lock, since forked workers have the descriptor too.
ChunkCopy::~ChunkCopy() {
  if (process_ == ::getpid()) Lock(LOCK_UN);
  --open_;
}

bool ChunkCopy::AreTooMany() {
  rlimit limit{};
  return ::getrlimit(RLIMIT_NOFILE, &limit) == 0 && open_ > limit.rlim_cur / 4;
}

bool ChunkCopy::Lock(int how) const { return ::flock(fd_.get(), how | LOCK_NB) == 0; }

// The mark is the file's size, and a hash of it.
bool ChunkCopy::IsWhole() {
  std::array<uint64_t, 2> mark{};
  if (!ReadAt(fd_.get(), 0, sizeof(mark), &mark) || mark[1] != HashMix(mark[0], records_) ||
      std::cmp_not_equal(::lseek(fd_.get(), 0, SEEK_END), mark[0]))
    return false;
  end_ = mark[0];
  return true;
}

uint64_t ChunkCopy::written() const {
  struct stat info {};
  return ::fstat(fd_.get(), &info) == 0 ? info.st_blocks : 0;
}

bool ChunkCopy::IsRemoved() const {
  struct stat info {};
  return ::fstat(fd_.get(), &info) != 0 || info.st_nlink == 0;
}

void ChunkCopy::Remove() const {
  if (cache_ && !IsRemoved()) cache_->Remove(name_);
}

bool ChunkCopy::Write(uint64_t offset, std::string_view bytes) const {
  return std::cmp_equal(::pwrite(fd_.get(), bytes.data(), bytes.size(), static_cast<off_t>(offset)),
                        bytes.size());
}

bool ChunkCopy::Append(const recordio::Block& block) {
  if (block.lost > 0) {
    Remove();
    losses_.push_back({{appended_, appended_ + block.lost}, block.damage});
    appended_ += block.lost;
    return true;
  }
  std::vector<Entry> entries;
  entries.reserve(block.records.size());
  size_t size = 0;
  for (const std::string_view record : block.records) size += record.size();
  std::string bytes;
  bytes.reserve(size);
  for (const std::string_view record : block.records) {
    entries.push_back({end_ + bytes.size(), static_cast<uint32_t>(record.size()),
                       SumOfRecord(appended_ + entries.size(), record)});
    bytes += record;
  }
  if (const uint64_t end = end_ + bytes.size(); end > room_) {
    const uint64_t room = end + std::min(end / 8, uint64_t{16} << 20);
    if (cache_ ? !cache_->Grow(name_, fd_.get(), room)
               : !NamelessFileMayGrow(fd_.get(), room - room_))
      return false;
    room_ = room;
  }
  return Write(std::exchange(end_, end_ + bytes.size()), bytes) &&
         Write(PlaceOf(std::exchange(appended_, appended_ + entries.size())), BytesOfAll(entries));
}

bool ChunkCopy::Finish() {
  return !losses_.empty() || (::ftruncate(fd_.get(), static_cast<off_t>(end_)) == 0 &&
                              Write(0, BytesOfAll(std::vector{end_, HashMix(end_, records_)})));
}

bool ChunkCopy::Read(Run records, uint64_t most_bytes, recordio::Block& block) const {
  block.Clear();
  const auto loss = std::ranges::upper_bound(losses_, records.begin, {},
                                             [](const Loss& one) { return one.records.end; });
  if (loss != losses_.end() && loss->records.begin <= records.begin) {
    block.Lose(std::min(records.end, loss->records.end) - records.begin, loss->damage);
    return true;
  }
  if (loss != losses_.end()) records.end = std::min(records.end, loss->records.begin);
  std::vector<Entry> entries(std::min(records.size(), kMostEntriesRead));
  if (!ReadAt(fd_.get(), PlaceOf(records.begin), entries.size() * sizeof(Entry), entries.data()))
    return false;
  size_t count = 1;
  uint64_t size = entries[0].size;
  for (; count < entries.size() && size + entries[count].size <= most_bytes; ++count)
    size += entries[count].size;
  if (size > end_) return false;
  const char* at = block.bytes.Reserve(size);
  if (!ReadAt(fd_.get(), entries[0].offset, size, block.bytes.data())) return false;
  for (size_t i = 0; i < count; at += entries[i++].size) {
    if (SumOfRecord(records.begin + i, block.records.emplace_back(at, entries[i].size)) !=
        entries[i].checksum)
      return false;
  }
  return true;
}

}  // namespace riomaster
