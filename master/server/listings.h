#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "master/core/ledger/effects.h"
#include "master/server/http.h"

namespace riomaster {

// Who waits for a look at the files of a dataset that grows. One listing serves all who have asked
// before it began, so none of them misses a file that was there when it asked.
class Listings {
 public:
  struct Round {
    ListingWanted wanted;
    std::vector<std::pair<RequestId, ChooseFilesRequest>> requests;
  };

  void Add(const ListingWanted& wanted) {
    Rounds& rounds = of_datasets_[wanted.dataset];
    // The core asks again for as long as its polls wait.
    if (rounds.running && wanted.after_generation &&
        rounds.running->wanted.after_generation == wanted.after_generation)
      return;
    if (!rounds.next) rounds.next.emplace();
    if (wanted.after_generation || !rounds.next->wanted.after_generation)
      rounds.next->wanted = wanted;
  }
  void Add(const ListingWanted& wanted, RequestId id, ChooseFilesRequest request) {
    Add(wanted);
    of_datasets_.at(wanted.dataset).next->requests.emplace_back(id, std::move(request));
  }

  // The listings that are to begin now.
  std::vector<ListingWanted> Start() {
    std::vector<ListingWanted> started;
    for (auto& [name, rounds] : of_datasets_) {
      if (rounds.running) continue;
      rounds.running = std::exchange(rounds.next, std::nullopt);
      started.push_back(rounds.running->wanted);
    }
    return started;
  }

  Round Finish(const std::string& dataset) {
    Rounds& rounds = of_datasets_.at(dataset);
    Round round = *std::exchange(rounds.running, std::nullopt);
    if (!rounds.next) of_datasets_.erase(dataset);
    return round;
  }

 private:
  struct Rounds {
    std::optional<Round> running;
    std::optional<Round> next;
  };

  std::map<std::string, Rounds> of_datasets_;
};

}  // namespace riomaster
