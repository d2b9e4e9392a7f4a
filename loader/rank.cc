#include "loader/rank.h"

#include <fmt/format.h>

#include <map>

#include "base/text.h"
#include "io/cache/local_cache.h"
#include "io/environment.h"
#include "recordio/detect/recognise.h"

namespace riomaster {
namespace {

constexpr uint64_t kMaxRanks = 1 << 20;
constexpr uint64_t kLeastMemory = 1 << 24;
constexpr uint64_t kMaxBatchSize = 1 << 30;
constexpr uint64_t kMaxLanesOfARank = 1 << 16;

Status CheckOptions(const LaneLoaderOptions& options) {
  if (options.rank >= options.ranks || options.ranks > kMaxRanks)
    return absl::InvalidArgumentError("rank must be below ranks, and ranks at most 2^20");
  if (options.batch_size < 1 || options.batch_size > kMaxBatchSize)
    return absl::InvalidArgumentError("batch_size must be from 1 to 2^30");
  if (options.memory < kLeastMemory)
    return absl::InvalidArgumentError("memory is in bytes, and must be at least 2^24");
  if (options.seed > kMaxJsonInteger) return absl::InvalidArgumentError("seed must be below 2^53");
  if (options.lanes % options.ranks != 0 ||
      options.lanes > std::min(kMaxLanes, kMaxLanesOfARank * options.ranks)) {
    return absl::InvalidArgumentError(fmt::format(
        "lanes must be a multiple of the {} ranks, with at most {} for each, and not {}",
        options.ranks, kMaxLanesOfARank, options.lanes));
  }
  return recordio::CheckFormatOption(options.format);
}

// Any rank can read any index, so those need no lanes of their own, unless a lane is to hold rows
// or batches.
Shape ShapeOf(const LaneLoaderOptions& options) {
  const bool indexed = std::ranges::all_of(MixOf(options), [&](const MixSource& source) {
    const auto rule = options.measurer ? options.measurer->RuleOf(source.name) : std::nullopt;
    return source.length && (!rule || rule->kind == ViewKind::kWhere);
  });
  return {options.ranks, options.batch_size, indexed ? 1 : options.lanes, options.drop_last,
          options.drop_uneven};
}

}  // namespace

StatusOr<std::unique_ptr<Rank>> Rank::Create(LaneLoaderOptions options, ClientOptions client) {
  RIO_RETURN_IF_ERROR(CheckOptions(options));
  NoteEnvironment();
  if (!client.warn) client.warn = WarnOnStderr;
  if (!client.meter) client.meter = std::make_shared<Meter>();
  if (options.cache && options.cache->empty()) options.cache = CacheFolder();
  if (options.cache && !options.cache->empty())
    client.cache = std::make_shared<LocalCache>(*options.cache, options.cache_bytes, client.warn);
  std::shared_ptr<Session> session;
  if (NeedsMaster(options)) {
    RIO_ASSIGN_OR_RETURN(session, Session::Create(client));
  } else {
    client.path_map = {};
  }
  RIO_ASSIGN_OR_RETURN(std::vector<Source> sources, SourcesOf(options, client, session));
  RIO_ASSIGN_OR_RETURN(std::shared_ptr<Arena> arena, Arena::Create(options.memory / 8 * 7));
  return std::unique_ptr<Rank>(new Rank(std::move(options), std::move(client), std::move(session),
                                        std::move(arena), std::move(sources)));
}

Rank::Rank(LaneLoaderOptions its_options, ClientOptions its_client,
           std::shared_ptr<Session> its_session, std::shared_ptr<Arena> its_arena,
           std::vector<Source> its_sources)
    : options(std::move(its_options)),
      shape(ShapeOf(options)),
      client(std::move(its_client)),
      session(std::move(its_session)),
      arena(std::move(its_arena)),
      sources(std::move(its_sources)),
      position(mixed() ? NewMixSchedule(shape, {sources.begin(), sources.end()})
                       : NewPassSchedule(shape)) {
  client.meter->Label(sources[0].name, options.rank, options.ranks);
  if (session && !options.read_only) reporter.emplace(session, options.ranks, sources, position);
}

StatusOr<std::string> Rank::Claim(bool unless_shared) {
  if (reporter) RIO_RETURN_IF_ERROR(reporter->Claim(unless_shared));
  std::string owner = reporter ? session->trainer() : "";
  Follow(owner);
  return owner;
}

void Rank::Follow(const std::string& owner) {
  for (const Source& source : sources) source.catalog->SetOwner(owner);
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

Status Rank::Naming(size_t source, const Status& error) const {
  return mixed() ? WithContext("source " + Printable(sources[source].name), error) : error;
}

Status Rank::CheckLimit(const LaneDamage& latest, uint64_t more) {
  if (!options.max_skipped) return {};
  const SkipLimit limit = options.max_skipped->amount == 0
                              ? sources[latest.source].catalog->max_skipped().value_or(SkipLimit())
                              : *options.max_skipped;
  const uint64_t lost = position.DamageIn(latest.source, latest.pass) + more;
  const uint64_t records = position->FilesOf(latest.source, latest.pass).records;
  // Ranks that cannot talk to each other know only of their own share.
  if (limit.Allows(lost, options.agree ? records : records / options.ranks)) return {};
  const std::string& reason = latest.skipped.reason;
  return Naming(latest.source,
                absl::DataLossError(fmt::format("{}. That makes {} damaged records in this pass, "
                                                "and max_skipped allows {}. Repair the file, "
                                                "or resume with a higher max_skipped",
                                                reason.substr(0, reason.find_last_not_of('.') + 1),
                                                lost, limit.text())));
}

// What a state has brought along is no reason to stop.
Status Rank::TakeDamage(const std::vector<LaneDamage>& damage) {
  std::map<std::pair<size_t, uint64_t>, uint64_t> more;
  for (const LaneDamage& run : damage) more[{run.source, run.pass}] += run.skipped.run.size();
  for (const LaneDamage& run : damage) {
    if (const auto of_pass = more.extract({run.source, run.pass}))
      RIO_RETURN_IF_ERROR(CheckLimit(run, of_pass.mapped()));
  }
  for (const auto& [source, news] : position.TakeNews()) RIO_RETURN_IF_ERROR(CheckLimit(news, 0));
  for (const LaneDamage& run : damage) {
    position.AddDamage(run, /*own=*/true);
    client.meter->AddDamage(run.skipped.run.size());
    if (!damaged_files_.insert(run.path).second) continue;
    client.warn(
        fmt::format("skipping damaged records: {}. Further damage in this file is only counted",
                    run.skipped.reason));
  }
  return {};
}

void Rank::Close() {
  if (std::exchange(closed_, true)) return;
  for (const Source& source : sources) source.catalog->Close();
  arena->Release();
  reporter.reset();
  if (session) session->Close().IgnoreError();
}

}  // namespace riomaster
