#include "loader/machine_agreement.h"

#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>

#include "base/checksum.h"
#include "loader/machine_index.h"

namespace riomaster {
namespace {

constexpr size_t kValuesHeld = 8;  // For ranks that are behind.

// Byte 0 of a file is locked while its value is read or written, and byte 1 + r while rank r holds
// it. A length of 0 reaches to the end.
struct flock Bytes(uint64_t first, off_t length, short type = F_WRLCK) {
  return {
      .l_type = type, .l_whence = SEEK_SET, .l_start = static_cast<off_t>(first), .l_len = length};
}

bool Lock(const Descriptor& file, int command, struct flock bytes) {
  int result = 0;
  while ((result = ::fcntl(file.get(), command, &bytes)) != 0 && errno == EINTR) {
  }
  return result == 0;
}

bool AnotherHolds(const Descriptor& file, struct flock bytes) {
  return ::fcntl(file.get(), F_OFD_GETLK, &bytes) == 0 && bytes.l_type != F_UNLCK;
}

// Reads the value if another rank holds one, and otherwise writes it.
bool Exchange(const Descriptor& file, std::string& value) {
  if (!AnotherHolds(file, Bytes(1, 0)))
    return ::ftruncate(file.get(), 0) == 0 &&
           ::pwrite(file.get(), value.data(), value.size(), 0) == std::ssize(value);
  value.resize(std::max<off_t>(0, ::lseek(file.get(), 0, SEEK_END)));
  return ::pread(file.get(), value.data(), value.size(), 0) == std::ssize(value);
}

}  // namespace

MachineAgreement::~MachineAgreement() {
  while (!taken_.empty() && process_ == ::getpid()) DropOldest();
}

std::string MachineAgreement::Agree(const std::string& key, const std::string& proposal) {
  const std::string folder = CacheFolder();
  // A file in which this rank's byte is held already is of another job that is still running.
  for (int job = 0; !folder.empty(); ++job) {
    const std::string path = fmt::format("{}/{:016x}-{}.files", folder, Hash64(job_ + key), job);
    Descriptor file(::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
    if (!Lock(file, F_OFD_SETLKW, Bytes(0, 1))) break;
    const bool of_another_job = AnotherHolds(file, Bytes(1 + rank_, 1));
    std::string value = proposal;
    const bool agreed =
        !of_another_job && Exchange(file, value) && Lock(file, F_OFD_SETLK, Bytes(1 + rank_, 1));
    Lock(file, F_OFD_SETLK, Bytes(0, 1, F_UNLCK));
    if (of_another_job) continue;
    if (!agreed) break;
    if (taken_.size() == kValuesHeld) DropOldest();
    taken_.push_back({path, std::move(file)});
    return value;
  }
  while (!taken_.empty()) DropOldest();
  return proposal;
}

bool MachineAgreement::AllHaveTakenLast() const {
  for (uint64_t rank = 0; rank < ranks_ && !taken_.empty(); ++rank) {
    if (rank != rank_ && !AnotherHolds(taken_.back().file, Bytes(1 + rank, 1))) return false;
  }
  return !taken_.empty();
}

void MachineAgreement::DropOldest() {
  const auto& [path, file] = taken_.front();
  if (!AnotherHolds(file, Bytes(0, 0))) ::unlink(path.c_str());
  Lock(file, F_OFD_SETLK, Bytes(0, 0, F_UNLCK));  // A forked child may have the descriptor too.
  taken_.pop_front();
}

}  // namespace riomaster
