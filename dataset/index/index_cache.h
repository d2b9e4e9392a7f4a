#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "io/store/object_store.h"
#include "riomaster/index.h"
#include "riomaster/status.h"

namespace riomaster {

// Remembers the indices of files, in one cache file for each folder of data. A cache that is
// missing, damaged or of another version only costs the time to index again. Thread-safe.
class IndexCache {
 public:
  IndexCache(std::string folder, std::function<void(const std::string&)> warn)
      : folder_(std::move(folder)), warn_(std::move(warn)) {}

  // The index of a file whose size and times are the remembered ones.
  std::optional<recordio::FileIndex> Find(const std::string& path,
                                          const recordio::IndexOptions& options);
  // The same for this version of an object.
  std::optional<recordio::FileIndex> Find(const std::string& url, const ObjectVersion& version,
                                          const recordio::IndexOptions& options);
  // As recordio::IndexFile, and remembers the result.
  StatusOr<recordio::FileIndex> Index(const std::string& path,
                                      const recordio::IndexOptions& options);
  void RememberObject(const std::string& url, const recordio::FileIndex& index,
                      const recordio::IndexOptions& options);

  // What is remembered of a file, for another cache to take.
  const std::string& EntryOf(const std::string& path);
  void Put(const std::string& path, std::string entry);

  // Writes what is new.
  Status Save();

 private:
  struct Shelf {
    std::map<std::string, std::string> entries;  // Encoded, by file name.
    bool changed = false;
  };

  Shelf& ShelfOf(const std::string& data_folder);
  std::string CachePath(const std::string& data_folder) const;

  std::string folder_;
  std::function<void(const std::string&)> warn_;
  std::mutex mutex_;
  std::map<std::string, Shelf> shelves_;
};

}  // namespace riomaster
