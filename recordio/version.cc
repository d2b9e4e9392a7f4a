#include "recordio/version.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>

#include "base/checksum.h"
#include "base/hash_mix.h"
#include "riomaster/reader.h"

namespace riomaster::recordio {
namespace {

constexpr uint64_t kPieceBytes = 1024;
constexpr uint64_t kPieces = std::tuple_size_v<Samples>;

}  // namespace

std::pair<uint64_t, uint64_t> PlaceOfSample(size_t index, uint64_t size) {
  const uint64_t begin = size * index / kPieces;
  const uint64_t length = std::min(kPieceBytes, size * (index + 1) / kPieces - begin);
  return {index + 1 < kPieces ? begin : size - length, length};
}

Sampled SampleFile(const File& file, uint64_t size) {
  Sampled sampled;
  std::array<char, kPieces * kPieceBytes> buffer;
  // The samples of a small file are all of it.
  const bool whole = size <= buffer.size() && file.Read(0, size, buffer.data()).ok();
  // An object is opened with its start, and its end is fetched with what comes before.
  for (uint64_t i = 1; i + 1 < kPieces && !whole; ++i) {
    const auto [offset, length] = PlaceOfSample(i, size);
    file.WillRead(offset, length);
  }
  for (uint64_t i = 0; i < kPieces; ++i) {
    const auto [offset, length] = PlaceOfSample(i, size);
    const Status read = whole ? Status() : file.Read(offset, length, buffer.data());
    sampled.error.Update(read);
    const std::string_view piece(buffer.data() + (whole ? offset : 0), read.ok() ? length : 0);
    if (piece.find_first_not_of('\0') != std::string_view::npos)
      sampled.samples[i] = std::max(Crc32c(piece), 1U);
  }
  file.ReadNothingAhead();
  return sampled;
}

std::string VersionOf(uint64_t size, const Samples& samples) {
  uint64_t hash = 0;
  for (const uint32_t sample : samples) hash = HashMix(hash, sample);
  return fmt::format("{:x}-{:08x}", size, hash >> 32);
}

uint64_t SizeOfVersion(const std::string& version) {
  return std::strtoull(version.c_str(), nullptr, 16);
}

bool HasDamage(const std::string& path, const std::string& format) {
  StatusOr<Reader> reader = Reader::Open(path, {format});
  StatusOr<bool> more = reader.ok() ? StatusOr<bool>(true) : reader.status();
  for (Block block; more.value_or(false);) more = reader->Next(block);
  return !more.ok();
}

}  // namespace riomaster::recordio
