#pragma once

#include <cstdint>
#include <string>

#include "base/descriptor.h"
#include "riomaster/status.h"

namespace riomaster {

// An open regular file. It is read, never mapped, so one that shrinks gives an error and no signal.
//
// All readers keep to these codes: NotFound if a file cannot be opened, Unavailable if it cannot be
// read, and DataLoss if its bytes are wrong.
class File {
 public:
  static StatusOr<File> Open(const std::string& path);

  const std::string& path() const { return path_; }
  uint64_t size() const { return size_; }

  // When its bytes or attributes last changed, or 0 if that is unknown. No tool can set it back.
  uint64_t ChangedNs() const;

  // Reads exactly `size` bytes.
  Status Read(uint64_t offset, size_t size, char* out) const;

 private:
  File(std::string path, Descriptor fd, uint64_t size)
      : path_(std::move(path)), fd_(std::move(fd)), size_(size) {}

  std::string path_;
  Descriptor fd_;
  uint64_t size_;
};

// As File::ChangedNs(), without opening the file.
uint64_t ChangedNs(const std::string& path);

}  // namespace riomaster
