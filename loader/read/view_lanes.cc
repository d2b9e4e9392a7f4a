#include "loader/read/view_lanes.h"

#include <algorithm>

#include "io/retry_budget.h"
#include "loader/view/view_catalog.h"
#include "recordio/format.h"

namespace riomaster {
namespace {

constexpr uint64_t kGroupsAhead = 8;
constexpr uint64_t kItemsAhead = 4096;
constexpr size_t kGroupThreads = 8;
constexpr size_t kPassesKept = 4;

// It holds on to the copy that it has read last.
RecordCursor::Shortcut ThroughCopies(std::shared_ptr<Copies> copies,
                                     std::shared_ptr<const recordio::RowReader> rows,
                                     uint64_t decoder_bytes) {
  return [copies = std::move(copies), rows = std::move(rows), decoder_bytes,
          held = std::shared_ptr<ChunkCopy>()](const recordio::Span& span, Run records,
                                               ReadGuard& guard, const Interrupted& cancelled,
                                               recordio::Block& block) mutable {
    std::shared_ptr<ChunkCopy> copy;
    StatusOr<bool> is_read = copies->Read(
        {span, records, recordio::kBlockBytes, decoder_bytes, rows, guard, cancelled}, copy, block);
    held = std::move(copy);
    return is_read;
  };
}

}  // namespace

ViewLanes::ViewLanes(const Reading& reading, const std::vector<size_t>& parts)
    : client_(reading.client),
      arena_(reading.arena),
      copies_(reading.copies),
      read_only_(reading.options.read_only),
      horizon_(std::max(kItemsAhead, reading.options.batch_size)),
      pool_(reading.client, arena_) {
  client_.warn = OnceIn(client_.retry_for, client_.warn);
  for (const size_t i : parts)
    parts_[i] = {reading.deal.parts[i], &reading.sources[reading.deal.parts[i].source]};
}

// That is how a rank learns that the job waits or is over.
Status ViewLanes::Prepare() {
  for (auto& [number, viewed] : parts_) {
    if (viewed.permitted) continue;
    const Checkpoint& start = viewed.part.lanes->start();
    RIO_RETURN_IF_ERROR(
        viewed.source->catalog->Locate(start, {}, read_only_, client_.interrupted).status());
    viewed.permitted = true;
  }
  return {};
}

StatusOr<const ViewLanes::Pass*> ViewLanes::PassOf(Viewed& viewed, uint64_t pass, bool needed) {
  if (const auto known = viewed.passes.find(pass); known != viewed.passes.end())
    return &known->second;
  const Checkpoint base = viewed.part.lanes->BaseOf(pass);
  if (!needed && !viewed.source->views->KnownViewOf(base.dataset)) return nullptr;
  RIO_ASSIGN_OR_RETURN(const auto view, viewed.source->views->ViewOf(base.dataset));
  if (viewed.passes.size() == kPassesKept) viewed.passes.erase(viewed.passes.begin());
  Pass found{view,
             base.dataset.WithoutView(),
             {view->groups, base.order, pass, viewed.part.sizes.copies()}};
  return &viewed.passes.emplace(pass, std::move(found)).first->second;
}

StatusOr<bool> ViewLanes::Expect(Dealer::Draw draw, bool needed) {
  Viewed& viewed = parts_.at(draw.source);
  const auto [pass, position] = viewed.part.lanes->At(draw.index);
  RIO_ASSIGN_OR_RETURN(const Pass* of_pass, PassOf(viewed, pass, needed));
  if (of_pass == nullptr) return false;
  const auto [number, item] = of_pass->sequence.At(position);
  std::shared_ptr<GroupRead>& held = viewed.by_lane[draw.index % viewed.part.lanes->lanes()];
  const bool moves = !held || held->number != number || held->like.pass != pass;
  if (moves) {
    if (!needed && groups_ahead_ >= kGroupsAhead) return false;
    std::shared_ptr<GroupRead> group = viewed.by_pass_and_number[{pass, number}].lock();
    std::unique_ptr<RecordCursor> cursor;
    if (!group && held && held->view == of_pass->view) {
      if (!needed && !pool_.IsDone(held->read)) return false;
      Status status = pool_.Await(held->read, viewed.source->name);
      if (!pool_.IsDone(held->read)) return status;
      cursor = std::move(held->cursor);
    }
    held = group ? group : Read(viewed, *of_pass, pass, number, std::move(cursor));
    ++groups_ahead_;
  }
  expected_.push_back({&viewed, held, item, moves});
  return true;
}

std::shared_ptr<GroupRead> ViewLanes::Read(Viewed& viewed, const Pass& of_pass, uint64_t pass,
                                           uint64_t number, std::unique_ptr<RecordCursor> cursor) {
  const Source& source = *viewed.source;
  if (!cursor && !source.length) {
    ClientOptions client = client_;
    client.rows = source.rows;
    cursor = std::make_unique<RecordCursor>(source.views->of_records(), of_pass.files, client);
    if (viewed.part.sizes.copies())
      cursor->Use(ThroughCopies(copies_, source.rows, viewed.part.sizes.reader));
  }
  const uint64_t key = viewed.part.KeyOf(pass);
  const bool shuffles = viewed.part.lanes->start().order.shuffle;
  auto group = std::make_shared<GroupRead>(
      GroupRead{of_pass.view,
                number,
                shuffles ? std::optional(HashMix(~key, number)) : std::nullopt,
                {"", "", source.name, pass, key},
                std::move(cursor)});
  group->read.work = [group = group.get(), arena = arena_](ReadPool::Thread& thread) {
    return group->Fill(*arena, thread.cancelled);
  };
  pool_.Add({group, &group->read}, source.length ? 1 : kGroupThreads);
  auto& known = viewed.by_pass_and_number;
  if (known.size() > 2 * (viewed.by_lane.size() + groups_ahead_))
    std::erase_if(known, [](const auto& entry) { return entry.second.expired(); });
  known[{pass, number}] = group;
  return group;
}

Status ViewLanes::Take(uint64_t position, LaneBatch& batch) {
  const auto& [viewed, group, item, begins_group] = expected_.front();
  RIO_RETURN_IF_ERROR(pool_.Await(group->read, viewed->source->name));
  LaneBatch::Contents& contents = *batch.contents;
  bool is_damaged = false;
  for (const Slice& slice : group->items[item]) {
    const auto& [end, file, index_after, damage] =
        *std::ranges::upper_bound(group->neighbours, slice.record, {}, &GroupRead::Neighbours::end);
    if (damage.ok()) {
      contents.parts.resize(batch.records.size(), {});
      contents.parts.push_back(
          {contents.items, group->numbers[slice.record], slice.begin, slice.end});
      batch.records.push_back(group->records.empty() ? "" : group->records[slice.record]);
      contents.origins.push_back(
          {file, index_after - (end - slice.record), group->number, slice.record});
    } else if (slice.end > 0 && !std::exchange(is_damaged, true)) {
      contents.damage.push_back(
          {position,
           1,
           {{group->number, item, item + 1}, SkipCause::kDamaged, Message(damage)},
           viewed->part.source,
           group->like.pass,
           file->path});
    }
  }
  ++contents.items;
  if (batch.memory.empty() || batch.memory.back() != group) batch.memory.push_back(group);
  groups_ahead_ -= begins_group ? 1 : 0;
  expected_.pop_front();
  return {};
}

}  // namespace riomaster
