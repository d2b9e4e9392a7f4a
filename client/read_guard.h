#pragma once

#include <chrono>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "client/session.h"
#include "recordio/slice_reader.h"

namespace riomaster {

// Sees to it that records are given up only if the data is bad, and never because this reader is.
// When a read fails or finds damage, it asks the master to read the same chunk, and tries again.
class ReadGuard {
 public:
  // A second look at a chunk: the master's, or without one a fresh read of the file.
  using DamageCheck =
      std::function<StatusOr<CheckChunkReply>(const recordio::Span&, const Interrupted&)>;
  static DamageCheck MasterOf(std::shared_ptr<Session> session, std::string dataset);

  // `retrying` may be null. It is counted up while a file keeps the reader waiting.
  ReadGuard(ClientOptions options, DamageCheck check, std::atomic<int>* retrying)
      : options_(std::move(options)), check_(std::move(check)), retrying_(retrying) {}
  ReadGuard(const std::shared_ptr<Session>& session, const std::string& dataset)
      : ReadGuard(session->options(), MasterOf(session, dataset), &session->retrying()) {}

  // As reader.Next(), for one thread at a time. `spans` are the reader's, as the master names them,
  // with one chunk each. The master has confirmed any loss in `block`. A NotFound error means that
  // this machine cannot read the file. Of the thread's RetryBudget, only `adds_to_cache` counts.
  StatusOr<bool> Next(recordio::SliceReader& reader, const std::vector<recordio::Span>& spans,
                      recordio::Block& block, const Interrupted& cancelled);

  // For the consumer's thread: waits as Await() does, and also keeps to `read_timeout`.
  template <class Condition, class Lock, class Ready>
  Status AwaitRecords(Condition& wake, Lock& lock, Ready ready) {
    if (ready()) return {};
    Status late;
    const Clock::time_point since = Clock::now();
    Status status = Await(
        wake, lock,
        [&] {
          late = CheckTimeout(since);
          return !late.ok() || !Check(options_.interrupted).ok();
        },
        ready);
    return late.ok() ? status : late;
  }

 private:
  using Clock = std::chrono::steady_clock;
  struct Outage;

  StatusOr<bool> ReadWithRetries(recordio::SliceReader& reader,
                                 const std::vector<recordio::Span>& spans, recordio::Block& block,
                                 const Interrupted& cancelled);
  StatusOr<CheckChunkReply> AskForCheck(const recordio::Span& span, const Interrupted& cancelled);
  std::chrono::milliseconds RetryTimeFor(const CheckChunkReply& answer) const;
  Status CheckTimeout(Clock::time_point waiting_since);

  const ClientOptions options_;
  const DamageCheck check_;
  std::atomic<int>* const retrying_;
  std::optional<std::pair<recordio::Span, CheckChunkReply>> last_damage_;
  std::set<std::string> waited_for_;  // States of files that have outlasted the retries.

  std::mutex mutex_;
  std::string reading_;  // The file, while Next() runs.
  Clock::time_point reading_since_;
};

}  // namespace riomaster
