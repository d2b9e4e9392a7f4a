#include "loader/plan_reader.h"

#include <fmt/format.h>

#include "base/reading_thread.h"
#include "base/text.h"

namespace riomaster {
namespace {

// Reading ahead stops at either, and goes on at half.
constexpr size_t kMaxBatchesAhead = 64;
constexpr size_t kMaxBytesAhead = size_t{64} << 20;
// A page of the plan lasts about so many steps. Asking is also how a rank learns that it is shut
// out.
constexpr uint64_t kStepsPerPage = 16;
constexpr size_t kMaxFilesKept = 64;

}  // namespace

Status StopError(const GetPlanReply& reply) {
  if (reply.state != kStateStopped) return {};
  return absl::AbortedError("the master stopped the job: " + reply.reason.value_or(""));
}

std::shared_ptr<PlanReader> PlanReader::Start(const std::shared_ptr<Session>& session,
                                              GetPlanRequest request, const Checkpoint& from,
                                              const PlanShape& shape, uint64_t rank) {
  auto reader = std::make_shared<PlanReader>(session, std::move(request));
  auto thread =
      std::make_shared<ReadingThread>([=] { reader->End(reader->Run(from, shape, rank)); });
  return {reader.get(), [reader, thread](PlanReader* /*dropped*/) mutable {
            reader->stopped_ = true;
            reader->End({});
            thread.reset();
          }};
}

void PlanReader::End(const Status& status) {
  const std::lock_guard lock(mutex_);
  failure_ = status;
  wake_.notify_all();
}

StatusOr<Batch> PlanReader::Next() {
  std::unique_lock lock(mutex_);
  RIO_RETURN_IF_ERROR(
      guard_.AwaitRecords(wake_, lock, [this] { return !batches_.empty() || !failure_.ok(); }));
  RIO_RETURN_IF_ERROR(failure_);
  Batch batch = std::move(batches_.front());
  batches_.pop_front();
  bytes_ -= batch.bytes.size();
  if (batches_.size() <= kMaxBatchesAhead / 2 && bytes_ <= kMaxBytesAhead / 2) wake_.notify_all();
  return batch;
}

std::vector<std::string> PlanReader::files() const {
  const std::lock_guard lock(mutex_);
  return files_;
}

Status PlanReader::Run(const Checkpoint& from, const PlanShape& shape, uint64_t rank) {
  const uint64_t task_records = 1 + from.dataset.records / (1 + from.dataset.tasks());
  request_.checkpoint = EncodeCheckpoint(from);
  request_.max_tasks =
      std::min(kMaxJsonInteger,
               shape.ranks * (shape.lanes + kStepsPerPage * shape.batch_size / task_records));
  RIO_ASSIGN_OR_RETURN(const GetPlanReply first, FetchPage());
  RIO_ASSIGN_OR_RETURN(Plan plan, Plan::Start(shape, from, first.records.value_or(0),
                                              [this] { return NextPart(); }));
  std::vector<LaneReader> readers(shape.lanes);
  for (size_t usual_bytes = 0; !plan.done();) {
    Batch batch;
    batch.bytes.reserve(usual_bytes);
    RIO_RETURN_IF_ERROR(plan.Step(
        rank, [&](const Plan::Lane& lane) { return Read(lane, readers[lane.number], batch); }));
    batch.after = plan.position();
    usual_bytes = batch.bytes.size();
    RIO_RETURN_IF_ERROR(Emit(std::move(batch)));
  }
  return Emit({.after = plan.position(), .end = true});
}

StatusOr<GetPlanReply> PlanReader::FetchPage() {
  const Interrupted stopped = [this] { return stopped_.load(); };
  for (std::optional<std::string> said;;) {
    RIO_ASSIGN_OR_RETURN(GetPlanReply reply, session_->rpc().Call(request_, {stopped}));
    RIO_RETURN_IF_ERROR(StopError(reply));
    if (reply.state == kStateOk) {
      request_.start += reply.tasks.size();
      std::ranges::move(reply.tasks, std::back_inserter(page_));
      return reply;
    }
    if (std::exchange(said, reply.reason) != reply.reason)
      session_->options().warn(reply.reason.value_or(""));
    RIO_RETURN_IF_ERROR(Sleep(std::chrono::milliseconds(100), stopped));
  }
}

StatusOr<Task> PlanReader::NextPart() {
  if (page_.empty()) RIO_RETURN_IF_ERROR(FetchPage().status());
  if (page_.empty()) return absl::InternalError("the master's plan has fewer records than it said");
  Task task = std::move(page_.front());
  page_.pop_front();
  const std::lock_guard lock(mutex_);
  for (const recordio::Span& span : task.spans) {
    if (files_.size() == kMaxFilesKept) break;
    std::string path = session_->options().path_map.Apply(span.path);
    if (std::ranges::count(files_, path) == 0) files_.push_back(std::move(path));
  }
  return task;
}

Status PlanReader::Read(const Plan::Lane& lane, LaneReader& reader, Batch& batch) {
  auto& [slices, block, next, rest] = reader;
  if (rest.size() == 0) {
    rest = lane.rest;
    RIO_RETURN_IF_ERROR(slices.Start(session_->options().path_map.Apply(lane.part->spans),
                                     lane.part->skip + rest.begin - lane.part->position,
                                     rest.size()));
  }
  if (next == block.positions()) {
    next = 0;
    RIO_RETURN_IF_ERROR(
        guard_.Next(slices, lane.part->spans, block, [this] { return stopped_.load(); }).status());
    if (block.lost > 0) {
      const std::string reason(Shorten(Message(block.damage), kMaxReasonBytes));
      session_->options().warn(fmt::format("skipping {} records: {}", block.lost, reason));
      batch.damage.push_back(
          {{rest.task, rest.begin, rest.begin + block.lost}, SkipCause::kDamaged, reason});
    }
  }
  if (block.lost == 0) batch.ends.push_back(batch.bytes.append(block.records[next]).size());
  ++next;
  ++rest.begin;
  return {};
}

Status PlanReader::Emit(Batch batch) {
  std::unique_lock lock(mutex_);
  bytes_ += batch.bytes.size();
  batches_.push_back(std::move(batch));
  wake_.notify_all();
  wake_.wait(lock, [this] {
    return stopped_ || (batches_.size() < kMaxBatchesAhead && bytes_ < kMaxBytesAhead);
  });
  return stopped_ ? absl::CancelledError("the loader has moved on") : Status();
}

}  // namespace riomaster
