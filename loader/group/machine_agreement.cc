#include "loader/group/machine_agreement.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>

#include "base/checksum.h"
#include "base/codec.h"
#include "base/random.h"
#include "base/text.h"
#include "dataset/growth/takers.h"
#include "io/cache/local_cache.h"

namespace riomaster {
namespace {

// What a file holds.
struct Round {
  std::string value;
  Takers takers;
  std::vector<uint64_t> takes;  // For each rank. Jobs that run side by side all count here.
};
BOOST_DESCRIBE_STRUCT(Round, (), (value, takers, takes))

constexpr size_t kValuesHeld = 8;  // That this rank is done with.

constexpr std::chrono::minutes kKeptWithoutTakers{10};  // For ranks that are behind.
constexpr std::chrono::seconds kSilentWait{3};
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

bool AnotherHolds(const Descriptor& file, off_t offset = 1) {
  struct flock byte = Byte(offset, F_WRLCK);
  return ::fcntl(file.get(), F_OFD_GETLK, &byte) == 0 && byte.l_type != F_UNLCK;
}

Round RoundIn(const Descriptor& file) {
  std::string content(std::max<off_t>(0, ::lseek(file.get(), 0, SEEK_END)), '\0');
  if (::pread(file.get(), content.data(), content.size(), 0) != std::ssize(content)) return {};
  return Decode<Round>(content).value_or(Round());
}

bool Store(const Round& round, const Descriptor& file) {
  const std::string content = Encode(round);
  return ::pwrite(file.get(), content.data(), content.size(), 0) == std::ssize(content) &&
         ::ftruncate(file.get(), std::ssize(content)) == 0;
}

bool IsAbandoned(const std::string& path, const Descriptor& file) {
  std::error_code error;
  const auto written = std::filesystem::last_write_time(path, error);
  return !error && std::filesystem::file_time_type::clock::now() - written > kKeptWithoutTakers &&
         (!AnotherHolds(file) || AllCame(RoundIn(file).takers));
}

void Sweep(const std::string& folder) {
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; entry != end;
       entry.increment(error)) {
    const std::string path = entry->path();
    if (!path.ends_with(".choice")) continue;
    const Descriptor file = OpenAndLock(path);
    if (!AnotherHolds(file) && IsAbandoned(path, file)) ::unlink(path.c_str());
    Lock(file, Byte(0, F_UNLCK));
  }
}

// Whether the round is of an earlier job, and no rank of this one can have its value.
bool IsLeftOver(const Round& round, uint64_t rank, const Descriptor& file) {
  const Takers& takers = round.takers;
  if (AnotherHolds(file))
    return AllDone(takers) && std::ranges::count(round.takes, round.takes[0]) == std::ssize(takers);
  const bool others_done = std::ranges::count(takers, kDone) > (takers[rank] == kDone ? 1 : 0);
  return AllDone(takers) || (takers[rank] != 0 && !others_done);
}

Descriptor OpenPresence(const std::string& folder) {
  if (folder.empty()) return Descriptor();
  std::error_code ignored;
  std::filesystem::create_directories(folder, ignored);
  return Descriptor(::open((folder + "/ranks.lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
}

off_t ByteOf(const std::string& job) { return static_cast<off_t>(Hash64(job) >> 2); }

constexpr std::string_view kWayOn =
    "Give all ranks one folder that they can write as XDG_CACHE_HOME, or use a master with --grow";

}  // namespace

MachineAgreement::MachineAgreement(std::string job, uint64_t rank, uint64_t ranks)
    : job_(std::move(job)),
      rank_(rank),
      ranks_(ranks),
      folder_(CacheFolder()),
      taker_(TakerNamed(RandomBits())),
      presence_(OpenPresence(folder_)) {
  if (rank_ == 0) Lock(presence_, Byte(ByteOf(job_), F_RDLCK));
}

MachineAgreement::~MachineAgreement() {
  if (process_ != ::getpid()) return;
  while (!in_use_.empty()) Leave(in_use_.begin()->first, /*finished=*/false);
  while (!left_.empty()) DropOldest();
  Lock(presence_, Byte(ByteOf(job_), F_UNLCK));  // A forked child may have the descriptor too.
}

std::string MachineAgreement::PathOf(const std::string& key) const {
  return fmt::format("{}/{:016x}.choice", folder_, Hash64(job_ + key));
}

bool MachineAgreement::SeesRankZero() const {
  return rank_ == 0 || AnotherHolds(presence_, ByteOf(job_));
}

StatusOr<std::string> MachineAgreement::Agree(const std::string& key, const std::string& proposal,
                                              bool own, const RetryBudget& budget) {
  Leave(key, /*finished=*/false);
  if (asked_++ % kAsksBetweenSweeps == 0) Sweep(folder_);
  const std::string awaited =
      fmt::format("rank {} needs the list of files of rank 0, which has not shown itself in {}",
                  rank_, folder_);
  const auto start = std::chrono::steady_clock::now();
  for (bool said = false;;) {
    RIO_ASSIGN_OR_RETURN(std::optional<std::string> value, TryToAgree(key, proposal, own));
    if (value) return *std::move(value);
    const auto waited = std::chrono::steady_clock::now() - start;
    if (waited >= budget.retry_for) {
      return absl::FailedPreconditionError(
          fmt::format("{} within retry_for, {}. {}. A rank that runs alone takes read_only",
                      awaited, FormatDuration(budget.retry_for), kWayOn));
    }
    if (waited > kSilentWait && !std::exchange(said, true)) budget.warn(awaited + " yet");
    RIO_RETURN_IF_ERROR(Sleep(kInterruptInterval, budget.interrupted));
  }
}

StatusOr<std::optional<std::string>> MachineAgreement::TryToAgree(const std::string& key,
                                                                  const std::string& proposal,
                                                                  bool own) {
  const std::string path = PathOf(key);
  Descriptor file = presence_.valid() ? OpenAndLock(path) : Descriptor();
  Round round = RoundIn(file);
  if (round.takers.size() != ranks_ || IsAbandoned(path, file) || IsLeftOver(round, rank_, file)) {
    if (file.valid() && !own && !SeesRankZero()) {
      Lock(file, Byte(0, F_UNLCK));
      return std::nullopt;
    }
    round = {proposal, Takers(ranks_), std::vector<uint64_t>(ranks_)};
  }
  if (IsOfLaterJob(round.takers, rank_, taker_)) round.takers = Takers(ranks_);
  round.takers[rank_] = taker_;
  ++round.takes.at(rank_);
  const bool stored = Store(round, file) && Lock(file, Byte(1, F_RDLCK));
  Lock(file, Byte(0, F_UNLCK));
  if (stored) in_use_[key] = std::move(file);
  if (stored || own) return round.value;
  return absl::PermissionDeniedError(fmt::format(
      "the ranks agree on new files through the cache folder, and this one cannot write \"{}\". {}",
      folder_, kWayOn));
}

void MachineAgreement::Leave(const std::string& key, bool finished) {
  auto used = in_use_.extract(key);
  if (!used) return;
  const Descriptor& file = left_.emplace_back(PathOf(used.key()), std::move(used.mapped())).second;
  Lock(file, Byte(0, F_WRLCK));
  Round round = RoundIn(file);
  if (round.takers.size() == ranks_ && IsDoneOnLeaving(round.takers, rank_, taker_, finished))
    round.takers[rank_] = kDone;
  Store(round, file);
  Lock(file, Byte(0, F_UNLCK));
  if (left_.size() > kValuesHeld) DropOldest();
}

void MachineAgreement::DropOldest() {
  const auto& [path, file] = left_.front();
  Lock(file, Byte(0, F_WRLCK));
  if (AllDone(RoundIn(file).takers) && !AnotherHolds(file)) ::unlink(path.c_str());
  Lock(file, Byte(1, F_UNLCK));
  Lock(file, Byte(0, F_UNLCK));
  left_.pop_front();
}

}  // namespace riomaster
