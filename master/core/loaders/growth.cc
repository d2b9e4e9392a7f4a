#include "master/core/loaders/growth.h"

#include <algorithm>

#include "base/checksum.h"
#include "master/core/checks.h"

namespace riomaster {
namespace {

constexpr uint64_t kChoiceKeptMs = 600000;  // For ranks that are behind.
constexpr uint64_t kMostRanks = uint64_t{1} << 20;

uint32_t TakerOf(const ChooseFilesRequest& request) { return TakerNamed(Crc32(request.trainer)); }

// What another rank of the same job may have taken, even if an earlier job has chosen it.
const Choice* FindChoice(const State& state, const DatasetState& dataset,
                         const ChooseFilesRequest& request, uint64_t clock_ms) {
  const auto found = std::ranges::find(dataset.choices, request.key, &Choice::key);
  if (found == dataset.choices.end() || found->takers.size() != request.ranks ||
      request.rank >= request.ranks)
    return nullptr;
  if (found->takers[request.rank] == TakerOf(request)) return &*found;
  const Trainer* owner = state.FindTrainer(dataset.meta.owner);
  const uint32_t first = found->takers[0];
  const bool job_lives =
      owner != nullptr && (first == 0 || first == TakerOf({.trainer = owner->name}));
  const bool goes_on =
      (job_lives && !AllCame(found->takers)) || clock_ms - found->taken_ms < kChoiceKeptMs;
  return goes_on && request.ranks > 1 && !AllDone(found->takers) ? &*found : nullptr;
}

}  // namespace

std::shared_ptr<const Dataset> FilesWith(const DatasetState& dataset,
                                         const DatasetIdentity& identity, bool search) {
  const DatasetAdded& definition = dataset.definition;
  if (!dataset.grows() || identity == definition.identity) return definition.data;
  const auto earlier = EarlierDataset(definition.listed, identity, definition.marks, search);
  return earlier ? earlier : definition.data;
}

void UseFiles(Journal& journal, const DatasetState& dataset, std::shared_ptr<const Dataset> data) {
  if (data == dataset.definition.data) return;
  DatasetAdded definition = dataset.definition;
  definition.SetFiles(std::move(data), /*from_flag=*/definition.files.empty());
  if (definition.identity == dataset.definition.identity &&
      PathsOf(*definition.data) == PathsOf(dataset.data()))
    return;
  journal.Commit(DatasetRedefined{std::move(definition)});
}

void TakeListing(Journal& journal, const ListingWanted& wanted,
                 std::shared_ptr<const Dataset> data) {
  const DatasetState* dataset = journal.state().FindDataset(wanted.dataset);
  // It may have been dropped, and defined anew.
  if (dataset == nullptr || !dataset->grows() || dataset->definition.globs != wanted.globs) return;
  const Dataset& before = *dataset->definition.listed;
  if (data && (IdentityOf(*data) != IdentityOf(before) || data->left_out() != before.left_out() ||
               PathsOf(*data) != PathsOf(before))) {
    for (const LeftOutFile& file : data->left_out()) {
      if (std::ranges::count(before.left_out(), file) == 0) journal.Warn("left out " + file.reason);
    }
    DatasetAdded definition = dataset->definition;
    definition.marks = MarksAfter(definition.marks, *data);
    definition.listed = std::move(data);
    journal.Commit(DatasetRedefined{std::move(definition)});
  }
  if (wanted.after_generation != dataset->generation || !dataset->pass.complete()) return;
  journal.Commit(NextPassOpened{dataset->name()});
  UseFiles(journal, *dataset, dataset->definition.listed);
}

bool NeedsListing(const Journal& journal, const ChooseFilesRequest& request) {
  const DatasetState* dataset = journal.state().FindDataset(request.dataset);
  return dataset != nullptr && dataset->grows() && !request.finished &&
         FindChoice(journal.state(), *dataset, request, journal.ClockMs()) == nullptr;
}

StatusOr<GetCheckpointReply> ChooseFiles(Journal& journal, const ChooseFilesRequest& request) {
  RIO_RETURN_IF_ERROR(CheckJob(journal.options(), request.job_id));
  RIO_RETURN_IF_ERROR(CheckLength("key", request.key));
  if (request.rank >= request.ranks || request.ranks > kMostRanks)
    return kBadRequest(R"(field "rank" must be below "ranks", and that at most 2^20)");
  RIO_ASSIGN_OR_RETURN(const DatasetState* dataset, DatasetNamed(journal.state(), request.dataset));
  const Choice* known = FindChoice(journal.state(), *dataset, request, journal.ClockMs());
  FilesChosen chosen{request.dataset, request.key, dataset->definition.identity, request.rank,
                     TakerOf(request)};
  if (dataset->grows())
    chosen.files = known ? known->files : IdentityOf(*dataset->definition.listed);
  if (request.finished) {
    if (known && IsDoneOnLeaving(known->takers, request.rank, chosen.taker, *request.finished)) {
      chosen.taker = kDone;
      journal.Commit(chosen);
    }
  } else if (dataset->grows() && !request.key.empty() &&
             (known == nullptr || known->takers[request.rank] != chosen.taker)) {
    if (known == nullptr || IsOfLaterJob(known->takers, request.rank, chosen.taker))
      chosen.ranks = request.ranks;
    journal.Commit(chosen);
  }
  return GetCheckpointReply{EncodeCheckpoint({chosen.files, dataset->pass.order()})};
}

}  // namespace riomaster
