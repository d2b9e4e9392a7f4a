#include "loader/arena.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>
#include <bit>

namespace riomaster {
namespace {

constexpr size_t kMaxWarmBytes = size_t{32} << 20;
constexpr size_t kPageBytes = 4096;

// Eight sizes to each doubling.
size_t RoomFor(size_t size) {
  const size_t step = std::max<size_t>(64, std::bit_floor(size) / 8);
  return std::max(step, (size + step - 1) / step * step);
}

}  // namespace

StatusOr<std::shared_ptr<Arena>> Arena::Create() {
  Descriptor fd(::memfd_create("riomaster", MFD_CLOEXEC));
  void* base =
      fd.valid() && ::ftruncate(fd.get(), kBytes) == 0
          ? ::mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE, fd.get(), 0)
          : MAP_FAILED;
  if (base == MAP_FAILED) {
    return ErrnoError(absl::StatusCode::kResourceExhausted,
                      "cannot reserve 64 GiB of addresses for records (see ulimit -v and -f)");
  }
  ::madvise(base, kBytes, MADV_DONTDUMP);
  return std::make_shared<Arena>(std::move(fd), static_cast<char*>(base));
}

Arena::~Arena() { ::munmap(base_, kBytes); }

StatusOr<std::shared_ptr<char>> Arena::Allocate(size_t size) {
  const size_t room = RoomFor(size);
  const std::lock_guard lock(mutex_);
  std::vector<size_t>& places = warm_[room].empty() ? cold_[room] : warm_[room];
  if (&places == &warm_[room]) warm_bytes_ -= room;
  if (places.empty()) {
    const size_t offset =
        room % kPageBytes == 0 ? (end_ + kPageBytes - 1) / kPageBytes * kPageBytes : end_;
    if (offset + room > kBytes)
      return absl::ResourceExhaustedError("batches that are still held take up 64 GiB");
    end_ = offset + room;
    places.push_back(offset);
  }
  const size_t offset = places.back();
  places.pop_back();
  used_ += room;
  return std::shared_ptr<char>(base_ + offset, [arena = shared_from_this(), offset, room](
                                                   char* /*bytes*/) { arena->Free(offset, room); });
}

void Arena::Free(size_t offset, size_t room) {
  if (process_ != ::getpid()) return;  // The memory is the parent's too.
  used_ -= room;
  std::unique_lock lock(mutex_);
  if (warm_bytes_ < kMaxWarmBytes) {
    warm_bytes_ += room;
    warm_[room].push_back(offset);
    return;
  }
  lock.unlock();
  ::fallocate(fd_.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, static_cast<off_t>(offset),
              static_cast<off_t>(room));
  lock.lock();
  cold_[room].push_back(offset);
}

}  // namespace riomaster
