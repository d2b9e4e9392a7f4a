#pragma once

#include <atomic>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>

#include "riomaster/checkpoint.h"
#include "riomaster/options.h"

namespace riomaster {

class PlanReader;
class Session;
struct CallOptions;

struct PlanShape {
  uint64_t ranks = 1;
  uint64_t batch_size = 1;
  uint64_t lanes = 1;      // How many tasks a rank draws from at once.
  bool drop_last = false;  // Skips the end of the pass if it fills no whole step.
};

// How far a plan has come from its checkpoint.
struct PlanPosition {
  uint64_t parts_taken = 0;  // Of those that GetPlan lists.
  std::vector<TaskRun> open;
  std::vector<TaskRun> dropped;
};

// One rank's part of one step.
struct Batch {
  std::string bytes;               // The records, joined.
  std::vector<size_t> ends;        // Where each ends.
  std::vector<SkippedRun> damage;  // Met on the way. It may reach into later steps.
  PlanPosition after;
  bool end = false;  // It is no step, and `after` is the end of the pass.
};

struct LoaderOptions {
  std::string dataset = kTrainDataset;
  uint64_t rank = 0;
  PlanShape shape{.lanes = 0};  // With 0 lanes, the dataset's order and chunk size decide.
};

// One rank of a group that owns a dataset and consumes it exactly once. The loader's own position
// is the truth: the master only describes tasks, and is told how far the group has come.
//
// The group's ranks must make the same calls, and pass on to each other the owner's name and the
// damage that they meet. For one thread at a time.
class Loader {
 public:
  // In a forked child the result does nothing but fail.
  static StatusOr<std::shared_ptr<Loader>> Create(ClientOptions client, LoaderOptions options);
  ~Loader();

  // What is consumed. After EndPass() that is the start of the next pass.
  StatusOr<Checkpoint> Position();
  uint64_t pass() const { return from_ ? from_->pass + (ended_ ? 1 : 0) : 0; }
  // Moves to an encoded checkpoint, and ends the reading. Claim() checks it against the dataset.
  Status Load(std::string_view checkpoint);
  // Back to the start of the pass.
  Status Reset();

  // One rank claims the dataset, which gives the owner's name, and the others follow that name.
  StatusOr<std::string> Claim();
  void Follow(std::string owner);

  // Starts on the rest of the pass. Batches may be read ahead; only Consume() moves the position.
  Status Begin();
  // Waits for this rank's next batch. It must not be called after the end batch.
  StatusOr<Batch> Next();
  Status Consume(const Batch& batch);
  // Takes Batch::damage, of this rank and of the others.
  void AddDamage(const std::vector<SkippedRun>& damage);
  // After the end batch is consumed. The claiming rank waits until the master knows.
  Status EndPass();
  // Some of the files that the pass has reached, as this machine names them.
  std::vector<std::string> files() const;

  // Reports the position once more, and leaves the job.
  void Close();

 private:
  Loader(std::shared_ptr<Session> session, LoaderOptions options);
  GetPlanRequest PlanRequest() const;
  Status CheckUsable();
  void MoveTo(Checkpoint checkpoint);
  void KeepInTouch();
  Status Exchange(bool report, const CallOptions& call);

  const std::shared_ptr<Session> session_;
  const LoaderOptions options_;
  std::string owner_;
  bool claimed_ = false;
  bool loaded_ = false;
  bool ended_ = false;
  std::shared_ptr<PlanReader> reader_;

  // The thread that keeps in touch with the master reads the position.
  std::mutex mutex_;
  std::condition_variable wake_;
  std::optional<Checkpoint> from_;
  PlanPosition position_;
  std::vector<SkippedRun> damage_;
  uint64_t moves_ = 0;
  uint64_t reported_moves_ = 0;
  bool urgent_ = false;
  Status outage_;
  Status failure_;
  std::atomic<bool> closed_ = false;
  std::thread thread_;
};

}  // namespace riomaster
