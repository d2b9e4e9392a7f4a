#pragma once

// Which new files of a growing dataset are still being written. An object is never half there.

#include <set>
#include <vector>

#include "dataset/find/file_kind.h"
#include "dataset/growth/growth.h"

namespace riomaster {

// Of a file that cannot be indexed.
bool MayStillBeWritten(const std::string& path);

class UnfinishedFiles {
 public:
  // Files that have joined already are not looked at.
  explicit UnfinishedFiles(const FileMarks& joined) : joined_(joined.begin(), joined.end()) {}

  // Both take the unfinished ones out of `files`. The first is for files that are not yet indexed,
  // so that a writer's scraps have no say in what the dataset is.
  void TakeOutOpen(std::vector<MatchedFile>& files);
  void TakeOutCut(std::vector<MatchedFile>& files);

  const std::vector<LeftOutFile>& waiting() const { return waiting_; }

 private:
  template <class Why>
  void TakeOut(std::vector<MatchedFile>& files, Why why);

  const std::set<uint32_t> joined_;
  std::vector<LeftOutFile> waiting_;
};

}  // namespace riomaster
