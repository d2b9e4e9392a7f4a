#include "io/file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <cerrno>

namespace riomaster {
namespace {

uint64_t Nanoseconds(timespec time) {
  return static_cast<uint64_t>(time.tv_sec) * 1000000000 + time.tv_nsec;
}

}  // namespace

StatusOr<File> File::Open(const std::string& path) {
  // Without O_NONBLOCK, a named pipe would hang the open.
  Descriptor fd(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat info {};
  if (!fd.valid() || ::fstat(fd.get(), &info) != 0) {
    return ErrnoError(absl::StatusCode::kNotFound, path + ": cannot open");
  }
  if (!S_ISREG(info.st_mode)) {
    return absl::NotFoundError(
        fmt::format("{}: cannot open: it is {}", path,
                    S_ISDIR(info.st_mode) ? "a folder" : "not a regular file"));
  }
  return File(path, std::move(fd), info.st_size);
}

uint64_t File::ChangedNs() const {
  struct stat info {};
  return ::fstat(fd_.get(), &info) == 0 ? Nanoseconds(info.st_ctim) : 0;
}

uint64_t ChangedNs(const std::string& path) {
  struct stat info {};
  return ::stat(path.c_str(), &info) == 0 ? Nanoseconds(info.st_ctim) : 0;
}

Status File::Read(uint64_t offset, size_t size, char* out) const {
  while (size > 0) {
    const ssize_t got = ::pread(fd_.get(), out, size, static_cast<off_t>(offset));
    if (got < 0 && errno == EINTR) continue;
    if (got < 0) {
      return ErrnoError(absl::StatusCode::kUnavailable,
                        fmt::format("offset {}: cannot read", offset));
    }
    if (got == 0) {
      return absl::UnavailableError(
          fmt::format("offset {}: the file has shrunk since it was opened or indexed", offset));
    }
    out += got;
    offset += got;
    size -= got;
  }
  return {};
}

}  // namespace riomaster
