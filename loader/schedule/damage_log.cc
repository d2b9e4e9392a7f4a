#include "loader/schedule/damage_log.h"

#include <algorithm>

namespace riomaster {
namespace {

uint64_t RecordsReached(const LaneDamage& damage, const Cut& cut) {
  if (cut.consumed <= damage.position) return 0;
  return std::min(damage.skipped.run.size(), (cut.consumed - damage.position - 1) / cut.lanes + 1);
}

}  // namespace

uint64_t DamageLog::records() const {
  uint64_t records = 0;
  for (const LaneDamage& damage : open_) records += damage.skipped.run.size();
  return records;
}

std::vector<SkippedRun> DamageLog::TakePassed(const Cut& cut) {
  std::vector<SkippedRun> passed;
  std::erase_if(open_, [&](const LaneDamage& damage) {
    if (RecordsReached(damage, cut) < damage.skipped.run.size()) return false;
    passed.push_back(damage.skipped);
    return true;
  });
  return passed;
}

std::vector<SkippedRun> DamageLog::Reached(const Cut& cut) const {
  std::vector<SkippedRun> reached;
  for (const LaneDamage& damage : open_) {
    const uint64_t records = RecordsReached(damage, cut);
    if (records > 0)
      reached.emplace_back(damage.skipped).run.end = damage.skipped.run.begin + records;
  }
  return reached;
}

}  // namespace riomaster
