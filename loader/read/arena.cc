#include "loader/read/arena.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>
#include <bit>

namespace riomaster {
namespace {

constexpr size_t kPageBytes = 4096;

// Eight sizes to each doubling.
size_t RoomFor(size_t size) {
  const size_t step = std::max<size_t>(64, std::bit_floor(size) / 8);
  return std::max(step, (size + step - 1) / step * step);
}

// Addresses only: memory is taken as it is written. Under `ulimit -v` most are left to others.
size_t Capacity() {
  rlimit addresses{RLIM_INFINITY};
  rlimit file{RLIM_INFINITY};
  ::getrlimit(RLIMIT_AS, &addresses);
  ::getrlimit(RLIMIT_FSIZE, &file);
  return std::min<size_t>({size_t{64} << 30, addresses.rlim_cur / 8, file.rlim_cur}) / kPageBytes *
         kPageBytes;
}

}  // namespace

StatusOr<std::shared_ptr<Arena>> Arena::Create(size_t budget) {
  const size_t capacity = Capacity();
  Descriptor fd(::memfd_create("riomaster", MFD_CLOEXEC));
  void* base = fd.valid() && ::ftruncate(fd.get(), static_cast<off_t>(capacity)) == 0
                   ? ::mmap(nullptr, capacity, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE,
                            fd.get(), 0)
                   : MAP_FAILED;
  if (base == MAP_FAILED) {
    return ErrnoError(absl::StatusCode::kResourceExhausted,
                      "cannot reserve addresses for records (see ulimit -v and -f)");
  }
  ::madvise(base, capacity, MADV_DONTDUMP);
  return std::make_shared<Arena>(std::move(fd), static_cast<char*>(base), capacity, budget);
}

Arena::~Arena() { ::munmap(base_, capacity_); }

StatusOr<std::shared_ptr<char>> Arena::Allocate(size_t size) {
  const size_t room = RoomFor(size);
  std::unique_lock lock(mutex_);
  const bool warm = !warm_[room].empty();
  std::vector<size_t>& places = warm ? warm_[room] : cold_[room];
  if (warm) warm_bytes_ -= room;
  if (places.empty()) {
    const size_t offset =
        room % kPageBytes == 0 ? (end_ + kPageBytes - 1) / kPageBytes * kPageBytes : end_;
    if (offset + room > capacity_) {
      return absl::ResourceExhaustedError(fmt::format(
          "the batches that are still held take up all {} MiB of addresses (see ulimit -v and -f)",
          capacity_ >> 20));
    }
    end_ = offset + room;
    places.push_back(offset);
  }
  const size_t offset = places.back();
  places.pop_back();
  used_ += room;
  if (!warm) {
    Cool(budget_ - std::min<size_t>(budget_, used_));
    lock.unlock();
    // One call is cheaper than a fault for each page. An old kernel refuses it, and faults.
    if (room % kPageBytes == 0) ::madvise(base_ + offset, size, MADV_POPULATE_WRITE);
  }
  return std::shared_ptr<char>(base_ + offset, [arena = shared_from_this(), offset, room](
                                                   char* /*bytes*/) { arena->Free(offset, room); });
}

void Arena::Free(size_t offset, size_t room) {
  if (process_ != ::getpid()) return;  // The memory is the parent's too.
  used_ -= room;
  const std::lock_guard lock(mutex_);
  warm_bytes_ += room;
  warm_[room].push_back(offset);
  Cool(budget_ - std::min<size_t>(budget_, used_));
}

void Arena::Release() {
  const std::lock_guard lock(mutex_);
  budget_ = 0;
  Cool(0);
}

void Arena::Cool(size_t most_warm_bytes) {
  for (auto size = warm_.rbegin(); warm_bytes_ > most_warm_bytes; ++size) {
    auto& [room, places] = *size;
    for (; !places.empty() && warm_bytes_ > most_warm_bytes; places.pop_back()) {
      ::fallocate(fd_.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                  static_cast<off_t>(places.back()), static_cast<off_t>(room));
      warm_bytes_ -= room;
      cold_[room].push_back(places.back());
    }
  }
}

}  // namespace riomaster
