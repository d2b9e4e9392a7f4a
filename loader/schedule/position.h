#pragma once

#include <deque>
#include <mutex>
#include <optional>
#include <vector>

#include "loader/schedule/damage_log.h"
#include "loader/schedule/reported.h"

namespace riomaster {

// A loader's state as it moves, with the damage that it has met. Thread-safe.
class Position final : public Reported {
 public:
  // Nothing before the first Rewind().
  std::optional<Snapshot> Get() override;
  void Rewind(LoaderState state);
  void StartNextPass();
  // For a pass that is untouched.
  void SetFiles(const FileSet& files);
  void SetSizes(const ChunkSizes& sizes);

  // Goes on in the last cut if it has so many lanes, and otherwise cuts what is left again. Damage
  // that is not reached is forgotten, since the next reader will meet it again.
  void Cut(uint64_t lanes);
  void Advance(uint64_t consumed);
  void AddDamage(const LaneDamage& damage, bool own);

  // The pass's damaged records, those that are known to come included.
  uint64_t KnownDamage();
  // The reason of the latest damage that another rank has told of since the last call.
  std::optional<std::string> TakeNews();

  // From here on, After() gives the states on the way to `end`, until the next Mark().
  void Mark(uint64_t end);
  std::optional<LoaderState> After(uint64_t positions) const;

  std::vector<OwnDamage> UnreportedDamage(size_t& settled) override;
  void DropReportedDamage(size_t settled) override;

 private:
  struct Trail {
    LoaderState start;
    uint64_t end;
    DamageLog damage;
  };

  void Settle();
  void CloseDamage();

  mutable std::mutex mutex_;
  std::optional<LoaderState> state_;
  std::optional<Trail> trail_;
  std::optional<std::string> news_;
  bool is_cut_ = false;  // Whether damage can be placed.
  uint64_t rewinds_ = 0;
  DamageLog all_;
  DamageLog own_;
  size_t settle_at_ = 0;
  std::deque<OwnDamage> unreported_;
};

}  // namespace riomaster
