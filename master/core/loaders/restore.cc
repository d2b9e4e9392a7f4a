#include "master/core/loaders/restore.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/planted_bug.h"
#include "base/text.h"
#include "master/core/checks.h"
#include "master/core/loaders/checkpoint_view.h"
#include "master/core/loaders/growth.h"
#include "master/core/rules.h"

namespace riomaster {
namespace {

constexpr size_t kRestoresRemembered = 256;
constexpr size_t kOwnersRemembered = 16;

// A checkpoint may lack reasons that the master still knows.
void RecallReasons(const DatasetState& dataset, PassImage& image) {
  if (dataset.pass.order() != image.order) return;
  std::vector<SkippedRun> known;
  if (dataset.pass.number() == image.number) known = dataset.pass.Skips();
  for (const PastPass& past : dataset.meta.past) {
    if (past.number == image.number) known = past.runs;
  }
  for (SkippedRun& skipped : image.skipped) {
    const auto same = std::ranges::lower_bound(known, skipped.run, {}, &SkippedRun::run);
    if (skipped.reason.empty() && same != known.end() && same->run == skipped.run &&
        same->cause == skipped.cause) {
      skipped.reason = same->reason;
    }
  }
}

void Remember(const std::string& entry, size_t most, std::vector<std::string>& latest) {
  if (entry.empty()) return;
  latest.push_back(entry);
  if (latest.size() > most) latest.erase(latest.begin());
}

// The checkpoint as the dataset's pass. The ledger of a pass that has just ended is kept.
PassImage OpenPass(Journal& journal, const DatasetState& dataset, FittedCheckpoint fitted) {
  Checkpoint& checkpoint = fitted.checkpoint;
  if (dataset.pass.complete() && checkpoint.pass == dataset.pass.number() + 1)
    journal.Commit(NextPassOpened{dataset.name()});
  UseFiles(journal, dataset, std::move(fitted.data));
  PassImage image{checkpoint.order, checkpoint.pass, checkpoint.started,
                  StartedRecords(dataset, dataset.data(), checkpoint)};
  std::ranges::sort(checkpoint.remaining);
  for (const TaskRun& run : checkpoint.remaining) image.remaining.push_back({run});
  image.skipped = std::move(checkpoint.skipped);
  std::ranges::sort(image.skipped, {}, &SkippedRun::run);
  for (SkippedRun& skipped : image.skipped)
    skipped.reason.resize(Shorten(skipped.reason, kMaxReasonBytes).size());
  RecallReasons(dataset, image);
  return image;
}

// What the dataset keeps once `image` is its pass. `owner` may be empty.
DatasetMeta MetaAfter(DatasetMeta meta, const PassImage& image, const std::string& owner) {
  if (meta.owner != owner) Remember(meta.owner, kOwnersRemembered, meta.former_owners);
  meta.owner = owner;
  meta.shared_progress = owner.empty() && (image.number > 0 || !image.started.empty());
  std::erase_if(meta.past, [&](const PastPass& past) { return past.number >= image.number; });
  if (image.number == 0) meta.lost_before_past = 0;
  return meta;
}

}  // namespace

std::string RestoreKey(const std::string& trainer, const std::string& request_id) {
  return request_id.empty() ? "" : Encode(std::vector{trainer, request_id});
}

void Adopt(Journal& journal, Membership& membership, const DatasetState& dataset,
           FittedCheckpoint checkpoint, const Adoption& how) {
  PassImage image = OpenPass(journal, dataset, std::move(checkpoint));
  image.loader = how.loader;
  DatasetMeta meta = MetaAfter(dataset.meta, image, how.owner);
  meta.restored |= how.is_restore;
  Remember(how.request_key, kRestoresRemembered, meta.restores);
  if (!how.owner.empty()) membership.EvictOtherTrainers(dataset, how.owner);
  journal.Commit(Restored{dataset.name(), std::move(image), std::move(meta)});
  if (!how.is_restore) return;
  if (!how.owner.empty()) journal.Commit(Credited{how.owner, dataset.name()});
  if (journal.state().MovesModel(dataset.name())) {
    JobState job = journal.state().job();
    job.dispatched = job.restore_needed = false;
    journal.UpdateJob(std::move(job));
  }
}

StatusOr<RestoreReply> Restore(Journal& journal, Membership& membership,
                               const RestoreRequest& request) {
  RIO_RETURN_IF_ERROR((request.exclusive ? CheckPresent : CheckLength)("trainer", request.trainer));
  RIO_RETURN_IF_ERROR(CheckLength("request_id", request.request_id));
  RIO_RETURN_IF_ERROR(CheckJob(journal.options(), request.job_id));
  RIO_ASSIGN_OR_RETURN(const DatasetState* dataset, DatasetNamed(journal.state(), request.dataset));
  const std::string key = RestoreKey(request.trainer, request.request_id);
  if (std::ranges::count(dataset->meta.restores, key) > 0 &&
      !RIO_PLANTED_BUG(restore_rewinds_twice))
    return RestoreReply{dataset->pass.number()};
  if (request.unless_shared) RIO_RETURN_IF_ERROR(CheckNotShared(*dataset));
  RIO_ASSIGN_OR_RETURN(FittedCheckpoint fitted,
                       ParseCheckpoint(request.checkpoint, *dataset, journal.options()));
  if (request.exclusive)
    RIO_RETURN_IF_ERROR(
        membership.RegisterTrainer(request.trainer, /*heartbeat=*/false, {}).status());
  Adopt(
      journal, membership, *dataset, std::move(fitted),
      {.owner = request.exclusive ? request.trainer : "", .is_restore = true, .request_key = key});
  return RestoreReply{dataset->pass.number()};
}

}  // namespace riomaster
