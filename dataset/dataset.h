#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "riomaster/dataset_identity.h"
#include "riomaster/index.h"
#include "riomaster/span.h"

namespace riomaster {

struct DataFile {
  std::string path;
  recordio::FileIndex index;
  uint64_t changed_ns = 0;  // As File::ChangedNs() was before it was indexed.
  std::string version;      // Dataset fills it in.
  // If there is a mapping, the chunks are there and not in `index`.
  std::shared_ptr<const void> mapping;
  std::span<const recordio::ChunkStart> mapped;

  std::span<const recordio::ChunkStart> chunks() const { return mapping ? mapped : index.chunks; }
  // For Span::checksums.
  std::optional<std::vector<uint64_t>> ChecksumsOf(size_t chunk) const;
  // As FileIndex::start().
  recordio::ChunkStart start(size_t chunk) const {
    return chunk < chunks().size() ? chunks()[chunk]
                                   : recordio::ChunkStart{index.size, index.records};
  }
};

// A file that a pattern matches, and that is not in the dataset.
struct LeftOutFile {
  std::string path;
  std::string reason;  // One line, which names the file.
  bool lost = false;   // It holds data that the job should have had, unlike a foreign file.
  uint64_t bytes = 0;
  bool operator==(const LeftOutFile&) const = default;
};
BOOST_DESCRIBE_STRUCT(LeftOutFile, (), (path, reason, lost, bytes))

// Where some positions of a task are: they start after the first `skip` records of `spans`.
struct Location {
  uint64_t skip = 0;
  std::vector<recordio::Span> spans;
};

// A frozen list of indexed files, seen as tasks of consecutive chunks.
class Dataset {
 public:
  Dataset(std::vector<DataFile> files, uint64_t chunk_per_task,
          std::vector<LeftOutFile> left_out = {});

  const std::vector<DataFile>& files() const { return files_; }
  const std::vector<LeftOutFile>& left_out() const { return left_out_; }
  uint64_t chunk_per_task() const { return chunk_per_task_; }
  uint64_t chunks() const { return first_chunk_.back(); }
  uint64_t records() const { return first_record_.back(); }
  // As DatasetIdentity::content.
  std::optional<uint64_t> content() const { return content_; }
  uint64_t tasks() const { return (chunks() + chunk_per_task_ - 1) / chunk_per_task_; }

  // The records of the tasks [begin, end).
  uint64_t RecordsOfTasks(uint64_t begin, uint64_t end) const;
  uint64_t RecordsOfTask(uint64_t task) const { return RecordsOfTasks(task, task + 1); }

  // The tasks [first, second) that read the file or folder `prefix`, or if there is none, the files
  // whose paths start with it.
  std::pair<uint64_t, uint64_t> TasksUnder(const std::string& prefix) const;

  // Finds the positions [begin, end) of a task, which `shuffle_key` shuffles if it is set.
  Location Locate(uint64_t task, uint64_t begin, uint64_t end, std::optional<uint64_t> shuffle_key,
                  bool span_per_chunk) const;

 private:
  size_t FileOf(uint64_t chunk) const;
  uint64_t RecordsBefore(uint64_t chunk) const;

  std::vector<DataFile> files_;
  std::vector<LeftOutFile> left_out_;
  uint64_t chunk_per_task_;
  std::optional<uint64_t> content_;
  // One entry per file, and one for the end.
  std::vector<uint64_t> first_chunk_{0};
  std::vector<uint64_t> first_record_{0};
};

DatasetIdentity IdentityOf(const Dataset& data);
std::vector<std::string> PathsOf(const Dataset& data);
std::vector<uint64_t> TaskSizesOf(const Dataset& data);
// A hash of the object's ETag, or 0 if it has none.
uint64_t ObjectStampOf(const DataFile& file);
// One for each file, or none if all would be 0.
std::vector<uint64_t> StampsOf(const Dataset& data);
// The --format with which its files are indexed in the same way again.
std::string FormatOptionOf(const Dataset& data);
std::vector<LeftOutFile> LostFilesOf(const Dataset& data);

}  // namespace riomaster
