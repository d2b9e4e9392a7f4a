#pragma once

// A group of ranks, each with the loader's real Position and Schedule. This stands in for the rest
// of the loader: it asks where records are, and reads none.

#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "loader/schedule/position.h"
#include "tests/simulation/oracle.h"

namespace riomaster::simulation {

using Random = std::function<uint64_t(uint64_t bound)>;

class Ranks {
 public:
  // As Catalog::Locate() of one range, which may be empty.
  using Locate = std::function<LocateRecordsReply(size_t source, const Checkpoint&, Range)>;
  struct Drawn {
    size_t source;
    uint64_t pass;
    uint64_t record;
    bool lost;
  };

  // Without `mix` it reads one dataset.
  Ranks(const Shape& shape, const std::vector<WeightedSource>& mix, Locate locate, Random below)
      : shape_(shape),
        sources_(std::max<size_t>(1, mix.size())),
        locate_(std::move(locate)),
        below_(std::move(below)) {
    while (ranks_.size() < shape.ranks)
      ranks_.emplace_back(mix.empty() ? NewPassSchedule(shape) : NewMixSchedule(shape, mix));
  }

  const Shape& shape() const { return shape_; }
  Position& any() { return ranks_[below_(ranks_.size())]; }
  bool at_end() { return any()->positions().size() == 0; }

  void Load(const std::string& state) {
    for (Position& rank : ranks_)
      Require(rank.Rewind([&](Schedule& schedule) { return schedule.Load(state).ok(); }),
              "what is saved can be loaded");
  }

  // `starts` are the sources as they are now.
  void Begin(const std::vector<Checkpoint>& starts, bool grows) {
    starts_ = starts;
    grows_ = grows;
    std::vector<uint64_t> lanes;
    for (size_t source = 0; source < sources_; ++source) {
      for (Position& rank : ranks_) Admit(rank, source);
      lanes.push_back(shape_.lanes > 0 ? shape_.lanes : shape_.ranks * (1 + below_(3)));
    }
    for (Position& rank : ranks_) {
      Require(rank.Cut(lanes).ok(), "any number of ranks can go on");
      rank.Mark();
    }
    saves_ = {any().Save()};
    lost_ahead_.clear();
  }

  void SetFiles(size_t source, const Checkpoint& start) { starts_[source] = start; }

  std::vector<Drawn> Step() {
    const Run left = any()->positions();
    const Run step{left.begin, std::min(left.end, left.begin + shape_.step())};
    std::vector<Drawn> drawn;
    for (uint64_t rank = 0; rank < shape_.ranks; ++rank) {
      for (size_t source = 0; source < sources_; ++source) ChooseFiles(ranks_[rank], source, step);
      const Deal deal = ranks_[rank]->deal();
      for (Dealer dealer = deal.DealerOf(rank, shape_.ranks, step.begin);
           dealer.position() < step.end; dealer.Advance())
        drawn.push_back(Draw(rank, deal, dealer));
      ranks_[rank]->Advance(step.end);
    }
    saves_.push_back(any().Save());
    Require(any().Save() == saves_.back(), "all ranks save the same");
    // A later state may know the files of passes that an earlier one had not come to.
    const uint64_t used = below_(saves_.size());
    Require(grows_ || any().SaveAfter(used * shape_.step()).value() == saves_[used],
            "a state of an earlier step is the one that was saved then");
    return drawn;
  }

  void EndPass() {
    for (Position& rank : ranks_) rank.StartNextPass();
  }

 private:
  void Admit(Position& rank, size_t source) {
    if (rank->Lacks(source))
      Require(rank->Admit(source, starts_[source], grows_).ok(),
              "a source with records is admitted");
    Count(rank, source);
    ChooseFiles(rank, source, std::nullopt);
    Count(rank, source);
  }

  void Count(Position& rank, size_t source) const {
    const std::optional<Checkpoint> base = rank->Uncounted(source);
    if (!base) return;
    Require(rank->Count(source, locate_(source, *base, {}).records).ok(), "a state fits its files");
  }

  void ChooseFiles(Position& rank, size_t source, std::optional<Run> ahead) {
    if (!grows_) return;
    const std::optional<uint64_t> pass = rank->OpenPass(source, ahead);
    if (pass)
      Require(rank.SetFiles(source, *pass, {starts_[source].dataset}, ahead).ok(),
              "new files can join");
  }

  // Every fifth task is damaged, and a reader of one dataset learns of it a piece at a time.
  Drawn Draw(uint64_t rank, const Deal& deal, const Dealer& dealer) {
    const Deal::Part& part = deal.parts[dealer.draw().source];
    const uint64_t lanes = part.lanes->lanes();
    const uint64_t lane = dealer.draw().index % lanes;
    const uint64_t row = dealer.draw().index / lanes;
    std::optional<std::pair<uint64_t, Run>> first;
    part.lanes->VisitRows(lane, {row, row + (deal.mixed ? 1 : 4)}, [&](uint64_t pass, Run run) {
      if (!first) first.emplace(pass, run);
    });
    Require(first.has_value(), "each position has a record");
    const auto [pass, run] = first.value();
    const Task task =
        locate_(part.source, part.lanes->BaseOf(pass), {run.begin, run.end}).tasks.at(0);
    const bool lost = task.id % 5 == 3;
    if (lost && lost_ahead_[lane]-- == 0) {
      lost_ahead_[lane] = task.records - 1;
      const LaneDamage damage{dealer.position(),
                              lanes,
                              {{task.id, task.position, task.position + task.records}},
                              part.source,
                              pass};
      for (uint64_t each = 0; each < shape_.ranks; ++each)
        ranks_[each].AddDamage(damage, each == rank);
    }
    return {part.source, pass, RecordsIn(task).at(0), lost};
  }

  const Shape shape_;
  const size_t sources_;
  const Locate locate_;
  const Random below_;
  std::deque<Position> ranks_;
  std::vector<Checkpoint> starts_;
  bool grows_ = false;
  std::vector<std::string> saves_;           // After each step since Begin().
  std::map<uint64_t, uint64_t> lost_ahead_;  // By lane.
};

}  // namespace riomaster::simulation
