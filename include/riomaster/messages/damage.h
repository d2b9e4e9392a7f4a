#pragma once

// Checking chunks, and listing the records that were skipped.

#include "riomaster/messages/common.h"

namespace riomaster {

// The values of CheckChunkReply::verdict.
inline constexpr std::string_view kChunkIntact = "intact";
inline constexpr std::string_view kChunkDamaged = "damaged";
inline constexpr std::string_view kChunkMissing = "missing";
inline constexpr std::string_view kChunkReplaced = "replaced";
inline constexpr std::string_view kChunkUnknown = "unknown";

struct CheckChunkReply {
  std::string verdict;
  std::vector<SkipReport> lost;  // Positions count from the chunk's start, in file order.
  // If damage has changed the file's version, the one that it has now.
  std::optional<std::string> version;
  // If the file has been written since it was indexed, something that each write changes.
  std::optional<std::string> changed;
  // Of a Parquet chunk, which the master cannot decode. A reader that has the same bytes can tell.
  std::optional<uint64_t> checksum;
};
BOOST_DESCRIBE_STRUCT(CheckChunkReply, (), (verdict, lost, version, changed, checksum))

struct CheckChunkRequest {
  static constexpr std::string_view kMethod = "CheckChunk";
  using Reply = CheckChunkReply;
  std::string dataset = kTrainDataset;
  std::string path;
  uint64_t offset = 0;
};
BOOST_DESCRIBE_STRUCT(CheckChunkRequest, (), (dataset, path, offset))

struct SkippedRecords {
  uint64_t pass = 0;
  uint64_t id = 0;
  uint64_t position = 0;
  std::string path;
  uint64_t offset = 0;
  uint64_t records = 0;
  // Their places in the file: a run, or a list where they are part of a shuffled chunk.
  std::optional<uint64_t> first_record;
  std::optional<std::vector<uint64_t>> indices;
  std::string cause;
  std::string reason;
};
BOOST_DESCRIBE_STRUCT(SkippedRecords, (),
                      (pass, id, position, path, offset, records, first_record, indices, cause,
                       reason))

struct ListSkippedReply {
  std::vector<SkippedRecords> skipped;
  std::optional<uint64_t> next;
};
BOOST_DESCRIBE_STRUCT(ListSkippedReply, (), (skipped, next))

struct ListSkippedRequest {
  static constexpr std::string_view kMethod = "ListSkipped";
  using Reply = ListSkippedReply;
  std::string dataset = kTrainDataset;
  std::optional<uint64_t> pass;
  uint64_t start = 0;
};
BOOST_DESCRIBE_STRUCT(ListSkippedRequest, (), (dataset, pass, start))

}  // namespace riomaster
