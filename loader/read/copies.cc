#include "loader/read/copies.h"

#include <fmt/format.h>
#include <sys/file.h>

#include <filesystem>

#include "base/codec.h"
#include "io/cache/object_copy.h"
#include "io/cache/scratch.h"
#include "io/retry_budget.h"
#include "recordio/row_reader.h"
#include "recordio/span_file.h"

namespace riomaster {
namespace {

constexpr uint64_t kBytesAheadOfACopy = uint64_t{8} << 20;
constexpr uint64_t kMostBytesWithoutCopy = uint64_t{32} << 20;  // As stored.
constexpr std::chrono::seconds kTimeBetweenProgress{5};

bool IsCurrent(const recordio::Span& span, const Interrupted& cancelled) {
  const RetryScope retries({.interrupted = cancelled});
  const std::optional<ObjectVersion> version = recordio::KnownVersionOf(span);
  return !version || !IsReplaced(span.path, *version);
}

// Empty if nothing would tell this version of the chunk from another.
std::string NameInCache(const recordio::Span& span, const std::string& path,
                        const recordio::RowReader* rows) {
  if (IsUrl(path) && (!span.etag || path != span.path)) return "";
  std::error_code ignored;
  const std::string name = LocalCache::NameOf(
      IsUrl(path) ? path : std::filesystem::absolute(path, ignored).native(),
      Encode(std::vector<std::string>{
          "chunk 1", span.format, span.variant.value_or(""), span.version.value_or(""),
          std::string(ObjectVersion{.etag = span.etag.value_or("")}.content()),
          Encode(span.checksums), rows != nullptr ? rows->selection() : "",
          Encode(std::vector{ChangedNs(path), span.offset, span.length, span.records})}));
  return name + LocalCache::kUnpacked;
}

}  // namespace

Copies::Copies(ClientOptions options, uint64_t bytes, bool all_fit)
    : options_(std::move(options)),
      most_bytes_(bytes),
      all_fit_(all_fit),
      show_(OnceIn(kTimeBetweenProgress, options_.warn)) {}

StatusOr<bool> Copies::Read(const Request& request, Copy& held, recordio::Block& block) {
  if (held && held->Read(request.records, request.most_bytes, block)) return true;
  for (int tries = 0; tries < 3; ++tries) {
    RIO_ASSIGN_OR_RETURN(held, Share(request, held));
    if (!held) break;
    if (!held->Read(request.records, request.most_bytes, block)) continue;
    if (held->is_kept() && ChunkCopy::AreTooMany()) held.reset();
    return true;
  }
  held.reset();
  if (request.span.length <= kMostBytesWithoutCopy) return false;
  return absl::ResourceExhaustedError(fmt::format(
      "{}: a shuffle of it needs an unpacked copy, and neither the cache nor TMPDIR has room for "
      "one. Free some space, or name a folder on a larger disk as cache",
      options_.path_map.Apply(request.span.path)));
}

StatusOr<Copies::Copy> Copies::Share(const Request& request, const Copy& damaged) {
  const std::tuple<const void*, std::string, uint64_t> key(request.rows.get(), request.span.path,
                                                           request.span.offset);
  std::unique_lock lock(mutex_);
  RIO_RETURN_IF_ERROR(
      Await(wake_, lock, request.cancelled, [&] { return !known_[key].is_being_opened; }));
  if (known_[key].has_no_room) return nullptr;
  if (Copy copy = known_[key].copy.lock(); copy && copy != damaged) return copy;
  known_[key].is_being_opened = true;
  lock.unlock();
  if (damaged) damaged->Remove();
  StatusOr<Copy> copy = Open(request);
  lock.lock();
  known_[key] = {copy.value_or(nullptr), false, copy.ok() && !*copy};
  if (known_.size() > forget_at_) {
    std::erase_if(known_, [](const auto& entry) {
      const auto& [its_copy, is_being_opened, has_no_room] = entry.second;
      return its_copy.expired() && !is_being_opened && !has_no_room;
    });
    forget_at_ = 2 * known_.size() + 64;
  }
  wake_.notify_all();
  return copy;
}

StatusOr<Copies::Copy> Copies::Open(const Request& request) {
  const std::string path = options_.path_map.Apply(request.span.path);
  const std::string name = NameInCache(request.span, path, request.rows.get());
  if (options_.cache && !name.empty()) {
    RIO_ASSIGN_OR_RETURN(Copy copy, OpenInCache(request, name));
    // One that has just been filled takes no request for that.
    if (copy && (!IsUrl(path) || IsCurrent(request.span, request.cancelled))) return copy;
  }
  if (ChunkCopy::AreTooMany() && request.span.length <= kMostBytesWithoutCopy) return nullptr;
  Descriptor fd = OpenNamelessFile();
  if (!fd.valid()) return nullptr;
  const auto copy = std::make_shared<ChunkCopy>(std::move(fd), request.span.records, nullptr, "");
  RIO_ASSIGN_OR_RETURN(const bool is_filled, Fill(request, *copy));
  return is_filled ? copy : nullptr;
}

// Its readers share a lock, and whoever gets that alone and finds it unfinished fills it.
StatusOr<Copies::Copy> Copies::OpenInCache(const Request& request, const std::string& name) {
  uint64_t written = 0;
  auto deadline = std::chrono::steady_clock::now() + kTimeOfAStoppedWriter;
  for (int turn = 0; std::chrono::steady_clock::now() < deadline; ++turn) {
    Descriptor fd = options_.cache->Open(name, /*create=*/true);
    if (!fd.valid()) return nullptr;
    auto copy =
        std::make_shared<ChunkCopy>(std::move(fd), request.span.records, options_.cache, name);
    const bool is_shared = copy->Lock(LOCK_SH);
    if (!is_shared && errno != EWOULDBLOCK) return nullptr;
    if (is_shared && copy->IsWhole()) return copy;
    if (is_shared && copy->Lock(LOCK_EX) && !copy->IsRemoved()) {
      const StatusOr<bool> is_filled = copy->IsWhole() ? true : Fill(request, *copy);
      if (!is_filled.value_or(false)) copy->Remove();
      RIO_RETURN_IF_ERROR(is_filled.status());
      copy->Lock(LOCK_SH);
      return *is_filled ? copy : nullptr;
    }
    copy->Lock(LOCK_UN);
    if (const uint64_t now = copy->written(); std::exchange(written, now) != now)
      deadline = std::chrono::steady_clock::now() + kTimeOfAStoppedWriter;
    // It was damaged after others had opened it.
    if (is_shared && turn % 8 == 7 && !copy->IsWhole()) copy->Remove();
    RIO_RETURN_IF_ERROR(Sleep(std::chrono::milliseconds(5 + ::getpid() % 16), request.cancelled));
  }
  return nullptr;
}

StatusOr<bool> Copies::Fill(const Request& request, ChunkCopy& copy) {
  const uint64_t bytes =
      request.decoder_bytes + 4 * recordio::kBlockBytes +
      (IsUrl(request.span.path) ? std::min(request.span.length, 2 * kBytesAheadOfACopy) : 0);
  std::unique_lock lock(mutex_);
  const auto turn = waiting_.insert(waiting_.end(), &copy);
  const Status waited = Await(wake_, lock, request.cancelled, [&] {
    return turn == waiting_.begin() && (busy_bytes_ == 0 || busy_bytes_ + bytes <= most_bytes_);
  });
  waiting_.erase(turn);
  wake_.notify_all();
  RIO_RETURN_IF_ERROR(waited);
  busy_bytes_ += bytes;
  lock.unlock();
  StatusOr<bool> is_filled = Decode(request, copy);
  lock.lock();
  busy_bytes_ -= bytes;
  wake_.notify_all();
  return is_filled;
}

StatusOr<bool> Copies::Decode(const Request& request, ChunkCopy& copy) {
  std::vector<recordio::Span> spans{request.span};
  spans[0].shuffle_key.reset();
  const uint64_t records = request.span.records;
  const RetryScope unpacked_alone({.adds_to_cache = !(all_fit_ && copy.is_kept())});
  recordio::SliceReader reader(request.rows, kBytesAheadOfACopy);
  RIO_RETURN_IF_ERROR(reader.Start(options_.path_map.Apply(spans), 0, records));
  const auto quiet_until = std::chrono::steady_clock::now() + kTimeBetweenProgress;
  recordio::Block block;
  for (uint64_t done = 0; done < records; done += block.positions()) {
    RIO_RETURN_IF_ERROR(Check(request.cancelled));
    RIO_RETURN_IF_ERROR(request.guard.Next(reader, spans, block, request.cancelled).status());
    if (!copy.Append(block)) return false;
    if (std::chrono::steady_clock::now() > quiet_until)
      show_(fmt::format("unpacking {} for the shuffle: {}%", spans[0].path, 100 * done / records));
  }
  return copy.Finish();
}

}  // namespace riomaster
