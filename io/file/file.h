#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "base/descriptor.h"
#include "io/store/object_store.h"
#include "riomaster/status.h"

namespace riomaster {

class Download;
class RemoteFile;

// How far a reader that is alone in its process may have an object fetched ahead.
inline constexpr uint64_t kReadAheadBytes = uint64_t{64} << 20;

// An open regular file, or one version of an object that a URL names. A file is read, never mapped,
// so one that shrinks gives an error and no signal. An object takes one thread at a time, and waits
// with that thread's RetryBudget.
//
// All readers keep to these codes: NotFound if a file cannot be opened, Unavailable if it cannot be
// read, and DataLoss if its bytes are wrong. An object also has PermissionDenied for a refusal,
// kObjectReplaced and Cancelled. Its errors come after all tries have failed.
class File {
 public:
  static StatusOr<File> Open(const std::string& path);
  // Takes no request. Reads fail unless the object has this version.
  static File OpenVersion(const std::string& url, ObjectVersion version);
  File(File&&) noexcept;
  File& operator=(File&&) noexcept;
  ~File();

  const std::string& path() const { return path_; }
  uint64_t size() const { return size_; }
  // As ObjectVersion::etag. Empty for a file.
  std::string etag() const;

  // When its bytes or attributes last changed, or 0 if that is unknown. No tool can set it back.
  uint64_t ChangedNs() const;

  // Reads exactly `size` bytes.
  Status Read(uint64_t offset, size_t size, char* out) const;

  // The first read of an object that has failed. All later ones fail too. Whoever draws conclusions
  // from an object's bytes checks this last, so that no fault passes for damage or a foreign file.
  Status fault() const;

  // The rest is advice, which only an object takes.

  // The range will be read in order, and up to `ahead_bytes` of it may be held. All such ranges
  // start to download at the first read in any of them.
  void WillRead(uint64_t offset, uint64_t length, uint64_t ahead_bytes = kReadAheadBytes) const;
  // Reads may take their bytes from `download`, unless it is null.
  void ReadFrom(std::shared_ptr<Download> download) const;
  // Takes back both.
  void ReadNothingAhead() const;

 private:
  File(std::string path, Descriptor fd, uint64_t size);
  File(std::string url, std::unique_ptr<RemoteFile> remote);

  std::string path_;
  Descriptor fd_;
  uint64_t size_;
  std::unique_ptr<RemoteFile> remote_;
};

// As File::ChangedNs(), without opening the file. 0 for a URL.
uint64_t ChangedNs(const std::string& path);

// Whether `error`, from reading `path`, is the storage's or the network's, and so says nothing of
// the data.
bool IsStorageFault(const std::string& path, const Status& error);

}  // namespace riomaster
