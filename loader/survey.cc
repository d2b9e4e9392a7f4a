#include "loader/survey.h"

#include <algorithm>

#include "loader/read/chunk_sizes.h"
#include "loader/read/lane_count.h"
#include "recordio/format.h"

namespace riomaster {

Status Survey::ForEachSource(absl::FunctionRef<Status(size_t, Catalog&)> work) {
  for (size_t i = 0; i < rank_.sources.size(); ++i) {
    if (const Status status = work(i, *rank_.sources[i].catalog); !status.ok())
      return rank_.Naming(i, status);
  }
  return {};
}

Status Survey::Admit() {
  if (rank_.forked()) return rank_.CheckUsable();
  const Status status = ForEachSource([&](size_t source, Catalog& catalog) -> Status {
    if (!position_->Lacks(source)) return {};
    RIO_RETURN_IF_ERROR(rank_.CheckUsable());
    RIO_ASSIGN_OR_RETURN(const Checkpoint start, catalog.Start(interrupted_));
    RIO_ASSIGN_OR_RETURN(const bool grows, catalog.Grows(interrupted_));
    RIO_RETURN_IF_ERROR(position_->Admit(source, start, grows));
    return Count(source, catalog);
  });
  const std::vector<std::string> warnings = position_->TakeWarnings();
  std::ranges::for_each(warnings, std::cref(rank_.client.warn));
  return status;
}

Status Survey::Count(size_t source, Catalog& catalog) {
  const std::optional<Checkpoint> base = position_->Uncounted(source);
  if (!base) return {};
  const auto reply = catalog.Locate(*base, {}, /*read_only=*/true, interrupted_);
  if (reply.ok()) return position_->Count(source, reply->records);
  if (!IsMisfit(reply.status())) return reply.status();
  RIO_ASSIGN_OR_RETURN(const bool grows, catalog.Grows(interrupted_));
  std::optional<FileSet> now;
  if (grows) {
    RIO_ASSIGN_OR_RETURN(now, catalog.ChooseFiles("", interrupted_));
  }
  const auto move = [&](Schedule& schedule) { return schedule.DoWithoutFiles(source, now); };
  return position_.Rewind(move) ? Status() : reply.status();
}

Status Survey::FixFiles() {
  RIO_RETURN_IF_ERROR(Admit());
  return ForEachSource([&](size_t source, Catalog& catalog) -> Status {
    // It also learns the master's flags.
    RIO_ASSIGN_OR_RETURN(found_[source].grows, catalog.Grows(interrupted_));
    RIO_RETURN_IF_ERROR(ChooseFiles(source, std::nullopt).status());
    return Count(source, catalog);
  });
}

StatusOr<bool> Survey::ChooseFiles(size_t source, std::optional<Run> ahead) {
  if (!found_[source].grows) return false;
  const std::optional<uint64_t> pass = position_->OpenPass(source, ahead);
  if (!pass) return false;
  const Source& of = rank_.sources[source];
  RIO_ASSIGN_OR_RETURN(const FileSet files, choice_.Choose(*of.catalog, of.name, *pass));
  RIO_ASSIGN_OR_RETURN(const bool other, position_.SetFiles(source, *pass, files, ahead));
  if (other && !ahead) found_[source].samples.reset();
  return other;
}

StatusOr<bool> Survey::ChooseFiles(Run ahead) {
  RIO_RETURN_IF_ERROR(ForEachSource([&](size_t source, Catalog& /*catalog*/) -> Status {
    RIO_ASSIGN_OR_RETURN(const bool other, ChooseFiles(source, ahead));
    has_other_files_ |= other;
    return {};
  }));
  return std::exchange(has_other_files_, false);
}

Status Survey::Sample(size_t source) {
  if (found_[source].samples) return {};
  const DatasetIdentity files = position_->LayoutOf(source).base.dataset.WithoutView();
  RIO_ASSIGN_OR_RETURN(found_[source].samples,
                       SampleSpans(rank_.sources[source].of_records(), files, interrupted_));
  return {};
}

StatusOr<uint64_t> Survey::LanesOf(size_t source) {
  const Source& of = rank_.sources[source];
  if (of.weight() == 0) return 0;
  if (of.length && !of.views) return rank_.shape.lanes > 0 ? rank_.shape.lanes : rank_.shape.ranks;
  // Also since a rank that has nothing in a step asks for files, when the master may be away.
  RIO_RETURN_IF_ERROR(Sample(source));
  auto& [grows, samples, warned] = found_[source];
  LoaderState layout = position_->LayoutOf(source);
  if (!of.length && NeedsSizes(layout, rank_.options)) {
    RIO_ASSIGN_OR_RETURN(layout.sizes, MeasureChunks(of, layout.base.dataset.WithoutView(),
                                                     samples.value(), rank_.client, rank_.arena));
  }
  if (const uint64_t free = position_->FreePass(source);
      layout.sizes.largest > 0 && (free == 0 || !layout.sizes.use))
    layout.sizes.use = {NeedsCopies(layout, rank_.shape, of), free};
  position_->SetSizes(source, layout.sizes);
  std::shared_ptr<const View> view;
  if (of.views) {
    RIO_ASSIGN_OR_RETURN(view, of.views->ViewOf(layout.base.dataset));
  }
  const auto [lanes, warning] = ChooseLanes(
      {layout, rank_.shape, of, HasObjects(samples.value()), rank_.mixed(), grows, view.get()});
  if (!warning.empty() && !std::exchange(warned, true))
    rank_.client.warn(Message(rank_.Naming(source, absl::UnknownError(warning))));
  return lanes;
}

Status Survey::CutLanes() {
  RIO_RETURN_IF_ERROR(FixFiles());
  std::vector<uint64_t> lanes;
  RIO_RETURN_IF_ERROR(ForEachSource([&](size_t source, Catalog& /*catalog*/) -> Status {
    RIO_ASSIGN_OR_RETURN(lanes.emplace_back(), LanesOf(source));
    return {};
  }));
  return position_.Cut(lanes);
}

StatusOr<std::vector<LaneLoader::SomeFile>> Survey::SomeFiles() {
  RIO_RETURN_IF_ERROR(Admit());
  std::vector<LaneLoader::SomeFile> files;
  RIO_RETURN_IF_ERROR(ForEachSource([&](size_t source, Catalog& /*catalog*/) -> Status {
    if (rank_.sources[source].weight() == 0) return {};
    RIO_RETURN_IF_ERROR(Sample(source));
    for (const recordio::Span& span : found_[source].samples.value()) {
      if (!files.empty() && files.back().name == span.path) continue;
      files.push_back({span.path, rank_.client.path_map.Apply(span.path),
                       recordio::FormatOption(span.format, span.variant.value_or("")),
                       rank_.sources[source].name});
    }
    return {};
  }));
  return files;
}

void Survey::Loaded() {
  for (size_t i = 0; i < found_.size(); ++i) {
    const FileMarks marks = position_->LayoutOf(i).marks;
    rank_.sources[i].catalog->Recall(marks);
    found_[i].samples.reset();
  }
  const uint64_t fingerprint = position_->Fingerprint(/*grows=*/false);
  choice_.Rewound(fingerprint);
}

}  // namespace riomaster
