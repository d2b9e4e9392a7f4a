#include "loader/view/view_catalog.h"

#include <fmt/format.h>

#include "loader/view/viewed_records.h"

namespace riomaster {

std::optional<ViewCatalog::Known> ViewCatalog::Find(const DatasetIdentity& files) {
  const std::lock_guard lock(mutex_);
  for (const Known& known : known_) {
    if (known.items.WithoutView() == files) return known;
  }
  return std::nullopt;
}

StatusOr<ViewCatalog::Known> ViewCatalog::Measure(const DatasetIdentity& files) {
  constexpr size_t kViewsKept = 4;  // For passes that are not over, of a dataset that grows.
  if (std::optional<Known> known = Find(files)) return *std::move(known);
  Known known{files};
  RIO_ASSIGN_OR_RETURN(known.view, measurer_->Measure(name_, std::make_shared<ViewedRecords>(
                                                                 records_, files, client_)));
  known.items.view = {known.view->digest, files.records, files.chunks, files.chunk_per_task};
  known.items.records = known.view->groups.items();
  known.items.chunks = known.view->groups.size();
  known.items.chunk_per_task = 1;
  const std::lock_guard lock(mutex_);
  if (known_.size() == kViewsKept) known_.pop_back();
  return known_.emplace_front(std::move(known));
}

std::shared_ptr<const View> ViewCatalog::KnownViewOf(const DatasetIdentity& items) {
  const std::optional<Known> known = Find(items.WithoutView());
  return known && known->items == items ? known->view : nullptr;
}

StatusOr<std::shared_ptr<const View>> ViewCatalog::ViewOf(const DatasetIdentity& items) {
  std::string difference = "it was saved without where, pack or length";
  if (items.view) {
    RIO_ASSIGN_OR_RETURN(const Known known, Measure(items.WithoutView()));
    if (known.items == items) return known.view;
    difference = DescribeDifference(items, known.items);
  }
  return absl::InvalidArgumentError(
      fmt::format("the checkpoint does not fit dataset {} ({}). To start an epoch with these, load "
                  "no state and "
                  "call set_epoch(), or in a mix give the source a new name",
                  name_, difference));
}

StatusOr<Checkpoint> ViewCatalog::Start(const Interrupted& interrupted) {
  RIO_ASSIGN_OR_RETURN(Checkpoint start, records_->Start(interrupted));
  RIO_ASSIGN_OR_RETURN(const Known known, Measure(start.dataset));
  start.dataset = known.items;
  return start;
}

StatusOr<LocateRecordsReply> ViewCatalog::Locate(const Checkpoint& base,
                                                 const std::vector<Range>& /*ranges*/,
                                                 bool read_only, const Interrupted& interrupted) {
  RIO_ASSIGN_OR_RETURN(LocateRecordsReply reply,
                       records_->Locate({base.dataset.WithoutView(), {}, read_only ? 0 : base.pass},
                                        {}, read_only, interrupted));
  RIO_RETURN_IF_ERROR(ViewOf(base.dataset).status());
  reply.records = base.dataset.records;
  return reply;
}

StatusOr<FileSet> ViewCatalog::ChooseFiles(const std::string& key, const Interrupted& interrupted) {
  RIO_ASSIGN_OR_RETURN(FileSet files, records_->ChooseFiles(key, interrupted));
  if (!key.empty()) RIO_RETURN_IF_ERROR(records_->AwaitFiles(files, interrupted));
  RIO_ASSIGN_OR_RETURN(const Known known, Measure(files.identity));
  files.identity = known.items;
  return files;
}

}  // namespace riomaster
