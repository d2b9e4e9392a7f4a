#pragma once

#include <memory>
#include <optional>
#include <string>

#include "master/server/startup.h"

namespace riomaster {

// What a master does in order to lead: it indexes, wins the election if there is one, and loads the
// stored state. Calls block, and come from one thread at a time.
class Candidate {
 public:
  struct Attempt {
    std::shared_ptr<Store> store;
    std::optional<Startup> startup;  // Set if this master is to lead.
    std::string leader;              // Otherwise who does,
    Status outage;                   // or why nobody can say.
  };

  // Without an election it always wins, and keeps the state in `store`, which may be null too.
  Candidate(const MasterOptions& options, LoadProgress& progress,
            std::unique_ptr<Election> election, std::unique_ptr<Store> store)
      : options_(options),
        job_files_(options, progress),
        election_(std::move(election)),
        store_(std::move(store)) {}

  // An error means that this master can never lead.
  StatusOr<Attempt> Campaign(const std::string& advertise);
  // Keeps what a leader has indexed, for the next term.
  void Remember(Datasets datasets) { job_files_.Remember(std::move(datasets)); }

 private:
  Status PrepareToTakeOver();

  const MasterOptions& options_;
  JobFiles job_files_;
  std::unique_ptr<Election> election_;
  std::unique_ptr<Store> store_;
  std::optional<Time> peeked_;
};

}  // namespace riomaster
