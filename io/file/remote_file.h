#pragma once

#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "io/file/download.h"

namespace riomaster {

// One version of an object, read as File says. It turns small reads into few requests.
class RemoteFile {
 public:
  // Takes one request, which also brings the start of the object.
  static StatusOr<std::unique_ptr<RemoteFile>> Open(const std::string& url);
  RemoteFile(std::string url, ObjectVersion version)
      : url_(std::move(url)), version_(std::move(version)) {}

  const ObjectVersion& version() const { return version_; }
  const Status& fault() const { return fault_; }

  void WillRead(uint64_t offset, uint64_t length, uint64_t ahead_bytes);
  void ReadNothingAhead();
  void ReadFrom(std::shared_ptr<Download> download);
  Status Read(uint64_t offset, size_t size, char* out);

 private:
  struct Bytes {
    uint64_t begin = 0;
    std::string bytes;
    std::string_view From(uint64_t offset) const;
  };
  // A range that will be read in order.
  struct Run {
    uint64_t begin;
    uint64_t end;
    uint64_t ahead_bytes;
    uint64_t next;  // The end of the downloads.
    std::deque<std::shared_ptr<Download>> downloads;
  };

  // Each reads at least one byte, and says how many.
  StatusOr<size_t> ReadSome(uint64_t offset, size_t size, char* out);
  StatusOr<size_t> ReadInRun(Run& run, uint64_t offset, size_t size, char* out);
  StatusOr<size_t> ReadAlone(uint64_t offset, size_t size, char* out);
  void StartDownloads(Run& run, uint64_t offset, size_t size);

  const std::string url_;
  const ObjectVersion version_;
  Bytes head_;    // Empty if the version was known.
  Bytes recent_;  // Around the last small read outside the runs.
  std::vector<Run> runs_;
  bool runs_started_ = false;
  std::vector<std::shared_ptr<Download>> lent_;
  Status fault_;
};

}  // namespace riomaster
