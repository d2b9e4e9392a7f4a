// ListTrainers, ListResults and what the status page shows.

#include <algorithm>

#include "master/core/core.h"

namespace riomaster {
namespace {

constexpr size_t kTrainersPerPage = 1000;
constexpr size_t kTrainersShown = 100;
constexpr size_t kDeparturesShown = 20;
constexpr size_t kDatasetsShown = 12;
constexpr size_t kSkipsShown = 20;
constexpr uint64_t kCellsShown = 600;
constexpr size_t kSecondsShown = 300;

double PerSecond(const Trainer& trainer) { return static_cast<double>(trainer.rate) / 1000; }

// For each node, so that a group does not make single machines look slow.
double NodeRate(const Trainer& trainer) {
  return PerSecond(trainer) /
         static_cast<double>(std::max<uint64_t>(trainer.registration.profile.nodes, 1));
}

// The upper median of the measured members.
double UsualRate(const Roster& roster) {
  std::vector<double> rates;
  for (const Trainer* member : roster.members()) {
    if (member->rate > 0) rates.push_back(NodeRate(*member));
  }
  if (rates.empty()) return 0;
  const auto middle = rates.begin() + std::ssize(rates) / 2;
  std::ranges::nth_element(rates, middle);
  return *middle;
}

bool IsStraggler(const Trainer& trainer, double usual_rate) {
  return trainer.rank && trainer.rate > 0 && NodeRate(trainer) < usual_rate / 2;
}

uint64_t MsBetween(Time then, Time now) {
  return std::chrono::duration_cast<Duration>(now - then).count();
}

}  // namespace

TrainerInfo Core::InfoOf(const Trainer& trainer, double usual_rate, Time now) const {
  return {.trainer = trainer.name,
          .state = trainer.rank          ? "member"
                   : trainer.stands_by() ? "standby"
                                         : "guest",
          .rank = trainer.rank,
          .profile = trainer.registration.profile,
          .leases = trainer.leases.size(),
          .records_per_second = PerSecond(trainer),
          .straggler = IsStraggler(trainer, usual_rate),
          .silent_ms = MsBetween(trainer.presence.seen, now)};
}

// Those that are there by arrival, then those that have gone, the latest first.
StatusOr<ListTrainersReply> Core::Handle(const ListTrainersRequest& request, Time now) const {
  const std::vector<const Trainer*> present = state_.roster().ByArrival();
  const double usual_rate = UsualRate(state_.roster());
  const uint64_t count = present.size() + departures_.size();
  ListTrainersReply reply;
  if (request.start + kTrainersPerPage < count) reply.next = request.start + kTrainersPerPage;
  for (uint64_t i = request.start; i < reply.next.value_or(count); ++i) {
    if (i < present.size()) {
      reply.trainers.push_back(InfoOf(*present[i], usual_rate, now));
    } else if (const auto& [seen, gone] = departures_[count - 1 - i];
               !state_.FindTrainer(gone.trainer)) {
      reply.trainers.emplace_back(gone).silent_ms = MsBetween(seen, now);
    }
  }
  return reply;
}

StatusOr<ListResultsReply> Core::Handle(const ListResultsRequest& /*request*/, Time /*now*/) const {
  ListResultsReply reply;
  for (const ResultRow& row : state_.results().rows()) {
    const auto ms = static_cast<double>(row.busy_ms);
    const double rate =
        std::round(static_cast<double>(row.records) * 1e6 / std::max(ms, 1.0)) / 1000;
    reply.results.push_back({row.trainer, row.dataset, row.pass, row.device, row.framework,
                             row.model, row.batch_size, row.records, ms / 1000, rate,
                             row.failures});
  }
  return reply;
}

void Core::SampleThroughput() {
  if (now_ - sampled_ < std::chrono::seconds(1)) return;
  sampled_ = std::max(sampled_ + std::chrono::seconds(1), now_ - std::chrono::seconds(1));
  std::erase_if(throughput_, [&](const auto& entry) { return !state_.FindDataset(entry.first); });
  for (const auto& [name, dataset] : state_.datasets()) {
    std::deque<uint64_t>& samples = throughput_[name];
    samples.push_back(dataset.consumed);
    if (samples.size() > kSecondsShown + 1) samples.pop_front();
  }
}

std::vector<const DatasetState*> FirstDatasets(const State& state, size_t most) {
  std::vector<const DatasetState*> datasets;
  for (const auto& [name, dataset] : state.datasets()) datasets.push_back(&dataset);
  for (const char* name : {kEvalDataset, kTrainDataset}) {
    std::ranges::stable_partition(
        datasets, [&](const DatasetState* dataset) { return dataset->name() == name; });
  }
  datasets.resize(std::min(datasets.size(), most));
  return datasets;
}

Overview Core::Survey(Time now) const {
  Overview overview{.job = Summary(),
                    .dataset_count = state_.datasets().size(),
                    .trainer_count = state_.roster().size()};
  for (const DatasetState* dataset : FirstDatasets(state_, kDatasetsShown)) {
    const uint64_t tasks_per_cell =
        std::max<uint64_t>(1, (dataset->data().tasks() + kCellsShown - 1) / kCellsShown);
    DatasetOverview shown{dataset->name(),
                          StatusOf(*dataset),
                          tasks_per_cell,
                          dataset->pass.Map(tasks_per_cell),
                          {},
                          FirstSkips(*dataset, kSkipsShown)};
    if (const auto found = throughput_.find(dataset->name()); found != throughput_.end()) {
      const std::deque<uint64_t>& samples = found->second;
      for (size_t i = 1; i < samples.size(); ++i)
        shown.throughput.push_back(samples[i] - std::min(samples[i], samples[i - 1]));
    }
    overview.datasets.push_back(std::move(shown));
  }

  const double usual_rate = UsualRate(state_.roster());
  std::vector<const Trainer*> present = state_.roster().ByArrival();
  std::ranges::stable_partition(
      present, [&](const Trainer* trainer) { return IsStraggler(*trainer, usual_rate); });
  present.resize(std::min(present.size(), kTrainersShown));
  for (const Trainer* trainer : present)
    overview.trainers.push_back(InfoOf(*trainer, usual_rate, now));
  for (size_t i = 0; i < std::min(departures_.size(), kDeparturesShown); ++i) {
    const auto& [seen, gone] = departures_[departures_.size() - 1 - i];
    if (!state_.FindTrainer(gone.trainer))
      overview.trainers.emplace_back(gone).silent_ms = MsBetween(seen, now);
  }
  return overview;
}

}  // namespace riomaster
