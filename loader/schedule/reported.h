#pragma once

#include <optional>
#include <vector>

#include "order/loader_state.h"
#include "riomaster/messages.h"

namespace riomaster {

// What a loader tells its master of one dataset. Thread-safe.
class Reported {
 public:
  struct Snapshot {
    LoaderState state;
    uint64_t rewinds;  // Times that it has moved in another way than forward.
    std::optional<MixShare> mix;
  };
  struct OwnDamage {
    uint64_t pass;
    SkippedRun skipped;
    DatasetIdentity files;
  };

  virtual ~Reported() = default;
  virtual std::optional<Snapshot> Get() = 0;
  // What this rank has met and the master may not know, oldest first. The first `settled` entries
  // will not grow, and can be dropped once they are reported.
  virtual std::vector<OwnDamage> UnreportedDamage(size_t& settled) = 0;
  virtual void DropReportedDamage(size_t settled) = 0;

 protected:
  // The count in the state stays exact past these.
  static constexpr size_t kMaxUnreported = 10000;
  static constexpr size_t kMaxDamageInAReport = 512;
};

}  // namespace riomaster
