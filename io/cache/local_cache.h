#pragma once

// A folder of local copies, which all processes of a user share. Nothing depends on what it holds:
// an entry has checksums, and a name that stands for one version of its source.

#include <atomic>
#include <chrono>
#include <functional>
#include <mutex>
#include <string>
#include <string_view>

#include "base/descriptor.h"

namespace riomaster {

// The user's, for indices, measures and copies. Empty if there is none.
std::string CacheFolder();
// Makes it if need be. Returns whether only this user can enter it.
bool MakePrivateFolder(const std::string& path);
uint64_t FreeBytes(int fd);

// Thread-safe.
class LocalCache {
 public:
  // Its entries lie in FolderIn(parent), and take up to `most_bytes`. They leave a tenth of the
  // disk free, or 20 GiB.
  LocalCache(const std::string& parent, uint64_t most_bytes,
             std::function<void(const std::string&)> warn);
  static std::string FolderIn(const std::string& parent);
  // For a copy of something at `path`. Those of one folder are a family.
  static std::string NameOf(std::string_view path, std::string_view version);

  // Follows the name of an entry that is decoded, and that somebody needs in order to go on.
  static constexpr const char* kUnpacked = ".unpacked";

  const std::string& folder() const { return folder_; }
  // Invalid if that cannot be done. With `create` it counts as a use.
  Descriptor Open(const std::string& name, bool create);
  void Remove(const std::string& name) const;

  // Makes an entry that long, if there is room. An entry that somebody has locked with flock() is
  // never evicted. First go those of other families that this job has not seen in use, the least
  // recently used first. A pass would never come back to any of its own in time, so of these the
  // most recently used go, which are wanted last: first the family's unpacked ones, which can be
  // made again from the others, and then any, but those only for an unpacked one.
  bool Grow(const std::string& name, int fd, uint64_t size);
  // Whether an entry could not be made or grown just now. It never waits.
  bool is_full() const { return Clock::now() < full_until_.load(); }

 private:
  using Clock = std::chrono::system_clock;
  // Returns the bytes that are left.
  uint64_t Evict(std::string_view name, uint64_t wanted, int fd) const;

  const std::string folder_;
  const uint64_t most_bytes_;
  const std::function<void(const std::string&)> warn_;
  const Clock::time_point began_ = Clock::now();
  std::mutex mutex_;
  std::atomic<Clock::time_point> full_until_;
};

}  // namespace riomaster
