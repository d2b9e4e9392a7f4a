#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include "base/descriptor.h"
#include "io/cache/local_cache.h"
#include "riomaster/block.h"
#include "riomaster/checkpoint.h"

namespace riomaster {

// The decoded records of one chunk in a file, where any of them is cheap to get at. The file has a
// mark that it is whole, then the place and checksum of each record, and then the records.
class ChunkCopy {
 public:
  // With a `cache`, `fd` is its entry `name`. Otherwise it is a file that has no name.
  ChunkCopy(Descriptor fd, uint64_t records, std::shared_ptr<LocalCache> cache, std::string name)
      : fd_(std::move(fd)), records_(records), cache_(std::move(cache)), name_(std::move(name)) {
    ++open_;
  }
  ChunkCopy(const ChunkCopy&) = delete;
  ~ChunkCopy();

  // Whether the copies that are open take over a quarter of the process's descriptors.
  static bool AreTooMany();
  // Whether it could be opened again.
  bool is_kept() const { return cache_ && losses_.empty(); }

  // As flock(), without waiting.
  bool Lock(int how) const;
  bool IsWhole();
  uint64_t written() const;  // It grows while somebody fills it.
  bool IsRemoved() const;
  void Remove() const;

  // For one thread. These return false if there is no room.
  bool Append(const recordio::Block& block);
  bool Finish();

  // Fills `block` with the first of the records, up to about so many bytes, or with a run that is
  // lost. False if the file is damaged. Thread-safe.
  bool Read(Run records, uint64_t most_bytes, recordio::Block& block) const;

 private:
  struct Entry {
    uint64_t offset;
    uint32_t size;
    uint32_t checksum;
  };
  struct Loss {
    Run records;
    Status damage;
  };
  static uint64_t PlaceOf(uint64_t record) { return (record + 1) * sizeof(Entry); }
  bool Write(uint64_t offset, std::string_view bytes) const;

  static inline std::atomic<uint64_t> open_ = 0;
  const Descriptor fd_;
  const uint64_t records_;
  const std::shared_ptr<LocalCache> cache_;
  const std::string name_;
  const pid_t process_ = ::getpid();
  uint64_t appended_ = 0;
  uint64_t end_ = PlaceOf(records_);
  uint64_t room_ = 0;
  std::vector<Loss> losses_;  // A copy that has any is for this process alone.
};

}  // namespace riomaster
