#pragma once

// How the file of a span is reached, above all if it is an object.

#include <memory>
#include <vector>

#include "io/file.h"
#include "riomaster/span.h"

namespace riomaster::recordio {

class RowReader;

// An object is tied to the span's version: by its ETag, or without one by its samples, once in a
// process. Errors name the file.
StatusOr<File> OpenFileOf(const Span& span);

// Starts a download for each run of neighbours among `spans`, of up to `most_bytes`, and gives each
// span its own. That is null for a file, for a span that is read in parts or is larger, and with
// `shared_only` for one that has no neighbour.
std::vector<std::shared_ptr<Download>> DownloadSpans(const std::vector<Span>& spans,
                                                     const RowReader* rows, uint64_t most_bytes,
                                                     bool shared_only);

}  // namespace riomaster::recordio
