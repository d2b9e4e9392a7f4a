#pragma once

// The real core and committer on a fake store and clock, with an oracle that sees every decision.

#include <functional>
#include <memory>
#include <optional>
#include <set>

#include "master/core/loaders/checkpoint_view.h"
#include "master/server/committer.h"
#include "riomaster/errors.h"
#include "tests/simulation/oracle.h"

namespace riomaster::simulation {

class Node {
 public:
  // Runs when the reply leaves the master.
  using Delivery = std::function<void()>;
  using OnReply = std::function<void(const StatusOr<GetTaskReply>&)>;

  Node(const CoreOptions& options, std::shared_ptr<const Dataset> data)
      : options_(options), data_(std::move(data)), live_{Oracle(data_->records())}, stored_(live_) {
    Restart();
  }

  const Oracle& oracle() const { return live_.oracle; }
  const DatasetState& dataset() const { return *core_->state().FindDataset(kTrainDataset); }
  const Dataset& data() const { return *data_; }
  const Core& core() const { return *core_; }
  Time now() const { return now_; }

  // Loses all that is not stored.
  void Restart() {
    std::vector<Change> history = History();
    options_.lease_seed += uint64_t{1} << 32;
    core_ = std::make_unique<Core>(options_, history, now_);
    committer_.emplace(core_->state(), store_.size(), /*min_log_bytes=*/400);
    Require(core_->AddDataset(kTrainDataset, data_, true).ok(), "the dataset is the stored one");
    live_ = stored_;
    write_.reset();
    polls_.clear();
    Settle();
    Save();
  }

  void Advance(Duration time) {
    core_->Tick(now_ += time);
    Settle();
  }

  // A write takes three steps, so that a crash can come before and after the store has it.
  void StepWrite() {
    if (committer_->write_due()) {
      write_ = Write{committer_->StartWrite(), live_, core_->state().Snapshot()};
    } else if (write_) {
      if (write_->changes.snapshot) store_.clear();
      store_ += write_->changes.bytes;
      stored_ = write_->model;
      Require(State(History()).Snapshot() == write_->state, "replay equals the live state");
      write_.reset();
    } else if (committer_->writing()) {
      committer_->WriteDone();
    }
    Release();
  }

  void FinishWrites() {
    while (committer_->write_due() || committer_->writing()) StepWrite();
  }

  // In the place of the rule that a record is skipped after its attempts.
  void AllowOnlySkipsOf(Oracle::IsBad is_bad) { is_bad_ = std::move(is_bad); }

  void GetTask(const GetTaskRequest& request, OnReply on_reply) {
    std::vector<std::string> live;
    for (const std::string& lease : request.finished) {
      if (FindLease(core_->state(), lease)) live.push_back(lease);
    }
    if (!IsSuperseded(request.trainer)) {
      for (const std::string& lease : live) live_.oracle.Reported({lease, kMaxJsonInteger});
    }
    polls_[++last_poll_] = {request.trainer, std::move(on_reply)};
    core_->GetTask(last_poll_, GetTaskRequest(request), now_);
    Settle();
  }

  // `progress` is what the request claims. `on_reply` gets an empty reply unless it is a Heartbeat.
  template <class Request>
  void Report(const Request& request, const std::vector<LeaseProgress>& progress,
              const std::function<void(const Status&, const HeartbeatReply&)>& on_reply) {
    const auto reply = core_->Handle(request, now_);
    HeartbeatReply beat;
    std::vector<LeaseTail> tails;
    if constexpr (std::is_same_v<Request, HeartbeatRequest>) {
      beat = reply.value_or(beat);
      if (!request.leaving) tails = request.hand_back.value_or(tails);
    } else if constexpr (std::is_same_v<Request, ReleaseTaskRequest>) {
      tails = {{request.lease}};
    }
    const auto taken = [&](const auto& entry) {
      return reply.ok() && std::ranges::count(beat.stale, entry.lease) == 0;
    };
    for (const LeaseProgress& entry : progress) {
      if (taken(entry)) live_.oracle.Reported(entry);
    }
    for (const LeaseTail& tail : tails) {
      if (taken(tail)) live_.oracle.HandedBack(tail.lease, tail.keep);
    }
    Settle([=] { on_reply(reply.status(), beat); });
  }

  struct Saved {
    std::string checkpoint;
    Oracle::Consumed consumed;
  };
  Saved Save() const {
    Saved saved{GetCheckpoint(core_->state(), {})->checkpoint, oracle().consumed()};
    Oracle::CheckCheckpoint(*data_, saved.checkpoint, saved.consumed);
    return saved;
  }

  void Restore(RestoreRequest request, const Saved& saved) {
    request.checkpoint = saved.checkpoint;
    Require(core_->Handle(request, now_).ok(), "any checkpoint can be restored");
    // So a repeat that rewinds again breaks the ledger.
    if (live_.restores.insert(request.request_id).second)
      Adopted(saved, request.exclusive ? request.trainer : "");
    Settle();
  }

  StatusOr<GetPlanReply> GetPlan(const GetPlanRequest& request) {
    StatusOr<GetPlanReply> reply = core_->Handle(request, now_);
    // Its claim may have been lost with the master.
    const bool displaced = live_.claims.contains(request.trainer) && live_.owner != request.trainer;
    Require(kSuperseded.Matches(reply.status()) == (displaced || IsSuperseded(request.trainer)),
            "a loader learns that it is superseded");
    Require(
        reply.ok() || kSuperseded.Matches(reply.status()) || kMemberLost.Matches(reply.status()),
        "a good request is served");
    Require(!reply.ok() || reply->owned == !live_.owner.empty(),
            "a loader learns that it is forgotten");
    Settle();
    return reply;
  }

  LocateRecordsReply Locate(const Checkpoint& base, Range range) {
    const LocateRecordsRequest request{
        .checkpoint = EncodeCheckpoint(base), .ranges = {range}, .read_only = true};
    LocateRecordsReply reply = core_->Handle(request, now_).value();
    Settle();
    return reply;
  }

  // Of a loader.
  void CheckState(const Saved& saved) const {
    const FittedCheckpoint fitted = ParseCheckpoint(saved.checkpoint, dataset(), options_).value();
    Oracle::CheckCheckpoint(*data_, EncodeCheckpoint(fitted.checkpoint), saved.consumed);
  }

  void ReportPosition(const ReportPositionRequest& request, const Saved& saved) {
    const std::string& loader = request.trainer;
    const Status status = core_->Handle(request, now_).status();
    const bool others_worked = live_.owner.empty() && live_.adopted != oracle().consumed() &&
                               oracle().Count(Oracle::kDone) > 0;
    Require(request.claim || !status.ok() || live_.owner == loader ||
                (live_.owner.empty() && live_.restores.empty() && !others_worked),
            "a loader's report undoes nobody's work");
    Require(status.ok() || (!request.claim && live_.owner != loader),
            "the owner's report is taken");
    if (status.ok() && (!request.claim || live_.restores.insert(request.request_id).second))
      Adopted(saved, loader);
    Settle();
  }

 private:
  // It is stored and lost along with the core's state.
  struct Model {
    Oracle oracle;
    std::set<std::string> restores;
    std::string owner;
    std::set<std::string> claims;  // All owners so far.
    Oracle::Consumed adopted;      // From the last checkpoint.
    uint64_t version = 0;
  };
  struct Write {
    StoreWrite changes;
    Model model;
    std::string state;
  };
  struct Reply {
    uint64_t reveals;
    Delivery deliver;
  };

  std::vector<Change> History() const { return HistoryOf(store_, data_); }

  bool IsSuperseded(const std::string& trainer) const {
    return !live_.owner.empty() && live_.owner != trainer;
  }

  void Adopted(const Saved& saved, const std::string& owner) {
    live_.oracle.Restored(live_.adopted = saved.consumed);
    live_.owner = owner;
    live_.claims.insert(owner);
  }

  void Submit(Delivery deliver) {
    if (committer_->has_changes()) ++live_.version;
    committer_->Submit({live_.version, std::move(deliver)});
  }

  // Takes the core's effects, and checks them and its state. `reply` is to the last request.
  void Settle(Delivery reply = {}) {
    const Effects effects = core_->TakeEffects();
    committer_->AddChanges(effects);
    if (reply) Submit(std::move(reply));
    const Pass& pass = dataset().pass;
    if (pass.number() > oracle().consumed().pass && !dataset().meta.past.empty()) {
      // The pass may have ended and the next begun in one step.
      const PastPass& past = dataset().meta.past.back();
      if (past.number == oracle().consumed().pass) {
        const PassImage ended{past.order,       past.number, {{0, data_->tasks()}},
                              data_->records(), {},          past.runs};
        live_.oracle.SawSkips(*data_, Pass(*data_, ended), options_, is_bad_);
      }
    }
    live_.oracle.SawPass(pass.number());
    live_.oracle.SawSkips(*data_, pass, options_, is_bad_);
    for (const Answer& answer : effects.answers) {
      const auto poll = polls_.extract(answer.poll);
      Require(!poll.empty(), "a poll gets one answer");
      for (const Task& task : answer.reply.value_or(GetTaskReply()).tasks) {
        Require(!IsSuperseded(poll.mapped().first), "only an owner gets tasks");
        live_.oracle.Granted(*core_, task);
      }
      Submit([on_reply = poll.mapped().second, reply = answer.reply] { on_reply(reply); });
    }
    const Roster& roster = core_->state().roster();
    for (uint64_t rank = 0; rank < roster.members().size(); ++rank) {
      Require(roster.members()[rank]->rank == rank, "ranks are dense");
    }
    Require(roster.nodes() <= options_.nodes.max.value_or(roster.nodes()),
            "the job keeps to its size");
    oracle().CheckLedger(*core_, pass);
    Release();
  }

  void Release() {
    for (const Reply& reply : std::exchange(committer_->ready(), {})) {
      Require(reply.reveals <= stored_.version, "no reply leaves before its write is durable");
      reply.deliver();
    }
  }

  CoreOptions options_;
  std::shared_ptr<const Dataset> data_;
  Oracle::IsBad is_bad_;
  Time now_;
  std::unique_ptr<Core> core_;
  std::optional<Committer<Reply>> committer_;
  std::string store_;
  std::optional<Write> write_;
  Model live_;
  Model stored_;
  PollId last_poll_ = 0;
  std::map<PollId, std::pair<std::string, OnReply>> polls_;
};

}  // namespace riomaster::simulation
