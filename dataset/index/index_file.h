#pragma once

// An index file freezes a list of files, with their versions and chunks. docs/formats.md has its
// bytes.

#include <string>
#include <vector>

#include "dataset/dataset.h"
#include "io/file/file.h"

namespace riomaster {

bool IsIndexFile(const File& file);

// `path` may be in a bucket.
Status WriteIndexFile(const std::string& path, const std::vector<DataFile>& files);

// The paths of the result are absolute, or URLs. None of the files is looked at.
StatusOr<std::vector<DataFile>> ReadIndexFile(const File& file);

}  // namespace riomaster
