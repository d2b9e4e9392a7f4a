#include "loader/read/lane_reader.h"

#include <algorithm>

#include "base/hash_mix.h"
#include "loader/read/chunk_lanes.h"
#include "loader/read/index_reader.h"
#include "loader/read/view_lanes.h"

namespace riomaster {
namespace {

// The sizes are only estimates.
bool AllCopiesFit(const Deal& deal, uint64_t cache_bytes) {
  uint64_t bytes = 0;
  for (const Deal::Part& part : deal.parts) bytes += std::min(cache_bytes, part.sizes.total);
  return bytes <= cache_bytes / 2;
}

}  // namespace

LaneReader::LaneReader(const Deal& deal, Run positions, const std::vector<Source>& sources,
                       const ClientOptions& client, const LaneLoaderOptions& options,
                       const std::shared_ptr<Arena>& arena)
    : rank_(options.rank),
      ranks_(options.ranks),
      step_positions_(options.ranks * options.batch_size),
      end_(positions.end),
      key_(deal.key),
      consumed_before_(deal.consumed_before),
      of_part_(deal.parts.size()),
      ahead_(deal.DealerOf(rank_, ranks_, positions.begin)),
      next_(ahead_.position()),
      step_begin_(positions.begin) {
  const Reading reading{deal,
                        ahead_,
                        sources,
                        client,
                        options,
                        arena,
                        std::make_shared<Copies>(client, options.memory / 4,
                                                 AllCopiesFit(deal, options.cache_bytes))};
  const auto add = [&]<class Reader>(std::type_identity<Reader>, auto reads) {
    std::vector<size_t> parts;
    for (size_t i = 0; i < deal.parts.size(); ++i) {
      if (reads(sources[deal.parts[i].source])) parts.push_back(i);
    }
    if (!parts.empty()) readers_.push_back(std::make_unique<Reader>(reading, parts));
    for (const size_t part : parts) of_part_[part] = readers_.back().get();
  };
  add(std::type_identity<ChunkLanes>(),
      [](const Source& source) { return !source.views && !source.length; });
  add(std::type_identity<IndexReader>(),
      [](const Source& source) { return !source.views && source.length; });
  add(std::type_identity<ViewLanes>(), [](const Source& source) { return !!source.views; });
}

StatusOr<std::optional<LaneBatch>> LaneReader::Next() {
  for (const auto& reader : readers_) RIO_RETURN_IF_ERROR(reader->Prepare());
  if (step_begin_ == end_) return std::nullopt;
  const uint64_t step_end = std::min(end_, step_begin_ + step_positions_);
  RIO_RETURN_IF_ERROR(LookAhead(step_end));
  if (!batch_.contents) {
    batch_.contents = std::make_shared<LaneBatch::Contents>(LaneBatch::Contents{.end = step_end});
    const uint64_t count = (step_end - step_begin_) / ranks_ + 1;
    batch_.contents->origins.reserve(count);
    batch_.records.reserve(count);
  }
  for (; next_ < step_end; next_ += ranks_) {
    RIO_RETURN_IF_ERROR(dealt_.front()->Take(next_, batch_));
    dealt_.pop_front();
  }
  batch_.seed = HashMix(HashMix(key_ + 1, consumed_before_ + step_begin_), rank_) >> 1;
  step_begin_ = step_end;
  LookAhead(step_end).IgnoreError();  // It has nothing to wait for.
  return std::exchange(batch_, {});
}

Status LaneReader::LookAhead(uint64_t step_end) {
  uint64_t horizon = 0;
  for (const auto& reader : readers_) horizon = std::max(horizon, reader->horizon());
  const uint64_t end = std::min(end_, step_end + horizon * ranks_);
  for (; ahead_.position() < end; ahead_.Advance()) {
    const Dealer::Draw draw = ahead_.draw();
    SourceReader* reader = of_part_[draw.source];
    RIO_ASSIGN_OR_RETURN(const bool expects, reader->Expect(draw, ahead_.position() < step_end));
    if (!expects) break;
    dealt_.push_back(reader);
  }
  return {};
}

}  // namespace riomaster
