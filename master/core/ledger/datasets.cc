#include "master/core/ledger/datasets.h"

#include <fmt/format.h>

#include "master/core/checks.h"

namespace riomaster {
namespace {

constexpr size_t kMaxDatasets = 1024;

}  // namespace

Status AddDataset(Journal& journal, const std::string& name, std::shared_ptr<const Dataset> data,
                  bool from_flag, const SetDatasetRequest& asked) {
  const std::vector<std::string>& globs = asked.globs;
  RIO_RETURN_IF_ERROR(CheckPresent("name", name));
  const DatasetIdentity identity = IdentityOf(*data);
  const DatasetState* known = journal.state().FindDataset(name);
  // A loader has its position itself, so a new one may take its place.
  if (known != nullptr && known->pass.loader() && known->definition.identity.indexed() &&
      identity.indexed() && known->definition.identity != identity) {
    journal.Commit(DatasetDropped{name});
  } else if (known != nullptr) {
    if (known->grows() && !globs.empty() && known->definition.globs == globs &&
        known->definition.asked_format == asked.format)
      return {};
    std::string difference = DescribeDifference(known->definition.identity, identity);
    if (difference.empty() && PathsOf(known->data()) != PathsOf(*data))
      difference = "their paths differ";
    if (difference.empty()) return {};
    return kDatasetConflict(
        fmt::format("dataset {} exists with other files ({})", name, difference));
  }
  if (journal.state().datasets().size() >= kMaxDatasets) {
    return kDatasetConflict(
        fmt::format("the master has its limit of {} datasets: drop one", kMaxDatasets));
  }
  DatasetAdded added{.name = name,
                     .order = name == kEvalDataset ? Order() : journal.options().order,
                     .globs = globs,
                     .asked_format = asked.format};
  if (journal.options().grow && !identity.indexed()) {
    added.marks = MarksAfter({}, *data);
    added.listed = data;
  }
  added.SetFiles(std::move(data), from_flag);
  journal.Commit(added);
  return {};
}

StatusOr<DropDatasetReply> DropDataset(Journal& journal, const DropDatasetRequest& request) {
  RIO_RETURN_IF_ERROR(CheckPresent("name", request.name));
  const DatasetState* dataset = journal.state().FindDataset(request.name);
  if (dataset == nullptr) return DropDatasetReply{false};
  if (dataset->definition.files.empty()) {
    return kDatasetConflict(
        fmt::format("dataset {} is defined by a flag, and cannot be dropped", request.name));
  }
  journal.Commit(DatasetDropped{request.name});
  return DropDatasetReply{true};
}

}  // namespace riomaster
