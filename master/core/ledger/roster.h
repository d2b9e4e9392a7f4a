#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <absl/container/inlined_vector.h>
#include <absl/container/node_hash_map.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "master/core/ledger/change.h"
#include "master/core/ledger/pace.h"

namespace riomaster {

struct Trainer {
  std::string name;
  Registration registration;
  std::optional<uint64_t> rank;
  // The live leases of each request id, in the order of their grant.
  absl::flat_hash_map<std::string, absl::InlinedVector<LeaseId, 1>> requests;
  absl::flat_hash_set<LeaseId> leases;
  // The rest is not stored.
  uint64_t rate = 0;            // Records in 1,000 seconds, or 0 if it has not been measured.
  std::optional<uint64_t> row;  // Where its last result was, with its present profile.
  Pace pace;
  uint64_t succeeded_at = 0;  // WorkDone::records after its last success, or 0 after a failure.
  uint64_t unexplained = 0;   // Its failures since then that no record is known to be the cause of.
  bool stuck = false;         // In a record, since a lease of its timed out.
  std::string dataset;        // That it has last had work on,
  uint64_t generation = 0;    // and that dataset's generation then.

  bool seems_broken() const { return unexplained >= 3; }
  bool stands_by() const { return !rank && registration.wants_seat(); }
};

// The trainers that are there: members with dense ranks, and a queue of those who stand by. A
// trainer stays where it is in memory until it is removed.
class Roster {
 public:
  const Trainer* Find(const std::string& name) const;
  Trainer& At(const std::string& name) { return trainers_.at(name); }

  // Adds the trainer if it is new. A member whose claim to a seat changes must be seated again.
  void Update(const std::string& name, const Registration& registration);
  void Seat(const std::string& name);
  // The last member takes over its rank, so all others keep theirs.
  void Remove(const std::string& name);
  void Measure(Trainer& trainer, const ResultRow& row);
  void set_version(uint64_t version) { version_ = version; }

  size_t size() const { return trainers_.size(); }
  std::vector<const Trainer*> ByArrival() const;
  const std::vector<Trainer*>& members() const { return members_; }
  uint64_t nodes() const { return nodes_; }
  uint64_t version() const { return version_; }
  uint64_t next_arrival() const { return next_arrival_; }
  size_t standby_count() const { return standby_.size(); }
  // The first who stands by, or with `most_nodes` the first that has no more. Null if there is
  // none.
  const Trainer* FirstInLine(std::optional<uint64_t> most_nodes) const;
  // Of all members. One that has not been measured counts as an average one.
  double TotalRate() const;

 private:
  using Arrival = std::pair<uint64_t, std::string_view>;
  static Arrival ArrivalOf(const Trainer& trainer) {
    return {trainer.registration.joined, trainer.name};
  }
  void Vacate(Trainer& trainer);
  void CountRate(const Trainer& trainer, int sign);

  absl::node_hash_map<std::string, Trainer> trainers_;
  std::map<Arrival, const Trainer*> arrivals_;
  std::map<Arrival, const Trainer*> standby_;
  std::vector<Trainer*> members_;
  uint64_t nodes_ = 0;
  uint64_t version_ = 0;
  uint64_t next_arrival_ = 1;
  uint64_t measured_members_ = 0;
  uint64_t measured_rate_ = 0;
};

}  // namespace riomaster
