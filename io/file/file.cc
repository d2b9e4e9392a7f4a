#include "io/file/file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <cerrno>

#include "base/text.h"
#include "io/file/remote_file.h"
#include "io/retry_budget.h"

namespace riomaster {
namespace {

uint64_t Nanoseconds(timespec time) {
  return static_cast<uint64_t>(time.tv_sec) * 1000000000 + time.tv_nsec;
}

}  // namespace

File::File(std::string path, Descriptor fd, uint64_t size)
    : path_(std::move(path)), fd_(std::move(fd)), size_(size) {}
File::File(std::string url, std::unique_ptr<RemoteFile> remote)
    : path_(std::move(url)), size_(remote->version().size), remote_(std::move(remote)) {}
File::File(File&&) noexcept = default;
File& File::operator=(File&&) noexcept = default;
File::~File() = default;

File File::OpenVersion(const std::string& url, ObjectVersion version) {
  return {url, std::make_unique<RemoteFile>(url, std::move(version))};
}

StatusOr<File> File::Open(const std::string& path) {
  if (IsUrl(path)) {
    RIO_ASSIGN_OR_RETURN(const ObjectUrl url, ObjectUrl::Parse(path));
    if (HasFolders(path) && (url.path.empty() || url.path.ends_with('/')))
      return absl::NotFoundError(path + ": cannot open: it is a folder");
    StatusOr<std::unique_ptr<RemoteFile>> remote = RemoteFile::Open(path);
    RIO_RETURN_IF_ERROR(WithContext(path + ": cannot open", remote.status()));
    return File(path, *std::move(remote));
  }
  // Without O_NONBLOCK, a named pipe would hang the open.
  Descriptor fd(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat info {};
  if (!fd.valid() || ::fstat(fd.get(), &info) != 0) {
    return ErrnoError(absl::StatusCode::kNotFound, WithoutSecrets(path) + ": cannot open");
  }
  if (!S_ISREG(info.st_mode)) {
    return absl::NotFoundError(
        fmt::format("{}: cannot open: it is {}", path,
                    S_ISDIR(info.st_mode) ? "a folder" : "not a regular file"));
  }
  return File(path, std::move(fd), info.st_size);
}

std::string File::etag() const { return remote_ ? remote_->version().etag : ""; }
Status File::fault() const { return remote_ ? remote_->fault() : Status(); }

void File::WillRead(uint64_t offset, uint64_t length, uint64_t ahead_bytes) const {
  if (remote_) remote_->WillRead(offset, length, ahead_bytes);
}

void File::ReadFrom(std::shared_ptr<Download> download) const {
  if (remote_) remote_->ReadFrom(std::move(download));
}

void File::ReadNothingAhead() const {
  if (remote_) remote_->ReadNothingAhead();
}

uint64_t File::ChangedNs() const {
  if (remote_) return remote_->version().stamp();
  struct stat info {};
  return ::fstat(fd_.get(), &info) == 0 ? Nanoseconds(info.st_ctim) : 0;
}

uint64_t ChangedNs(const std::string& path) {
  struct stat info {};
  return ::stat(path.c_str(), &info) == 0 ? Nanoseconds(info.st_ctim) : 0;
}

bool IsStorageFault(const std::string& path, const Status& error) {
  return IsUrl(path) && (absl::IsUnavailable(error) || absl::IsPermissionDenied(error) ||
                         absl::IsCancelled(error) || error.code() == kObjectReplaced);
}

Status File::Read(uint64_t offset, size_t size, char* out) const {
  if (remote_) return remote_->Read(offset, size, out);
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
    RetryScope::Current().CountBytes(got);
    out += got;
    offset += got;
    size -= got;
  }
  return {};
}

}  // namespace riomaster
