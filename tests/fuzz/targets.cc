#include "tests/fuzz/targets.h"

#include <fmt/format.h>
#include <sys/mman.h>

#include <boost/json/parse.hpp>

#include "base/checksum.h"
#include "base/descriptor.h"
#include "base/endian.h"
#include "base/text.h"
#include "dataset/index/index_file.h"
#include "master/server/service.h"
#include "recordio/parquet/column_pages.h"
#include "recordio/slice_reader.h"
#include "riomaster/checkpoint.h"
#include "riomaster/reader.h"
#include "tests/support/fake_data.h"

namespace riomaster {
namespace {

// Whatever the bytes, the index, the sequential reader and the slice reader must agree.
void FuzzFileAs(const std::string& format, std::string_view bytes) {
  const Descriptor fd(::memfd_create("fuzz", 0));
  RIO_CHECK(WriteAll(fd.get(), bytes, "memory").ok());
  const std::string path = "/proc/self/fd/" + std::to_string(fd.get());
  recordio::Block block;
  uint64_t digest = 0;
  uint64_t records = 0;
  const auto add = [&](int sign) {
    for (const std::string_view record : block.records) digest += sign * HashMix(Crc32c(record));
    records += sign * block.records.size();
  };
  auto reader = recordio::Reader::Open(path, {format});
  bool clean = reader.ok();
  for (StatusOr<bool> more = clean; more.value_or(true); clean &= more.ok()) {
    more = reader->Next(block);
    if (absl::IsUnavailable(more.status())) return;  // No memory for a zstd window.
    add(1);
  }
  const auto index = recordio::IndexFile(path, {.chunk_bytes = 64, .format = format});
  RIO_CHECK(index.ok() || !clean);
  if (!index.ok() || index->records > 100000 || index->format == "parquet") return;
  const Dataset data({{path, *index}}, 2);
  recordio::SliceReader slices;
  for (uint64_t task = 0; task < data.tasks(); ++task) {
    const uint64_t size = data.RecordsOfTask(task);
    const auto key = task % 2 == 0 ? std::nullopt : std::optional(task);
    RIO_CHECK(slices.Start(data.Locate(task, 0, size, key, false).spans, 0, size).ok());
    uint64_t positions = 0;
    for (; slices.Next(block).value(); add(-1)) positions += block.positions();
    RIO_CHECK(positions == size);
  }
  RIO_CHECK(!clean || (digest == 0 && records == 0));
}

void FuzzFile(std::string_view bytes) { FuzzFileAs("", bytes); }

// Each block that has something in a header's place for the checksum gets the right one.
void FuzzTar(std::string_view input) {
  std::string file(input);
  for (size_t at = 0; at + 512 <= file.size(); at += 512) {
    if (file[at + 148] == 0) continue;
    file.replace(at + 148, 8, 8, ' ');
    unsigned sum = 0;
    for (const unsigned char byte : file.substr(at, 512)) sum += byte;
    file.replace(at + 148, 6, fmt::format("{:06o}", sum));
  }
  FuzzFile(file);
}

void FuzzParquetFooter(std::string_view input) {
  std::string file = "PAR1" + std::string(1000, 'x').append(input);
  Append32(input.size(), file);
  FuzzFile(file + "PAR1");
}

// The first bytes of the input pick the codec, the size of a value, and the two levels.
void FuzzParquetPages(std::string_view input) {
  if (input.size() < 4) return;
  const auto byte = [&](size_t i) { return uint32_t{static_cast<uint8_t>(input[i])}; };
  const Descriptor fd(::memfd_create("fuzz", 0));
  RIO_CHECK(WriteAll(fd.get(), input, "memory").ok());
  const File file = File::Open("/proc/self/fd/" + std::to_string(fd.get())).value();
  recordio::ColumnPages pages(
      file, {4, input.size() - 4, 1 << 20, byte(0)},
      {byte(1) == 255 ? std::nullopt : std::optional(byte(1)), byte(2), byte(3)},
      {64, 32, 1 << 20});
  std::array<char, 1000> bytes{};
  for (int reads = 0; reads < 1000 && pages.Read(bytes.size(), bytes.data()).value_or(0) > 0;
       ++reads) {
    const StatusOr<uint64_t> rows = pages.RowsAtOnce(100, 0);
    if (!rows.ok()) return;
    RIO_CHECK(*rows >= 1 && *rows <= 100);
  }
}

// Whatever an index file lists, a task's place can be found.
void FuzzIndexFile(std::string_view input) {
  const Descriptor fd(::memfd_create("fuzz", 0));
  RIO_CHECK(WriteAll(fd.get(), Seal(std::string(input)), "memory").ok());
  const auto files = ReadIndexFile(*File::Open("/proc/self/fd/" + std::to_string(fd.get())));
  if (!files.ok()) return;
  const Dataset data(*files, 2);
  for (uint64_t task = 0; task < data.tasks(); ++task)
    RIO_CHECK(!data.Locate(task, 0, data.RecordsOfTask(task), task, false).spans.empty());
}

// One chunk with a right checksum, so that the body's parser is reached. The first byte of the
// input picks the compressor and the second is the count.
void FuzzChunk(std::string_view format, std::string_view input) {
  if (input.size() < 2) return;
  const uint32_t compressor = static_cast<uint8_t>(input[0]) % 3;
  const uint32_t count = static_cast<uint8_t>(input[1]);
  const std::string_view body = input.substr(2);
  const auto size = static_cast<uint32_t>(body.size());
  std::array header{Crc32(body), compressor, size, count};
  if (format == "fluid") header = {count, Crc32(body), compressor % 2, size};
  if (format == "pyrecordio") header = {count, Crc32c(body), compressor + 1, size};
  std::string file = "\x04\x03\x02\x01";
  for (const uint32_t word : header) Append32(word, file);
  FuzzFile(file.append(body));
}

// Records of 16 bytes of header each, whose lengths get right checksums.
void FuzzTfrecord(std::string_view input) {
  std::string file(input);
  for (size_t at = 0; at + 12 <= file.size() && Load64(&file[at]) < kMaxJsonInteger;
       at += 16 + Load64(&file[at])) {
    std::string checksum;
    Append32(MaskedCrc32c(file.substr(at, 8)), checksum);
    file.replace(at + 8, 4, checksum);
  }
  FuzzFile(file);
}

class FuzzedMaster {
 public:
  FuzzedMaster() { RIO_CHECK(core_.AddDataset(kTrainDataset, data_, true).ok()); }

  // After any request the reply is JSON, the ledger adds up and the changes replay.
  ~FuzzedMaster() {
    RIO_CHECK(log_.empty() || State(HistoryOf(log_, data_)).Snapshot() == core_.state().Snapshot());
  }

  void Post(std::string_view method, std::string_view body) {
    core_.Tick(now_ += std::chrono::seconds(1));
    service_.TakeEffects();
    service_.Handle(
        ++last_id_,
        {.method = "POST", .path = "/v1/" + std::string(method), .body = std::string(body)}, now_);
    if (committer_.write_due()) {
      log_ += committer_.StartWrite().bytes;
      committer_.WriteDone();
    }
    for (const Outgoing& reply : std::exchange(committer_.ready(), {})) {
      RIO_CHECK(boost::json::parse(reply.response.body).is_object());
    }
    const RecordCounts& n = core_.state().FindDataset(kTrainDataset)->pass.records();
    RIO_CHECK(n.todo + n.pending + n.done + n.skipped == n.total);
    RIO_CHECK(std::max({n.todo, n.pending, n.done, n.skipped}) <= n.total);
  }

  const Dataset& data() const { return *data_; }

 private:
  std::shared_ptr<const Dataset> data_ = FakeDataset({{3, 1, 4}, {1, 5, 9, 2}}, 2);
  Time now_;
  Core core_{{.task_timeout = Duration(5000),
              .task_timeout_max = 1,
              .trainer_timeout = Duration(3000),
              .keep_changes = true},
             {},
             now_};
  Committer<Outgoing> committer_{core_.state(), 0, ~size_t{0}};
  static constexpr auto kNoFiles = [](auto&&...) { return kForbidden("there are no files"); };
  Service service_{core_, committer_, {kNoFiles, kNoFiles, [](auto&&...) {}}};
  RequestId last_id_ = 0;
  std::string log_;
};

// Lines of a method, a space and a body.
void FuzzRpc(std::string_view input) {
  FuzzedMaster master;
  for (const std::string& line : SplitList(input, '\n')) {
    const size_t space = std::min(line.find(' '), line.size());
    master.Post(line.substr(0, space), line.substr(space));
  }
}

// A checkpoint that gets past the checksum and the dataset's identity.
void FuzzCheckpoint(std::string_view input) {
  DecodeCheckpoint(input).IgnoreError();
  DecodeChanges(input).IgnoreError();
  if (StatusOr<LoaderState> state = Decode<LoaderState>(input); state.ok()) {
    FuzzedMaster master;
    state->base.dataset = IdentityOf(master.data());
    const std::string body = R"({"trainer":"a","claim":true,"drop_rest":true,"checkpoint":")" +
                             EncodeLoaderState(*state) + "\"}";
    for (const char* method : {"ReportPosition", "ListSkipped", "GetCheckpoint", "Restore"})
      master.Post(method, body);
  }
  StatusOr<Checkpoint> checkpoint = Decode<Checkpoint>(input);
  if (!checkpoint.ok()) return;
  FuzzedMaster master;
  checkpoint->dataset = IdentityOf(master.data());
  master.Post("Restore", R"({"checkpoint":")" + EncodeCheckpoint(*checkpoint) + "\"}");
  for (const char* method : {"ListSkipped", "GetTask", "GetCheckpoint"}) master.Post(method, "");
}

}  // namespace

const std::map<std::string, std::function<void(std::string_view)>>& FuzzTargets() {
  static const std::map<std::string, std::function<void(std::string_view)>> targets = {
      {"file", FuzzFile},
      {"paddle", std::bind_front(FuzzChunk, "paddle")},
      {"fluid", std::bind_front(FuzzChunk, "fluid")},
      {"pyrecordio", std::bind_front(FuzzChunk, "pyrecordio")},
      {"mxnet", [](std::string_view input) { FuzzFile("\x0a\x23\xd7\xce" + std::string(input)); }},
      {"tfrecord", FuzzTfrecord},
      {"jsonl", std::bind_front(FuzzFileAs, "jsonl")},
      {"lines", std::bind_front(FuzzFileAs, "lines")},
      {"tar", FuzzTar},
      {"parquet", FuzzParquetFooter},
      {"pages", FuzzParquetPages},
      {"tokens", std::bind_front(FuzzFileAs, "tokens:3")},
      {"index", FuzzIndexFile},
      {"rpc", FuzzRpc},
      {"checkpoint", FuzzCheckpoint}};
  return targets;
}

}  // namespace riomaster
