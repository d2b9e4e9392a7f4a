#pragma once

#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <set>

#include "loader/schedule/damage_log.h"
#include "loader/schedule/mix_options.h"
#include "loader/schedule/reported.h"
#include "order/mix_state.h"

namespace riomaster {

// A mix's state as it moves, with the damage that it has met. Thread-safe.
class MixPosition {
 public:
  explicit MixPosition(const std::vector<MixPart>& parts);

  // Nothing before the first Set().
  std::optional<MixState> Get();
  // `rewound` says that it does not follow from the last state. Damage that other ranks have met
  // further on is forgotten, since they will tell of it again.
  void Set(MixState state, bool rewound);

  // The source must differ only in its files.
  void SetFiles(const SourceState& source);

  // Each part with a weight must be in its turn.
  void Advance(uint64_t positions);
  // A state counts the damage once it has passed it.
  void AddDamage(const LaneDamage& damage, bool own);

  // Of a source's pass, since the last Set() that was `rewound`.
  uint64_t DamageIn(const std::string& source, uint64_t pass);

  // From here on, After() gives the states on the way, until the next Set(). Damage counts its
  // position from `turn_begin`.
  void Mark(uint64_t turn_begin);
  std::optional<MixState> After(uint64_t positions) const;

  Reported& ReportedOf(const std::string& name) { return views_.at(name); }

 private:
  struct View final : Reported {
    View(MixPosition& its_mix, const MixPart& part)
        : mix(its_mix), name(part.name), weight(part.weight) {}
    std::optional<Snapshot> Get() override;
    std::vector<OwnDamage> UnreportedDamage(size_t& settled) override;
    void DropReportedDamage(size_t settled) override;
    void Add(const LaneDamage& damage);

    MixPosition& mix;
    const std::string name;
    const double weight;
    std::deque<OwnDamage> unreported;
    std::map<uint64_t, uint64_t> damaged;  // By pass, of the latest few.
  };

  struct Trail {
    uint64_t turn_begin;
    uint64_t start;
    std::deque<uint64_t> damage;  // The latest positions that the state counts.
  };

  void MoveTo(uint64_t position, MixState& state) const;
  void CountPassedDamage();

  mutable std::mutex mutex_;
  std::optional<MixState> state_;
  std::optional<Trail> trail_;
  uint64_t rewinds_ = 0;
  std::multiset<uint64_t> damage_ahead_;
  std::map<std::string, View> views_;
};

}  // namespace riomaster
