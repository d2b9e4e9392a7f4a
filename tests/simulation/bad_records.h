#pragma once

// Trainers that report positions, against records that raise, crash or hang, and outages.

#include <fmt/format.h>

#include <deque>
#include <list>
#include <map>

#include "master/core/rules.h"
#include "tests/simulation/node.h"

namespace riomaster::simulation {

class BadRecordsWorld {
 public:
  explicit BadRecordsWorld(uint64_t seed) : random_(HashMix(seed, 1)), node_(Options(), Data()) {
    const uint64_t records = node_.data().records();
    for (uint64_t count = Below(4); count > 0; --count) {
      const auto harm = static_cast<Harm>(Below(3));
      const uint64_t first = Below(records);
      for (uint64_t run = Below(5) == 0 ? 4 : 1; run > 0; --run)
        bad_[(first + run) % records] = harm;
    }
    node_.AllowOnlySkipsOf([this](uint64_t record) { return bad_.contains(record); });
    for (uint64_t count = 1 + Below(4); count > 0; --count) workers_.push_back(NewWorker());
    if (Below(4) == 0) workers_.emplace_back(NewWorker()).broken = true;
  }

  void Run() {
    for (int steps = 0; !node_.dataset().pass.complete(); ++steps) {
      Require(steps < 200000, "a job with bad records ends");
      if (Overrun(node_.core().state(), node_.core().options())) {
        if (OnlyBadRecordsAreLeft()) return;
        Require(++stops_ <= 5, "a job only stops for an outage");
        node_.Restart();  // As its operator would.
      }
      Step();
    }
    Require(node_.oracle().Count(Oracle::kSkipped) == bad_.size(), "every bad record is skipped");
  }

 private:
  enum Harm { kRaises, kCrashes, kHangs };
  enum Style { kByRecord, kByTask, kWholeTaskAtOnce };
  struct Held {
    Task task;
    LeaseProgress progress;
  };
  struct Worker {
    std::string name;
    std::deque<Held> held;
    bool stuck = false;
    bool broken = false;  // All its work raises.
  };

  uint64_t Below(uint64_t bound) { return (random_ = HashMix(random_)) % bound; }
  Worker NewWorker() { return {fmt::format("t{}", ++names_)}; }

  CoreOptions Options() {
    return {.task_timeout = Duration(4000),
            .trainer_timeout = Duration(500),
            .passes = 1,
            .order = {Below(2) == 0, Below(1000)},
            .keep_changes = true};
  }

  std::shared_ptr<const Dataset> Data() {
    return FakeDataset({std::vector<uint64_t>(4 + Below(8), 10)}, 1 + Below(4));
  }

  // Several bad records with no good one left look just like an outage.
  bool OnlyBadRecordsAreLeft() const {
    const std::vector<Oracle::Fate>& fates = node_.oracle().consumed().fates;
    for (uint64_t record = 0; record < fates.size(); ++record) {
      if (fates[record] == Oracle::kOpen && !bad_.contains(record)) return false;
    }
    return true;
  }

  void Step() {
    node_.Advance(Duration(Below(40)));
    if (Below(500) == 0 && restarts_++ < 3) node_.Restart();
    // The last record of a pass has nothing to be compared with.
    if (Below(100) == 0 &&
        node_.dataset().pass.records().todo > node_.dataset().pass.suspect_records() + 10 &&
        outages_++ < 2)
      outage_until_ = node_.now() + Duration(Below(6000));
    // They take turns to ask first, as long polls would.
    workers_.splice(workers_.end(), workers_, workers_.begin());
    for (Worker& worker : workers_) {
      if (Below(1000) == 0 && !worker.stuck) Replace(worker);
      if (Below(3) == 0) Heartbeat(worker);
      if (!worker.stuck) Act(worker);
    }
    std::erase_if(workers_,
                  [](const Worker& worker) { return worker.stuck && worker.held.empty(); });
  }

  void Act(Worker& worker) {
    // At the last record of a pass, one that keeps coming back as new looks like any other.
    if (worker.broken && node_.oracle().Count(Oracle::kOpen) <= 10 + bad_.size() &&
        worker.held.empty())
      return Heartbeat(worker);
    if (worker.held.empty() || (worker.held.size() == 1 && worker.held[0].task.attempt == 1))
      Ask(worker);
    if (worker.held.empty()) return;
    const Task task = worker.held[0].task;
    LeaseProgress& progress = worker.held[0].progress;
    const uint64_t begun = progress.reached.value_or(0);
    if (begun == task.records) {
      progress.consumed = begun;
      Call(TaskFinishedRequest{task.lease}, {progress});
      return worker.held.pop_front();
    }
    const uint64_t reached = style_ == kWholeTaskAtOnce ? task.records : begun + 1;
    if (style_ == kByRecord) progress.consumed = begun;
    progress.reached = reached;
    if (task.careful) Heartbeat(worker);
    if (worker.held.empty() || worker.held[0].task.lease != task.lease) return;
    if (node_.now() < outage_until_ || worker.broken) return Suffer(worker, kRaises);
    const std::vector<uint64_t> records = RecordsIn(task);
    for (uint64_t i = begun; i < reached; ++i) {
      if (bad_.contains(records[i])) return Suffer(worker, bad_.at(records[i]));
    }
  }

  void Suffer(Worker& worker, Harm harm) {
    if (harm == kHangs) {
      worker.stuck = true;
      return workers_.push_back(NewWorker());
    }
    if (harm == kRaises) {
      const LeaseProgress progress = worker.held[0].progress;
      worker.held.pop_front();
      Call(TaskFailedRequest{progress.lease, "raised", progress.consumed, {}, progress.reached},
           {progress});
      if (Below(2) == 0) return;
      Call(HeartbeatRequest{.trainer = worker.name, .leaving = true}, {});
    }
    Replace(worker);
  }

  void Replace(Worker& worker) { worker = {.name = NewWorker().name, .broken = worker.broken}; }

  void Ask(Worker& worker) {
    Heartbeat(worker);
    node_.GetTask({.trainer = worker.name, .positions = true},
                  [&](const StatusOr<GetTaskReply>& reply) {
                    for (const Task& task : reply.value().tasks)
                      worker.held.push_back({task, {task.lease}});
                  });
    node_.FinishWrites();
  }

  void Heartbeat(Worker& worker) {
    HeartbeatRequest request{.trainer = worker.name};
    for (const Held& held : worker.held) request.progress.push_back(held.progress);
    const HeartbeatReply reply = Call(request, request.progress);
    std::erase_if(worker.held, [&](const Held& held) {
      return std::ranges::count(reply.stale, held.task.lease) > 0;
    });
  }

  template <class Request>
  HeartbeatReply Call(const Request& request, const std::vector<LeaseProgress>& progress) {
    HeartbeatReply answer;
    node_.Report(request, progress,
                 [&](const Status& /*status*/, const HeartbeatReply& reply) { answer = reply; });
    node_.FinishWrites();
    return answer;
  }

  uint64_t random_;
  Node node_;
  const Style style_ = static_cast<Style>(Below(3));
  std::map<uint64_t, Harm> bad_;
  std::list<Worker> workers_;
  Time outage_until_;
  uint64_t names_ = 0;
  int outages_ = 0;
  int restarts_ = 0;
  int stops_ = 0;
};

}  // namespace riomaster::simulation
