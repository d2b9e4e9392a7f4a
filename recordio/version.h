#pragma once

// How a reader knows that a file is the one that was indexed, at a cost that does not grow with the
// file. Times play no part, so a faithful copy passes. docs/damage.md specifies it.

#include <cstdint>
#include <string>
#include <utility>

#include "io/file/file.h"
#include "riomaster/index.h"

namespace riomaster::recordio {

struct Sampled {
  Samples samples{};
  Status error;  // Why the first piece that could not be read is missing.
};

// The offset and the length of a piece.
std::pair<uint64_t, uint64_t> PlaceOfSample(size_t index, uint64_t size);
// Takes the pieces from the first `size` bytes, whatever the file's size is now.
Sampled SampleFile(const File& file, uint64_t size);

std::string VersionOf(uint64_t size, const Samples& samples);
// The size that a version was taken of.
uint64_t SizeOfVersion(const std::string& version);

// Reads up to the first fault. Damage changes a version too, and this tells it from another file.
bool HasDamage(const std::string& path, const std::string& format);

}  // namespace riomaster::recordio
