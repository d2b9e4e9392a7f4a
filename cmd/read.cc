#include <fmt/format.h>

#include <thread>

#include "cmd/commands.h"
#include "cmd/master_flags.h"
#include "cmd/record_output.h"
#include "riomaster/client.h"

namespace riomaster {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds kCommitInterval{100};

struct Settings : MasterAccess {
  StreamOptions stream{.auto_commit = false};
  Framing framing = Framing::kNone;
  std::chrono::nanoseconds record_time{0};
};

Command TrainerCommand(Settings& s) {
  return {
      "--master URL [flags]\n\nReads its share of a pass, and can stream it to "
      "another program.",
      MasterFlags(
          s,
          {{"output", "FRAMING", "write the records to stdout: lines or length_prefixed",
            Into(s.framing, ParseFraming)},
           {"dataset", "NAME", "the dataset (train)", Text(s.stream.dataset)},
           {"pass", "N",
            "the pass (the current one, and under the master's --passes all that follow)",
            Number(s.stream.pass, 0, kMaxJsonInteger)},
           {"name", "NAME", "the start of this trainer's name (the host's name)",
            Text(s.client.name)},
           {"job_id", "NAME", "refuse to work for another job", Text(s.client.job_id)},
           {"device", "NAME", "the device model, for the master's results",
            Text(s.client.profile.device)},
           {"framework", "NAME", "likewise", Text(s.client.profile.framework)},
           {"model", "NAME", "likewise", Text(s.client.profile.model)},
           {"batch_size", "N", "likewise", Number(s.client.profile.batch_size, 0, kMaxJsonInteger)},
           {"local_path", "PREFIX", "data to get first, as the master names it; may be repeated",
            Texts(s.client.profile.local_paths)},
           {"path_map", "FROM=TO", "read the master's folder FROM at TO; may be repeated",
            [&](const std::string& rule) { return s.client.path_map.Add(rule); }},
           {"retry_for", "TIME", "how long to try to reach the master or to read a file (60s)",
            Period(s.client.retry_for, /*allow_zero=*/true)},
           {"record_time", "TIME", "pretend that each record takes this long (0s)",
            Period(s.record_time, /*allow_zero=*/true)}}),
      /*environment=*/true};
}

// Spends a time on each record. A sleep lasts some 60 microseconds too long, so the next ones make
// up for that.
class Pace {
 public:
  explicit Pace(std::chrono::nanoseconds time) : time_(time) {}

  void Spend() {
    owed_ += time_;
    if (owed_.count() <= 0) return;
    const Clock::time_point begun = Clock::now();
    std::this_thread::sleep_for(owed_);
    owed_ = std::max<Clock::duration>(owed_ - (Clock::now() - begun), -kMostCredit);
  }

 private:
  static constexpr std::chrono::milliseconds kMostCredit{1};  // So that a pause starts no race.
  Clock::duration time_;
  Clock::duration owed_{0};
};

// A record is reported only once it has left for stdout, so a kill can repeat records but not lose
// them.
Status Consume(Stream& stream, const Settings& settings, uint64_t& records, uint64_t& bytes) {
  RecordOutput output(settings.framing, settings.client.interrupted);
  Pace pace(settings.record_time);
  Clock::time_point committed = Clock::now();
  const auto commit = [&] {
    committed = Clock::now();
    RIO_RETURN_IF_ERROR(output.Flush());
    return stream.Commit();
  };
  while (!settings.client.interrupted()) {
    const StatusOr<Step> step = stream.Next();
    if (absl::IsCancelled(step.status())) break;
    if (absl::IsDeadlineExceeded(step.status())) {
      RIO_RETURN_IF_ERROR(commit());
      continue;
    }
    if (!step.ok() || *step == Step::kEnd) {
      RIO_RETURN_IF_ERROR(output.Flush());
      return step.status();
    }
    if (*step == Step::kReady) {
      ++records;
      bytes += stream.record().size();
      RIO_RETURN_IF_ERROR(output.Write(stream.record()));
      pace.Spend();
    }
    if (*step == Step::kCommitNeeded || Clock::now() - committed > kCommitInterval)
      RIO_RETURN_IF_ERROR(commit());
  }
  return commit();
}

}  // namespace

Status ReadShare(Arguments arguments) {
  Settings settings;
  RIO_ASSIGN_OR_RETURN(const auto others, ParseFlags(TrainerCommand(settings), arguments));
  RIO_RETURN_IF_ERROR(RefuseArguments(others));
  RIO_RETURN_IF_ERROR(LoadToken(settings));
  settings.client.interrupted = InterruptOnSignals();
  // While a file keeps it waiting it commits, so that giving up repeats nothing.
  settings.client.read_timeout = kCommitInterval;
  RIO_ASSIGN_OR_RETURN(Client client, Client::Create(settings.client));
  RIO_ASSIGN_OR_RETURN(Stream stream, client.Read(settings.stream));
  uint64_t records = 0;
  uint64_t bytes = 0;
  if (Status status = Consume(stream, settings, records, bytes); !absl::IsCancelled(status))
    RIO_RETURN_IF_ERROR(status);
  RIO_RETURN_IF_ERROR(stream.Close());
  RIO_RETURN_IF_ERROR(client.Close());
  const bool is_over = !stream.outcome().state.empty();
  Warn(fmt::format("read {} records ({} bytes){}", records, bytes,
                   is_over ? "" : ", and handed back the rest"));
  return is_over || !settings.client.interrupted()
             ? Status()
             : absl::AbortedError("a signal stopped it before the end of the pass");
}

}  // namespace riomaster
