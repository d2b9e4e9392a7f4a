#pragma once

#include <memory>
#include <optional>
#include <string>

#include "dataset/dataset.h"
#include "dataset/find/glob.h"
#include "dataset/index/index_cache.h"
#include "riomaster/index.h"

namespace riomaster {

// What a file's start says of it, before the dataset's files are chosen and indexed.
struct MatchedFile {
  std::string path;
  Match match = Match::kOutright;
  uint32_t pattern = 0;  // As Matched::pattern.
  uint64_t changed_ns = 0;
  std::optional<recordio::FileIndex> index;  // If it is known already.

  Status failure;  // If it is not OK, the next three mean nothing.
  std::string format;
  std::string variant;
  bool vague = false;  // As Recognised::vague.

  bool is_empty = false;
  bool is_index_file = false;
  bool is_set_aside = false;  // As Matched::set_aside.
  ObjectVersion version;      // Once it has been opened. That of a file is only its size.
  bool is_listed = false;     // By an index file.
  bool is_text = false;
  bool is_picture = false;
  bool is_json_document = false;  // A .json file that holds one object.

  // What an index file lists, if it has been read.
  std::shared_ptr<StatusOr<std::vector<DataFile>>> listed;

  // Whether it says anything about the dataset's kind of record.
  bool has_format() const { return failure.ok() && !vague; }
};

// Of the list's file number `i`. `cache` may be null.
MatchedFile FindKind(const FileList& list, size_t i, const recordio::IndexOptions& options,
                     IndexCache* cache);

// A dataset holds one kind of record. Framed records win, and the other files become foreign. Two
// other kinds are an error.
Status KeepOneKind(std::vector<MatchedFile>& files);

}  // namespace riomaster
