#pragma once

#include <deque>
#include <map>
#include <memory>
#include <tuple>
#include <vector>

#include "loader/read/chunk_pool.h"
#include "loader/read/lane_batch.h"
#include "loader/read/lane_downloads.h"
#include "loader/read/planner.h"
#include "loader/source.h"

namespace riomaster {

// Makes one rank's batches. It has chunks decoded a little before they are needed, and lanes that
// are in the same chunk share it.
class LaneReader {
 public:
  // `sources` and `client` must outlive it.
  LaneReader(const Deal& deal, Run positions, const std::vector<Source>& sources,
             const ClientOptions& client, const LaneLoaderOptions& options,
             const std::shared_ptr<Arena>& arena);

  // Nothing at the end. After an error it can be called again.
  StatusOr<std::optional<LaneBatch>> Next();

 private:
  struct SourceLanes;
  struct Lane {
    const SourceLanes* of_source;
    std::deque<Piece> pieces;                   // The first has begun `used` records ago.
    std::deque<std::shared_ptr<Chunk>> chunks;  // Asked for, one for each of the first pieces.
    std::shared_ptr<Chunk> sequel;              // The next part of a streamed file.
    std::shared_ptr<const LaneBatch::Contents::File> file;  // Of the first piece.
    bool ready = false;                                     // Whether the first chunk is done.
    uint64_t used = 0;
    uint64_t asked_ahead = 0;  // Records of those pieces that the look-ahead has yet to pass.
    uint64_t lost_ahead = 0;   // Records that are known to be lost, and announced.
  };
  // This rank's lanes in one source.
  struct SourceLanes {
    Deal::Part part;
    const Source& source;
    size_t number;        // Of the part.
    uint64_t lane_count;  // Of all ranks.
    bool prefer_whole;
    bool keeps_first_chunks;
    std::vector<Lane> lanes;
    std::optional<uint64_t> planned_rows;

    void AddWindow(Window window);
  };

  Windows AddLanes(const Deal::Part& part, const Source& source, uint64_t mix_lanes,
                   bool read_only);
  Status LookAhead(uint64_t step_end);
  void AskForNextPiece(Lane& lane);
  std::shared_ptr<Chunk> NewChunk(const SourceLanes& of_source, const recordio::Span& span,
                                  uint64_t wanted,
                                  std::unique_ptr<recordio::SliceReader> reader = nullptr,
                                  std::shared_ptr<Download> download = nullptr);
  std::shared_ptr<Chunk> SharedChunk(const SourceLanes& of_source, Piece& piece);
  Status AwaitRecord(Lane& lane);
  void TakeRecord(Lane& lane);

  const ClientOptions& client_;
  const std::shared_ptr<Arena> arena_;
  const uint64_t rank_;
  const uint64_t ranks_;
  const uint64_t step_positions_;
  const uint64_t own_lanes_;  // Of all sources.
  const uint64_t end_;
  const uint64_t key_;
  const uint64_t consumed_before_;
  const bool mixed_;
  LaneDownloads downloads_;
  ChunkPool pool_;
  std::deque<SourceLanes> sources_;
  std::optional<Planner> planner_;

  Dealer ahead_;             // At the next position whose chunk may not have been asked for.
  std::deque<Lane*> dealt_;  // For the positions before that one, from `next_` on.
  uint64_t next_;            // This rank's next position.
  uint64_t step_begin_;
  uint64_t waiting_chunks_ = 0;  // Asked for, and not yet begun.
  uint64_t usual_chunk_bytes_ = 0;
  bool reads_objects_ = false;
  std::vector<std::shared_ptr<Chunk>> first_chunks_;
  // By part, path, offset and shuffle key.
  std::map<std::tuple<size_t, std::string, uint64_t, std::optional<uint64_t>>, std::weak_ptr<Chunk>>
      shared_;
  std::shared_ptr<LaneBatch::Contents> contents_;  // Of the batch that is being made.
  std::vector<std::string_view> records_;
  std::vector<std::shared_ptr<const void>> memory_;
};

}  // namespace riomaster
