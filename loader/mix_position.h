#pragma once

#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <set>

#include "dataset/mix_state.h"
#include "loader/damage_log.h"
#include "loader/mix_options.h"
#include "loader/reported.h"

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
  void SetFiles(const MixedSource& source);

  // Each part with a weight must be in its turn.
  void Advance(uint64_t positions);
  // `position` is the mix's. A state counts the damage once it has passed it.
  void AddDamage(uint64_t position, const LaneDamage& damage, bool own);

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
  };

  void CountPassedDamage();

  std::mutex mutex_;
  std::optional<MixState> state_;
  uint64_t rewinds_ = 0;
  std::multiset<uint64_t> damage_ahead_;
  std::map<std::string, View> views_;
};

}  // namespace riomaster
