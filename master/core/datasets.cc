// Adding and dropping datasets.

#include <algorithm>

#include "master/core/core.h"
#include "master/core/rules.h"

namespace riomaster {
namespace {

constexpr size_t kMaxDatasets = 1024;

std::vector<std::string> PathsOf(const Dataset& data) {
  std::vector<std::string> paths;
  paths.reserve(data.files().size());
  for (const DataFile& file : data.files()) paths.push_back(file.path);
  return paths;
}

}  // namespace

DatasetIdentity IdentityOf(const Dataset& data) {
  DatasetIdentity identity{.files = data.files().size(),
                           .records = data.records(),
                           .chunks = data.chunks(),
                           .chunk_per_task = data.chunk_per_task()};
  for (const DataFile& file : data.files()) {
    identity.bytes += file.index.size;
    identity.fingerprint = Mix(identity.fingerprint, file.index.fingerprint);
    identity.chunk_bytes = std::max(identity.chunk_bytes, file.index.chunk_bytes);
  }
  return identity;
}

Status Core::AddDataset(const std::string& name, std::shared_ptr<const Dataset> data,
                        bool from_flag) {
  RIO_RETURN_IF_ERROR(CheckPresent("name", name));
  const DatasetIdentity identity = IdentityOf(*data);
  if (const DatasetState* known = state_.FindDataset(name)) {
    std::string difference = DescribeDifference(known->definition.identity, identity);
    if (difference.empty() && PathsOf(known->data()) != PathsOf(*data))
      difference = "their paths differ";
    if (difference.empty()) return {};
    return kDatasetConflict(
        fmt::format("dataset {} exists with other files ({})", name, difference));
  }
  if (state_.datasets().size() >= kMaxDatasets) {
    return kDatasetConflict(
        fmt::format("the master has its limit of {} datasets: drop one", kMaxDatasets));
  }
  datasets_changed_ = true;
  std::vector<std::string> files = from_flag ? std::vector<std::string>() : PathsOf(*data);
  Commit(DatasetAdded{name, identity, name == kEvalDataset ? Order() : options_.order,
                      std::move(files), std::move(data)});
  return {};
}

StatusOr<DropDatasetReply> Core::Handle(const DropDatasetRequest& request, Time /*now*/) {
  RIO_RETURN_IF_ERROR(CheckPresent("name", request.name));
  const DatasetState* dataset = state_.FindDataset(request.name);
  if (dataset == nullptr) return DropDatasetReply{false};
  if (dataset->definition.files.empty()) {
    return kDatasetConflict(
        fmt::format("dataset {} is defined by a flag, and cannot be dropped", request.name));
  }
  datasets_changed_ = true;
  Commit(DatasetDropped{request.name});
  Review(request.name);
  return DropDatasetReply{true};
}

}  // namespace riomaster
