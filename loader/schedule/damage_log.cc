#include "loader/schedule/damage_log.h"

#include <algorithm>

#include "base/planted_bug.h"

namespace riomaster {
namespace {

uint64_t RecordsReached(const LaneDamage& damage, uint64_t position) {
  if (position <= damage.position) return 0;
  if (RIO_PLANTED_BUG(damage_counts_ahead)) return damage.skipped.run.size();
  return std::min(damage.skipped.run.size(), (position - damage.position - 1) / damage.stride + 1);
}

}  // namespace

std::vector<LaneDamage> DamageLog::TakePassed(uint64_t position) {
  std::vector<LaneDamage> passed;
  std::erase_if(open_, [&](const LaneDamage& damage) {
    if (RecordsReached(damage, position) < damage.skipped.run.size()) return false;
    passed.push_back(damage);
    return true;
  });
  return passed;
}

std::vector<LaneDamage> DamageLog::Reached(uint64_t position) const {
  std::vector<LaneDamage> reached;
  for (const LaneDamage& damage : open_) {
    if (const uint64_t records = RecordsReached(damage, position); records > 0)
      reached.emplace_back(damage).skipped.run.end = damage.skipped.run.begin + records;
  }
  return reached;
}

}  // namespace riomaster
