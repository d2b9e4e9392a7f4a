#include "loader/rank.h"

#include <fmt/format.h>

#include "base/text.h"
#include "io/environment.h"
#include "loader/read/chunk_pool.h"
#include "recordio/detect/recognise.h"

namespace riomaster {
namespace {

constexpr uint64_t kMaxRanks = 1 << 20;
constexpr uint64_t kMaxBatchSize = 1 << 30;
constexpr uint64_t kMaxLanesOfARank = 1 << 16;

Status CheckOptions(const LaneLoaderOptions& options) {
  if (options.rank >= options.ranks || options.ranks > kMaxRanks)
    return absl::InvalidArgumentError("rank must be below ranks, and ranks at most 2^20");
  if (options.batch_size < 1 || options.batch_size > kMaxBatchSize)
    return absl::InvalidArgumentError("batch_size must be from 1 to 2^30");
  if (options.seed > kMaxJsonInteger) return absl::InvalidArgumentError("seed must be below 2^53");
  if (options.lanes % options.ranks != 0 ||
      options.lanes > std::min(kMaxLanes, kMaxLanesOfARank * options.ranks)) {
    return absl::InvalidArgumentError(fmt::format(
        "lanes must be a multiple of the {} ranks, with at most {} for each, and not {}",
        options.ranks, kMaxLanesOfARank, options.lanes));
  }
  return recordio::CheckFormatOption(options.format);
}

}  // namespace

StatusOr<std::unique_ptr<Rank>> Rank::Create(LaneLoaderOptions options, ClientOptions client,
                                             bool has_master) {
  RIO_RETURN_IF_ERROR(CheckOptions(options));
  NoteEnvironment();
  if (!client.warn) client.warn = WarnOnStderr;
  if (!client.meter) client.meter = std::make_shared<Meter>();
  std::shared_ptr<Session> session;
  if (has_master) {
    RIO_ASSIGN_OR_RETURN(session, Session::Create(client));
  } else {
    client.path_map = {};
  }
  RIO_ASSIGN_OR_RETURN(std::shared_ptr<Arena> arena, Arena::Create(kBudgetBytes));
  return std::unique_ptr<Rank>(
      new Rank(std::move(options), std::move(client), std::move(session), std::move(arena)));
}

std::shared_ptr<Source> Rank::NewSource(const LaneLoaderOptions& of_dataset) const {
  return session ? MasterSource(session, of_dataset) : FileSource(of_dataset, client);
}

void Rank::ReportOn(std::vector<Reporter::Subject> subjects) {
  client.meter->Label(subjects[0].dataset, options.rank, options.ranks);
  if (session && !options.read_only) reporter.emplace(session, options.ranks, std::move(subjects));
}

StatusOr<std::string> Rank::Claim(bool unless_shared) {
  if (reporter) RIO_RETURN_IF_ERROR(reporter->Claim(unless_shared));
  started_ = true;
  return reporter ? session->trainer() : "";
}

void Rank::Follow(const std::string& owner) {
  if (reporter) reporter->Follow(owner);
  started_ = true;
}

Status Rank::CheckUsable() const {
  if (forked())
    return absl::FailedPreconditionError(
        "this loader was made before a fork, and its threads stayed with the parent: make a new "
        "one in this process");
  if (closed_) return absl::FailedPreconditionError("the loader is closed");
  return reporter ? reporter->failure() : Status();
}

Status Rank::CheckDamage(uint64_t lost, uint64_t records, const std::string& reason,
                         Source& source) const {
  if (!options.max_skipped) return {};
  const SkipLimit limit = options.max_skipped->amount == 0
                              ? source.max_skipped().value_or(SkipLimit())
                              : *options.max_skipped;
  // Ranks that cannot talk to each other know only of their own share.
  if (limit.Allows(lost, options.agree ? records : records / options.ranks)) return {};
  return absl::DataLossError(fmt::format(
      "{}. That makes {} damaged records in this pass, and max_skipped allows {}. Repair the file, "
      "or resume with a higher max_skipped",
      reason.substr(0, reason.find_last_not_of('.') + 1), lost, limit.text()));
}

void Rank::NoteDamage(const LaneDamage& damage) {
  client.meter->AddDamage(damage.skipped.run.size());
  if (!damaged_files_.insert(damage.path).second) return;
  client.warn(
      fmt::format("skipping damaged records: {}. Further damage in this file is only counted",
                  damage.skipped.reason));
}

void Rank::Close() {
  if (std::exchange(closed_, true)) return;
  arena->Release();
  reporter.reset();
  if (session) session->Close().IgnoreError();
}

void AddSomeFiles(const std::string& source, const std::vector<recordio::Span>& samples,
                  const PathMap& path_map, std::vector<LaneLoader::SomeFile>& files) {
  for (const recordio::Span& span : samples) {
    if (!files.empty() && files.back().name == span.path) continue;
    files.push_back({span.path, path_map.Apply(span.path),
                     recordio::FormatOption(span.format, span.variant.value_or("")), source});
  }
}

}  // namespace riomaster
