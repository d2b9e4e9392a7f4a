#pragma once

#include <string>
#include <string_view>

#include "base/descriptor.h"
#include "riomaster/status.h"

namespace riomaster {

// A file that appears under its name whole or not at all. Until Commit() it is a hidden file in the
// same folder, which the destructor removes.
class AtomicFile {
 public:
  static StatusOr<AtomicFile> Create(const std::string& path);
  AtomicFile(AtomicFile&&) = default;
  ~AtomicFile();

  Status Append(std::string_view bytes);
  // With `durable`, the file also survives a power cut.
  Status Commit(bool durable);

 private:
  AtomicFile(std::string path, std::string temporary, Descriptor fd)
      : path_(std::move(path)), temporary_(std::move(temporary)), fd_(std::move(fd)) {}

  std::string path_;
  std::string temporary_;
  Descriptor fd_;
  pid_t creator_ = ::getpid();  // A forked child must leave the file alone.
};

}  // namespace riomaster
