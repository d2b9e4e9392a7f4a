#pragma once

#include <deque>
#include <map>
#include <memory>
#include <vector>

#include "loader/chunk_pool.h"
#include "loader/damage_log.h"
#include "loader/lane_downloads.h"
#include "loader/planner.h"

namespace riomaster {

struct LaneBatch::Contents {
  struct File {
    File(std::string its_path, std::string its_format)
        : path(std::move(its_path)), format(std::move(its_format)) {}
    std::string path;
    std::string format;
  };
  struct Origin {
    std::shared_ptr<const File> file;
    uint64_t index;  // In the file.
    uint64_t task;
    uint64_t position;
  };

  std::vector<Origin> origins;
  std::vector<LaneDamage> damage;  // That begins in this step.
  uint64_t key = 0;                // Of the pass.
  uint64_t end = 0;                // The cut's position after the step.
  uint64_t generation = 0;         // Of the loader's reader.
};

// Makes one rank's batches, from a state's position up to `end`. It has chunks decoded a little
// before they are needed, and lanes that are in the same chunk share it.
class LaneReader {
 public:
  LaneReader(const std::shared_ptr<Source>& source, const ClientOptions& client,
             const LaneLoaderOptions& options, const LoaderState& state, uint64_t records,
             uint64_t end, const std::shared_ptr<Arena>& arena);

  // Nothing at the end. After an error it can be called again.
  StatusOr<std::optional<LaneBatch>> Next();

 private:
  struct Lane {
    std::deque<Piece> pieces;                   // The first has begun `used` records ago.
    std::deque<std::shared_ptr<Chunk>> chunks;  // Asked for, one for each of the first pieces.
    std::shared_ptr<Chunk> sequel;              // The next part of a streamed file.
    std::shared_ptr<const LaneBatch::Contents::File> file;  // Of the first piece.
    bool ready = false;                                     // Whether the first chunk is done.
    uint64_t used = 0;
    uint64_t asked_ahead = 0;  // Records of those pieces that the look-ahead has yet to pass.
    uint64_t lost_ahead = 0;   // Records that are known to be lost, and announced.
  };

  Lane& LaneOf(uint64_t position) { return lanes_[position % lane_count_ / ranks_]; }
  void AddWindow(Window window);
  Status LookAhead(uint64_t step_end);
  std::shared_ptr<Chunk> NewChunk(const recordio::Span& span, uint64_t wanted,
                                  std::unique_ptr<recordio::SliceReader> reader = nullptr,
                                  std::shared_ptr<Download> download = nullptr);
  std::shared_ptr<Chunk> SharedChunk(Piece& piece);
  Status AwaitRecord(Lane& lane);
  void TakeRecord(Lane& lane);

  const ClientOptions& client_;
  const std::shared_ptr<Arena> arena_;
  const uint64_t ranks_;
  const uint64_t step_positions_;
  const uint64_t lane_count_;
  const uint64_t end_;
  const uint64_t key_;
  const uint64_t consumed_before_;  // By earlier cuts.
  const bool prefer_whole_;
  const bool keeps_first_chunks_;
  const uint64_t rank_;
  Planner planner_;
  LaneDownloads downloads_;
  ChunkPool pool_;

  std::vector<Lane> lanes_;
  std::optional<uint64_t> planned_rows_;
  uint64_t step_begin_;
  uint64_t next_;                // This rank's next position.
  uint64_t ahead_;               // The next one whose chunk may not have been asked for.
  uint64_t waiting_chunks_ = 0;  // Asked for, and not yet begun.
  uint64_t usual_chunk_bytes_ = 0;
  bool reads_objects_ = false;
  std::vector<std::shared_ptr<Chunk>> first_chunks_;
  std::map<std::pair<std::string, uint64_t>, std::weak_ptr<Chunk>> shared_;
  std::shared_ptr<LaneBatch::Contents> contents_;  // Of the batch that is being made.
  std::vector<std::string_view> records_;
  std::vector<std::shared_ptr<const void>> memory_;
};

}  // namespace riomaster
