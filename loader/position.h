#pragma once

#include <deque>
#include <mutex>
#include <optional>
#include <vector>

#include "loader/damage_log.h"

namespace riomaster {

// A loader's state as it moves, with the damage that it has met. Thread-safe.
class Position {
 public:
  struct Snapshot {
    LoaderState state;
    uint64_t rewinds;  // Times that it has moved in another way than forward.
  };
  struct OwnDamage {
    uint64_t pass;
    SkippedRun skipped;
  };

  // Nothing before the first Rewind().
  std::optional<Snapshot> Get();
  void Rewind(LoaderState state);
  void StartNextPass();
  void SetSizes(const ChunkSizes& sizes);

  // Goes on in the last cut if it has so many lanes, and otherwise cuts what is left again. Damage
  // that is not reached is forgotten, since the next reader will meet it again.
  void Cut(uint64_t lanes);
  void Advance(uint64_t consumed);
  void AddDamage(const LaneDamage& damage, bool own);

  // What this rank has met and the master may not know, oldest first. The first `settled` entries
  // will not grow, and can be dropped once they are reported.
  std::vector<OwnDamage> UnreportedDamage(size_t& settled);
  void DropReportedDamage(size_t settled);

 private:
  void Settle();
  void CloseDamage();

  std::mutex mutex_;
  std::optional<LoaderState> state_;
  uint64_t rewinds_ = 0;
  DamageLog all_;
  DamageLog own_;
  size_t settle_at_ = 0;
  std::deque<OwnDamage> unreported_;
};

}  // namespace riomaster
