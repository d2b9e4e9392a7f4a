#pragma once

#include <unistd.h>

#include <deque>
#include <string>

#include "base/descriptor.h"

namespace riomaster {

// Gives ranks that have no other way to talk the same value for a key, through a file in the user's
// cache folder. A value only lasts while a rank that has taken it lives, so a later job starts
// anew.
class MachineAgreement {
 public:
  // `job` is the same on all ranks.
  MachineAgreement(std::string job, uint64_t rank, uint64_t ranks)
      : job_(std::move(job)), rank_(rank), ranks_(ranks) {}
  ~MachineAgreement();

  // The proposal of the first rank to ask. Without a usable folder, this rank's own.
  std::string Agree(const std::string& key, const std::string& proposal);
  // Whether every rank has taken the last value, and so shares the folder.
  bool AllHaveTakenLast() const;

 private:
  struct Taken {
    std::string path;
    Descriptor file;
  };

  void DropOldest();

  const std::string job_;
  const uint64_t rank_;
  const uint64_t ranks_;
  const pid_t process_ = ::getpid();
  std::deque<Taken> taken_;
};

}  // namespace riomaster
