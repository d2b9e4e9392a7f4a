#include "loader/machine_agreement.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>

#include "base/checksum.h"
#include "base/codec.h"
#include "loader/machine_index.h"

namespace riomaster {
namespace {

// What a file holds.
struct Round {
  std::string value;
  std::vector<uint64_t> takes;  // For each rank. Jobs that run side by side all count here.
  bool handed_over = false;     // A rank came after all takers had gone, perhaps from a later job.

  bool complete() const {
    return !takes.empty() && std::ranges::count(takes, takes[0]) == std::ssize(takes);
  }
};
BOOST_DESCRIBE_STRUCT(Round, (), (value, takes, handed_over))

constexpr size_t kValuesHeld = 8;
constexpr std::chrono::minutes kKeptWithoutTakers{10};  // For ranks that are behind.
constexpr uint64_t kAsksBetweenSweeps = 4096;

// Byte 0 is locked while the file is read or written, and byte 1 by all who hold its value.
struct flock Byte(off_t byte, short type) {
  return {.l_type = type, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};
}

bool Lock(const Descriptor& file, struct flock byte) {
  int result = 0;
  while ((result = ::fcntl(file.get(), F_OFD_SETLKW, &byte)) != 0 && errno == EINTR) {
  }
  return result == 0;
}

// With byte 0 locked, or else invalid.
Descriptor OpenAndLock(const std::string& path) {
  while (true) {
    Descriptor file(::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
    struct stat info {};
    if (!Lock(file, Byte(0, F_WRLCK)) || ::fstat(file.get(), &info) != 0) return Descriptor();
    if (info.st_nlink > 0) return file;  // Or another has just removed it.
  }
}

bool AnotherHolds(const Descriptor& file) {
  struct flock byte = Byte(1, F_WRLCK);
  return ::fcntl(file.get(), F_OFD_GETLK, &byte) == 0 && byte.l_type != F_UNLCK;
}

Round RoundIn(const Descriptor& file) {
  std::string content(std::max<off_t>(0, ::lseek(file.get(), 0, SEEK_END)), '\0');
  if (::pread(file.get(), content.data(), content.size(), 0) != std::ssize(content)) return {};
  return Decode<Round>(content).value_or(Round());
}

bool IsAbandoned(const std::string& path, const Descriptor& file) {
  std::error_code error;
  const auto written = std::filesystem::last_write_time(path, error);
  return !error && !AnotherHolds(file) &&
         std::filesystem::file_time_type::clock::now() - written > kKeptWithoutTakers;
}

void Sweep(const std::string& folder) {
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; entry != end;
       entry.increment(error)) {
    const std::string path = entry->path();
    if (!path.ends_with(".files")) continue;
    const Descriptor file = OpenAndLock(path);
    if (IsAbandoned(path, file)) ::unlink(path.c_str());
    Lock(file, Byte(0, F_UNLCK));
  }
}

}  // namespace

std::string MachineAgreement::Agree(const std::string& key, const std::string& proposal) {
  const std::string folder = CacheFolder();
  if (asked_++ % kAsksBetweenSweeps == 0) Sweep(folder);
  const std::string path = fmt::format("{}/{:016x}.files", folder, Hash64(job_ + key));
  Descriptor file = folder.empty() ? Descriptor() : OpenAndLock(path);
  if (!file.valid()) return proposal;
  Round round = RoundIn(file);
  const bool alone = !AnotherHolds(file);
  if (round.takes.size() != ranks_ || IsAbandoned(path, file) ||
      (alone && round.takes[rank_] > 0) || (round.complete() && !round.handed_over)) {
    round = {proposal, std::vector<uint64_t>(ranks_)};
  } else {
    round.handed_over |= alone;
  }
  if (!round.handed_over || round.takes[rank_] == 0) ++round.takes[rank_];
  const std::string content = Encode(round);
  const bool stored =
      ::pwrite(file.get(), content.data(), content.size(), 0) == std::ssize(content) &&
      ::ftruncate(file.get(), std::ssize(content)) == 0 && Lock(file, Byte(1, F_RDLCK));
  Lock(file, Byte(0, F_UNLCK));
  if (stored) taken_.push_back({path, std::move(file)});
  if (taken_.size() > kValuesHeld) DropOldest();
  return round.value;
}

bool MachineAgreement::InDoubt() {
  shared_ = shared_ || std::ranges::any_of(taken_, [this](const Taken& taken) {
              const Round round = RoundIn(taken.file);
              // One that lacks this rank was complete, and another rank has begun it anew.
              return std::ranges::count(round.takes, 0) == 0 ? !round.takes.empty()
                                                             : round.takes.at(rank_) == 0;
            });
  return asked_ > 0 && !shared_;
}

void MachineAgreement::Close() {
  while (!taken_.empty() && process_ == ::getpid()) DropOldest();
}

void MachineAgreement::DropOldest() {
  const auto& [path, file] = taken_.front();
  Lock(file, Byte(0, F_WRLCK));
  const bool complete = RoundIn(file).complete();
  shared_ |= complete;
  ::futimens(file.get(), nullptr);
  if (complete && !AnotherHolds(file)) ::unlink(path.c_str());
  Lock(file, Byte(1, F_UNLCK));  // A forked child may have the descriptor too.
  Lock(file, Byte(0, F_UNLCK));
  taken_.pop_front();
}

}  // namespace riomaster
