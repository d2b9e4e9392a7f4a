// Trainers, loaders, a bad network and an operator against one master, all driven by a seed.
//
//   simulation [--seeds N] [--first N] [--only jobs|bad_records|mixes]

#include <fmt/format.h>

#include <deque>
#include <list>

#include "cmd/flags.h"
#include "cmd/program.h"
#include "riomaster/errors.h"
#include "tests/simulation/bad_records.h"
#include "tests/simulation/loader_group.h"
#include "tests/simulation/mixes.h"
#include "tests/simulation/node.h"

namespace riomaster::simulation {
namespace {

using namespace std::chrono_literals;

class World {
 public:
  explicit World(uint64_t seed) : random_(HashMix(seed)), node_(Options(), Data()) {
    for (uint64_t count = 1 + Below(5); count > 0; --count) trainers_.push_back(NewTrainer());
    saves_.push_back(node_.Save());
  }

  void Run() {
    for (uint64_t steps = Below(600); steps > 0; --steps) Step();
    faults_ = false;
    // An owner's leases never expire, so a job whose owner died needs a Restore.
    node_.Restore({.request_id = "last"}, node_.Save());
    for (int steps = 0; !node_.core().Done(node_.now()); ++steps) {
      Require(steps < 100000, "the job ends once faults stop");
      Step();
    }
    // A loader's last state is the start of the pass after the last.
    const bool past_the_end = node_.oracle().consumed().pass >= node_.core().options().passes;
    Require(past_the_end || node_.oracle().Count(Oracle::kOpen) == 0,
            "the job ends only when all is consumed");
    node_.Save();
  }

 private:
  struct Held {
    Task task;
    LeaseProgress progress;
    bool shortened = false;  // And the master may not know yet.
  };
  struct Worker {
    std::string name;
    bool heartbeats = false;
    bool hands_back = false;
    bool stopped = false;
    Time frozen_until;
    Time unreadable_until;  // It waits for its files.
    std::deque<Held> held;
    std::vector<std::string> finished;
    std::optional<GetTaskRequest> asking;
    Time asked;
  };
  using Trainer = std::shared_ptr<Worker>;

  uint64_t Below(uint64_t bound) { return (random_ = HashMix(random_)) % bound; }
  bool Fault(uint64_t one_in) { return faults_ && Below(one_in) == 0; }

  CoreOptions Options() {
    return {.task_timeout = 3s,
            .task_timeout_max = Below(3),
            .trainer_timeout = 1s,
            .task_lost_max = Below(4),
            .passes = 1 + Below(3),
            .order = {Below(2) == 0, Below(1000)},
            .nodes = {Below(2), Below(3) == 0 ? std::optional(1 + Below(3)) : std::nullopt},
            .mode = static_cast<Mode>(Below(3)),
            .keep_changes = true};
  }

  std::shared_ptr<const Dataset> Data() {
    std::vector<std::vector<uint64_t>> files(1 + Below(3));
    for (std::vector<uint64_t>& chunks : files) {
      for (uint64_t count = 1 + Below(5); count > 0; --count) chunks.push_back(1 + Below(6));
    }
    return FakeDataset(files, 1 + Below(4));
  }

  Trainer NewTrainer() {
    return std::make_shared<Worker>(
        Worker{fmt::format("t{}", ++names_), Below(4) > 0, Below(2) == 0});
  }

  // Messages are lost, repeated and reordered.
  void Send(const std::function<void()>& arrive) {
    if (!Fault(12)) network_.push_back(arrive);
    if (Fault(20)) network_.push_back(arrive);
  }

  void Step() {
    if (Fault(70)) node_.Restart();
    if (Fault(60)) node_.Advance(Duration(Below(4000)));
    if (Fault(40)) saves_.push_back(node_.Save());
    if (Fault(150)) Restore();
    if (has_loaders_ && faults_) StepLoaders();
    if (node_.core().state().job().restore_needed && Below(20) == 0) {
      node_.Restore({.request_id = fmt::format("r{}", ++names_)}, node_.Save());
    }
    node_.Advance(Duration(Below(20)));
    for (uint64_t count = Below(4); count > 0; --count) node_.StepWrite();
    for (uint64_t count = Below(4); count > 0 && !network_.empty(); --count) {
      const auto next =
          network_.begin() + static_cast<ptrdiff_t>(faults_ ? Below(network_.size()) : 0);
      const std::function<void()> arrive = std::move(*next);
      network_.erase(next);
      arrive();
    }
    Trainer& trainer = trainers_[Below(trainers_.size())];
    if (Fault(50) || (faults_ && trainer->stopped)) trainer = NewTrainer();
    if (Fault(50)) trainer->frozen_until = node_.now() + Duration(Below(5000));
    // One that a Restore has outlived is started again, as a scheduler would.
    if (trainer->stopped && !node_.core().Summary().stopped) trainer = NewTrainer();
    if (!trainer->stopped && node_.now() >= trainer->frozen_until) Act(trainer);
  }

  void Restore() {
    const RestoreRequest request{.trainer = trainers_[Below(trainers_.size())]->name,
                                 .request_id = fmt::format("r{}", ++names_),
                                 .exclusive = Below(3) == 0};
    const auto restore = [this, request, saved = saves_[Below(saves_.size())]] {
      if (faults_) node_.Restore(request, saved);
    };
    Send(restore);
    Send(restore);
  }

  // A new group may start while the last is still running, as after a partition.
  void StepLoaders() {
    if (Fault(60)) {
      // Mostly it resumes, so that one pass is cut again and again.
      const Node::Saved& start = Below(3) > 0 ? saves_.back() : saves_[Below(saves_.size())];
      loaders_.emplace_back(fmt::format("l{}", ++names_), node_, start,
                            std::bind_front(&World::Below, this));
    }
    for (auto group = loaders_.begin(); group != loaders_.end();) {
      const bool lives = !Fault(40) && group->Act();
      if (lives && Below(8) == 0) saves_.push_back(group->saved());
      group = lives ? std::next(group) : loaders_.erase(group);
    }
  }

  void Act(const Trainer& trainer) {
    if (trainer->heartbeats && Below(4) == 0) Heartbeat(trainer);
    if (trainer->held.empty() || Below(8) == 0) return Ask(trainer);
    if (Fault(60)) trainer->unreadable_until = node_.now() + Duration(Below(6000));
    if (node_.now() < trainer->unreadable_until) return;
    auto& [task, progress, shortened] = trainer->held.front();
    if (Fault(15) && progress.consumed < task.records) {
      progress.skipped.push_back({task.position + progress.consumed++, 1, "damaged"});
    }
    const auto [lease, consumed, skipped, reached] = progress;
    if (Fault(10)) {
      Report(trainer, TaskFailedRequest{lease, "broken", consumed, skipped}, {progress});
    } else if (Fault(15)) {
      Report(trainer, ReleaseTaskRequest{lease, consumed, skipped}, {progress});
    } else if (consumed < task.records) {
      progress.consumed = std::min(task.records, consumed + 1 + Below(5));
      return;
    } else if (shortened) {
      return;
    } else if (skipped.empty() && Below(2) == 0) {
      trainer->finished.push_back(lease);
    } else {
      Report(trainer, TaskFinishedRequest{lease, skipped}, {progress});
    }
    trainer->held.pop_front();
  }

  void Ask(const Trainer& trainer) {
    if (trainer->asking && node_.now() - trainer->asked < 700ms) return;
    if (!trainer->asking) {
      trainer->asking = GetTaskRequest{.trainer = trainer->name,
                                       .max_tasks = 1 + Below(3),
                                       .wait_ms = trainer->held.empty() ? Below(2) * 500 : 0,
                                       .request_id = std::to_string(++names_),
                                       .finished = std::exchange(trainer->finished, {})};
    }
    trainer->asked = node_.now();
    Send([this, trainer, request = *trainer->asking] {
      node_.GetTask(request, [=, this](const StatusOr<GetTaskReply>& reply) {
        Send([=] {
          if (!trainer->asking || trainer->asking->request_id != request.request_id) return;
          trainer->asking.reset();
          Require(reply.ok() || kSuperseded.Matches(reply.status()), "a good request is served");
          trainer->stopped = !reply.ok() || reply->state == kStateStopped;
          for (const Task& task : reply.value_or(GetTaskReply()).tasks) {
            trainer->held.push_back({task, {task.lease}});
          }
        });
      });
    });
  }

  void Heartbeat(const Trainer& trainer) {
    HeartbeatRequest request{.trainer = trainer->name, .leaving = Fault(30)};
    if (Fault(4)) request.profile = {.local_paths = {fmt::format("/{}", Below(10))}};
    request.retrying = node_.now() < trainer->unreadable_until;
    if (trainer->hands_back) request.hand_back.emplace();
    for (const Held& held : trainer->held) {
      request.progress.push_back(held.progress);
      if (held.shortened) request.hand_back->push_back({held.task.lease, held.task.records});
    }
    Report(trainer, request, request.progress);
  }

  template <class Request>
  void Report(const Trainer& trainer, const Request& request,
              const std::vector<LeaseProgress>& progress) {
    Send([=, this] {
      node_.Report(request, progress, [=, this](const Status& status, const HeartbeatReply& reply) {
        Require(status.ok() || kStaleLease.Matches(status) || kSuperseded.Matches(status),
                "a good report is taken, or is stale");
        std::vector<LeaseTail> heard;
        if constexpr (std::is_same_v<Request, HeartbeatRequest>) {
          if (status.ok() && !request.leaving) heard = request.hand_back.value_or(heard);
        }
        Send([=] { TakeReply(*trainer, heard, reply); });
      });
    });
  }

  static void TakeReply(Worker& trainer, const std::vector<LeaseTail>& heard,
                        const HeartbeatReply& reply) {
    for (auto& [task, progress, shortened] : trainer.held) {
      for (const auto& [lease, keep] : heard)
        shortened &= lease != task.lease || keep != task.records;
      for (const auto& [lease, keep] : reply.wanted.value_or(std::vector<LeaseTail>())) {
        if (lease != task.lease || std::max(keep, progress.consumed) >= task.records) continue;
        task.records = std::max(keep, progress.consumed);
        shortened = true;
      }
    }
    std::erase_if(trainer.held, [&](const Held& held) {
      return std::ranges::count(reply.stale, held.task.lease) > 0;
    });
  }

  uint64_t random_;
  Node node_;
  bool faults_ = true;
  const bool has_loaders_ = Below(3) == 0;
  std::list<LoaderGroup> loaders_;
  uint64_t names_ = 0;
  std::vector<Trainer> trainers_;
  std::deque<std::function<void()>> network_;
  std::vector<Node::Saved> saves_;
};

template <class Simulated>
Status RunSeeds(uint64_t first, uint64_t seeds) {
  for (uint64_t seed = first; seed < first + seeds; ++seed) {
    try {
      Simulated(seed).Run();
    } catch (const std::exception& broken) {
      return absl::InternalError(fmt::format("seed {} breaks: {}", seed, broken.what()));
    }
  }
  return {};
}

Status Simulate(Arguments arguments) {
  uint64_t seeds = 3000;
  uint64_t first = 0;
  std::string only;
  const Command command{
      "[flags]",
      {{"seeds", "N", "how many to run (3000)", Number(seeds, 1, kMaxJsonInteger)},
       {"first", "N", "the first seed (0)", Number(first, 0, kMaxJsonInteger)},
       {"only", "WORLD", "jobs, bad_records or mixes (all)", Text(only)}}};
  RIO_RETURN_IF_ERROR(ParseFlags(command, arguments).status());
  const auto runs = [&](std::string_view world) { return only.empty() || only == world; };
  if (!runs("jobs") && !runs("bad_records") && !runs("mixes"))
    return absl::InvalidArgumentError("--only must be jobs, bad_records or mixes");
  if (runs("jobs")) RIO_RETURN_IF_ERROR(RunSeeds<World>(first, seeds));
  if (runs("bad_records")) RIO_RETURN_IF_ERROR(RunSeeds<BadRecordsWorld>(first, (seeds + 9) / 10));
  if (runs("mixes")) RIO_RETURN_IF_ERROR(RunSeeds<MixWorld>(first, (seeds + 9) / 10));
  fmt::print("{} seeds kept every promise\n", seeds);
  return {};
}

}  // namespace
}  // namespace riomaster::simulation

int main(int argc, char** argv) {
  return riomaster::RunProgram("simulation", argc, argv, riomaster::simulation::Simulate);
}
