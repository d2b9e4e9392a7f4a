#pragma once

#include <deque>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "loader/read/windows.h"

namespace riomaster {

// Starts to fetch the chunks of objects when they are asked for, so that no decoder waits for a
// round trip.
class LaneDownloads {
 public:
  // The lanes together hold up to `bytes` of objects as they are stored.
  LaneDownloads(const ClientOptions& client, uint64_t lanes, uint64_t bytes)
      : client_(client), lanes_(lanes), bytes_(bytes) {}

  // Whether it is in an object, and not in the cache. If it is there, a check of its version
  // starts.
  bool IsRemote(const recordio::Span& span);
  // What a lane's reader of a streamed chunk may fetch ahead.
  uint64_t ahead_bytes() const;

  // A lane goes through a task's chunks one after another, and small ones are not worth a request
  // each. Sets the `download` of some of the lane's pieces, from `first` on.
  void JoinNeighbours(std::deque<Piece>& pieces, size_t first,
                      const recordio::RowReader* rows) const;
  // All that the span's decoder needs, or nothing if that must fetch for itself. `joined` may be
  // null.
  std::vector<std::shared_ptr<Download>> Start(const recordio::Span& span,
                                               std::shared_ptr<Download> joined,
                                               const recordio::RowReader* rows);

 private:
  const ClientOptions& client_;
  const uint64_t lanes_;
  const uint64_t bytes_;
  std::map<std::string, std::shared_ptr<Download>> checks_;  // By path.
  std::set<std::string> with_footer_;  // Parquet files whose footer has been fetched lately.
};

}  // namespace riomaster
