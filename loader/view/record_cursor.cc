#include "loader/view/record_cursor.h"

#include <algorithm>

namespace riomaster {
namespace {

constexpr uint64_t kBytesAheadOfACursor = uint64_t{4} << 20;

}  // namespace

RecordCursor::RecordCursor(std::shared_ptr<Catalog> catalog, const DatasetIdentity& files,
                           const ClientOptions& client)
    : catalog_(std::move(catalog)),
      files_(files),
      path_map_(client.path_map),
      guard_(client, catalog_->damage_check(), nullptr),
      reader_(client.rows, kBytesAheadOfACursor) {}

Status RecordCursor::Start(Run range, const Interrupted& interrupted) {
  RIO_ASSIGN_OR_RETURN(
      LocateRecordsReply reply,
      catalog_->Locate({files_}, {{range.begin, range.end}}, /*read_only=*/true, interrupted));
  const uint64_t skip = reply.tasks.at(0).skip;
  spans_.clear();
  for (Task& task : reply.tasks) std::ranges::move(task.spans, std::back_inserter(spans_));
  end_ = begin_ = range.begin - skip;
  for (const recordio::Span& span : spans_) end_ += span.records;
  read_ = {range.begin, range.begin};
  span_end_ = begin_ + spans_.at(0).records;
  return reader_.Start(path_map_.Apply(spans_), skip, end_ - range.begin);
}

StatusOr<std::optional<RecordCursor::Some>> RecordCursor::TakeShortcut(
    Run range, const Interrupted& interrupted) {
  if (!started_ || range.begin < begin_ || range.begin >= end_) {
    started_ = false;
    RIO_RETURN_IF_ERROR(Start(range, interrupted));
    started_ = true;
  }
  auto span = spans_.begin();
  uint64_t skip = range.begin - begin_;
  while (skip >= span->records) skip -= span++->records;
  if (!span->streamed) return std::nullopt;
  RIO_ASSIGN_OR_RETURN(const bool is_read,
                       shortcut_(*span, {skip, std::min(span->records, skip + range.size())},
                                 guard_, interrupted, copied_));
  if (!is_read) return std::nullopt;
  return Some{&*span, span->first_record + skip, copied_.records, copied_.lost, copied_.damage};
}

StatusOr<RecordCursor::Some> RecordCursor::Read(Run range, const Interrupted& interrupted) {
  if (shortcut_) {
    RIO_ASSIGN_OR_RETURN(std::optional<Some> some, TakeShortcut(range, interrupted));
    if (some) return *std::move(some);
  }
  const bool is_ahead = range.begin >= read_.begin && range.begin < std::min(end_, span_end_ + 1);
  if (!std::exchange(started_, false) || !is_ahead) RIO_RETURN_IF_ERROR(Start(range, interrupted));
  while (range.begin >= read_.end) {
    RIO_RETURN_IF_ERROR(Check(interrupted));
    RIO_RETURN_IF_ERROR(guard_.Next(reader_, spans_, block_, interrupted).status());
    read_ = {read_.end, read_.end + block_.positions()};
    span_end_ = read_.begin - reader_.span_position() + reader_.span().records;
  }
  started_ = true;
  const uint64_t skip = range.begin - read_.begin;
  const uint64_t count = std::min(range.end, read_.end) - range.begin;
  const recordio::Span& span = spans_[reader_.span_index()];
  const uint64_t first_index = span.first_record + reader_.span_position() + skip;
  if (block_.lost > 0) return Some{&span, first_index, {}, count, block_.damage};
  return Some{&span, first_index, std::span(block_.records).subspan(skip, count)};
}

}  // namespace riomaster
