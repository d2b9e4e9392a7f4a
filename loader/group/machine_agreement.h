#pragma once

#include <unistd.h>

#include <deque>
#include <map>
#include <optional>
#include <string>

#include "base/descriptor.h"
#include "io/retry_budget.h"

namespace riomaster {

// Gives ranks that have no other way to talk the same value for a key, through a file in the user's
// cache folder.
class MachineAgreement {
 public:
  // `job` is the same on all ranks.
  MachineAgreement(std::string job, uint64_t rank, uint64_t ranks);
  ~MachineAgreement();

  // The proposal of the first rank to ask. Only a rank that shares the folder with rank 0 may be
  // that one, or one that is on its `own`. Any other waits, and then fails.
  StatusOr<std::string> Agree(const std::string& key, const std::string& proposal, bool own,
                              const RetryBudget& budget);
  // `finished` says that this rank has read the value's pass.
  void Leave(const std::string& key, bool finished);

 private:
  StatusOr<std::optional<std::string>> TryToAgree(const std::string& key,
                                                  const std::string& proposal, bool own);
  std::string PathOf(const std::string& key) const;
  bool SeesRankZero() const;
  void DropOldest();

  const std::string job_;
  const uint64_t rank_;
  const uint64_t ranks_;
  const std::string folder_;
  const uint32_t taker_;
  const pid_t process_ = ::getpid();
  const Descriptor presence_;                 // In which the rank 0 of each job holds a byte.
  std::map<std::string, Descriptor> in_use_;  // By key.
  std::deque<std::pair<std::string, Descriptor>> left_;  // With their paths.
  uint64_t asked_ = 0;
};

}  // namespace riomaster
