#pragma once

// A mix that is killed again and again, and resumed with other ranks, lanes, weights and sources,
// which may grow.

#include <fmt/format.h>

#include <map>
#include <set>

#include "protocol/task.h"
#include "tests/simulation/ranks.h"

namespace riomaster::simulation {

class MixWorld {
 public:
  explicit MixWorld(uint64_t seed) : random_(HashMix(~seed)), sources_(1 + Below(4)) {
    for (size_t source = 0; source < sources_.size(); ++source) AddFile(source);
  }

  void Run() {
    for (uint64_t runs = Below(8); runs > 0; --runs) {
      std::vector<double> weights(sources_.size());
      for (double& weight : weights) weight = static_cast<double>(Below(4));
      ++weights[Below(weights.size())];
      const uint64_t ranks = 1 + Below(4);
      Train({ranks, 1 + Below(4), ranks * Below(3)}, weights, Below(12));
    }
    // One lane takes first what the others have passed over, and then the passes in turn.
    Train({1, 50, 1}, std::vector<double>(sources_.size(), 1), 2 * sources_.size());
    for (const Source& source : sources_) {
      for (const auto& [pass, records] : source.drawn) {
        Require(pass == source.drawn.rbegin()->first || records.size() == source.sizes.at(pass),
                "each pass of a source has all its records");
      }
    }
  }

 private:
  struct Source {
    std::vector<std::vector<uint64_t>> files;
    std::vector<std::shared_ptr<const Dataset>> versions;
    std::map<uint64_t, std::set<uint64_t>> drawn;  // By pass.
    std::map<uint64_t, uint64_t> sizes;
    uint64_t count = 0;
  };

  uint64_t Below(uint64_t bound) { return (random_ = HashMix(random_)) % bound; }

  void AddFile(size_t source) {
    std::vector<uint64_t>& chunks = sources_[source].files.emplace_back(1 + Below(4));
    for (uint64_t& records : chunks) records = 1 + Below(6);
    sources_[source].versions.push_back(FakeDataset(sources_[source].files, 1));
  }

  Checkpoint StartOf(size_t source) const {
    return {IdentityOf(*sources_[source].versions.back()), order_};
  }

  LocateRecordsReply Locate(size_t source, const Checkpoint& base, Range range) const {
    const PassSequence sequence(sources_[source].versions.at(base.dataset.files - 1), base);
    return {.records = sequence.size(), .tasks = TasksOf(sequence, {range})};
  }

  // A source without a weight is left out, or has none.
  void Train(const Shape& shape, const std::vector<double>& weights, uint64_t steps) {
    const std::vector<riomaster::Run> arcs = ArcsOf(weights);
    std::vector<size_t> taken;
    std::vector<WeightedSource> mix;
    std::vector<Checkpoint> starts;
    for (size_t source = 0; source < sources_.size(); ++source) {
      if (weights[source] == 0 && Below(2) == 0) continue;
      taken.push_back(source);
      mix.push_back({fmt::format("s{}", source), arcs[source]});
      starts.push_back(StartOf(source));
    }
    const auto locate = [&](size_t i, const Checkpoint& base, Range range) {
      return Locate(taken[i], base, range);
    };
    Ranks ranks(shape, mix, locate, std::bind_front(&MixWorld::Below, this));
    if (!state_.empty()) ranks.Load(state_);
    ranks.Begin(starts, grows_);
    for (; steps > 0; --steps) {
      if (const size_t i = Below(taken.size()); grows_ && Below(5) == 0) {
        AddFile(taken[i]);
        ranks.SetFiles(i, StartOf(taken[i]));
      }
      for (const auto& [i, pass, record, lost] : ranks.Step()) {
        Source& source = sources_[taken[i]];
        Require(source.drawn[pass].insert(record).second, "a mix draws a record once in a pass");
        const uint64_t size = ranks.any()->FilesOf(i, pass).records;
        Require(source.sizes.emplace(pass, size).first->second == size, "a pass keeps its files");
        ++source.count;
        lost_ += lost ? 1 : 0;
      }
    }
    for (size_t i = 0; i < taken.size(); ++i) {
      Require(ranks.any().ReportOf(i).value().mix.value().records == sources_[taken[i]].count,
              "a mix counts what it has drawn");
    }
    Require(ranks.any().damaged() == lost_, "a mix counts its damage");
    state_ = ranks.any().Save();
  }

  uint64_t random_;
  const Order order_{Below(2) == 0, Below(1000)};
  const bool grows_ = Below(3) == 0;
  std::vector<Source> sources_;
  std::string state_;
  uint64_t lost_ = 0;
};

}  // namespace riomaster::simulation
