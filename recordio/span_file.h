#pragma once

// How the file of a span is reached, above all if it is an object.

#include <memory>
#include <optional>
#include <vector>

#include "io/file/download.h"
#include "io/file/file.h"
#include "riomaster/span.h"

namespace riomaster::recordio {

class RowReader;

// An object is tied to the span's version: by its ETag, or without one by its samples, once in a
// process. Errors name the file.
StatusOr<File> OpenFileOf(const Span& span);

// Nothing for a file, and for an object that is not tied yet.
std::optional<ObjectVersion> KnownVersionOf(const Span& span);
// Whether reading it would wait for storage, going by its last bytes.
bool NeedsFetching(const Span& span);
// Starts to ask whether its object is replaced, as the reader of a copy would. Null if that is
// known.
std::shared_ptr<Download> CheckAhead(const Span& span);

// Whether its decoder needs all its bytes at once.
bool IsFetchedWhole(const Span& span, const RowReader* rows);
// Of the neighbouring spans from `first` up to the offset `end`. Null as below, and for the cache
// alone also if that would not keep it.
std::shared_ptr<Download> DownloadFrom(const Span& first, uint64_t end, Download::Target target);
// Starts a download for each run of neighbours among `spans`, and gives each span its own. That is
// null for a file, for an object that is not tied yet or is in the cache, and for a span that is
// read in parts.
std::vector<std::shared_ptr<Download>> DownloadSpans(const std::vector<Span>& spans,
                                                     const RowReader* rows);

// As much of the end of a Parquet object as pyarrow looks at first, apart from what `rows` has. It
// may be null.
std::shared_ptr<Download> DownloadFooter(const Span& span, const Download& rows);

}  // namespace riomaster::recordio
