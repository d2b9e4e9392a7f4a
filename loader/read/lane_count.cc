#include "loader/read/lane_count.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "loader/read/chunk_pool.h"
#include "recordio/format.h"

namespace riomaster {
namespace {

constexpr uint64_t kSampledSpans = 64;
constexpr size_t kMeasuredChunks = 8;
constexpr uint64_t kMeasuredBytes = uint64_t{16} << 20;  // Of each.
constexpr uint64_t kChunksPerMeasuredOne = 32;  // Of objects, since each rank fetches them.
// Numbers with many divisors, so that a resume at another size can often keep its lanes.
constexpr std::array<uint64_t, 17> kLanesOfARank = {3840, 1920, 960, 480, 240, 180, 120, 96, 60,
                                                    48,   36,   24,  16,  12,  6,   4,   2};
constexpr uint64_t kUsualLanes = 240;
// Half as many mix a batch as well, and with large chunks they start sooner and take less memory.
constexpr uint64_t kCheapBytes = uint64_t{128} << 20;
// Each pass of a small source of a mix is planned anew, so its lanes should not be shorter.
constexpr uint64_t kLeastRecordsOfALane = 8;

uint64_t LanesThatFit(const LoaderState& state, uint64_t ranks, uint64_t bytes) {
  const auto [largest, total, streamed, reader] = state.sizes;
  if (total <= bytes) return kLanesOfARank[0];
  // A lane that starts in the middle of a streamed file must decode all that comes before.
  if (streamed) {
    const uint64_t fit = bytes / (3 * kStreamedBytes + reader);
    return std::clamp<uint64_t>(std::min(state.base.dataset.chunks / ranks, fit), 1, kUsualLanes);
  }
  return std::max<uint64_t>(1, bytes / largest);
}

// By the master's names, since all ranks must agree.
bool HasObjects(const std::vector<recordio::Span>& samples) {
  return std::ranges::any_of(samples, IsUrl, &recordio::Span::path);
}

// The chunk in which a lane starts is also fetched by the lane before it: all of it, or half if it
// is streamed. This keeps that below a sixth of the data.
uint64_t LanesWorthFetching(const LoaderState& state, uint64_t ranks, bool mixed) {
  if (!mixed && KeepsFirstChunks(state.sizes, ranks)) return kLanesOfARank[0];
  return std::max<uint64_t>(1, state.base.dataset.chunks / ranks / (state.sizes.streamed ? 3 : 7));
}

// Those of the state if they will do.
uint64_t OwnLanes(const LoaderState& state, const Shape& shape, uint64_t wanted, uint64_t fit) {
  const auto* most = std::ranges::find_if(
      kLanesOfARank, [&](uint64_t lanes) { return lanes <= std::min(wanted, fit); });
  const uint64_t own = most == kLanesOfARank.end() ? 1 : *most;
  if (state.cuts.empty() || state.cuts.back().lanes % shape.ranks != 0) return own;
  const uint64_t kept = state.cuts.back().lanes / shape.ranks;
  return kept <= fit && kept >= std::min(own, shape.batch_size) ? kept : own;
}

LaneChoice LanesFor(const LoaderState& state, const Shape& shape,
                    const std::vector<recordio::Span>& samples, std::optional<double> mix_share) {
  const double share = mix_share.value_or(1);
  const uint64_t in_memory = LanesThatFit(state, shape.ranks, LaneBytes(share));
  const uint64_t fit =
      HasObjects(samples)
          ? std::min(in_memory, LanesWorthFetching(state, shape.ranks, mix_share.has_value()))
          : in_memory;
  uint64_t wanted = 1;
  if (state.base.order.shuffle) {
    const auto part = [&](uint64_t whole) {
      return static_cast<uint64_t>(std::ceil(static_cast<double>(whole) * share));
    };
    const bool cheap =
        std::min(state.sizes.total, part(kUsualLanes) * state.sizes.largest) <= part(kCheapBytes);
    wanted = part(cheap ? kUsualLanes : kUsualLanes / 2);
    while (wanted < std::min(shape.batch_size, kLanesOfARank[0])) wanted *= 2;
  }
  const uint64_t own = OwnLanes(state, shape, wanted, fit);
  LaneChoice choice{own * shape.ranks};
  if (own < wanted && own * 10 < shape.batch_size * 9) {
    std::string cause =
        state.sizes.streamed
            ? "a compressed file or a large row group can only be read from its start"
            : fmt::format("a decoded chunk takes up to {} KiB and a rank's lanes may hold {} MiB",
                          state.sizes.largest >> 10, LaneBytes(share) >> 20);
    std::string remedy(recordio::TraitsOf(samples.at(0).format).how_to_divide);
    if (fit < in_memory) {
      cause =
          fmt::format("the data has only {} chunks, and each place costs the download of one more",
                      state.base.dataset.chunks);
      remedy = fmt::format("give lanes={}, or make smaller chunks",
                           std::min(wanted, in_memory) * shape.ranks);
    }
    choice.warning = fmt::format(
        "the shuffle is weaker than usual: a batch of {} draws from only {} places in the data, "
        "since {}. For a {} shuffle, {}",
        shape.batch_size, own, cause, fit < in_memory ? "better" : "full", remedy);
  }
  return choice;
}

}  // namespace

uint64_t LaneBytes(double share) {
  return static_cast<uint64_t>(static_cast<double>(kLaneBytes) * share);
}

bool KeepsFirstChunks(const ChunkSizes& sizes, uint64_t ranks) {
  return ranks == 1 && sizes.total <= kLaneBytes;
}

StatusOr<std::vector<recordio::Span>> SampleSpans(Catalog& catalog, const DatasetIdentity& dataset,
                                                  const Interrupted& interrupted) {
  std::vector<Range> ranges;
  for (uint64_t i = 0; i < kSampledSpans && dataset.records > 0; ++i) {
    const uint64_t record = dataset.records * (2 * i + 1) / (2 * kSampledSpans);
    ranges.push_back({record, record + 1});
  }
  RIO_ASSIGN_OR_RETURN(const LocateRecordsReply reply,
                       catalog.Locate({dataset}, ranges, /*read_only=*/true, interrupted));
  std::vector<recordio::Span> spans;
  for (const Task& task : reply.tasks) {
    if (spans.empty() || spans.back() != task.spans.at(0)) spans.push_back(task.spans.at(0));
  }
  return spans;
}

StatusOr<ChunkSizes> MeasureChunks(const Source& source, const DatasetIdentity& dataset,
                                   std::vector<recordio::Span> samples, uint64_t ranks,
                                   const ClientOptions& options,
                                   const std::shared_ptr<Arena>& arena) {
  ChunkPool pool(options, {{source.catalog->damage_check(), source.rows}}, arena);
  size_t count = std::min(kMeasuredChunks, samples.size());
  if (HasObjects(samples))
    count = std::clamp<size_t>(dataset.chunks / ranks / kChunksPerMeasuredOne, 1, count);
  std::vector<std::shared_ptr<Chunk>> chunks;
  for (size_t i = 0; i < count; ++i) {
    const recordio::Span& span = samples[(2 * i + 1) * samples.size() / (2 * count)];
    chunks.push_back(
        std::make_shared<Chunk>(Chunk{.span = span,
                                      .most_bytes = span.streamed ? kStreamedBytes : kMeasuredBytes,
                                      .keeps_reader = false}));
    pool.Read(chunks.back());
  }
  ChunkSizes sizes{.largest = 1};
  double record_bytes = 0;
  for (const std::shared_ptr<Chunk>& chunk : chunks) {
    RIO_RETURN_IF_ERROR(pool.Await(*chunk));
    const auto records = static_cast<double>(chunk->span.records);
    const double each =
        std::max(static_cast<double>(chunk->bytes) / static_cast<double>(chunk->records.size()),
                 static_cast<double>(chunk->span.length) / records);
    sizes.largest = std::max(sizes.largest, static_cast<uint64_t>(each * records));
    sizes.streamed |= chunk->span.streamed.has_value();
    sizes.reader = std::max(sizes.reader, chunk->reader_bytes);
    record_bytes += each / static_cast<double>(count);
  }
  sizes.total = std::max(
      dataset.bytes,
      static_cast<uint64_t>(std::min(record_bytes * static_cast<double>(dataset.records), 1e18)));
  return sizes;
}

bool NeedsSizes(const LoaderState& state, const LaneLoaderOptions& options) {
  const bool has_many = !state.cuts.empty() && state.cuts.back().lanes > options.ranks;
  return state.sizes.largest == 0 &&
         (state.base.order.shuffle || options.lanes > options.ranks || has_many);
}

LaneChoice ChooseLanes(const LoaderState& state, const LaneLoaderOptions& options,
                       const std::vector<recordio::Span>& samples) {
  if (options.lanes > 0) return {options.lanes};
  return LanesFor(state, {options.ranks, options.batch_size}, samples, std::nullopt);
}

LaneChoice ChooseLanesInMix(const LoaderState& state, const LaneLoaderOptions& options,
                            const std::vector<recordio::Span>& samples, const Source& source,
                            bool grows) {
  if (options.lanes > 0) return {options.lanes};
  const double of_batch = std::ceil(static_cast<double>(options.batch_size) * source.weight());
  LaneChoice choice =
      LanesFor(state, {options.ranks, static_cast<uint64_t>(of_batch)}, samples, source.share);
  const uint64_t most = state.base.dataset.records / options.ranks / kLeastRecordsOfALane;
  if (!grows) choice.lanes = std::min(choice.lanes, std::max<uint64_t>(1, most) * options.ranks);
  return choice;
}

uint64_t ChooseLanesInView(const LoaderState& state, const Shape& shape,
                           const std::vector<recordio::Span>& samples, const Source& source,
                           const View& view) {
  constexpr uint64_t kLanesOfRows = 48;  // Each row is itself from many places in its group.
  constexpr uint64_t kFewLanes = 4;
  constexpr uint64_t kBytesBesideARecord = 40;
  const bool shuffles = state.base.order.shuffle;
  const bool keeps_records = view.rule.kind == ViewKind::kWhere;
  if (shape.lanes == 1 && source.length && keeps_records && shuffles) return kLanesOfARank[0];
  if (shape.lanes > 0) return shape.lanes;
  const auto usual = static_cast<double>(keeps_records ? kUsualLanes : kLanesOfRows);
  uint64_t wanted = shuffles ? static_cast<uint64_t>(std::ceil(usual * source.share)) : 1;
  while (shuffles && wanted < std::min(shape.batch_size, kLanesOfARank[0])) wanted *= 2;

  const auto [largest, total, streamed, reader] = state.sizes;
  const uint64_t records = std::max<uint64_t>(1, state.base.dataset.WithoutView().records);
  const uint64_t of_lane =
      view.groups.usual_records() * (total / records + kBytesBesideARecord) * 5 / 4 + 1;
  uint64_t fit = LaneBytes(source.share) / (of_lane + (streamed ? reader + kStreamedBytes : 0));
  if (total + records * kBytesBesideARecord <= LaneBytes(source.share)) fit = kLanesOfARank[0];
  // A lane decodes its first stretch from the start, and fetches a group that another has too.
  if (streamed) fit = std::min(fit, std::max(kFewLanes, view.groups.stretches() / shape.ranks));
  if (HasObjects(samples) && !KeepsFirstChunks(state.sizes, shape.ranks))
    fit = std::min(fit, std::max(kFewLanes, view.groups.size() / shape.ranks / 7));
  return OwnLanes(state, shape, wanted, fit) * shape.ranks;
}

}  // namespace riomaster
