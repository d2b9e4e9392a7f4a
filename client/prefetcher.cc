#include "client/prefetcher.h"

#include "recordio/row_reader.h"

namespace riomaster {
namespace {

uint64_t BytesOf(const recordio::Block& block) {
  return sizeof(Prefetched) + block.bytes.capacity() +
         block.records.capacity() * sizeof(std::string_view);
}

bool NeedsRowReader(const FeedEvent* event) {
  const auto* holding = std::get_if<std::shared_ptr<Holding>>(event);
  return holding != nullptr && std::ranges::any_of((*holding)->task.spans, [](const auto& span) {
           return recordio::TraitsOf(span.format).columnar;
         });
}

}  // namespace

void Prefetcher::Stop() {
  const std::lock_guard lock(mutex_);
  stopped_ = true;
  reader_wake_.notify_one();
}

void Prefetcher::Push(FeedEvent event) {
  const std::lock_guard lock(mutex_);
  input_.push_back(std::move(event));
  reader_wake_.notify_one();
}

StatusOr<Prefetched> Prefetcher::Pop(recordio::Block& spent) {
  std::unique_lock lock(mutex_);
  if (spent.bytes.capacity() > 0 && spare_bytes_ <= max_bytes_) {
    spare_bytes_ += BytesOf(spent);
    spare_.push_back(std::exchange(spent, {}));
  }
  spent.Clear();
  RIO_RETURN_IF_ERROR(
      guard_.AwaitRecords(consumer_wake_, lock, [this] { return !output_.empty(); }));
  Prefetched item = std::move(output_.front());
  output_.pop_front();
  if (const auto* read = std::get_if<SpanBlock>(&item)) output_bytes_ -= BytesOf(read->block);
  if (!rows_loaded_ && NeedsRowReader(std::get_if<FeedEvent>(&item))) {
    lock.unlock();
    if (const auto& rows = session_->options().rows) rows->Load();
    lock.lock();
    rows_loaded_ = true;
    reader_wake_.notify_one();
  }
  if (output_bytes_ <= max_bytes_ / 2) reader_wake_.notify_one();
  return item;
}

void Prefetcher::Run() {
  recordio::SliceReader reader(session_->options().rows);
  while (true) {
    std::unique_lock lock(mutex_);
    reader_wake_.wait(lock, [this] { return stopped_ || !input_.empty(); });
    if (stopped_) return;
    const FeedEvent event = std::move(input_.front());
    input_.pop_front();
    lock.unlock();
    Emit(event);
    if (NeedsRowReader(&event)) {
      lock.lock();
      reader_wake_.wait(lock, [this] { return stopped_ || rows_loaded_; });
      lock.unlock();
    }
    if (const auto* holding = std::get_if<std::shared_ptr<Holding>>(&event))
      Emit(TaskEnd{Read(**holding, reader)});
  }
}

Status Prefetcher::Read(const Holding& holding, recordio::SliceReader& reader) {
  const Task& task = holding.task;
  RIO_RETURN_IF_ERROR(
      reader.Start(session_->options().path_map.Apply(task.spans), task.skip, task.records));
  uint64_t positions = 0;
  const Interrupted cancelled = [&] {
    return stopped_ || holding.stale || session_->closed() || positions >= holding.records();
  };
  while (!cancelled()) {
    SpanBlock read;
    std::unique_lock lock(mutex_);
    reader_wake_.wait(lock, [this] { return stopped_ || output_bytes_ <= max_bytes_; });
    if (stopped_) break;
    if (!spare_.empty()) {
      read.block = std::move(spare_.back());
      spare_.pop_back();
      spare_bytes_ -= BytesOf(read.block);
    }
    lock.unlock();
    RIO_RETURN_IF_ERROR(guard_.Next(reader, task.spans, read.block, cancelled).status());
    positions += read.block.positions();
    read.span = reader.span_index();
    Emit(std::move(read));
  }
  return {};
}

void Prefetcher::Emit(Prefetched item) {
  const std::lock_guard lock(mutex_);
  if (const auto* read = std::get_if<SpanBlock>(&item)) output_bytes_ += BytesOf(read->block);
  output_.push_back(std::move(item));
  consumer_wake_.notify_one();
}

}  // namespace riomaster
