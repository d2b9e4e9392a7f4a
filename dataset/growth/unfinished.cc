#include "dataset/growth/unfinished.h"

#include <fcntl.h>

#include <chrono>
#include <csignal>
#include <filesystem>

#include "base/descriptor.h"
#include "base/text.h"
#include "io/file/file.h"
#include "recordio/traits.h"

namespace riomaster {
namespace {

// After this, a last line without its LF is taken to be whole.
constexpr std::chrono::minutes kQuietTime{1};
// After this, a bad file is taken to stay so.
constexpr std::chrono::hours kWriteTime{1};

// The kernel gives no read lease on such a file. It only knows of this machine's writers, and only
// tells the file's owner.
bool IsOpenForWriting(const std::string& path) {
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  // A writer that comes during the lease causes a signal, and this one is ignored by default.
  if (::fcntl(file.get(), F_SETSIG, SIGURG) != 0) return false;
  if (::fcntl(file.get(), F_SETLEASE, F_RDLCK) != 0) return errno == EAGAIN;
  ::fcntl(file.get(), F_SETLEASE, F_UNLCK);
  return false;
}

// What follows the last LF of a plain text file.
std::string OpenLineOf(const File& file, const recordio::FileIndex& index) {
  if (!recordio::TraitsOf(index.format).text || !index.variant.empty() || index.chunks.empty())
    return "";
  std::string tail(index.size - index.chunks.back().offset, '\0');
  if (!file.Read(index.chunks.back().offset, tail.size(), tail.data()).ok()) return "";
  return std::string(Trim(std::string_view(tail).substr(tail.rfind('\n') + 1)));
}

}  // namespace

bool MayStillBeWritten(const std::string& path) {
  std::error_code error;
  const auto written = std::filesystem::last_write_time(path, error);
  return !IsUrl(path) &&
         (error || std::filesystem::file_time_type::clock::now() - written < kWriteTime);
}

template <class Why>
void UnfinishedFiles::TakeOut(std::vector<MatchedFile>& files, Why why) {
  std::erase_if(files, [&](const MatchedFile& seen) {
    if (IsUrl(seen.path) || seen.is_listed) return false;
    const StatusOr<File> file = File::Open(seen.path);
    if (!file.ok() || joined_.contains(MarkOf(seen.path, file->size()))) return false;
    const std::string reason = why(seen, *file);
    if (!reason.empty()) waiting_.push_back({seen.path, Printable(seen.path) + ": " + reason});
    return !reason.empty();
  });
}

void UnfinishedFiles::TakeOutOpen(std::vector<MatchedFile>& files) {
  TakeOut(files, [](const MatchedFile& seen, const File& /*file*/) {
    for (const std::string_view ending : {".tmp", ".part", ".partial"}) {
      if (seen.path.ends_with(ending)) return "its name says that it is unfinished";
    }
    return IsOpenForWriting(seen.path) ? "it is open for writing" : "";
  });
}

void UnfinishedFiles::TakeOutCut(std::vector<MatchedFile>& files) {
  TakeOut(files, [&](const MatchedFile& seen, const File& file) {
    if (!seen.failure.ok()) return "";
    if (file.size() == 0) return "it is empty";
    if (file.size() != seen.index->size) return "it has just changed";
    const std::string line = OpenLineOf(file, *seen.index);
    if (line.empty()) return "";
    // Indexing has refused JSON that is cut, but a number does not show it.
    if (recordio::TraitsOf(seen.index->format).sees_cut_json && (line[0] == '{' || line[0] == '['))
      return "";
    const std::chrono::system_clock::time_point changed(std::chrono::nanoseconds(file.ChangedNs()));
    return !joined_.empty() && std::chrono::system_clock::now() - changed < kQuietTime
               ? "its last line has no ending, and it has changed within a minute"
               : "";
  });
}

}  // namespace riomaster
