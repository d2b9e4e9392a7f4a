#include "master/core/page_view.h"

#include <algorithm>
#include <map>

#include "master/core/skipped_view.h"
#include "master/core/status_view.h"
#include "master/core/trainer_info.h"

namespace riomaster {
namespace {

constexpr size_t kTrainersPerPage = 1000;
constexpr size_t kTrainersShown = 100;
constexpr size_t kDeparturesShown = 20;
constexpr size_t kDatasetsShown = 12;
constexpr size_t kSkipsShown = 20;
constexpr uint64_t kCellsShown = 600;

void AddTrainer(TrainerInfo info, Time seen, Time now, std::vector<TrainerInfo>& list) {
  info.silent_ms = std::chrono::duration_cast<Duration>(now - seen).count();
  list.push_back(std::move(info));
}

std::vector<MixedDataset> MixedDatasets(const State& state) {
  std::vector<MixedDataset> mixed;
  std::map<std::string, double> drawn;
  for (const auto& [name, dataset] : state.datasets()) {
    const Pass& pass = dataset.pass;
    if (!pass.loader() || !pass.loader()->mix) continue;
    const double of_pass = static_cast<double>(pass.loader()->consumed) /
                           static_cast<double>(std::max<uint64_t>(1, pass.records().total));
    mixed.push_back({name, dataset.meta.owner, *pass.loader()->mix, 0,
                     static_cast<double>(pass.number()) + of_pass});
    drawn[dataset.meta.owner] += static_cast<double>(mixed.back().mix.records);
  }
  for (MixedDataset& source : mixed)
    source.share = static_cast<double>(source.mix.records) / std::max(1.0, drawn[source.owner]);
  std::ranges::stable_sort(mixed, {}, &MixedDataset::owner);
  return mixed;
}

}  // namespace

ListTrainersReply ListTrainers(const State& state, const Membership& membership,
                               const ListTrainersRequest& request, Time now) {
  const std::vector<const Trainer*> present = state.roster().ByArrival();
  const double usual_rate = UsualRate(state.roster());
  const uint64_t count = present.size() + membership.departures().size();
  ListTrainersReply reply;
  if (request.start + kTrainersPerPage < count) reply.next = request.start + kTrainersPerPage;
  for (uint64_t i = request.start; i < reply.next.value_or(count); ++i) {
    if (i < present.size()) {
      AddTrainer(InfoOf(*present[i], usual_rate), membership.LastSeen(*present[i]), now,
                 reply.trainers);
    } else if (const auto& [seen, gone] = membership.departures()[count - 1 - i];
               !state.FindTrainer(gone.trainer)) {
      AddTrainer(gone, seen, now, reply.trainers);
    }
  }
  return reply;
}

Overview OverviewOf(const State& state, const Membership& membership, const Throughput& throughput,
                    Time now) {
  Overview overview{.dataset_count = state.datasets().size(),
                    .trainer_count = state.roster().size(),
                    .mixed = MixedDatasets(state)};
  for (const DatasetState* dataset : FirstDatasets(state, kDatasetsShown)) {
    const uint64_t tasks_per_cell =
        std::max<uint64_t>(1, (dataset->data().tasks() + kCellsShown - 1) / kCellsShown);
    overview.datasets.push_back({dataset->name(), StatusOf(*dataset), tasks_per_cell,
                                 dataset->pass.Map(tasks_per_cell), throughput.Of(dataset->name()),
                                 FirstSkips(*dataset, kSkipsShown)});
  }

  const double usual_rate = UsualRate(state.roster());
  std::vector<const Trainer*> present = state.roster().ByArrival();
  std::ranges::stable_partition(
      present, [&](const Trainer* trainer) { return IsStraggler(*trainer, usual_rate); });
  present.resize(std::min(present.size(), kTrainersShown));
  for (const Trainer* trainer : present) {
    AddTrainer(InfoOf(*trainer, usual_rate), membership.LastSeen(*trainer), now, overview.trainers);
  }
  const auto& departures = membership.departures();
  for (size_t i = 0; i < std::min(departures.size(), kDeparturesShown); ++i) {
    const auto& [seen, gone] = departures[departures.size() - 1 - i];
    if (!state.FindTrainer(gone.trainer)) AddTrainer(gone, seen, now, overview.trainers);
  }
  return overview;
}

}  // namespace riomaster
