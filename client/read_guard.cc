#include "client/read_guard.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "client/meter.h"
#include "io/retry_budget.h"
#include "recordio/row_reader.h"
#include "riomaster/errors.h"

namespace riomaster {
namespace {

using namespace std::chrono_literals;
using std::chrono::milliseconds;

// Damage in a file that has been written since it was indexed may be a write that is under way.
constexpr milliseconds kTimeToSettle = 2s;
constexpr milliseconds kLeastTimeToAnswer = 5s;

// Whether the master has lost the records that `reader` has just failed to give.
bool Confirms(const CheckChunkReply& answer, const recordio::SliceReader& reader,
              const Status& error, uint64_t lost) {
  // A reader that cannot open the file, or has another, confirms nothing.
  if (absl::IsNotFound(error) || reader.found_version()) return false;
  if (!error.ok() && answer.verdict != kChunkMissing) return false;
  // Any loss costs a shuffled chunk all its records.
  if (reader.span().shuffle_key) return !answer.lost.empty();
  const uint64_t begin = reader.span_position();
  const uint64_t end = error.ok() ? begin + lost : reader.span().records;
  return std::ranges::any_of(answer.lost, [&](const SkipReport& run) {
    return run.position <= begin && end <= run.position + run.records;
  });
}

// The master's checksum of a row group, if this machine's copy has it too.
std::optional<uint64_t> SameChecksum(const CheckChunkReply& answer, const recordio::Span& own) {
  const StatusOr<uint64_t> checksum = recordio::ChecksumOfRowGroup(own);
  return checksum.ok() && *checksum == answer.checksum ? answer.checksum : std::nullopt;
}

CheckChunkReply DamagedWhole(CheckChunkReply answer, const recordio::Span& span) {
  answer.verdict = kChunkDamaged;
  answer.lost = {{0, span.records}};
  return answer;
}

// NotFound, so that the stream hands everything back.
Status GiveUp(const Status& fault, const CheckChunkReply& answer, milliseconds waited) {
  if (answer.verdict == kChunkReplaced) {
    return absl::NotFoundError(Message(fault) +
                               "; it has been replaced. Put the old file back, "
                               "or start a new job on the new one");
  }
  return absl::NotFoundError(fmt::format(
      "{}; gave up after {}{}{}", Message(fault), FormatDuration(waited),
      answer.verdict == kChunkUnknown
          ? ""
          : ". The master's copy does not have this fault, so check this machine's",
      absl::IsNotFound(fault) ? " (if this machine has the data elsewhere, set path_map)" : ""));
}

}  // namespace

// The tries at one block.
struct ReadGuard::Outage {
  explicit Outage(std::atomic<int>* counter) : retrying(counter) {
    if (retrying != nullptr) ++*retrying;
  }
  Outage(const Outage&) = delete;
  ~Outage() {
    if (retrying != nullptr) --*retrying;
  }

  std::atomic<int>* retrying;
  const Clock::time_point start = Clock::now();
  Clock::time_point since = start;  // Its start, or the last write to the master's copy.
  std::optional<std::string> changed;
  std::string accepted;
  std::optional<uint64_t> checksum;  // That the master and this reader had after the last try.
  bool compared = false;
  milliseconds backoff = 20ms;
  int tries = 0;
};

StatusOr<bool> ReadGuard::Next(recordio::SliceReader& reader,
                               const std::vector<recordio::Span>& spans, recordio::Block& block,
                               const Interrupted& cancelled) {
  if (!options_.read_timeout) return ReadWithRetries(reader, spans, block, cancelled);
  std::unique_lock lock(mutex_);
  reading_ = reader.NextPath();
  reading_since_ = Clock::now();
  lock.unlock();
  StatusOr<bool> more = ReadWithRetries(reader, spans, block, cancelled);
  lock.lock();
  reading_.clear();
  return more;
}

Status ReadGuard::CheckTimeout(Clock::time_point waiting_since) {
  const std::optional<milliseconds>& timeout = options_.read_timeout;
  const std::lock_guard lock(mutex_);
  if (reading_.empty() || Clock::now() - std::max(waiting_since, reading_since_) < *timeout)
    return {};
  return absl::DeadlineExceededError(
      fmt::format("{}: a read has timed out after {}", reading_, FormatDuration(*timeout)));
}

StatusOr<bool> ReadGuard::ReadWithRetries(recordio::SliceReader& reader,
                                          const std::vector<recordio::Span>& spans,
                                          recordio::Block& block, const Interrupted& cancelled) {
  const milliseconds retry_for = options_.retry_for;
  std::optional<Outage> of_storage;
  const auto warn = [&](const std::string& text) {
    if (!of_storage) of_storage.emplace(retrying_);
    options_.warn(text);
  };
  for (std::optional<Outage> outage;; reader.Retry()) {
    const RetryScope retries({retry_for, cancelled, warn,
                              options_.meter ? options_.meter->reads() : nullptr, options_.cache,
                              /*refresh=*/outage.has_value(), RetryScope::Current().adds_to_cache});
    StatusOr<bool> more = reader.Next(block);
    if (more.ok() ? !*more || block.lost == 0 : absl::IsInvalidArgument(more.status())) return more;
    // A request has had all its tries, and its failure is never damage.
    if (!more.ok() && IsUrl(reader.span().path))
      return absl::IsCancelled(more.status()) ? more : absl::NotFoundError(Message(more.status()));
    if (!outage) outage.emplace(retrying_);
    const Status fault = more.ok() ? block.damage : more.status();
    const recordio::Span& span = spans[reader.span_index()];
    RIO_ASSIGN_OR_RETURN(CheckChunkReply answer, AskForCheck(span, cancelled));
    if (answer.checksum && more.ok()) {
      // The bytes are compared after a try, so only the next try shows that these bytes fail.
      const auto before = std::exchange(outage->checksum, SameChecksum(answer, reader.span()));
      if (outage->checksum && !before && !std::exchange(outage->compared, true)) continue;
      if (outage->checksum && before == outage->checksum) answer = DamagedWhole(answer, span);
    }
    if (answer.version && answer.version == reader.found_version() &&
        std::exchange(outage->accepted, *answer.version) != *answer.version) {
      reader.AcceptVersion(*answer.version);
      continue;
    }
    // Each write starts the wait anew, but a file that never rests must not hold up the pass.
    if (answer.changed && std::exchange(outage->changed, answer.changed) != answer.changed) {
      if (outage->tries == 0 || Clock::now() - outage->start < retry_for) {
        outage->since = Clock::now();
      } else if (answer.verdict != kChunkDamaged) {
        return GiveUp(fault, {std::string(kChunkUnknown)}, retry_for);
      }
    }

    const auto waited = Clock::now() - outage->since;
    if (Confirms(answer, reader, more.status(), block.lost)) {
      const std::string state = answer.verdict + answer.changed.value_or("") + span.path;
      if (waited >= RetryTimeFor(answer) || waited_for_.contains(state)) {
        waited_for_.insert(state);
        if (!more.ok()) reader.LoseRestOfSpan(block, fault);
        return true;
      }
    } else if (outage->tries > 0 &&
               waited >= (answer.verdict == kChunkReplaced ? std::min(kTimeToSettle, retry_for)
                                                           : retry_for)) {
      return GiveUp(fault, answer, retry_for);
    }
    last_damage_.reset();
    RIO_RETURN_IF_ERROR(Check(cancelled));
    RetryScope::Current().CountRetry();
    if (outage->tries++ == 0) {
      options_.warn(
          fmt::format("{}; trying again for up to {}", Message(fault), FormatDuration(retry_for)));
    }
    RIO_RETURN_IF_ERROR(
        Sleep(std::exchange(outage->backoff, std::min<milliseconds>(2 * outage->backoff, 1s)),
              cancelled));
  }
}

// How long to wait before a loss that the master confirms is final.
milliseconds ReadGuard::RetryTimeFor(const CheckChunkReply& answer) const {
  const milliseconds retry_for = options_.retry_for;
  if (answer.verdict == kChunkMissing) return retry_for;
  return answer.changed ? std::min(kTimeToSettle, retry_for) : 0ms;
}

StatusOr<CheckChunkReply> ReadGuard::AskForCheck(const recordio::Span& span,
                                                 const Interrupted& cancelled) {
  // A chunk without a checksum of its own may have many damaged records.
  if (last_damage_ && last_damage_->first.path == span.path &&
      last_damage_->first.offset == span.offset)
    return last_damage_->second;
  const Clock::time_point give_up = Clock::now() + std::max(options_.retry_for, kLeastTimeToAnswer);
  StatusOr<CheckChunkReply> reply =
      check_(span, [&] { return !Check(cancelled).ok() || Clock::now() > give_up; });
  if (absl::IsCancelled(reply.status()) && Check(cancelled).ok())
    return CheckChunkReply{std::string(kChunkUnknown)};
  if (reply.ok() && reply->verdict == kChunkDamaged) last_damage_.emplace(span, *reply);
  return reply;
}

ReadGuard::DamageCheck ReadGuard::MasterOf(std::shared_ptr<Session> session, std::string dataset) {
  return
      [session = std::move(session), dataset = std::move(dataset)](
          const recordio::Span& span, const Interrupted& cancelled) -> StatusOr<CheckChunkReply> {
        return session->rpc().Call(CheckChunkRequest{dataset, span.path, span.offset}, {cancelled});
      };
}

}  // namespace riomaster
