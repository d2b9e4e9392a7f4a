#pragma once

#include <map>
#include <optional>
#include <string>

#include "master/core/ledger/journal.h"

namespace riomaster {

// Chooses work while a dataset has suspects, or failures in a row (see blame.h). A suspect goes to
// a trainer that has just had a success. Any other first gets a *probe*: one ordinary record. In an
// outage, only probes go out, and ever more slowly.
class Triage {
 public:
  explicit Triage(const Journal& journal) : journal_(journal) {}

  static bool IsNeeded(const DatasetState& dataset) {
    return dataset.pass.suspect_records() > 0 || dataset.streak.failures > 1;
  }

  struct Choice {
    bool ordinary = false;     // It may have what it would get without any trouble.
    std::optional<Part> part;  // If there is neither, it must wait.
  };
  // The caller grants what this chooses. `trainer` is only null without `positions`.
  Choice Choose(const DatasetState& dataset, const Trainer* trainer, bool positions);

 private:
  struct Probes {
    uint64_t last_ms = 0;
    uint64_t place = 0;  // They stay where they succeed.
  };

  bool MayProbe(const DatasetState& dataset, const Trainer& trainer);
  Part Probe(const DatasetState& dataset);
  std::optional<Part> LastResort(const DatasetState& dataset, const Trainer& trainer,
                                 std::optional<Part> suspect);

  const Journal& journal_;
  std::map<std::string, Probes> probes_;
};

}  // namespace riomaster
