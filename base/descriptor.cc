#include "base/descriptor.h"

#include <fcntl.h>
#include <fmt/format.h>

#include <array>
#include <cerrno>

namespace riomaster {

Status WriteAll(int fd, std::string_view bytes, std::string_view name) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(fd, bytes.data(), bytes.size());
    if (written >= 0) {
      bytes.remove_prefix(written);
    } else if (errno != EINTR) {
      return ErrnoError(absl::StatusCode::kUnavailable, fmt::format("cannot write {}", name));
    }
  }
  return {};
}

StatusOr<std::string> ReadAll(int fd, size_t max_bytes, std::string_view name) {
  std::string bytes;
  std::array<char, 65536> piece;
  while (const ssize_t size = ::read(fd, piece.data(), piece.size())) {
    if (size < 0) {
      if (errno == EINTR) continue;
      return ErrnoError(absl::StatusCode::kUnavailable, fmt::format("cannot read {}", name));
    }
    if (bytes.size() + size > max_bytes) {
      return absl::InvalidArgumentError(
          fmt::format("{} is over the limit of {} bytes", name, max_bytes));
    }
    bytes.append(piece.data(), size);
  }
  return bytes;
}

StatusOr<std::string> ReadFile(const std::string& path, size_t max_bytes) {
  const Descriptor fd(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!fd.valid()) return ErrnoError(absl::StatusCode::kNotFound, "cannot open " + path);
  return ReadAll(fd.get(), max_bytes, path);
}

Status SyncFolder(const std::string& path) {
  const Descriptor fd(::open(path.empty() ? "." : path.c_str(), O_RDONLY | O_CLOEXEC));
  // EINVAL is a file system that has nothing to sync.
  if (!fd.valid() || (::fsync(fd.get()) != 0 && errno != EINVAL)) {
    return ErrnoError(absl::StatusCode::kUnavailable, "cannot sync the folder " + path);
  }
  return {};
}

}  // namespace riomaster
