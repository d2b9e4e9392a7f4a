#include "protocol/inspect.h"

#include <algorithm>

#include "base/text.h"
#include "io/retry_budget.h"
#include "recordio/row_reader.h"
#include "recordio/slice_reader.h"
#include "recordio/version.h"
#include "riomaster/checkpoint.h"

namespace riomaster {
namespace {

constexpr size_t kMaxLostRuns = 1000;              // The last one then stands for all that follow.
constexpr std::chrono::seconds kRetryCheckFor{2};  // The reader asks again.

recordio::Span SpanOfChunk(const DataFile& file, size_t chunk) {
  const auto [offset, first] = file.start(chunk);
  const auto [end, last] = file.start(chunk + 1);
  recordio::Span span{file.path, file.index.format, file.index.variant, offset, end - offset,
                      1,         last - first};
  // A file is read whatever its version, since damage changes that.
  if (IsUrl(file.path)) span.version = file.version;
  if (!file.index.etag.empty()) span.etag = file.index.etag;
  span.checksums = file.ChecksumsOf(chunk);
  return span;
}

// The error says that a read failed, and not just a check.
Status FindLost(const recordio::Span& span, CheckChunkReply& reply) {
  std::vector<SkipReport>& lost = reply.lost;
  if (recordio::TraitsOf(span.format).columnar) {
    const auto checksum = recordio::ChecksumOfRowGroup(span);
    if (checksum.ok()) reply.checksum = *checksum;
    if (!checksum.ok())
      lost.push_back(
          {0, span.records, std::string(Shorten(Message(checksum.status()), kMaxReasonBytes))});
    return checksum.status();
  }
  recordio::SliceReader reader;
  RIO_CHECK(reader.Start({span}, 0, span.records).ok());
  for (recordio::Block block;;) {
    const StatusOr<bool> more = reader.Next(block);
    if (!more.ok()) reader.LoseRestOfSpan(block, more.status());
    if (!more.value_or(true)) return {};
    if (block.lost == 0) continue;
    const uint64_t position = reader.span_position();
    if (lost.size() == kMaxLostRuns ||
        (!lost.empty() && lost.back().position + lost.back().records == position)) {
      lost.back().records = position + block.lost - lost.back().position;
    } else {
      lost.push_back(
          {position, block.lost, std::string(Shorten(Message(block.damage), kMaxReasonBytes))});
    }
    if (!more.ok()) return more.status();
  }
}

bool HasLossIn(const DataFile& file, Run bytes) {
  const auto chunks = file.chunks();
  size_t chunk = std::ranges::upper_bound(chunks, bytes.begin, {}, &recordio::ChunkStart::offset) -
                 chunks.begin();
  CheckChunkReply found;
  for (chunk -= chunk > 0 ? 1 : 0;
       chunk < chunks.size() && chunks[chunk].offset < bytes.end && found.lost.empty(); ++chunk) {
    recordio::Span span = SpanOfChunk(file, chunk);
    span.checksums.reset();  // Another file would fail them too.
    FindLost(span, found).IgnoreError();
  }
  return !found.lost.empty();
}

// Whether a file whose samples have changed is still the indexed one. Wherever it has changed,
// reading must find a fault. Where another file has been written over it, reading finds none.
bool IsOnlyDamaged(const DataFile& file, const recordio::Samples& samples) {
  int same = 0;
  int other = 0;
  for (size_t i = 0; i < samples.size(); ++i) {
    if (samples[i] != 0) ++(samples[i] == file.index.samples[i] ? same : other);
    const auto [offset, length] = recordio::PlaceOfSample(i, file.index.size);
    if (samples[i] != file.index.samples[i] && !HasLossIn(file, {offset, offset + length}))
      return false;
  }
  if (other <= std::min(same, 1)) return true;
  // One torn record may lie in a chunk with many foreign ones, so the headers must agree too.
  const StatusOr<recordio::FileIndex> now = recordio::IndexFile(
      file.path, {.format = recordio::FormatOption(file.index.format, file.index.variant)});
  if (now.ok()) return now->fingerprint == file.index.fingerprint;
  return other <= same && file.index.chunk_bytes == 0 && !file.index.streamed;
}

// As in a copy that is still being written.
bool HasZerosAtAnEnd(const File& file, uint64_t begin, uint64_t end) {
  std::array<char, 16> bytes{};
  const uint64_t size = std::min<uint64_t>(bytes.size(), end - begin);
  return std::ranges::any_of(std::array{begin, end - size}, [&](uint64_t offset) {
    return file.Read(offset, size, bytes.data()).ok() && bytes == decltype(bytes){};
  });
}

CheckChunkReply Verdict(std::string_view verdict) { return {.verdict = std::string(verdict)}; }

// An object never changes in place, and a failed request says nothing about it.
CheckChunkReply InspectChunkOfObject(const DataFile& file, size_t chunk) {
  const RetryScope retries({kRetryCheckFor, RetryScope::Current().interrupted});
  CheckChunkReply reply;
  const Status read = FindLost(SpanOfChunk(file, chunk), reply);
  if (!read.ok()) return Verdict(read.code() == kObjectReplaced ? kChunkReplaced : kChunkUnknown);
  reply.verdict = reply.lost.empty() ? kChunkIntact : kChunkDamaged;
  return reply;
}

}  // namespace

CheckChunkReply InspectChunk(const DataFile& file, size_t chunk) {
  if (IsUrl(file.path)) return InspectChunkOfObject(file, chunk);
  const StatusOr<File> opened = File::Open(file.path);
  if (!opened.ok()) return Verdict(kChunkUnknown);
  const uint64_t changed_ns = opened->ChangedNs();
  const auto [samples, error] = recordio::SampleFile(*opened, file.index.size);
  // If nothing can be read, the fault may well be this machine's or the file server's.
  if (!error.ok() && opened->size() >= file.index.size && samples == recordio::Samples{})
    return Verdict(kChunkUnknown);

  CheckChunkReply reply;
  const bool readable = FindLost(SpanOfChunk(file, chunk), reply).ok();
  if (samples != file.index.samples) {
    if (!IsOnlyDamaged(file, samples))
      reply = Verdict(kChunkReplaced);
    else
      reply.version = recordio::VersionOf(file.index.size, samples);
  }
  // What was read during a write proves nothing, unless that write left the samples alone.
  if (ChangedNs(file.path) != changed_ns &&
      samples != recordio::SampleFile(*opened, file.index.size).samples)
    return Verdict(kChunkUnknown);
  if (!reply.verdict.empty()) return reply;
  if (changed_ns != file.changed_ns) reply.changed = std::to_string(changed_ns);
  const bool zeroed = reply.changed && HasZerosAtAnEnd(*opened, file.start(chunk).offset,
                                                       file.start(chunk + 1).offset);
  reply.verdict = reply.lost.empty()    ? kChunkIntact
                  : !readable || zeroed ? kChunkMissing
                                        : kChunkDamaged;
  return reply;
}

}  // namespace riomaster
