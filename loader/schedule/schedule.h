#pragma once

// Which records a group of ranks takes at each step. Positions count the records of all ranks since
// the lanes were cut. Position p goes to rank p % ranks, and a step is the next ranks * batch_size.
//
// A schedule has no I/O, clock or threads. It says what it must know of its sources, and the loader
// finds that out. A source is known by its number.

#include <algorithm>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/hash_mix.h"
#include "order/lane_map.h"
#include "order/loader_state.h"
#include "order/mix_rule.h"
#include "riomaster/messages.h"

namespace riomaster {

struct Shape {
  uint64_t ranks = 1;
  uint64_t batch_size = 1;
  uint64_t lanes = 0;  // If they are not the loader's choice. With 1, the ranks share that lane.
  bool drop_last = false;
  bool drop_uneven = false;

  uint64_t step() const { return ranks * batch_size; }
  // How many of the records that a pass has left are taken.
  uint64_t Taken(uint64_t records) const {
    return records - records % (drop_last ? step() : drop_uneven ? ranks : 1);
  }
  uint64_t StepsFor(uint64_t records) const { return (Taken(records) + step() - 1) / step(); }
};

// The record at each position. The rule gives its source, and its index in that source's lanes.
struct Deal {
  struct Part {
    size_t source;
    std::shared_ptr<const LaneMap> lanes;
    ChunkSizes sizes;
    Run arc{0, kCircle};
    uint64_t salt = 0;  // So that the records of two sources have different seeds.

    uint64_t KeyOf(uint64_t pass) const { return HashMix(lanes->start().order.seed, pass) ^ salt; }
  };

  std::vector<Part> parts;  // In the order of their arcs.
  MixRule rule;
  // For the seeds of batches.
  uint64_t key = 0;
  uint64_t consumed_before = 0;
  // In a mix a lane's positions are not evenly spaced, and there is no end.
  bool mixed = false;

  // Walks a rank's positions from `begin` on. What it calls a source is the number of a part.
  Dealer DealerOf(uint64_t rank, uint64_t ranks, uint64_t begin) const {
    std::vector<Run> arcs;
    std::ranges::transform(parts, std::back_inserter(arcs), &Part::arc);
    return {rule, arcs, rank, ranks, begin};
  }
};

// How far a source has come, as its master is told.
struct Standing {
  LoaderState state;
  std::optional<MixShare> mix;
};

class Schedule {
 public:
  virtual ~Schedule() = default;
  virtual std::unique_ptr<Schedule> Clone() const = 0;

  // The state. Save() and StartPass() need that no source is lacking.

  virtual Status Load(std::string_view text) = 0;
  virtual std::string Save() const = 0;
  // Of what all ranks must have alike, whatever each has seen of damage and of new files.
  virtual uint64_t Fingerprint(bool grows) const = 0;
  // A mix is one pass that never ends.
  virtual uint64_t pass() const = 0;
  // Returns whether that is a move.
  virtual bool StartPass(uint64_t pass) = 0;
  // Nothing while the source is lacking.
  virtual std::optional<Standing> StandingOf(size_t source) const = 0;

  // The sources' files.

  // Whether the source must be admitted, and then counted, before there is a state.
  virtual bool Lacks(size_t source) const = 0;
  // `start` is that of its pass 0, as it is now.
  virtual Status Admit(size_t source, const Checkpoint& start, bool grows) = 0;
  // A checkpoint whose files must be found. Count() takes how many records it leaves.
  virtual std::optional<Checkpoint> Uncounted(size_t source) const = 0;
  virtual Status Count(size_t source, uint64_t records) = 0;
  // Those files are gone. `now` are the present ones, if they grow. False if it needs the old.
  virtual bool DoWithoutFiles(size_t source, const std::optional<FileSet>& now) = 0;
  // Of a source that grows: a pass whose files must be chosen before the lanes are cut, or before
  // the positions `ahead` are read. SetFiles() takes them, and returns whether they are other ones
  // than it has dealt.
  virtual std::optional<uint64_t> OpenPass(size_t source, std::optional<Run> ahead) = 0;
  virtual StatusOr<bool> SetFiles(size_t source, uint64_t pass, const FileSet& files,
                                  std::optional<Run> ahead) = 0;
  // The files of passes that are untouched must be chosen anew.
  virtual void Reopen() = 0;
  virtual DatasetIdentity FilesOf(size_t source, uint64_t pass) const = 0;

  // The lanes. Cut() needs that no pass is open, and the members after it need a Cut().

  // The source's latest files, lanes, sizes and marks. Empty if the state does not have it.
  virtual LoaderState LayoutOf(size_t source) const = 0;
  // The first pass that has not begun, or 0 if the position is at the start of one.
  virtual uint64_t FreePass(size_t source) const = 0;
  virtual void SetSizes(size_t source, const ChunkSizes& sizes) = 0;
  // Of the pass, with those that drop_last leaves out.
  virtual uint64_t records_left() const = 0;
  // Goes on in the same lanes if each source has so many, and otherwise cuts what is left again.
  virtual Status Cut(const std::vector<uint64_t>& lanes) = 0;
  virtual Deal deal() const = 0;
  // Those that are left.
  virtual Run positions() const = 0;
  virtual void Advance(uint64_t position) = 0;

  // Damage at positions that are consumed.

  virtual void AddDamage(size_t source, uint64_t pass, const SkippedRun& skipped) = 0;
  virtual uint64_t damaged() const = 0;
  // What counts towards the limit of that pass.
  virtual uint64_t DamageIn(size_t source, uint64_t pass) const = 0;

  std::vector<std::string> TakeWarnings() { return std::exchange(warnings_, {}); }

 protected:
  void Warn(std::string text) { warnings_.push_back(std::move(text)); }

 private:
  std::vector<std::string> warnings_;
};

// One dataset, pass by pass.
std::unique_ptr<Schedule> NewPassSchedule(const Shape& shape);

struct WeightedSource {
  std::string name;
  Run arc;  // Empty if nothing is drawn from it.

  double weight() const { return static_cast<double>(arc.size()) / kCircle; }
};
// An endless mix. The sources are sorted by name, and their arcs go once round the circle.
std::unique_ptr<Schedule> NewMixSchedule(const Shape& shape,
                                         const std::vector<WeightedSource>& sources);

}  // namespace riomaster
