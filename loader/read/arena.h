#pragma once

#include <unistd.h>

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "base/descriptor.h"

namespace riomaster {

// Memory that other processes can map, so that workers get offsets and no record is pickled. It is
// a sparse memfd, which leaves nothing behind after a kill and is not limited by /dev/shm.
// Thread-safe.
class Arena : public std::enable_shared_from_this<Arena> {
 public:
  // Freed memory is kept for the next use, as long as all of it stays within `budget`.
  static StatusOr<std::shared_ptr<Arena>> Create(size_t budget);
  Arena(Descriptor fd, char* base, size_t capacity, size_t budget)
      : fd_(std::move(fd)),
        base_(base),
        capacity_(capacity),
        whole_budget_(budget),
        budget_(budget) {}
  ~Arena();

  StatusOr<std::shared_ptr<char>> Allocate(size_t size);
  // From now on, freed memory goes back to the system.
  void Release();

  int fd() const { return fd_.get(); }
  const char* base() const { return base_; }
  size_t capacity() const { return capacity_; }
  size_t budget() const { return whole_budget_; }
  bool has_room() const { return used_ < whole_budget_; }
  size_t used_bytes() const { return used_; }

 private:
  void Free(size_t offset, size_t room);
  void Cool(size_t most_warm_bytes);

  const Descriptor fd_;
  char* const base_;
  const size_t capacity_;
  const size_t whole_budget_;
  const pid_t process_ = ::getpid();
  std::atomic<size_t> used_ = 0;

  std::mutex mutex_;
  size_t budget_;
  size_t end_ = 0;
  // Free places by their size. The warm ones still have their memory, which saves page faults.
  std::map<size_t, std::vector<size_t>> warm_;
  std::map<size_t, std::vector<size_t>> cold_;
  size_t warm_bytes_ = 0;
};

}  // namespace riomaster
