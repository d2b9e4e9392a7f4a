#include "loader/read/chunk_pool.h"

#include <algorithm>

#include "io/retry_budget.h"
#include "recordio/row_reader.h"

namespace riomaster {
namespace {

constexpr size_t kPoolThreads = 4;  // Each also holds one chunk of its own, as read and as decoded.
// Decoders that must fetch for themselves get more threads, to hide the latency, as long as their
// chunks together stay below this.
constexpr uint64_t kBytesOfThreads = uint64_t{64} << 20;
constexpr uint64_t kMostLostInAPart = 1 << 20;
constexpr size_t kMostParquetThreads = 16;  // pyarrow's allocator keeps memory for each.

size_t ThreadsForObjects(const recordio::Span& span) {
  const uint64_t bytes = span.streamed ? kStreamedBytes : span.length + 1;
  return std::clamp<size_t>(
      kBytesOfThreads / bytes, kPoolThreads,
      recordio::TraitsOf(span.format).columnar ? kMostParquetThreads : kMaxStorageRequests);
}

uint64_t DecodedBytes(const recordio::Block& block) {
  uint64_t bytes = block.positions() * sizeof(Chunk::Record);
  for (const std::string_view record : block.records) bytes += record.size();
  return bytes;
}

// Copies the block's positions from `skip` on, or as many as `room` allows but at least one.
// Records that are in the arena already, in `place`, stay there.
Status Keep(const recordio::Block& block, uint64_t skip, uint64_t room,
            const std::shared_ptr<char>& place, Arena& arena, Chunk& chunk) {
  if (block.lost > 0) {
    // A streamed chunk may lose any number, so a later part has the rest.
    const uint64_t most =
        chunk.span.streamed ? chunk.wanted - std::min(chunk.wanted, chunk.end()) + kMostLostInAPart
                            : block.lost;
    chunk.records.resize(chunk.records.size() + std::min(block.lost - skip, most), {nullptr, 0, 0});
    chunk.losses.push_back({chunk.end(), Message(block.damage)});
    return {};
  }
  size_t end = skip;
  uint64_t size = 0;
  while (end < block.records.size() &&
         (end == skip || size + (end - skip) * sizeof(Chunk::Record) < room))
    size += block.records[end++].size();
  const bool stays = place && block.bytes.data() == place.get();
  RIO_ASSIGN_OR_RETURN(chunk.memory.emplace_back(), stays ? place : arena.Allocate(size));
  char* at = chunk.memory.back().get();
  if (chunk.records.empty()) chunk.records.reserve(end - skip);
  for (size_t i = skip; i < end; ++i) {
    const std::string_view record = block.records[i];
    chunk.records.push_back({stays ? record.data() : at, static_cast<uint32_t>(record.size()),
                             static_cast<uint32_t>(block.IndexInFile(i) - chunk.first_index)});
    if (!stays) at = std::copy_n(record.data(), record.size(), at);
  }
  chunk.bytes += size + (end - skip) * sizeof(Chunk::Record);
  return {};
}

}  // namespace

struct ChunkPool::Decoder {
  Status Decode(ReadPool::Thread& thread, Chunk& chunk) {
    const auto& [check, rows] = sources[chunk.source];
    ReadGuard& guard =
        thread.guards.try_emplace(chunk.source, options, check, nullptr).first->second;
    if (std::exchange(thread.rows, rows.get()) != rows.get() || !thread.reader)
      thread.reader.emplace(rows);
    recordio::Block& block = thread.block;
    const std::vector<recordio::Span> spans = {chunk.span};
    const auto may_be_whole = [&] {
      return chunk.prefer_whole && arena->used_bytes() < kBudgetBytes;
    };
    const bool streamed = chunk.span.streamed.has_value();
    // Whole blocks of a streamed file are kept, so that its reader can go on where this chunk ends.
    uint64_t position = streamed && (chunk.reader || !may_be_whole()) ? chunk.wanted : 0;
    const bool goes_on = chunk.reader != nullptr;
    if (streamed && !goes_on)
      chunk.reader = std::make_unique<recordio::SliceReader>(rows, chunk.ahead_bytes);
    recordio::SliceReader& reader = streamed ? *chunk.reader : *thread.reader;
    if (!goes_on)
      RIO_RETURN_IF_ERROR(
          reader.Start(options.path_map.Apply(spans), position, chunk.span.records - position));
    reader.ReadFrom(std::move(chunk.downloads));
    chunk.begin = position;
    chunk.first_index = chunk.span.first_record + position;

    // A chunk that is not compressed is read straight into the arena. The last one is the best
    // guess.
    std::shared_ptr<char> place;
    if (plain && !chunk.span.variant && recordio::TraitsOf(chunk.span.format).decodes_in_place &&
        (may_be_whole() || chunk.span.length <= chunk.most_bytes)) {
      RIO_ASSIGN_OR_RETURN(place, arena->Allocate(chunk.span.length));
    }
    block.bytes.Lend(place.get(), chunk.span.length);

    std::optional<bool> whole;
    while (position < chunk.span.records) {
      RIO_RETURN_IF_ERROR(guard.Next(reader, spans, block, thread.cancelled).status());
      if (thread.cancelled()) return absl::CancelledError("the loader has moved on");
      if (!whole) {
        plain =
            DecodedBytes(block) - block.positions() * sizeof(Chunk::Record) <= chunk.span.length;
        whole = !streamed && (may_be_whole() ||
                              std::max(chunk.span.length, DecodedBytes(block)) <= chunk.most_bytes);
        if (!streamed && !*whole) chunk.begin = chunk.wanted;
      }
      const uint64_t skip = chunk.end() - std::min(chunk.end(), position);
      const uint64_t room = *whole || streamed ? ~uint64_t{0} : chunk.most_bytes - chunk.bytes;
      if (skip < block.positions())
        RIO_RETURN_IF_ERROR(Keep(block, skip, room, place, *arena, chunk));
      position += block.positions();
      if (*whole || chunk.end() <= chunk.wanted) continue;
      if (chunk.end() < position ||
          (chunk.bytes >= chunk.most_bytes && !(streamed && may_be_whole())))
        break;
    }
    chunk.reader_bytes = reader.held_bytes();
    if (position == chunk.span.records || !chunk.keeps_reader) chunk.reader.reset();
    return {};
  }

  ClientOptions options;
  const std::vector<Source> sources;
  const std::shared_ptr<Arena> arena;
  std::atomic<bool> plain = false;
};

ChunkPool::ChunkPool(const ClientOptions& options, std::vector<Source> sources,
                     const std::shared_ptr<Arena>& arena)
    : decoder_(new Decoder{options, std::move(sources), arena}), pool_(options, arena) {
  decoder_->options.warn = OnceIn(options.retry_for, options.warn);
}

void ChunkPool::Read(const std::shared_ptr<Chunk>& chunk) {
  const auto& rows = decoder_->sources[chunk->source].rows;
  if (rows && recordio::TraitsOf(chunk->span.format).columnar) rows->Load();
  chunk->read.work = [decoder = decoder_, chunk = chunk.get()](ReadPool::Thread& thread) {
    return decoder->Decode(thread, *chunk);
  };
  const bool fetches =
      chunk->downloads.empty() && IsUrl(decoder_->options.path_map.Apply(chunk->span.path));
  pool_.Add({chunk, &chunk->read}, fetches ? ThreadsForObjects(chunk->span) : kPoolThreads);
}

}  // namespace riomaster
