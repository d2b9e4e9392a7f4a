#include "loader/catalog/catalog.h"

#include "dataset/indices.h"
#include "order/sequence.h"

namespace riomaster {
namespace {

class IndexedDataset final : public Catalog {
 public:
  explicit IndexedDataset(const LaneLoaderOptions& options)
      : name_(options.dataset),
        data_(IndicesUpTo(options.length.value())),
        start_{IdentityOf(*data_), {options.shuffle, options.seed}} {}

  StatusOr<Checkpoint> Start(const Interrupted& /*interrupted*/) override { return start_; }

  // It only counts, since an index needs no place.
  StatusOr<LocateRecordsReply> Locate(const Checkpoint& base, const std::vector<Range>& /*ranges*/,
                                      bool /*read_only*/,
                                      const Interrupted& /*interrupted*/) override {
    if (const Status fits = CheckFits(base, start_.dataset, *data_, name_); !fits.ok())
      return absl::InvalidArgumentError(Message(fits));
    if (!base.started.empty())
      return absl::InvalidArgumentError("this checkpoint is of a master's tasks, not of a loader");
    return LocateRecordsReply{std::string(kStateOk), std::nullopt, data_->records()};
  }

  ReadGuard::DamageCheck damage_check() override { return nullptr; }
  StatusOr<bool> Grows(const Interrupted& /*interrupted*/) override { return false; }
  StatusOr<FileSet> ChooseFiles(const std::string& /*key*/,
                                const Interrupted& /*interrupted*/) override {
    return FileSet{start_.dataset};
  }
  Status LeaveFiles(const std::string& /*key*/, bool /*finished*/) override { return {}; }

 private:
  const std::string name_;
  const std::shared_ptr<const Dataset> data_;
  const Checkpoint start_;
};

}  // namespace

std::shared_ptr<Catalog> IndexCatalog(const LaneLoaderOptions& options) {
  return std::make_shared<IndexedDataset>(options);
}

}  // namespace riomaster
