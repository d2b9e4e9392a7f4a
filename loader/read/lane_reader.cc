#include "loader/read/lane_reader.h"

#include <algorithm>

#include "base/hash_mix.h"
#include "loader/read/lane_count.h"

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

std::vector<ReadGuard::DamageCheck> ChecksOf(const Deal& deal, const std::vector<Source>& sources) {
  std::vector<ReadGuard::DamageCheck> checks;
  checks.reserve(deal.parts.size());
  for (const Deal::Part& part : deal.parts)
    checks.push_back(sources[part.source].catalog->damage_check());
  return checks;
}

uint64_t LanesOf(const Deal& deal) {
  uint64_t lanes = 0;
  for (const Deal::Part& part : deal.parts) lanes += part.lanes->lanes();
  return lanes;
}

}  // namespace

LaneReader::LaneReader(const Deal& deal, Run positions, const std::vector<Source>& sources,
                       const ClientOptions& client, const LaneLoaderOptions& options,
                       const std::shared_ptr<Arena>& arena)
    : client_(client),
      arena_(arena),
      rank_(options.rank),
      ranks_(options.ranks),
      step_positions_(options.ranks * options.batch_size),
      own_lanes_(LanesOf(deal) / ranks_),
      end_(positions.end),
      key_(deal.key),
      consumed_before_(deal.consumed_before),
      mixed_(deal.mixed),
      downloads_(client, own_lanes_),
      pool_(client, ChecksOf(deal, sources), arena),
      ahead_(deal.DealerOf(rank_, ranks_, positions.begin)),
      next_(ahead_.position()),
      step_begin_(positions.begin) {
  std::vector<Windows> windows;
  windows.reserve(deal.parts.size());
  for (const Deal::Part& part : deal.parts)
    windows.push_back(AddLanes(part, sources[part.source], deal.rule.lanes(), options.read_only));
  planner_.emplace(std::move(windows));
}

Windows LaneReader::AddLanes(const Deal::Part& part, const Source& source, uint64_t mix_lanes,
                             bool read_only) {
  const size_t number = sources_.size();
  const uint64_t lanes = part.lanes->lanes();
  std::vector<Windows::Start> starts;
  for (uint64_t lane = rank_; lane < lanes; lane += ranks_)
    starts.push_back(
        {lane, (ahead_.NextIndex(number, lane % mix_lanes) + lanes - 1 - lane) / lanes});
  const bool prefer_whole = lanes > ranks_ && part.sizes.total <= LaneBytes(source.share);
  // A mix never ends, so it keeps no chunk for a lane that comes to it later.
  const bool keeps_first_chunks = prefer_whole && !mixed_ && KeepsFirstChunks(part.sizes, ranks_);
  sources_.push_back({part, source, number, lanes, prefer_whole, keeps_first_chunks});
  sources_.back().lanes.resize(lanes / ranks_, {&sources_.back()});
  return {source.catalog, part.lanes, std::move(starts), source.share, read_only};
}

StatusOr<std::optional<LaneBatch>> LaneReader::Next() {
  // Also with nothing to read, since that is how a rank learns that the job waits or is over.
  for (SourceLanes& of_source : sources_) {
    if (of_source.planned_rows) continue;
    RIO_ASSIGN_OR_RETURN(Window first, planner_->Next(of_source.number, client_));
    of_source.AddWindow(std::move(first));
  }
  if (step_begin_ == end_) return std::nullopt;
  const uint64_t step_end = std::min(end_, step_begin_ + step_positions_);
  RIO_RETURN_IF_ERROR(LookAhead(step_end));
  if (!contents_) {
    contents_ = std::make_shared<LaneBatch::Contents>(LaneBatch::Contents{.end = step_end});
    const uint64_t count = (step_end - step_begin_) / ranks_ + 1;
    contents_->origins.reserve(count);
    records_.reserve(count);
  }
  for (; next_ < step_end; next_ += ranks_) {
    RIO_RETURN_IF_ERROR(AwaitRecord(*dealt_.front()));
    TakeRecord(*dealt_.front());
    dealt_.pop_front();
  }
  const uint64_t seed = HashMix(HashMix(key_ + 1, consumed_before_ + step_begin_), rank_) >> 1;
  step_begin_ = step_end;
  LookAhead(step_end).IgnoreError();  // It has nothing to wait for.
  return LaneBatch{std::exchange(records_, {}), std::exchange(memory_, {}), seed,
                   std::exchange(contents_, nullptr)};
}

void LaneReader::SourceLanes::AddWindow(Window window) {
  for (size_t i = 0; i < lanes.size(); ++i)
    std::ranges::move(window.lanes[i], std::back_inserter(lanes[i].pieces));
  planned_rows = window.end_row;
}

Status LaneReader::LookAhead(uint64_t step_end) {
  const uint64_t room = kBudgetBytes - std::min(kLaneBytes, own_lanes_ * usual_chunk_bytes_);
  const uint64_t bytes_ahead = reads_objects_ ? std::min(kBytesAheadInObjects, room) : kBytesAhead;
  const uint64_t records_ahead = reads_objects_ ? kRecordsAheadInObjects : kRecordsAhead;
  const auto has_room = [&] {
    return usual_chunk_bytes_ > 0 && waiting_chunks_ < kChunksAhead &&
           waiting_chunks_ * usual_chunk_bytes_ < bytes_ahead &&
           arena_->used_bytes() + usual_chunk_bytes_ < kBudgetBytes;
  };
  const uint64_t end = std::min(end_, step_end + records_ahead * ranks_);
  for (; ahead_.position() < end; ahead_.Advance()) {
    const auto [source, index] = ahead_.draw();
    SourceLanes& of_source = sources_[source];
    Lane& lane = of_source.lanes[index % of_source.lane_count / ranks_];
    if (lane.asked_ahead == 0) {
      const bool needed = ahead_.position() < step_end;
      if (!needed && !has_room()) break;
      while (index / of_source.lane_count >= *of_source.planned_rows) {
        std::optional<Window> window = planner_->TryNext(source);
        if (!window && !needed) return {};
        if (!window) {
          RIO_ASSIGN_OR_RETURN(window, planner_->Next(source, client_));
        }
        of_source.AddWindow(*std::move(window));
      }
      AskForNextPiece(lane);
    }
    --lane.asked_ahead;
    dealt_.push_back(&lane);
  }
  return {};
}

void LaneReader::AskForNextPiece(Lane& lane) {
  Piece& piece = lane.pieces.at(lane.chunks.size());
  lane.asked_ahead = piece.run.size();
  // A chunk that reaches into the next window stays one piece.
  Piece* before = lane.chunks.empty() ? nullptr : &lane.pieces[lane.chunks.size() - 1];
  if (before != nullptr && before->SharesTask(piece) && before->run.end == piece.run.begin &&
      before->span == piece.span) {
    before->run.end = piece.run.end;
    lane.pieces.erase(lane.pieces.begin() + std::ssize(lane.chunks));
    return;
  }
  const bool of_object = downloads_.IsOfObject(piece.span);
  reads_objects_ |= of_object;
  if (of_object && !piece.download) downloads_.JoinNeighbours(lane.pieces, lane.chunks.size());
  lane.chunks.push_back(SharedChunk(*lane.of_source, piece));
  if (of_object && lane.of_source->keeps_first_chunks && piece.run.size() < piece.span.records)
    first_chunks_.push_back(lane.chunks.back());
  ++waiting_chunks_;
}

std::shared_ptr<Chunk> LaneReader::NewChunk(const SourceLanes& of_source,
                                            const recordio::Span& span, uint64_t wanted,
                                            std::unique_ptr<recordio::SliceReader> reader,
                                            std::shared_ptr<Download> download) {
  const uint64_t share = LaneBytes(of_source.source.share) / of_source.lanes.size();
  const bool stays_open = span.streamed && own_lanes_ <= kMaxOpenLanes;
  auto chunk = std::make_shared<Chunk>(
      Chunk{span, wanted, stays_open ? kStreamedBytes : share + share / 8, of_source.prefer_whole,
            stays_open, std::move(reader), downloads_.ahead_bytes(),
            downloads_.Start(span, std::move(download)), of_source.number});
  pool_.Read(chunk);
  return chunk;
}

std::shared_ptr<Chunk> LaneReader::SharedChunk(const SourceLanes& of_source, Piece& piece) {
  const recordio::Span& span = piece.span;
  if (span.streamed && !of_source.prefer_whole) return NewChunk(of_source, span, piece.skip);
  if (shared_.size() > 2 * (own_lanes_ + kChunksAhead + step_positions_ / ranks_)) {
    std::erase_if(shared_, [](const auto& entry) { return entry.second.expired(); });
  }
  std::weak_ptr<Chunk>& known =
      shared_[{of_source.number, span.path, span.offset, span.shuffle_key}];
  std::shared_ptr<Chunk> chunk = known.lock();
  std::shared_ptr<Download> download = std::exchange(piece.download, nullptr).value_or(nullptr);
  if (!chunk) known = chunk = NewChunk(of_source, span, piece.skip, nullptr, std::move(download));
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
      chunk =
          lane.sequel ? std::move(lane.sequel) : NewChunk(*lane.of_source, piece.span, position);
    if (const Status status = pool_.Await(*chunk); !status.ok()) {
      if (!absl::IsCancelled(status) && !absl::IsDeadlineExceeded(status))
        chunk = NewChunk(*lane.of_source, piece.span, position);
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
      lane.sequel = NewChunk(*lane.of_source, piece.span, chunk->end(), std::move(chunk->reader));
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
    const Deal::Part& part = lane.of_source->part;
    lane.file = std::make_shared<const LaneBatch::Contents::File>(LaneBatch::Contents::File{
        piece.span.path, piece.span.format, lane.of_source->source.name, piece.pass,
        HashMix(part.lanes->start().order.seed, piece.pass) ^ part.salt});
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
    const uint64_t lost = mixed_ ? 1 : loss.end - position;
    const TaskRun run{piece.run.task, in_task, std::min(piece.run.end, in_task + lost)};
    contents_->damage.push_back({next_,
                                 lane.of_source->lane_count,
                                 {run, SkipCause::kDamaged, loss.reason},
                                 lane.of_source->part.source,
                                 piece.pass,
                                 piece.span.path});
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
