#pragma once

// The ranks of a loader, on the real plan. They keep their own account of what they have consumed,
// record by record, which their checkpoints and the master's plans must agree with.

#include <functional>
#include <string>
#include <vector>

#include "loader/plan.h"
#include "tests/simulation/node.h"

namespace riomaster::simulation {

class LoaderGroup {
 public:
  using Random = std::function<uint64_t(uint64_t bound)>;

  LoaderGroup(std::string name, Node::Saved start, Random below)
      : name_(std::move(name)),
        saved_(std::move(start)),
        below_(std::move(below)),
        shape_{1 + below_(3), 1 + below_(3), 1 + below_(3), below_(4) == 0} {}

  const std::string& name() const { return name_; }
  // Its position.
  const Node::Saved& saved() const { return saved_; }

  // Takes a step, or gets a plan if it has none. Returns false if the master tells it to stop.
  bool Act(Node& node) {
    if (ranks_.empty()) return FetchPlan(node);
    if (!ranks_[0].done()) {
      Step(node.data());
    } else {
      Require(std::ranges::count(saved_.consumed.fates, Oracle::kOpen) == 0,
              "a plan ends only when all is consumed");
      saved_ = {EncodeCheckpoint({from_.dataset, from_.order, from_.pass + 1}),
                {from_.pass + 1, std::vector(node.data().records(), Oracle::kOpen)}};
      ranks_.clear();
    }
    return true;
  }

 private:
  bool FetchPlan(Node& node) {
    GetPlanRequest request{
        .trainer = name_, .checkpoint = saved_.checkpoint, .max_tasks = 1 + below_(4)};
    std::vector<Task> parts;
    uint64_t records = 0;
    for (bool more = true; more; request.start = parts.size()) {
      const StatusOr<GetPlanReply> page = node.GetPlan(request);
      if (!page.ok() || page->state != kStateOk) return page.ok() && page->state == kStateWait;
      records += page->records.value_or(0);
      parts.insert(parts.end(), page->tasks.begin(), page->tasks.end());
      more = !page->tasks.empty();
    }
    CheckPlan(parts, records);
    from_ = DecodeCheckpoint(saved_.checkpoint).value();
    damage_.clear();
    while (ranks_.size() < shape_.ranks) {
      ranks_.push_back(Plan::Start(shape_, from_, records, [parts, next = 0]() mutable {
                         return parts.at(next++);
                       }).value());
    }
    Save(node.data());
    return true;
  }

  void CheckPlan(const std::vector<Task>& parts, uint64_t records) const {
    std::vector<uint64_t> planned;
    for (const Task& part : parts) std::ranges::copy(RecordsIn(part), std::back_inserter(planned));
    std::ranges::sort(planned);
    std::vector<uint64_t> open;
    for (uint64_t record = 0; record < saved_.consumed.fates.size(); ++record) {
      if (saved_.consumed.fates[record] == Oracle::kOpen) open.push_back(record);
    }
    Require(planned == open && records == open.size(), "a plan has each open record once");
  }

  void Step(const Dataset& data) {
    const auto draw = [&](const Plan::Lane& lane) {
      const auto [task, position, end] = lane.rest;
      Oracle::Fate& fate =
          saved_.consumed.fates[RecordsIn(*lane.part)[position - lane.part->position]];
      Require(fate == Oracle::kOpen, "a loader draws a record once");
      fate = below_(20) == 0 ? Oracle::kSkipped : Oracle::kDone;
      if (fate == Oracle::kSkipped) damage_.push_back({{task, position, position + 1}});
      return Status();
    };
    for (uint64_t rank = 0; rank < shape_.ranks; ++rank)
      Require(ranks_[rank].Step(rank, draw).ok(), "a plan has enough parts");
    Save(data);
  }

  void Save(const Dataset& data) {
    std::vector<Oracle::Fate>& fates = saved_.consumed.fates;
    if (ranks_[0].done() && shape_.drop_last) {
      Require(
          std::cmp_less(std::ranges::count(fates, Oracle::kOpen), shape_.ranks * shape_.batch_size),
          "drop_last drops less than a step");
      std::ranges::replace(fates, Oracle::kOpen, Oracle::kSkipped);
    }
    saved_.checkpoint = EncodeCheckpoint(Advance(from_, ranks_[0].position(), damage_));
    Oracle::CheckCheckpoint(data, saved_.checkpoint, saved_.consumed);
  }

  std::string name_;
  Node::Saved saved_;
  Random below_;
  PlanShape shape_;
  Checkpoint from_;
  std::vector<Plan> ranks_;
  std::vector<SkippedRun> damage_;
};

}  // namespace riomaster::simulation
