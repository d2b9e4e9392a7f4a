#include "master/core/growth.h"

#include <algorithm>

#include "master/core/checks.h"

namespace riomaster {
namespace {

const FilesChosen* FindChoice(const DatasetState& dataset, const std::string& key) {
  const auto found = std::ranges::find(dataset.meta.choices, key, &FilesChosen::key);
  return found == dataset.meta.choices.end() ? nullptr : &*found;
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

bool NeedsListing(const State& state, const ChooseFilesRequest& request) {
  const DatasetState* dataset = state.FindDataset(request.dataset);
  return dataset != nullptr && dataset->grows() && FindChoice(*dataset, request.key) == nullptr;
}

StatusOr<GetCheckpointReply> ChooseFiles(Journal& journal, const ChooseFilesRequest& request) {
  RIO_RETURN_IF_ERROR(CheckJob(journal.options(), request.job_id));
  RIO_RETURN_IF_ERROR(CheckLength("key", request.key));
  RIO_ASSIGN_OR_RETURN(const DatasetState* dataset, DatasetNamed(journal.state(), request.dataset));
  Checkpoint start{dataset->definition.identity, dataset->pass.order()};
  if (const FilesChosen* chosen = FindChoice(*dataset, request.key)) {
    start.dataset = chosen->files;
  } else if (dataset->grows()) {
    start.dataset = IdentityOf(*dataset->definition.listed);
    if (!request.key.empty())
      journal.Commit(FilesChosen{request.dataset, request.key, start.dataset});
  }
  return GetCheckpointReply{EncodeCheckpoint(start)};
}

}  // namespace riomaster
