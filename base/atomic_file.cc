#include "base/atomic_file.h"

#include <fcntl.h>
#include <fmt/format.h>

#include <filesystem>

#include "base/random.h"

namespace riomaster {

namespace fs = std::filesystem;

StatusOr<AtomicFile> AtomicFile::Create(const std::string& path) {
  std::error_code ignored;
  if (const auto existing = fs::status(path, ignored);
      exists(existing) && !is_regular_file(existing)) {
    return absl::InvalidArgumentError("cannot write " + path + ": it is not a regular file");
  }
  std::string temporary = fs::path(path).replace_filename(fmt::format(".{:x}.tmp", RandomBits()));
  Descriptor fd(::open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (!fd.valid()) return ErrnoError(absl::StatusCode::kNotFound, "cannot create " + path);
  return AtomicFile(path, std::move(temporary), std::move(fd));
}

AtomicFile::~AtomicFile() {
  if (fd_.valid() && creator_ == ::getpid()) ::unlink(temporary_.c_str());
}

Status AtomicFile::Append(std::string_view bytes) { return WriteAll(fd_.get(), bytes, path_); }

Status AtomicFile::Commit(bool durable) {
  if ((durable && ::fsync(fd_.get()) != 0) || ::rename(temporary_.c_str(), path_.c_str()) != 0) {
    return ErrnoError(absl::StatusCode::kUnavailable, "cannot write " + path_);
  }
  fd_ = Descriptor();
  return durable ? SyncFolder(fs::path(path_).parent_path()) : Status();
}

}  // namespace riomaster
