#pragma once

// How a dataset that grows knows its files again. A pass's files are always the first so many in
// the order of joining, as far as they still exist.

#include <memory>
#include <string>
#include <vector>

#include "dataset/dataset.h"

namespace riomaster {

// Hashes of the files' base names and sizes, in the order in which they have joined.
using FileMarks = std::vector<uint32_t>;

struct FileSet {
  DatasetIdentity identity;
  FileMarks marks;
};
BOOST_DESCRIBE_STRUCT(FileSet, (), (identity, marks))

uint32_t MarkOf(const std::string& path, uint64_t size);
// The places of the files in the order of joining. Those without a mark come last, oldest first.
std::vector<size_t> JoiningOrder(const Dataset& data, const FileMarks& marks);
FileMarks MarksAfter(const FileMarks& marks, const Dataset& data);

// The dataset that `now` was earlier, or null if its files are not found. With `search` it goes on
// as FindEarlierFiles() does if the marks do not lead to them.
std::shared_ptr<const Dataset> EarlierDataset(const std::shared_ptr<const Dataset>& now,
                                              const DatasetIdentity& then, const FileMarks& marks,
                                              bool search = true);

}  // namespace riomaster
