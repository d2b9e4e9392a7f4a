#pragma once

#include <optional>
#include <vector>

#include "loader/group/file_choice.h"
#include "loader/rank.h"

namespace riomaster {

// Finds out what a rank's schedule must know of its sources: their files, and the lanes that suit
// them. After an error any call can be tried again.
class Survey {
 public:
  explicit Survey(Rank& rank)
      : rank_(rank), choice_(rank.options, rank.client.interrupted), found_(rank.sources.size()) {}

  // Each of these includes those before it. After the first, the schedule has a state.
  Status Admit();
  Status FixFiles();
  Status CutLanes();

  // After CutLanes(): chooses the files of the passes that begin in these positions. Returns
  // whether they are other ones than were dealt.
  StatusOr<bool> ChooseFiles(Run ahead);
  StatusOr<std::vector<LaneLoader::SomeFile>> SomeFiles();

  // After the schedule has loaded a state.
  void Loaded();
  FileChoice& choice() { return choice_; }

 private:
  struct Found {
    bool grows = false;
    std::optional<std::vector<recordio::Span>> samples;
    bool warned_of_shuffle = false;
  };

  // Its error names the source of a mix.
  Status ForEachSource(absl::FunctionRef<Status(size_t, Catalog&)> work);
  Status Count(size_t source, Catalog& catalog);
  StatusOr<bool> ChooseFiles(size_t source, std::optional<Run> ahead);
  Status Sample(size_t source);
  StatusOr<uint64_t> LanesOf(size_t source);

  Rank& rank_;
  Position& position_ = rank_.position;
  const Interrupted& interrupted_ = rank_.client.interrupted;
  FileChoice choice_;
  std::vector<Found> found_;
  bool has_other_files_ = false;  // And ChooseFiles() has yet to say so.
};

}  // namespace riomaster
