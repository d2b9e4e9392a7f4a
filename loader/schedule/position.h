#pragma once

#include <absl/functional/function_ref.h>

#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <vector>

#include "loader/schedule/damage_log.h"
#include "loader/schedule/schedule.h"

namespace riomaster {

// A schedule as it moves, with the damage that its ranks have met. Thread-safe.
class Position {
 public:
  explicit Position(std::unique_ptr<Schedule> schedule) : schedule_(std::move(schedule)) {}

  // For the members of the schedule that have no namesake here. It is locked until the end of the
  // expression.
  struct Locked {
    Schedule* operator->() const { return schedule; }
    std::unique_lock<std::mutex> lock;
    Schedule* schedule;
  };
  Locked operator->() { return {std::unique_lock(mutex_), schedule_.get()}; }

  // For a move in another way than forward. `move` returns whether it has made one, as this does.
  bool Rewind(absl::FunctionRef<bool(Schedule&)> move);
  // Damage that is not reached is forgotten, since the next reader will meet it again.
  Status Cut(const std::vector<uint64_t>& lanes);
  StatusOr<bool> SetFiles(size_t source, uint64_t pass, const FileSet& files,
                          std::optional<Run> ahead);
  void StartNextPass();

  std::string Save();
  // From here on, SaveAfter() gives the states on the way, until the next Mark().
  void Mark();
  StatusOr<std::string> SaveAfter(uint64_t positions) const;

  void AddDamage(const LaneDamage& damage, bool own);
  uint64_t damaged();
  // With that which is known to come.
  uint64_t DamageIn(size_t source, uint64_t pass);
  // For each source, the latest damage that another rank has told of since the last call.
  std::map<size_t, LaneDamage> TakeNews();

  // The rest is what a master is told.

  struct Report : Standing {
    uint64_t rewinds;
  };
  std::optional<Report> ReportOf(size_t source);

  struct OwnDamage {
    uint64_t pass;
    SkippedRun skipped;
    DatasetIdentity files;
  };
  // What this rank has met and the master may not know, oldest first. The first `settled` entries
  // will not grow, and can be dropped once they are reported.
  std::vector<OwnDamage> UnreportedDamage(size_t source, size_t& settled);
  void DropReportedDamage(size_t source, size_t settled);

 private:
  struct Trail {
    std::unique_ptr<Schedule> schedule;
    uint64_t begin;
    DamageLog damage;
    bool current = true;  // Whether the schedule has only moved on since.
  };

  // These need the lock.
  OwnDamage AsOwn(const LaneDamage& damage) const;
  std::vector<LaneDamage> Reached(const DamageLog& log) const;
  void Settle();
  void LeaveCut();

  mutable std::mutex mutex_;
  const std::unique_ptr<Schedule> schedule_;
  std::optional<Trail> trail_;
  bool is_cut_ = false;  // Whether damage can be placed.
  uint64_t rewinds_ = 0;
  DamageLog all_;
  DamageLog own_;
  size_t settle_at_ = 0;
  std::map<size_t, LaneDamage> news_;
  std::map<size_t, std::deque<OwnDamage>> unreported_;
};

}  // namespace riomaster
