#pragma once

#include <deque>
#include <vector>

#include "base/permutation.h"
#include "loader/read/source_reader.h"

namespace riomaster {

// For sources that the caller reads by index. A pass is a permutation of the indices, and a record
// is empty.
class IndexReader final : public SourceReader {
 public:
  IndexReader(const Reading& reading, const std::vector<size_t>& parts);

  StatusOr<bool> Expect(Dealer::Draw draw, bool needed) override;
  Status Take(uint64_t position, LaneBatch& batch) override;

 private:
  struct Indices {
    Deal::Part part;
    std::string name;
    std::shared_ptr<const LaneBatch::Contents::File> file;  // Of the latest pass.
  };

  std::vector<Indices> parts_;
  std::deque<Dealer::Draw> expected_;
};

}  // namespace riomaster
