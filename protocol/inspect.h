#pragma once

#include "dataset/dataset.h"
#include "riomaster/messages.h"

namespace riomaster {

// Reads a chunk from this machine's copy of the file, and says what is wrong with it. It blocks,
// and reads more of a file that has changed since it was indexed.
CheckChunkReply InspectChunk(const DataFile& file, size_t chunk);

}  // namespace riomaster
