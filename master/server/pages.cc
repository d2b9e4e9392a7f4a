#include "master/server/pages.h"

#include <absl/strings/str_replace.h>
#include <fmt/format.h>

#include <array>

#include "base/codec.h"
#include "base/text.h"
#include "master/core/rules.h"
#include "master/core/views/status_view.h"

namespace riomaster {
namespace {

constexpr size_t kMaxDatasetsInMetrics = 32;

struct PageFile {
  std::string_view path;
  std::string_view text;
};
constexpr std::array kPageFiles = {
#include "page_files.inc"
};

std::string_view ContentTypeOf(std::string_view path) {
  if (path.ends_with(".js")) return "text/javascript; charset=utf-8";
  return path.ends_with(".css") ? "text/css; charset=utf-8" : "text/html; charset=utf-8";
}

class Metrics {
 public:
  void Family(std::string_view name, std::string_view help) {
    name_ = name;
    text_ += fmt::format("# HELP riomaster_{0} {1}\n# TYPE riomaster_{0} {2}\n", name, help,
                         name.ends_with("_total") ? "counter" : "gauge");
  }
  template <class Number>
  void Sample(const std::string& labels, Number value) {
    text_ +=
        fmt::format("riomaster_{}{} {}\n", name_, labels.empty() ? "" : "{" + labels + "}", value);
  }
  void Single(std::string_view name, std::string_view help, uint64_t value) {
    Family(name, help);
    Sample("", value);
  }
  // One sample for each field but `total`.
  template <class Counts>
  void ByState(const std::string& labels, const Counts& counts) {
    boost::mp11::mp_for_each<boost::mp11::mp_rest<FieldsOf<Counts>>>([&](auto field) {
      this->Sample(fmt::format("{},state=\"{}\"", labels, field.name), counts.*field.pointer);
    });
  }
  const std::string& text() const { return text_; }

 private:
  std::string_view name_;
  std::string text_;
};

std::string LabelOf(const std::string& dataset) {
  return "dataset=\"" +
         absl::StrReplaceAll(dataset, {{"\\", "\\\\"}, {"\"", "\\\""}, {"\n", "\\n"}}) + "\"";
}

void AddLoaders(const Core& core, Metrics& metrics) {
  std::vector<LoaderSummary> loaders = core.loaders().Summaries();
  loaders.resize(std::min(loaders.size(), kMaxDatasetsInMetrics));
  const auto add = [&](std::string_view name, std::string_view help, auto value) {
    metrics.Family(name, help);
    for (const LoaderSummary& loader : loaders)
      metrics.Sample(LabelOf(loader.slowest.dataset), std::invoke(value, loader));
  };
  add("loader_processes", "Processes of loaders that have reported of late.",
      &LoaderSummary::processes);
  add("loader_waiting_ratio", "Their mean share of the last 10 s spent waiting for a batch.",
      &LoaderSummary::waiting);
  add("loader_slowest_waiting_ratio", "The largest such share.",
      [](const LoaderSummary& loader) { return loader.slowest.waiting; });
  add("loader_read_bytes", "What those processes have read.", &LoaderSummary::bytes_read);
  add("loader_retries", "Reads that they have tried again.", &LoaderSummary::retries);
  add("loader_damaged_records", "Damaged records that they have met.", &LoaderSummary::damaged);
  std::erase_if(loaders, [](const LoaderSummary& loader) { return !loader.slowest.rank; });
  add("loader_slowest_rank", "The rank that waits the most.",
      [](const LoaderSummary& loader) { return loader.slowest.rank.value_or(0); });
}

void AddJob(const Core& core, Metrics& metrics) {
  const auto for_each_dataset = [&, datasets = FirstDatasets(core.state(), kMaxDatasetsInMetrics)](
                                    std::string_view name, std::string_view help, auto add) {
    metrics.Family(name, help);
    for (const DatasetState* dataset : datasets) add(LabelOf(dataset->name()), *dataset);
  };
  for_each_dataset("pass", "The current pass.",
                   [&](const std::string& labels, const DatasetState& d) {
                     metrics.Sample(labels, d.pass.number());
                   });
  for_each_dataset("records", "The ledger of the current pass.",
                   [&](const std::string& labels, const DatasetState& d) {
                     metrics.ByState(labels, d.pass.records());
                   });
  for_each_dataset("tasks", "The tasks of the current pass.",
                   [&](const std::string& labels, const DatasetState& d) {
                     metrics.ByState(labels, d.pass.tasks());
                   });
  for_each_dataset("consumed_records_total", "Records consumed in all passes.",
                   [&](const std::string& labels, const DatasetState& d) {
                     metrics.Sample(labels, d.consumed);
                   });
  for_each_dataset("lost_records", "Records skipped in all passes, and not on purpose.",
                   [&](const std::string& labels, const DatasetState& d) {
                     metrics.Sample(labels, StatusOf(d).lost_records);
                   });
  for_each_dataset("lost_files", "Files with data that --skip_bad_files has left out.",
                   [&](const std::string& labels, const DatasetState& d) {
                     metrics.Sample(labels, StatusOf(d).lost_files);
                   });
  for_each_dataset("lost_bytes", "The size of those files.",
                   [&](const std::string& labels, const DatasetState& d) {
                     metrics.Sample(labels, StatusOf(d).lost_bytes);
                   });
  const GetJobReply job = core.Summary();
  const Roster& roster = core.state().roster();
  metrics.Single("datasets", "Datasets, with or without series of their own.",
                 core.state().datasets().size());
  metrics.Single("leases", "Live leases.", core.state().leases().size());
  metrics.Single("trainers", "Trainers that are there.", roster.size());
  const TrainerCounts trainers = core.CountTrainers();
  metrics.Single("stalled_trainers", "Trainers whose next report is long overdue.",
                 trainers.stalled);
  metrics.Single("lost_trainers_total", "Trainers that went silent in the middle of the job.",
                 trainers.lost);
  metrics.Single("members", "Trainers that have a rank.", job.members);
  metrics.Single("standby_trainers", "Trainers that wait for a seat.", roster.standby_count());
  metrics.Single("nodes", "Nodes of all members.", job.nodes);
  metrics.Single("rollbacks_total", "Times that a collective lost a member.", job.rollbacks);
  metrics.Single("stopped", "1 if the job is over.", job.stopped ? 1 : 0);
  metrics.Single("failed", "1 if --max_skipped has stopped it.",
                 Overrun(core.state(), core.options()) ? 1 : 0);
  AddLoaders(core, metrics);
}

// Quoted, on one line, and never taken for a formula.
std::string Cell(const std::string& text) {
  const std::string_view start = Trim(text).substr(0, 1);
  const bool formula = start.find_first_of("=+-@") != std::string_view::npos;
  return (formula ? "\"'" : "\"") + absl::StrReplaceAll(Printable(text), {{"\"", "\"\""}}) + "\"";
}
template <class Number>
std::string Cell(Number number) {
  return fmt::to_string(number);
}

}  // namespace

std::optional<HttpResponse> FixedPage(std::string_view path, bool leads) {
  if (path.starts_with("/v1/")) return std::nullopt;
  if (path == "/healthz" || (path == "/readyz" && leads))
    return HttpResponse{200, R"({"ok":true})"};
  const auto* file =
      std::ranges::find(kPageFiles, path == "/" ? "/index.html" : path, &PageFile::path);
  if (file != kPageFiles.end())
    return HttpResponse{200, std::string(file->text), ContentTypeOf(path)};
  return std::nullopt;
}

bool NeedsNoToken(std::string_view path) { return FixedPage(path, /*leads=*/true).has_value(); }

HttpResponse MetricsPage(const Core* core, bool starting) {
  Metrics metrics;
  metrics.Single("leader", "1 if this master serves the job, 0 if it starts or stands by.",
                 core == nullptr ? 0 : 1);
  metrics.Single("starting", "1 while it indexes and loads its state.", starting ? 1 : 0);
  if (core != nullptr) AddJob(*core, metrics);
  return {200, metrics.text(), "text/plain; version=0.0.4; charset=utf-8"};
}

HttpResponse ResultsPage(const ListResultsReply& results) {
  std::string text;
  const auto add_row = [&](auto cell) {
    boost::mp11::mp_for_each<FieldsOf<Result>>([&](auto field) { text += cell(field) + ","; });
    text.replace(text.size() - 1, 1, "\r\n");
  };
  add_row([](auto field) { return std::string(field.name); });
  for (const Result& result : results.results)
    add_row([&](auto field) { return Cell(result.*field.pointer); });
  return {200, std::move(text), "text/csv; charset=utf-8"};
}

}  // namespace riomaster
