#include "loader/lane_reader.h"

#include <algorithm>

#include "base/mix.h"
#include "loader/lane_count.h"

namespace riomaster {
namespace {

// The look-ahead stops at any of these.
constexpr uint64_t kBytesAhead = uint64_t{24} << 20;
constexpr uint64_t kChunksAhead = 256;
constexpr uint64_t kRecordsAhead = 1 << 16;
// Objects are fetched further ahead, to hide their latency, as far as the lanes leave room.
constexpr uint64_t kBytesAheadInObjects = uint64_t{256} << 20;
constexpr uint64_t kRecordsAheadInObjects = 1 << 18;
// A lane in a streamed file holds a descriptor. More lanes enter their files anew for each part.
constexpr uint64_t kMaxOpenLanes = 512;

}  // namespace

LaneReader::LaneReader(const std::shared_ptr<Source>& source, const ClientOptions& client,
                       const LaneLoaderOptions& options, const LoaderState& state, uint64_t records,
                       uint64_t end, const std::shared_ptr<Arena>& arena)
    : client_(client),
      arena_(arena),
      ranks_(options.ranks),
      step_positions_(options.ranks * options.batch_size),
      lane_count_(state.cuts.back().lanes),
      end_(end),
      key_(Mix(state.base.order.seed, state.base.pass)),
      consumed_before_(state.base.dataset.records - records + ConsumedBy(state.cuts) -
                       state.cuts.back().consumed),
      prefer_whole_(lane_count_ > ranks_ && state.sizes.total <= kLaneBytes),
      keeps_first_chunks_(prefer_whole_ && KeepsFirstChunks(state.sizes, ranks_)),
      rank_(options.rank),
      planner_(source, state, records, options),
      downloads_(client, lane_count_ / ranks_),
      pool_(client, source->witness(), arena),
      lanes_(lane_count_ / ranks_),
      step_begin_(state.cuts.back().consumed),
      next_(step_begin_ + (ranks_ + rank_ - step_begin_ % ranks_) % ranks_),
      ahead_(next_) {}

StatusOr<std::optional<LaneBatch>> LaneReader::Next() {
  // Also with nothing to read, since that is how a rank learns that the job waits or is over.
  if (!planned_rows_) {
    RIO_ASSIGN_OR_RETURN(Window first, planner_.Next(client_));
    AddWindow(std::move(first));
  }
  if (step_begin_ == end_) return std::nullopt;
  const uint64_t step_end = std::min(end_, step_begin_ + step_positions_);
  RIO_RETURN_IF_ERROR(LookAhead(step_end));
  if (!contents_) {
    contents_ =
        std::make_shared<LaneBatch::Contents>(LaneBatch::Contents{.key = key_, .end = step_end});
    const uint64_t count = (step_end - step_begin_) / ranks_ + 1;
    contents_->origins.reserve(count);
    records_.reserve(count);
  }
  for (; next_ < step_end; next_ += ranks_) {
    Lane& lane = LaneOf(next_);
    RIO_RETURN_IF_ERROR(AwaitRecord(lane));
    TakeRecord(lane);
  }
  const uint64_t seed = Mix(Mix(key_ + 1, consumed_before_ + step_begin_), rank_) >> 1;
  step_begin_ = step_end;
  LookAhead(step_end).IgnoreError();  // It has nothing to wait for.
  return LaneBatch{std::exchange(records_, {}), std::exchange(memory_, {}), seed,
                   std::exchange(contents_, nullptr)};
}

void LaneReader::AddWindow(Window window) {
  for (size_t i = 0; i < lanes_.size(); ++i)
    std::ranges::move(window.lanes[i], std::back_inserter(lanes_[i].pieces));
  planned_rows_ = window.end_row;
}

Status LaneReader::LookAhead(uint64_t step_end) {
  const uint64_t room = kBudgetBytes - std::min(kLaneBytes, lanes_.size() * usual_chunk_bytes_);
  const uint64_t bytes_ahead = reads_objects_ ? std::min(kBytesAheadInObjects, room) : kBytesAhead;
  const uint64_t records_ahead = reads_objects_ ? kRecordsAheadInObjects : kRecordsAhead;
  const auto has_room = [&] {
    return usual_chunk_bytes_ > 0 && waiting_chunks_ < kChunksAhead &&
           waiting_chunks_ * usual_chunk_bytes_ < bytes_ahead &&
           arena_->used_bytes() + usual_chunk_bytes_ < kBudgetBytes;
  };
  const uint64_t end = std::min(end_, step_end + records_ahead * ranks_);
  for (; ahead_ < end; ahead_ += ranks_) {
    Lane& lane = LaneOf(ahead_);
    if (lane.asked_ahead == 0) {
      if (ahead_ >= step_end && !has_room()) break;
      if (ahead_ / lane_count_ >= *planned_rows_) {
        std::optional<Window> window = planner_.TryNext();
        if (!window && ahead_ >= step_end) break;
        if (!window) {
          RIO_ASSIGN_OR_RETURN(window, planner_.Next(client_));
        }
        AddWindow(*std::move(window));
      }
      Piece& piece = lane.pieces.at(lane.chunks.size());
      // A chunk that reaches into the next window stays one piece.
      const Piece* before = lane.chunks.empty() ? nullptr : &lane.pieces[lane.chunks.size() - 1];
      if (before != nullptr && before->run.task == piece.run.task &&
          before->run.end == piece.run.begin && before->span == piece.span) {
        lane.asked_ahead = piece.run.size();
        lane.pieces[lane.chunks.size() - 1].run.end = piece.run.end;
        lane.pieces.erase(lane.pieces.begin() + std::ssize(lane.chunks));
      } else {
        const bool of_object = downloads_.IsOfObject(piece.span);
        reads_objects_ |= of_object;
        if (of_object && !piece.download)
          downloads_.JoinNeighbours(lane.pieces, lane.chunks.size());
        lane.chunks.push_back(SharedChunk(piece));
        if (of_object && keeps_first_chunks_ && piece.run.size() < piece.span.records)
          first_chunks_.push_back(lane.chunks.back());
        lane.asked_ahead = piece.run.size();
        ++waiting_chunks_;
      }
    }
    --lane.asked_ahead;
  }
  return {};
}

std::shared_ptr<Chunk> LaneReader::NewChunk(const recordio::Span& span, uint64_t wanted,
                                            std::unique_ptr<recordio::SliceReader> reader,
                                            std::shared_ptr<Download> download) {
  const uint64_t share = kLaneBytes / lanes_.size();
  const bool stays_open = span.streamed && lanes_.size() <= kMaxOpenLanes;
  auto chunk = std::make_shared<Chunk>(Chunk{
      span, wanted, stays_open ? kStreamedBytes : share + share / 8, prefer_whole_, stays_open,
      std::move(reader), downloads_.ahead_bytes(), downloads_.Start(span, std::move(download))});
  pool_.Read(chunk);
  return chunk;
}

std::shared_ptr<Chunk> LaneReader::SharedChunk(Piece& piece) {
  if (piece.span.streamed && !prefer_whole_) return NewChunk(piece.span, piece.skip);
  if (shared_.size() > 2 * (lanes_.size() + kChunksAhead + step_positions_ / ranks_)) {
    std::erase_if(shared_, [](const auto& entry) { return entry.second.expired(); });
  }
  std::weak_ptr<Chunk>& known = shared_[{piece.span.path, piece.span.offset}];
  std::shared_ptr<Chunk> chunk = known.lock();
  std::shared_ptr<Download> download = std::exchange(piece.download, nullptr).value_or(nullptr);
  if (!chunk) known = chunk = NewChunk(piece.span, piece.skip, nullptr, std::move(download));
  return chunk;
}

// Makes the lane's first chunk one that is done and has its next record.
Status LaneReader::AwaitRecord(Lane& lane) {
  const Piece& piece = lane.pieces.front();
  const uint64_t position = piece.skip + lane.used;
  std::shared_ptr<Chunk>& chunk = lane.chunks.front();
  while (!lane.ready || position < chunk->begin || position >= chunk->end()) {
    // Only a part of the span was kept.
    if (std::exchange(lane.ready, false))
      chunk = lane.sequel ? std::move(lane.sequel) : NewChunk(piece.span, position);
    if (const Status status = pool_.Await(*chunk); !status.ok()) {
      if (!absl::IsCancelled(status) && !absl::IsDeadlineExceeded(status))
        chunk = NewChunk(piece.span, position);
      return status;
    }
    lane.ready = true;
    // Streamed chunks last long and hold much, so few of them are begun ahead.
    const bool fetches = reads_objects_ && piece.span.streamed;
    const uint64_t bytes = fetches
                               ? 3 * (chunk->bytes + chunk->reader_bytes + downloads_.ahead_bytes())
                               : chunk->bytes;
    usual_chunk_bytes_ =
        std::max({uint64_t{1}, bytes, usual_chunk_bytes_ - usual_chunk_bytes_ / 8});
    if (chunk->reader && position >= chunk->begin && position < chunk->end() &&
        chunk->end() < piece.skip + piece.run.size()) {
      lane.sequel = NewChunk(piece.span, chunk->end(), std::move(chunk->reader));
    }
  }
  return {};
}

void LaneReader::TakeRecord(Lane& lane) {
  const Piece& piece = lane.pieces.front();
  const std::shared_ptr<Chunk>& chunk = lane.chunks.front();
  const uint64_t position = piece.skip + lane.used;
  const uint64_t in_task = piece.run.begin + lane.used;
  if (lane.used == 0) {
    --waiting_chunks_;
    lane.file =
        std::make_shared<const LaneBatch::Contents::File>(piece.span.path, piece.span.format);
  }
  if (const Chunk::Record& record = chunk->records[position - chunk->begin];
      record.bytes != nullptr) {
    records_.emplace_back(record.bytes, record.size);
    contents_->origins.push_back(
        {lane.file, chunk->first_index + record.index, piece.run.task, in_task});
    if (memory_.empty() || memory_.back() != chunk) memory_.push_back(chunk);
  } else if (lane.lost_ahead > 0) {
    --lane.lost_ahead;
  } else {
    const Chunk::Loss& loss =
        *std::ranges::upper_bound(chunk->losses, position, {}, &Chunk::Loss::end);
    const TaskRun run{piece.run.task, in_task,
                      std::min(piece.run.end, in_task + loss.end - position)};
    contents_->damage.push_back({next_, {run, SkipCause::kDamaged, loss.reason}, piece.span.path});
    lane.lost_ahead = run.size() - 1;
  }
  if (++lane.used < piece.run.size()) return;
  lane.pieces.pop_front();
  lane.chunks.pop_front();
  lane.sequel.reset();
  lane.ready = false;
  lane.used = 0;
}

}  // namespace riomaster
