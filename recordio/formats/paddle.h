#pragma once

#include <string>
#include <string_view>

#include "recordio/formats/chunked_format.h"

namespace riomaster::recordio {

// Replaces `out` with the chunk whose uncompressed body is `body`.
void EncodePaddleChunk(std::string_view body, uint32_t records, Compressor compressor,
                       std::string& out);

}  // namespace riomaster::recordio
