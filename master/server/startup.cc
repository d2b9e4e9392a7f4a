#include "master/server/startup.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <spdlog/spdlog.h>

#include <algorithm>

#include "base/text.h"
#include "dataset/find/glob.h"
#include "dataset/indices.h"
#include "io/retry_budget.h"
#include "master/server/missing_files.h"
#include "master/server/resume.h"
#include "recordio/format.h"
#include "riomaster/errors.h"

namespace riomaster {
namespace {

// Indexes what was found even if a pattern failed, so that all problems are listed at once.
StatusOr<std::shared_ptr<const Dataset>> LoadMatches(const GlobResult& found,
                                                     const LoadOptions& options,
                                                     LoadProgress& progress) {
  WarnOf(found, options);
  if (found.problems.empty()) return IndexFiles(found, options, progress);
  const auto data = LoadDataset(found, options, progress);
  return absl::NotFoundError(Message(ProblemList(found.problems)) +
                             (data.ok() ? "" : "\n" + Message(data.status())));
}

void Announce(const std::string& name, const Dataset& data) {
  spdlog::info("{}: {} files, {} chunks, {} tasks, {} records", Printable(name),
               data.files().size(), data.chunks(), data.tasks(), data.records());
  if (data.records() == 0) spdlog::warn("the files of {} hold no records", Printable(name));
  constexpr uint64_t kFewTasks = 64;
  const auto streamed = std::ranges::count_if(data.files(), [](const DataFile& file) {
    return file.index.streamed && file.index.records > 0;
  });
  if (streamed > 0 && data.tasks() < kFewTasks) {
    const recordio::Traits traits = recordio::TraitsOf(FormatOptionOf(data));
    spdlog::warn(
        "{} has only {} tasks, because each of its {} compressed files can only be read as one "
        "chunk{}; for more, lower --chunk_per_task or {}",
        Printable(name), data.tasks(), streamed, traits.columnar ? " for each row group" : "",
        traits.how_to_divide);
  }
}

// `if_new` gets what is wrong only for a job that starts now.
StatusOr<std::shared_ptr<const Dataset>> LoadGlobs(const std::vector<std::string>& globs,
                                                   const LoadOptions& load, LoadProgress& progress,
                                                   Status& if_new) {
  const RetryScope retries({.warn = load.warn});
  const GlobResult found = Glob(
      globs, {load.root, [&] { return progress.interrupted.load(); }, load.joined.has_value()});
  if (found.left_root) return kForbidden(Message(ProblemList(found.problems)));
  if_new = Unmatched(found);
  return LoadMatches(found, load, progress);
}

StatusOr<Datasets> LoadFlagDatasets(const MasterOptions& options, LoadProgress& progress,
                                    std::map<std::string, Status>& if_new) {
  Datasets datasets;
  std::vector<std::string> problems;
  for (const auto& [name, patterns] : {std::pair(kTrainDataset, options.training_dataset),
                                       std::pair(kEvalDataset, options.eval_dataset)}) {
    if (patterns.empty()) continue;
    auto data = LoadGlobs(patterns, options.load, progress, if_new[name]);
    if (data.ok()) {
      datasets[name] = *std::move(data);
    } else {
      problems.push_back(Message(data.status()));
    }
  }
  if (!problems.empty())
    return absl::InvalidArgumentError(fmt::format("{}", fmt::join(problems, "\n")));
  return datasets;
}

// Whether files that a growing dataset had are still there, and its globs no longer match them.
bool MissesOldFiles(const DatasetAdded& stored) {
  const Dataset& now = *stored.listed;
  return std::ranges::any_of(stored.flag_files, [&](const std::string& path) {
    return !std::ranges::binary_search(now.files(), path, {}, &DataFile::path) &&
           !std::ranges::binary_search(now.left_out(), path, {}, &LeftOutFile::path) &&
           File::Open(path).ok();
  });
}

}  // namespace

Status JobFiles::IndexFlagDatasets() {
  if (!of_flags_.empty()) return {};
  RIO_ASSIGN_OR_RETURN(of_flags_, LoadFlagDatasets(options_, progress_, if_new_));
  return {};
}

bool JobFiles::Grows(const DatasetAdded& stored) const {
  return options_.core.grow &&
         (stored.files.empty() ? of_flags_.contains(stored.name)
                               : !stored.globs.empty() && !options_.data_root.empty());
}

StatusOr<std::shared_ptr<const Dataset>> JobFiles::Resume(DatasetAdded& stored) {
  const std::string name = Printable(stored.name);
  std::shared_ptr<const Dataset> found;
  if (Grows(stored)) {
    RIO_ASSIGN_OR_RETURN(found, ListAgain(stored, options_, progress_));
    stored.listed = found;
  } else if (of_flags_.contains(stored.name)) {
    found = of_flags_.at(stored.name);
  } else if (stored.files.empty()) {
    return absl::FailedPreconditionError(
        fmt::format("the stored state has a dataset {}: give --{}_dataset as before", name,
                    stored.name == kTrainDataset ? "training" : "eval"));
  } else {
    const RetryScope retries({.warn = options_.load.warn});
    LoadOptions load = options_.load;
    load.format = stored.format;
    load.joined.reset();
    // An index file may have set it.
    if (stored.identity.chunk_bytes > 0) load.chunk_bytes = stored.identity.chunk_bytes;
    auto data = LoadDataset({stored.files}, load, progress_);
    if (!data.ok())
      return WithContext("the stored dataset " + name + " needs its files back", data.status());
    found = *std::move(data);
  }
  auto data = ResumeDataset(stored, found, options_.load.skip_bad_files);
  if (data.ok() && stored.listed) {
    stored.marks = MarksAfter(stored.marks.empty() ? MarksAfter({}, **data) : stored.marks, *found);
    return std::make_shared<const Dataset>((*data)->files(), found->chunk_per_task());
  }
  if (data.ok()) return data;
  return absl::FailedPreconditionError(
      fmt::format("dataset {} differs from the stored one. Start with the same files and flags as "
                  "before, or with another {} for a new job. {}",
                  name, options_.etcd ? "--job_id" : "--state_dir", Message(data.status())));
}

Status JobFiles::Attach(DatasetAdded& stored) {
  if (stored.identity.indexed() && !of_flags_.contains(stored.name)) {
    stored.data = IndicesUpTo(stored.identity.records);
    return {};
  }
  const auto known = of_store_.find(stored.name);
  if (!Grows(stored) && known != of_store_.end() && IdentityOf(*known->second) == stored.identity &&
      (stored.files.empty() ||
       std::ranges::equal(known->second->files(), stored.files, {}, &DataFile::path))) {
    stored.data = known->second;
    return {};
  }
  RIO_ASSIGN_OR_RETURN(stored.data, Resume(stored));
  if (known != of_store_.end() && stored.listed) return {};  // It has been announced.
  const std::string name = Printable(stored.name);
  for (const LeftOutFile& file : stored.data->left_out()) spdlog::warn("left out {}", file.reason);
  Announce(stored.name, *stored.data);
  spdlog::info("{} resumes from the stored state", name);
  if (stored.name != kEvalDataset && stored.order != options_.core.order) {
    spdlog::warn(
        "{} keeps its stored order; the new --shuffle and --seed apply after a Restore without a "
        "checkpoint",
        name);
  }
  return {};
}

Status JobFiles::Admit(const Datasets& new_datasets) {
  std::vector<std::string> problems;
  for (const auto& [name, data] : new_datasets) {
    if (admitted_.contains(name)) continue;
    if (const Status status =
            if_new_[name].ok() ? CheckLeftOut(*data, options_.load) : if_new_[name];
        !status.ok()) {
      problems.push_back(Message(status));
    } else {
      admitted_.insert(name);
      Announce(name, *data);
    }
  }
  return problems.empty()
             ? Status()
             : absl::InvalidArgumentError(fmt::format("{}", fmt::join(problems, "\n")));
}

StatusOr<Startup> JobFiles::Attach(std::string_view stored) {
  auto history = DecodeChanges(stored);
  if (!history.ok()) return WithContext("cannot use the stored state", history.status());
  Startup startup{
      .history = *std::move(history), .stored_bytes = stored.size(), .new_datasets = of_flags_};
  Datasets attached;
  std::vector<std::string> dropped;
  std::map<std::string, Status> stood_in;  // With the reason.
  for (Change& change : startup.history) {
    auto* dataset = std::get_if<DatasetAdded>(&change);
    if (dataset == nullptr) continue;
    Status status = Attach(*dataset);
    if (status.ok()) {
      startup.new_datasets.erase(dataset->name);
      attached[dataset->name] = dataset->data;
      // The files have moved, or release 0.1 wrote the state.
      if (dataset->files.empty() && dataset->flag_files != PathsOf(*dataset->data)) {
        dataset->flag_files = PathsOf(*dataset->data);
        dataset->stamps = StampsOf(*dataset->data);
        dataset->lost_files = LostFilesOf(*dataset->data);
        startup.edited = true;
      }
    } else if (dataset->listed && !dataset->task_sizes.empty() && !MissesOldFiles(*dataset) &&
               dataset->listed->chunk_per_task() == dataset->identity.chunk_per_task) {
      startup.new_datasets.erase(dataset->name);
      dataset->data = WithoutFiles(*dataset);
      stood_in[dataset->name] = status;
    } else if (absl::IsCancelled(status) || dataset->files.empty() ||
               of_flags_.contains(dataset->name) || IsStorageFault(dataset->files[0], status)) {
      return status;
    } else if (options_.load.skip_bad_files) {
      spdlog::warn("dropping dataset {}: {}", Printable(dataset->name), Printable(Message(status)));
      dropped.push_back(dataset->name);
    } else {
      return absl::FailedPreconditionError(
          Message(status) + "\nwith --skip_bad_files the master drops that dataset, and goes on");
    }
  }
  for (const std::string& name : dropped) EraseDataset(name, startup.history);
  for (const auto& [name, reason] : stood_in) {
    if (!MoveToPresentFiles(name, startup.history)) return reason;
    options_.load.warn(
        fmt::format("files of the last pass of {} are gone or have changed, so it goes on with "
                    "those that are there now",
                    name));
  }
  startup.edited |= !dropped.empty() || !stood_in.empty();
  RIO_RETURN_IF_ERROR(Admit(startup.new_datasets));
  of_store_ = std::move(attached);
  return startup;
}

StatusOr<std::shared_ptr<const Dataset>> LoadUnderRoot(const SetDatasetRequest& request,
                                                       const MasterOptions& options,
                                                       LoadProgress& progress) {
  LoadOptions load = options.load;
  load.root = options.data_root;
  if (!request.format.empty()) load.format = request.format;
  Status status;
  auto data = LoadGlobs(request.globs, load, progress, status);
  if (kForbidden.Matches(data.status())) return data;
  status.Update(data.ok() ? CheckLeftOut(**data, options.load) : data.status());
  if (!status.ok()) return kBadDataset(Message(status));
  return data;
}

StatusOr<std::shared_ptr<const Dataset>> ListAgain(const DatasetAdded& dataset,
                                                   const MasterOptions& options,
                                                   LoadProgress& progress) {
  LoadOptions load = options.load;
  const std::vector<std::string>& globs = dataset.globs;
  load.joined = dataset.marks;
  if (!dataset.asked_format.empty()) load.format = dataset.asked_format;
  if (!globs.empty()) load.root = options.data_root;
  const auto& of_flag =
      dataset.name == kTrainDataset ? options.training_dataset : options.eval_dataset;
  Status if_new;
  auto data = LoadGlobs(globs.empty() ? of_flag : globs, load, progress, if_new);
  if (data.ok() && (*data)->files().empty()) return ProblemList({"none of its files is finished"});
  if (!absl::IsInvalidArgument(data.status()) || !dataset.listed) return data;
  // The new files are there and cannot join, which is a loss for as long as it lasts.
  const Dataset& old = *dataset.listed;
  std::vector<LeftOutFile> left_out = old.left_out();
  std::erase_if(left_out, [](const LeftOutFile& file) { return file.path.empty(); });
  left_out.insert(left_out.begin(),
                  {.reason = "all new files: " + Message(data.status()), .lost = true});
  return std::make_shared<const Dataset>(old.files(), old.chunk_per_task(), std::move(left_out));
}

}  // namespace riomaster
