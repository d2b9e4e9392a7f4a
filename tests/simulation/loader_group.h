#pragma once

// The ranks of a loader under the master. They keep their own account of what they have consumed,
// record by record, which their states and the master's ledger must agree with.

#include <string>

#include "tests/simulation/node.h"
#include "tests/simulation/ranks.h"

namespace riomaster::simulation {

class LoaderGroup {
 public:
  LoaderGroup(std::string name, Node& node, Node::Saved start, const Random& below)
      : name_(std::move(name)),
        node_(node),
        saved_(std::move(start)),
        below_(below),
        ranks_(
            {1 + below(3), 1 + below(3), 0, below(4) == 0}, {},
            [&node](size_t /*source*/, const Checkpoint& base, Range range) {
              return node.Locate(base, range);
            },
            below) {
    ranks_.Load(saved_.checkpoint);
    ranks_.Begin({{}}, /*grows=*/false);
    Report({.claim = true, .request_id = name_});
  }

  // Its position.
  const Node::Saved& saved() const { return saved_; }

  // Takes a step. Returns false if the master tells it to stop.
  bool Act() {
    // Some ranks ask only now and then, and so go on after they are superseded.
    if (below_(3) == 0 && !node_.GetPlan({.trainer = name_}).ok()) return false;
    std::vector<Oracle::Fate>& fates = saved_.consumed.fates;
    if (!ranks_.at_end()) {
      for (const Ranks::Drawn& drawn : ranks_.Step()) {
        Require(fates[drawn.record] == Oracle::kOpen, "a loader draws a record once");
        fates[drawn.record] = drawn.lost ? Oracle::kSkipped : Oracle::kDone;
      }
      Save();
      if (below_(3) == 0) Report({});
      if (below_(6) == 0) ranks_.Begin({{}}, /*grows=*/false);
      return true;
    }
    const uint64_t left = std::ranges::count(fates, Oracle::kOpen);
    Require(left < (ranks_.shape().drop_last ? ranks_.shape().step() : 1),
            "a pass ends only when all is drawn");
    std::ranges::replace(fates, Oracle::kOpen, Oracle::kSkipped);
    Report({.drop_rest = left > 0});
    ranks_.EndPass();
    saved_.consumed = {saved_.consumed.pass + 1, std::vector(fates.size(), Oracle::kOpen)};
    Save();
    ranks_.Begin({{}}, /*grows=*/false);
    return true;
  }

 private:
  void Save() {
    saved_.checkpoint = ranks_.any().Save();
    node_.CheckState(saved_);
  }

  void Report(ReportPositionRequest request) {
    const Position::Report report = ranks_.any().ReportOf(0).value();
    request.trainer = name_;
    request.checkpoint = EncodeLoaderState(report.state);
    request.rewinds = report.rewinds;
    for (uint64_t sent = 1 + below_(2); sent > 0; --sent) node_.ReportPosition(request, saved_);
  }

  std::string name_;
  Node& node_;
  Node::Saved saved_;
  Random below_;
  Ranks ranks_;
};

}  // namespace riomaster::simulation
