#include "io/cache/object_copy.h"

#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <vector>

#include "base/checksum.h"
#include "base/per_process.h"
#include "base/remembered.h"
#include "io/cache/local_cache.h"
#include "io/retry_budget.h"

namespace riomaster {
namespace {

constexpr uint64_t kCopiedBlock = uint64_t{32} << 10;
constexpr uint64_t kBlocksOfASegment = 128;
constexpr uint64_t kCopiedSegment = kCopiedBlock * kBlocksOfASegment;
constexpr uint64_t kBlocksAtOnce = 8;  // They stay in a core's cache for their checksums.
constexpr uint64_t kBytesWrittenAtOnce = kBlocksAtOnce * kCopiedBlock;
using BlockSums = std::array<uint32_t, kBlocksOfASegment>;  // 0 for a block that is missing.

struct CurrentVersions : Remembered<ObjectVersion, size_t{1} << 18> {};  // By URL.

// The blocks that one read touches.
class CopiedRange {
 public:
  CopiedRange(const std::string& url, const ObjectVersion& version, uint64_t offset, size_t size)
      : url_(url),
        version_(version),
        offset_(offset),
        end_(offset + size),
        first_(offset / kCopiedBlock),
        done_((end_ - 1) / kCopiedBlock + 1 - first_) {}
  CopiedRange(const CopiedRange&) = delete;
  ~CopiedRange() { Unlock(); }

  // Returns how many of its segments the cache has, or has room for.
  size_t Open(LocalCache& cache, bool create) {
    for (uint64_t number = offset_ / kCopiedSegment; number * kCopiedSegment < end_; ++number) {
      const std::string name = LocalCache::NameOf(
          url_, fmt::format("segment 2 {} {} {}", number, version_.size, version_.content()));
      const uint64_t bytes = std::min(kCopiedSegment, version_.size - number * kCopiedSegment);
      const uint64_t size = bytes + sizeof(BlockSums);
      Descriptor fd = cache.Open(name, create);
      if (create && fd.valid() && std::cmp_less(::lseek(fd.get(), 0, SEEK_END), size) &&
          !cache.Grow(name, fd.get(), size)) {
        cache.Remove(name);
        fd = Descriptor();
      }
      segments_.push_back({std::move(fd), static_cast<off_t>(bytes)});
    }
    return std::ranges::count_if(segments_, [](const Segment& one) { return one.fd.valid(); });
  }
  size_t segments() const { return segments_.size(); }

  bool IsWhole() {
    LoadSums();
    for (uint64_t block = first_; block < after(); ++block) {
      if (SumOf(block) == 0) return false;
    }
    return true;
  }

  // `out` may be null.
  Status Read(char* out, bool refresh) {
    const auto deadline = std::chrono::steady_clock::now() + kTimeOfAStoppedWriter;
    while (true) {
      heeds_locks_ = std::chrono::steady_clock::now() < deadline;
      if (!refresh) TakeKept(out);
      uint64_t begin = std::ranges::find(done_, false) - done_.begin() + first_;
      if (begin == after()) return {};
      while (begin < after() && !Claim(begin)) ++begin;
      uint64_t end = begin + 1;
      while (end < after() && Claim(end)) ++end;
      if (begin == after()) {
        RIO_RETURN_IF_ERROR(Sleep(std::chrono::milliseconds(5), RetryScope::Current().interrupted));
        continue;
      }
      if (!refresh) TakeKept(out);  // Another may have finished just before.
      while (begin < end && done_[begin - first_]) ++begin;
      while (begin < end && done_[end - 1 - first_]) --end;
      if (begin < end) RIO_RETURN_IF_ERROR(Fetch(begin, end, out));
      Unlock();
    }
  }

 private:
  struct Segment {
    Descriptor fd;
    off_t sums_at;
    BlockSums sums{};
  };

  uint64_t after() const { return first_ + done_.size(); }
  Segment& SegmentOf(uint64_t block) {
    return segments_[block / kBlocksOfASegment - first_ / kBlocksOfASegment];
  }
  uint32_t& SumOf(uint64_t block) { return SegmentOf(block).sums.at(block % kBlocksOfASegment); }
  uint64_t SizeOf(uint64_t block) const {
    return std::min(kCopiedBlock, version_.size - block * kCopiedBlock);
  }
  static off_t PlaceOf(uint64_t block) {
    return static_cast<off_t>(block % kBlocksOfASegment * kCopiedBlock);
  }
  static uint32_t Sum(uint64_t block, std::string_view bytes) {
    return std::max(1U, Crc32c(bytes, static_cast<uint32_t>(block)));
  }

  void LoadSums() {
    for (auto& [fd, sums_at, sums] : segments_) {
      if (::pread(fd.get(), sums.data(), sizeof(sums), sums_at) != sizeof(sums)) sums = {};
    }
  }

  // Without locks, each fetches for itself.
  bool Claim(uint64_t block) {
    struct flock lock {
      .l_type = F_WRLCK, .l_start = PlaceOf(block), .l_len = kCopiedBlock
    };
    has_locks_ = true;
    return !done_[block - first_] && (::fcntl(SegmentOf(block).fd.get(), F_OFD_SETLK, &lock) == 0 ||
                                      errno != EAGAIN || !heeds_locks_);
  }

  // Closing would not do, since a child that was forked meanwhile has the descriptors too.
  void Unlock() {
    struct flock lock {
      .l_type = F_UNLCK
    };
    if (!std::exchange(has_locks_, false)) return;
    for (const Segment& segment : segments_) ::fcntl(segment.fd.get(), F_OFD_SETLK, &lock);
  }

  // Copies what is wanted of them.
  void Deliver(uint64_t at, std::string_view bytes, char* out) const {
    const uint64_t begin = std::max(offset_, at);
    const uint64_t end = std::min(end_, at + bytes.size());
    if (out != nullptr && begin < end) bytes.copy(out + (begin - offset_), end - begin, begin - at);
  }

  bool IsKept(uint64_t block) { return !done_[block - first_] && SumOf(block) != 0; }
  bool IsInside(uint64_t block) const {
    return block * kCopiedBlock >= offset_ && block * kCopiedBlock + SizeOf(block) <= end_;
  }

  void TakeKept(char* out) {
    LoadSums();
    for (uint64_t begin = first_, end = 0; begin < after(); begin = end) {
      end = begin + 1;
      if (!IsKept(begin)) continue;
      if (out == nullptr) {
        done_[begin - first_] = true;
      } else if (IsInside(begin)) {
        while (end < after() && end % kBlocksAtOnce != 0 && IsKept(end) && IsInside(end)) ++end;
        ReadBlocks(begin, end, out + (begin * kCopiedBlock - offset_));
      } else {
        std::string edge(SizeOf(begin), '\0');
        ReadBlocks(begin, end, edge.data());
        if (done_[begin - first_]) Deliver(begin * kCopiedBlock, edge, out);
      }
    }
  }

  // Within one segment. Those that match their checksums are done.
  void ReadBlocks(uint64_t begin, uint64_t end, char* to) {
    const uint64_t size = (end - 1 - begin) * kCopiedBlock + SizeOf(end - 1);
    if (std::cmp_not_equal(::pread(SegmentOf(begin).fd.get(), to, size, PlaceOf(begin)), size))
      return;
    for (uint64_t block = begin; block < end; to += SizeOf(block++))
      done_[block - first_] = Sum(block, {to, SizeOf(block)}) == SumOf(block);
  }

  // The checksums come last, so nobody takes the blocks of a reply that turns out to be bad. A
  // write that fails or is cut short leaves a block that does not match its checksum.
  Status Fetch(uint64_t begin, uint64_t end, char* out) {
    const uint64_t end_offset = (end - 1) * kCopiedBlock + SizeOf(end - 1);
    uint64_t written = begin * kCopiedBlock;
    std::string unwritten;
    bool is_in_order = true;
    const auto take = [&](uint64_t at, std::string_view bytes) {
      Deliver(at, bytes, out);
      is_in_order &= at == written + unwritten.size();
      while (is_in_order && !bytes.empty()) {
        const uint64_t size =
            std::min(end_offset - written, kBytesWrittenAtOnce - written % kBytesWrittenAtOnce);
        const std::string_view some = bytes.substr(0, size - unwritten.size());
        bytes.remove_prefix(some.size());
        if (unwritten.append(some).size() < size) return;
        WriteBlocks(std::exchange(written, written + size) / kCopiedBlock, unwritten);
        unwritten.clear();
      }
    };
    unwritten.reserve(std::min(kBytesWrittenAtOnce, end_offset - written));
    RIO_RETURN_IF_ERROR(
        StoreOf(url_)->ReadTo(url_, version_, written, end_offset - written, take).status());
    NoteVersion(url_, version_);
    std::fill(done_.begin() + (begin - first_), done_.begin() + (end - first_), true);
    if (is_in_order && written == end_offset) WriteSums(begin, end);
    return {};
  }

  // Within one segment.
  void WriteBlocks(uint64_t first, std::string_view bytes) {
    std::ignore = ::pwrite(SegmentOf(first).fd.get(), bytes.data(), bytes.size(), PlaceOf(first));
    for (uint64_t i = 0; i * kCopiedBlock < bytes.size(); ++i)
      SumOf(first + i) = Sum(first + i, bytes.substr(i * kCopiedBlock, kCopiedBlock));
  }

  void WriteSums(uint64_t begin, uint64_t end) {
    for (uint64_t count = 0; begin < end; begin += count) {
      const uint64_t nth = begin % kBlocksOfASegment;
      count = std::min(end - begin, kBlocksOfASegment - nth);
      const Segment& segment = SegmentOf(begin);
      std::ignore = ::pwrite(segment.fd.get(), &SumOf(begin), count * sizeof(uint32_t),
                             segment.sums_at + static_cast<off_t>(nth * sizeof(uint32_t)));
    }
  }

  const std::string& url_;
  const ObjectVersion& version_;
  const uint64_t offset_;
  const uint64_t end_;
  const uint64_t first_;
  std::vector<bool> done_;
  std::vector<Segment> segments_;
  bool has_locks_ = false;
  bool heeds_locks_ = true;
};

// Without an ETag, nothing tells one version from the next.
LocalCache* CacheFor(const ObjectVersion& version) {
  return version.etag.empty() ? nullptr : RetryScope::Current().cache.get();
}

}  // namespace

Status ReadObject(const std::string& url, const ObjectVersion& version, uint64_t offset,
                  size_t size, char* out) {
  if (LocalCache* cache = CacheFor(version)) {
    CopiedRange range(url, version, offset, size);
    const RetryBudget& budget = RetryScope::Current();
    if (range.Open(*cache, budget.adds_to_cache) > 0 &&
        !(range.IsWhole() && IsReplaced(url, version)))
      return range.Read(out, budget.refresh);
  }
  RIO_RETURN_IF_ERROR(StoreOf(url)->Read(url, version, offset, size, out).status());
  if (CacheFor(version) != nullptr) NoteVersion(url, version);
  return {};
}

Status CopyObject(const std::string& url, const ObjectVersion& version, uint64_t offset,
                  size_t size) {
  LocalCache* cache = CacheFor(version);
  CopiedRange range(url, version, offset, size);
  const size_t kept = cache != nullptr ? range.Open(*cache, /*create=*/true) : 0;
  if (kept == 0 || kept < range.segments()) return {};
  return range.Read(nullptr, /*refresh=*/false);
}

void NoteVersion(const std::string& url, const ObjectVersion& version) {
  PerProcess<CurrentVersions>().Put(url, version);
}

bool IsNoted(const std::string& url, const ObjectVersion& version) {
  return PerProcess<CurrentVersions>().Find(url) == version;
}

bool IsReplaced(const std::string& url, const ObjectVersion& version) {
  if (IsNoted(url, version)) return false;
  const RetryScope once({std::chrono::milliseconds(0), RetryScope::Current().interrupted});
  char first = 0;
  const Status answer = StoreOf(url)->Read(url, version, 0, 1, &first).status();
  if (answer.code() == kObjectReplaced) return true;
  if (!absl::IsCancelled(answer)) NoteVersion(url, version);
  return false;
}

bool IsCopied(const std::string& url, const ObjectVersion& version, uint64_t offset, size_t size) {
  LocalCache* cache = CacheFor(version);
  if (cache == nullptr) return false;
  CopiedRange range(url, version, offset, size);
  return range.Open(*cache, /*create=*/false) > 0 && range.IsWhole();
}

}  // namespace riomaster
