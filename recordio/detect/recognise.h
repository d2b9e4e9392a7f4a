#pragma once

#include <string>
#include <string_view>

#include "recordio/format.h"

namespace riomaster::recordio {

struct Recognised {
  const Format* format;
  std::string variant;
  // The file is empty or blank, or a gzip file that is broken at its start. So it could be of any
  // format. An empty file counts as `paddle`.
  bool vague = false;
};

// Goes by content. A name only helps with JSON Lines that do not start with an object. `asked` is
// as IndexOptions::format. An InvalidArgument error says what else the file is, and what to do.
StatusOr<Recognised> Recognise(const File& file, std::string_view asked = "");

// As IndexFile(), for a file that is open and recognised.
StatusOr<FileIndex> IndexRecognised(const File& file, const Recognised& found,
                                    const IndexOptions& options);

// Whether `asked` is a value that --format takes.
Status CheckFormatOption(std::string_view asked);
// Whether a file that has this format and variant is what was asked for.
Status CheckIsAsked(std::string_view format, std::string_view variant, std::string_view asked);

}  // namespace riomaster::recordio
