#pragma once

#include <unistd.h>

#include <string>
#include <string_view>
#include <utility>

#include "riomaster/status.h"

namespace riomaster {

// Owns a file descriptor, or nothing if it is negative.
class Descriptor {
 public:
  explicit Descriptor(int fd = -1) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Descriptor& operator=(Descriptor other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor() {
    if (valid()) ::close(fd_);
  }

  bool valid() const { return fd_ >= 0; }
  int get() const { return fd_; }

 private:
  int fd_;
};

// `name` stands for the descriptor in errors.
Status WriteAll(int fd, std::string_view bytes, std::string_view name);
StatusOr<std::string> ReadAll(int fd, size_t max_bytes, std::string_view name);

StatusOr<std::string> ReadFile(const std::string& path, size_t max_bytes);

// Makes the entries of a folder durable.
Status SyncFolder(const std::string& path);

}  // namespace riomaster
