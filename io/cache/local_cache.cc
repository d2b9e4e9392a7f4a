#include "io/cache/local_cache.h"

#include <absl/strings/escaping.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <openssl/sha.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <set>
#include <thread>
#include <vector>

#include "base/checksum.h"
#include "base/per_process.h"
#include "base/text.h"

namespace riomaster {
namespace {

using namespace std::chrono_literals;

constexpr size_t kFamilyDigits = 8;
constexpr std::chrono::seconds kTimeOfBeingFull{5};
constexpr const char* kUsageFile =
    "usage";  // At least the bytes of all entries. It is the lock too.

bool DiskHasRoom(int fd, uint64_t bytes) {
  struct statvfs disk {};
  return ::fstatvfs(fd, &disk) == 0 &&
         FreeBytes(fd) >=
             bytes + std::min<uint64_t>(disk.f_blocks * disk.f_frsize / 10, uint64_t{20} << 30);
}

// A process that is stopped may hold the lock for ever.
bool LockSoon(int fd) {
  for (int tries = 0; ::flock(fd, LOCK_EX | LOCK_NB) != 0; ++tries) {
    if (errno != EWOULDBLOCK || tries == 2000) return false;
    std::this_thread::sleep_for(1ms);
  }
  return true;
}

struct AnnouncedFolders {
  std::mutex mutex;
  std::set<std::string> folders;
};

bool IsFirstWordOn(const std::string& folder) {
  auto& announced = PerProcess<AnnouncedFolders>();
  const std::lock_guard lock(announced.mutex);
  return announced.folders.insert(folder).second;
}

}  // namespace

std::string CacheFolder() {
  const char* cache = std::getenv("XDG_CACHE_HOME");
  const char* home = std::getenv("HOME");
  if (cache != nullptr && *cache == '/') return std::string(cache) + "/riomaster";
  return home != nullptr && *home == '/' ? std::string(home) + "/.cache/riomaster" : "";
}

bool MakePrivateFolder(const std::string& path) {
  struct stat info {};
  if (::lstat(path.c_str(), &info) != 0 && ::mkdir(path.c_str(), 0700) != 0 && errno == ENOENT) {
    std::error_code ignored;
    std::filesystem::create_directories(std::filesystem::path(path).parent_path(), ignored);
    ::mkdir(path.c_str(), 0700);
  }
  if (info.st_mode == 0 && ::lstat(path.c_str(), &info) != 0) return false;
  return S_ISDIR(info.st_mode) && info.st_uid == ::geteuid() && (info.st_mode & 077) == 0;
}

uint64_t FreeBytes(int fd) {
  struct statvfs disk {};
  return ::fstatvfs(fd, &disk) == 0 ? disk.f_bavail * disk.f_frsize : 0;
}

LocalCache::LocalCache(const std::string& parent, uint64_t most_bytes,
                       std::function<void(const std::string&)> warn)
    : folder_(FolderIn(parent)), most_bytes_(most_bytes), warn_(std::move(warn)) {}

std::string LocalCache::FolderIn(const std::string& parent) {
  std::error_code ignored;
  return std::filesystem::absolute(parent, ignored) / fmt::format(".copies-{}", ::geteuid());
}

std::string LocalCache::NameOf(std::string_view path, std::string_view version) {
  const std::string text = fmt::format("{}\n{}", version, path);
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const unsigned char*>(text.data()), text.size(), digest.data());
  return fmt::format("{:08x}-{}", Crc32c(path.substr(0, path.rfind('/'))),
                     absl::BytesToHexString({reinterpret_cast<const char*>(digest.data()), 16}));
}

Descriptor LocalCache::Open(const std::string& name, bool create) {
  // Rows are kept as pickles, so nobody else may be able to write there.
  if (!MakePrivateFolder(folder_)) {
    if (IsFirstWordOn(folder_))
      warn_(fmt::format(
          "keeping no local copies, since {} cannot be made a folder of this user alone",
          Printable(folder_)));
    full_until_ = Clock::now() + kTimeOfBeingFull;
    return Descriptor();
  }
  const std::string path = folder_ + "/" + name;
  const auto open = [&](int flags) {
    return Descriptor(::open(path.c_str(), flags | O_CLOEXEC | O_NOFOLLOW, 0600));
  };
  Descriptor fd = open(O_RDWR | (create ? O_CREAT : 0));
  if (!fd.valid() && errno != ENOENT) fd = open(O_RDONLY);
  if (create && fd.valid()) ::futimens(fd.get(), nullptr);
  if (create && !fd.valid()) full_until_ = Clock::now() + kTimeOfBeingFull;
  return fd;
}

void LocalCache::Remove(const std::string& name) const { ::unlink((folder_ + "/" + name).c_str()); }

bool LocalCache::Grow(const std::string& name, int fd, uint64_t size) {
  const std::lock_guard lock(mutex_);
  if (std::cmp_greater_equal(::lseek(fd, 0, SEEK_END), size)) return true;  // By another thread.
  if (size > most_bytes_ || (!name.ends_with(kUnpacked) && is_full())) return false;
  const Descriptor usage = Open(kUsageFile, /*create=*/true);
  if (!LockSoon(usage.get())) {
    full_until_ = Clock::now() + 30s;
    return false;
  }
  struct stat info {};
  ::fstat(fd, &info);
  const uint64_t more = size - std::min<uint64_t>(size, info.st_size);
  uint64_t used = 0;
  if (::pread(usage.get(), &used, sizeof(used), 0) != sizeof(used) || used > most_bytes_ - more ||
      !DiskHasRoom(fd, more))
    used = Evict(name, more, fd);
  const bool grown = more == 0 || (used <= most_bytes_ - more && DiskHasRoom(fd, more) &&
                                   ::ftruncate(fd, static_cast<off_t>(size)) == 0);
  used += grown ? more : 0;
  std::ignore = ::pwrite(usage.get(), &used, sizeof(used), 0);
  ::flock(usage.get(), LOCK_UN);  // A child that was forked meanwhile has the descriptor too.
  if (!grown) full_until_ = Clock::now() + kTimeOfBeingFull;
  if (grown && IsFirstWordOn(folder_)) {
    warn_(fmt::format("keeping local copies in {}, up to {:.3g} GiB", Printable(folder_),
                      static_cast<double>(most_bytes_) / (1 << 30)));
  }
  return grown;
}

uint64_t LocalCache::Evict(std::string_view name, uint64_t wanted, int fd) const {
  enum Turn { kIdle, kOwnUnpacked, kAnyOther };
  struct Entry {
    std::pair<Turn, int64_t> rank;  // The lowest goes first.
    std::filesystem::path path;
    uint64_t bytes;
  };
  std::vector<Entry> entries;
  uint64_t used = sizeof(uint64_t);
  std::error_code error;
  for (const auto& file : std::filesystem::directory_iterator(folder_, error)) {
    const std::string its_name = file.path().filename();
    struct stat info {};
    if (its_name == kUsageFile || ::lstat(file.path().c_str(), &info) != 0) continue;
    used += info.st_size;
    const int64_t used_at = info.st_mtim.tv_sec * 1000000000 + info.st_mtim.tv_nsec;
    const bool is_kin = its_name.starts_with(name.substr(0, kFamilyDigits));
    const bool is_idle =
        std::chrono::nanoseconds(used_at) < (began_ - (is_kin ? 24h : 0h)).time_since_epoch();
    const Turn turn = is_idle                                   ? kIdle
                      : is_kin && its_name.ends_with(kUnpacked) ? kOwnUnpacked
                                                                : kAnyOther;
    if (its_name != name && (turn != kAnyOther || name.ends_with(kUnpacked)))
      entries.push_back(
          {{turn, is_idle ? used_at : -used_at}, file, static_cast<uint64_t>(info.st_size)});
  }
  std::ranges::sort(entries, {}, &Entry::rank);
  // Some more, so that the next few need no look at all entries.
  if (used + wanted > most_bytes_ || !DiskHasRoom(fd, wanted)) wanted += most_bytes_ / 64;
  for (const auto& [rank, path, bytes] : entries) {
    if (used + wanted <= most_bytes_ && DiskHasRoom(fd, wanted)) break;
    const Descriptor entry(::open(path.c_str(), O_RDWR | O_CLOEXEC | O_NOFOLLOW));
    if (::flock(entry.get(), LOCK_EX | LOCK_NB) == 0 && ::unlink(path.c_str()) == 0) used -= bytes;
  }
  return used;
}

}  // namespace riomaster
