#pragma once

#include <deque>
#include <memory>
#include <mutex>

#include "loader/catalog/catalog.h"
#include "loader/view/view.h"

namespace riomaster {

// Gives another catalog's datasets the identities of their views, so that a schedule counts items.
// Any call may have to measure.
class ViewCatalog final : public Catalog {
 public:
  ViewCatalog(std::shared_ptr<Catalog> records, std::shared_ptr<Measurer> measurer,
              std::string name, ClientOptions client)
      : records_(std::move(records)),
        measurer_(std::move(measurer)),
        name_(std::move(name)),
        client_(std::move(client)) {}

  const std::shared_ptr<Catalog>& of_records() const { return records_; }
  // Refuses an identity that is not that of the files' view.
  StatusOr<std::shared_ptr<const View>> ViewOf(const DatasetIdentity& items);
  // Null unless it is at hand.
  std::shared_ptr<const View> KnownViewOf(const DatasetIdentity& items);

  StatusOr<Checkpoint> Start(const Interrupted& interrupted) override;
  // It only counts. A ViewLanes finds the records of an item.
  StatusOr<LocateRecordsReply> Locate(const Checkpoint& base, const std::vector<Range>& ranges,
                                      bool read_only, const Interrupted& interrupted) override;
  StatusOr<FileSet> ChooseFiles(const std::string& key, const Interrupted& interrupted) override;
  Status AwaitFiles(const FileSet& files, const Interrupted& interrupted) override {
    return records_->AwaitFiles({files.identity.WithoutView(), files.marks}, interrupted);
  }

  ReadGuard::DamageCheck damage_check() override { return records_->damage_check(); }
  std::optional<SkipLimit> max_skipped() override { return records_->max_skipped(); }
  void SetOwner(const std::string& owner) override { records_->SetOwner(owner); }
  StatusOr<bool> Grows(const Interrupted& interrupted) override {
    return records_->Grows(interrupted);
  }
  void Recall(const FileMarks& marks) override { records_->Recall(marks); }
  Status LeaveFiles(const std::string& key, bool finished) override {
    return records_->LeaveFiles(key, finished);
  }
  void Close() override { records_->Close(); }

 private:
  struct Known {
    DatasetIdentity items;
    std::shared_ptr<const View> view;
  };
  std::optional<Known> Find(const DatasetIdentity& files);
  StatusOr<Known> Measure(const DatasetIdentity& files);

  const std::shared_ptr<Catalog> records_;
  const std::shared_ptr<Measurer> measurer_;
  const std::string name_;
  const ClientOptions client_;
  std::mutex mutex_;
  std::deque<Known> known_;  // The newest first.
};

}  // namespace riomaster
