#pragma once

#include <boost/describe/class.hpp>
#include <cstdint>
#include <optional>
#include <string>

namespace riomaster {

// What an identity has of its files, if its own counts are those of a view's items and groups.
struct ViewIdentity {
  uint64_t digest = 0;  // Of the view's rule, and of what it has measured.
  uint64_t records = 0;
  uint64_t chunks = 0;
  uint64_t chunk_per_task = 1;
  bool operator==(const ViewIdentity&) const = default;
};
BOOST_DESCRIBE_STRUCT(ViewIdentity, (), (digest, records, chunks, chunk_per_task))

// All that must be equal for positions to mean the same records. It holds no paths.
struct DatasetIdentity {
  uint64_t files = 0;
  uint64_t bytes = 0;
  uint64_t records = 0;
  uint64_t fingerprint = 0;
  uint64_t chunk_bytes = 0;  // 0 if no file is cut by it.
  uint64_t chunks = 0;
  uint64_t chunk_per_task = 1;
  std::optional<uint64_t> content;  // Of the index's checksums. Without it, any content is equal.
  std::optional<ViewIdentity> view;

  // Whether it has only a length, and its user reads it by index.
  bool indexed() const { return files == 0 && fingerprint != 0; }
  // Whether a loader's positions are those of a master's tasks.
  bool in_tasks() const { return !indexed() && !view; }
  DatasetIdentity WithoutView() const;
  uint64_t tasks() const { return chunks == 0 ? 0 : (chunks - 1) / chunk_per_task + 1; }
  bool operator==(const DatasetIdentity& other) const;
};
BOOST_DESCRIBE_STRUCT(DatasetIdentity, (),
                      (files, bytes, records, fingerprint, chunk_bytes, chunks, chunk_per_task,
                       content, view))

// Such as "files: 3 then, 4 now". Empty if nothing differs.
std::string DescribeDifference(const DatasetIdentity& then, const DatasetIdentity& now);

}  // namespace riomaster
