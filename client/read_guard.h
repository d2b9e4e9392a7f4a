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
  ReadGuard(std::shared_ptr<Session> session, std::string dataset)
      : session_(std::move(session)), dataset_(std::move(dataset)) {}

  // As reader.Next(), for one thread at a time. `spans` are the reader's, as the master names them,
  // with one chunk each. The master has confirmed any loss in `block`. A NotFound error means that
  // this machine cannot read the file.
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
          return !late.ok() || !Check(session_->options().interrupted).ok();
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
  StatusOr<CheckChunkReply> AskMaster(const recordio::Span& span, const Interrupted& cancelled);
  std::chrono::milliseconds PatienceFor(const CheckChunkReply& witness) const;
  Status CheckTimeout(Clock::time_point waiting_since);

  const std::shared_ptr<Session> session_;
  const std::string dataset_;
  std::optional<std::pair<CheckChunkRequest, CheckChunkReply>> last_damage_;
  std::set<std::string> waited_for_;  // States of files that have outlasted the patience.

  std::mutex mutex_;
  std::string reading_;  // The file, while Next() runs.
  Clock::time_point reading_since_;
};

}  // namespace riomaster
