#include "master/core/checks.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"

namespace riomaster {

Status CheckLength(std::string_view field, const std::string& value) {
  if (value.size() <= kMaxNameBytes) return {};
  return kBadRequest(
      fmt::format("field \"{}\" is over the limit of {} bytes", field, kMaxNameBytes));
}

Status CheckPresent(std::string_view field, const std::string& value) {
  if (value.empty()) return kBadRequest(fmt::format("field \"{}\" is required", field));
  return CheckLength(field, value);
}

Status CheckNotSuperseded(const DatasetState& dataset, const std::string& trainer) {
  const std::string& owner = dataset.meta.owner;
  if (owner.empty() || owner == trainer) return {};
  return kSuperseded(
      fmt::format("trainer {} has taken over dataset {} with an exclusive Restore; only another "
                  "Restore takes it back",
                  owner, dataset.name()));
}

Status CheckJob(const CoreOptions& options, const std::string& job_id) {
  if (job_id.empty() || job_id == options.job_id) return {};
  return kWrongJob(fmt::format(R"(the trainer is of job "{}", and this master's --job_id is "{}")",
                               Shorten(job_id, kMaxNameBytes), options.job_id));
}

Status CheckMayLease(const DatasetState& dataset, const std::string& trainer) {
  RIO_RETURN_IF_ERROR(CheckNotSuperseded(dataset, trainer));
  if (!dataset.pass.loader()) return {};
  return kSuperseded(
      fmt::format("a loader has dataset {}; only a Restore takes it back", dataset.name()));
}

Status CheckMayOwn(const DatasetState& dataset, const std::string& trainer, bool claimed) {
  const DatasetMeta& meta = dataset.meta;
  if (!meta.owner.empty()) return CheckNotSuperseded(dataset, trainer);
  if (!(claimed && meta.restored) && std::ranges::count(meta.former_owners, trainer) == 0)
    return {};
  return kSuperseded(
      fmt::format("a Restore has taken dataset {} from this loader", dataset.name()));
}

Status CheckNotShared(const DatasetState& dataset) {
  if (!dataset.meta.shared_progress) return {};
  return kSharedProgress(
      fmt::format("independent trainers have made progress on dataset {}", dataset.name()));
}

StatusOr<const DatasetState*> DatasetNamed(const State& state, const std::string& name) {
  if (const DatasetState* dataset = state.FindDataset(name)) return dataset;
  return kUnknownDataset(
      fmt::format("there is no dataset named \"{}\"", Shorten(name, kMaxNameBytes)));
}

}  // namespace riomaster
