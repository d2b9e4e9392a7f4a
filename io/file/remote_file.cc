#include "io/file/remote_file.h"

#include <fmt/format.h>

#include <algorithm>

#include "io/cache/object_copy.h"

namespace riomaster {
namespace {

// Enough to recognise a format, or for a usual Parquet footer.
constexpr uint64_t kGlanceBytes = uint64_t{68} << 10;
// AWS's own client takes 8 MiB at a time.
constexpr uint64_t kLeastStepBytes = uint64_t{1} << 20;
constexpr uint64_t kMostStepBytes = uint64_t{8} << 20;

size_t CopySome(std::string_view bytes, size_t size, char* out) { return bytes.copy(out, size); }

// `bytes` are the download's.
size_t CopyFrom(const Download& download, const char* bytes, uint64_t offset, size_t size,
                char* out) {
  return CopySome({bytes + (offset - download.begin()), download.end() - offset}, size, out);
}

}  // namespace

std::string_view RemoteFile::Bytes::From(uint64_t offset) const {
  if (offset < begin || offset - begin >= bytes.size()) return {};
  return std::string_view(bytes).substr(offset - begin);
}

StatusOr<std::unique_ptr<RemoteFile>> RemoteFile::Open(const std::string& url) {
  std::string head(kGlanceBytes, '\0');
  RIO_ASSIGN_OR_RETURN(const ObjectVersion version,
                       StoreOf(url)->Read(url, {}, 0, head.size(), head.data()));
  NoteVersion(url, version);
  head.resize(std::min<uint64_t>(head.size(), version.size));
  auto file = std::make_unique<RemoteFile>(url, version);
  file->head_.bytes = std::move(head);
  return file;
}

void RemoteFile::WillRead(uint64_t offset, uint64_t length, uint64_t ahead_bytes) {
  const uint64_t end = std::min(version_.size, offset + length);
  offset = std::max<uint64_t>(offset, head_.bytes.size());
  if (offset >= end) return;
  if (Run* last = runs_.empty() ? nullptr : &runs_.back();
      last != nullptr && last->next == last->begin && last->end == offset &&
      end - last->begin <= kLeastStepBytes) {
    last->end = end;
  } else {
    runs_.push_back({offset, end, std::max(ahead_bytes, kLeastStepBytes), offset});
  }
  runs_started_ = false;
}

void RemoteFile::ReadNothingAhead() {
  runs_.clear();
  lent_.clear();
}

void RemoteFile::ReadFrom(std::shared_ptr<Download> download) {
  if (download && download->IsOf(url_, version_)) lent_.push_back(std::move(download));
}

Status RemoteFile::Read(uint64_t offset, size_t size, char* out) {
  RIO_RETURN_IF_ERROR(fault_);
  if (size > 0 && (offset > version_.size || size > version_.size - offset))
    return absl::UnavailableError(fmt::format("offset {}: the object ends before", offset + size));
  while (size > 0) {
    const StatusOr<size_t> got = ReadSome(offset, size, out);
    if (!got.ok()) {
      ReadNothingAhead();
      return fault_ = WithContext(fmt::format("offset {}: cannot read", offset), got.status());
    }
    offset += *got;
    out += *got;
    size -= *got;
  }
  return {};
}

StatusOr<size_t> RemoteFile::ReadSome(uint64_t offset, size_t size, char* out) {
  // A small object is not worth a request for each place that is looked at.
  if (!head_.bytes.empty() && offset >= head_.bytes.size() && version_.size <= kLeastStepBytes) {
    const size_t known = head_.bytes.size();
    head_.bytes.resize(version_.size);
    RIO_RETURN_IF_ERROR(
        ReadObject(url_, version_, known, version_.size - known, &head_.bytes[known]));
  }
  for (const Bytes* held : {&head_, &recent_}) {
    if (const size_t got = CopySome(held->From(offset), size, out); got > 0) return got;
  }
  for (const std::shared_ptr<Download>& lent : lent_) {
    // One that gave up while nobody waited, as during an evaluation, says nothing about now.
    if (offset < lent->begin() || offset >= lent->end() || lent->failed()) continue;
    RIO_ASSIGN_OR_RETURN(const char* bytes, lent->Await());
    if (bytes != nullptr) return CopyFrom(*lent, bytes, offset, size, out);
  }
  const auto run = std::ranges::find_if(
      runs_, [&](const Run& each) { return each.begin <= offset && offset < each.end; });
  return run == runs_.end() ? ReadAlone(offset, size, out) : ReadInRun(*run, offset, size, out);
}

StatusOr<size_t> RemoteFile::ReadAlone(uint64_t offset, size_t size, char* out) {
  if (size >= kGlanceBytes || head_.bytes.empty()) {
    RIO_RETURN_IF_ERROR(ReadObject(url_, version_, offset, size, out));
    return size;
  }
  // At the end of a file, the next read is usually further back.
  recent_ = {std::min(offset, version_.size - kGlanceBytes), std::string(kGlanceBytes, '\0')};
  RIO_RETURN_IF_ERROR(
      ReadObject(url_, version_, recent_.begin, kGlanceBytes, recent_.bytes.data()));
  return CopySome(recent_.From(offset), size, out);
}

StatusOr<size_t> RemoteFile::ReadInRun(Run& run, uint64_t offset, size_t size, char* out) {
  auto& downloads = run.downloads;
  if (runs_.size() == 1 && downloads.empty() && offset + size >= run.end &&
      size <= kMostStepBytes) {
    RIO_RETURN_IF_ERROR(ReadObject(url_, version_, offset, size, out));
    return size;
  }
  if (!std::exchange(runs_started_, true)) {
    for (Run& other : runs_) {
      if (&other != &run && other.next == other.begin) StartDownloads(other, other.begin, 1);
    }
  }
  while (!downloads.empty() && downloads.front()->end() <= offset) downloads.pop_front();
  // A look back leaves the run where it is.
  if (!downloads.empty() && offset < downloads.front()->begin())
    return ReadAlone(offset, std::min<uint64_t>(size, downloads.front()->begin() - offset), out);
  if (!downloads.empty() && downloads.front()->failed()) downloads.clear();
  if (downloads.empty()) run.next = offset;
  StartDownloads(run, offset, size);
  RIO_ASSIGN_OR_RETURN(const char* bytes, downloads.front()->Await());
  return CopyFrom(*downloads.front(), bytes, offset, size, out);
}

void RemoteFile::StartDownloads(Run& run, uint64_t offset, size_t size) {
  const bool one_step = run.end - run.begin <= std::min(run.ahead_bytes, kMostStepBytes);
  // It grows with what has been read, so that a reader who stops soon has cost little.
  const uint64_t window =
      std::clamp<uint64_t>(2 * (offset - run.begin) + size, kLeastStepBytes, run.ahead_bytes);
  const uint64_t step =
      one_step ? run.end - run.begin : std::clamp(window / 4, kLeastStepBytes, kMostStepBytes);
  while (run.next < run.end && (run.downloads.empty() || run.next + step <= offset + window)) {
    const uint64_t end = run.end - run.next < step + step / 4 ? run.end : run.next + step;
    run.downloads.push_back(
        std::make_shared<Download>(url_, version_, std::exchange(run.next, end), end));
  }
}

}  // namespace riomaster
