#pragma once

#include <unistd.h>

#include <deque>
#include <string>

#include "base/descriptor.h"

namespace riomaster {

// Gives ranks that have no other way to talk the same value for a key, through a file in the user's
// cache folder. Once all ranks have taken a value, whoever asks again is of a later job, and gets a
// new one. So does a rank that has taken it and finds all other takers gone.
class MachineAgreement {
 public:
  // `job` is the same on all ranks.
  MachineAgreement(std::string job, uint64_t rank, uint64_t ranks)
      : job_(std::move(job)), rank_(rank), ranks_(ranks) {}
  ~MachineAgreement() { Close(); }

  // The proposal of the first rank to ask. Without a usable folder, this rank's own.
  std::string Agree(const std::string& key, const std::string& proposal);
  // Whether it has asked, and has yet to see that all ranks share the folder.
  bool InDoubt();
  void Close();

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
  uint64_t asked_ = 0;
  bool shared_ = false;
};

}  // namespace riomaster
