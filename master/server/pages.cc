#include "master/server/pages.h"

#include <absl/strings/str_replace.h>
#include <fmt/format.h>

#include "base/codec.h"
#include "base/text.h"
#include "master/core/status_view.h"
#include "page_files.h"

namespace riomaster {
namespace {

constexpr size_t kMaxDatasetsInMetrics = 32;

class Metrics {
 public:
  void Family(std::string_view name, std::string_view help) {
    name_ = name;
    text_ += fmt::format("# HELP riomaster_{0} {1}\n# TYPE riomaster_{0} {2}\n", name, help,
                         name.ends_with("_total") ? "counter" : "gauge");
  }
  void Sample(const std::string& labels, uint64_t value) {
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

void AddJob(const Core& core, Metrics& metrics) {
  const auto for_each_dataset = [&, datasets = FirstDatasets(core.state(), kMaxDatasetsInMetrics)](
                                    std::string_view name, std::string_view help, auto add) {
    metrics.Family(name, help);
    for (const DatasetState* dataset : datasets) {
      add("dataset=\"" +
              absl::StrReplaceAll(dataset->name(),
                                  {{"\\", "\\\\"}, {"\"", "\\\""}, {"\n", "\\n"}}) +
              "\"",
          *dataset);
    }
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
  metrics.Single("members", "Trainers that have a rank.", job.members);
  metrics.Single("standby_trainers", "Trainers that wait for a seat.", roster.standby_count());
  metrics.Single("nodes", "Nodes of all members.", job.nodes);
  metrics.Single("rollbacks_total", "Times that a collective lost a member.", job.rollbacks);
  metrics.Single("stopped", "1 if the job is over.", job.stopped ? 1 : 0);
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
  if (path == "/") return HttpResponse{200, k_index_html, "text/html; charset=utf-8"};
  if (path == "/page.js") return HttpResponse{200, k_page_js, "text/javascript; charset=utf-8"};
  if (path == "/page.css") return HttpResponse{200, k_page_css, "text/css; charset=utf-8"};
  if (path == "/metrics" && !leads) return MetricsPage(nullptr);
  return std::nullopt;
}

bool NeedsNoToken(std::string_view path) { return FixedPage(path, /*leads=*/true).has_value(); }

HttpResponse MetricsPage(const Core* core) {
  Metrics metrics;
  metrics.Single("leader", "1 if this master serves the job, 0 if it stands by.",
                 core == nullptr ? 0 : 1);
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
