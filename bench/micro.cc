// The readers against the bare codecs and a bare read loop, and the core alone. It runs in a folder
// with the files that reading.py writes, and writes TFRecord and MXNet files from the same records.

#include <benchmark/benchmark.h>
#include <fcntl.h>
#include <isa-l/igzip_lib.h>
#include <snappy.h>
#include <zstd.h>

#include <fstream>

#include "base/checksum.h"
#include "base/descriptor.h"
#include "base/endian.h"
#include "io/file/file.h"
#include "master/core/core.h"
#include "riomaster/index.h"
#include "riomaster/reader.h"
#include "tests/support/fake_data.h"

namespace riomaster {
namespace {

template <class Visit>
void ForEachRecord(const std::string& path, recordio::Block& block, Visit visit) {
  recordio::Reader reader = recordio::Reader::Open(path).value();
  while (reader.Next(block).value()) std::ranges::for_each(block.records, visit);
}

void WriteOtherFormats(const benchmark::State& /*state*/) {
  if (std::ifstream("mxnet")) return;
  std::string tfrecord;
  std::string mxnet;
  recordio::Block block;
  ForEachRecord("none.rio", block, [&](std::string_view record) {
    Append32(record.size(), tfrecord);
    Append32(0, tfrecord);
    Append32(MaskedCrc32c(tfrecord.substr(tfrecord.size() - 8)), tfrecord);
    Append32(MaskedCrc32c(record), tfrecord.append(record));
    Append32(record.size(), mxnet.append("\x0a\x23\xd7\xce"));
    mxnet.append(record).append(-record.size() % 4, '\0');
  });
  std::ofstream("tfrecord") << tfrecord;
  std::ofstream("mxnet") << mxnet;
}

void Read(benchmark::State& state, const char* path) {
  recordio::Block block;
  int64_t bytes = 0;
  while (state.KeepRunning())
    ForEachRecord(path, block, [&](std::string_view record) { bytes += std::ssize(record); });
  state.SetBytesProcessed(bytes);
}

// Counts the bytes as a read loop or a bare codec would.
void Scan(benchmark::State& state, const char* path, const char* plain, bool index) {
  recordio::Block block;
  int64_t bytes = 0;
  for (; state.KeepRunning(); bytes += static_cast<int64_t>(File::Open(plain)->size())) {
    if (index) RIO_CHECK(recordio::IndexFile(path).ok());
    if (!index) ForEachRecord(path, block, [](std::string_view /*record*/) {});
  }
  state.SetBytesProcessed(bytes);
}

// As BareCodec, for a file that is one stream.
void BareStream(benchmark::State& state, std::string_view path) {
  std::string file = ReadFile(std::string(path), size_t{1} << 32).value();
  std::vector<uint8_t> out(256 << 10);
  int64_t bytes = 0;
  while (state.KeepRunning()) {
    if (path.ends_with(".zst")) {
      const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context(ZSTD_createDCtx(),
                                                                         &ZSTD_freeDCtx);
      for (ZSTD_inBuffer from{file.data(), file.size(), 0}; from.pos < from.size;) {
        ZSTD_outBuffer to{out.data(), out.size(), 0};
        RIO_CHECK(ZSTD_isError(ZSTD_decompressStream(context.get(), &to, &from)) == 0);
        bytes += static_cast<int64_t>(to.pos);
      }
      continue;
    }
    inflate_state stream;
    isal_inflate_init(&stream);
    stream.next_in = reinterpret_cast<uint8_t*>(&file[10]);
    stream.avail_in = file.size() - 10;
    while (stream.block_state != ISAL_BLOCK_FINISH) {
      stream.next_out = out.data();
      stream.avail_out = out.size();
      RIO_CHECK(isal_inflate(&stream) == ISAL_DECOMP_OK);
    }
    bytes += stream.total_out;
  }
  state.SetBytesProcessed(bytes);
}

void RegisterScans() {
  for (const auto& [path, plain] : {std::pair("a.jsonl", "a.jsonl"),
                                    {"a.jsonl.gz", "a.jsonl"},
                                    {"a.jsonl.zst", "a.jsonl"},
                                    {"a.tar", "a.tar"},
                                    {"a.tar.gz", "a.tar"},
                                    {"a.tar.zst", "a.tar"}}) {
    const std::string name(path);
    benchmark::RegisterBenchmark(("Index/" + name).c_str(), Scan, path, plain, true);
    benchmark::RegisterBenchmark(("Read/" + name).c_str(), Scan, path, plain, false);
    if (name != plain)
      benchmark::RegisterBenchmark(("BareCodec/" + name).c_str(), BareStream, path);
  }
}

void BareRead(benchmark::State& state) {
  std::vector<char> buffer(256 << 10);
  int64_t bytes = 0;
  while (state.KeepRunning()) {
    const Descriptor file(::open("none.rio", O_RDONLY));
    for (ssize_t got = 1; got > 0; bytes += got)
      got = ::read(file.get(), buffer.data(), buffer.size());
  }
  state.SetBytesProcessed(bytes);
}

// The file is in memory, and nothing is checked.
void BareCodec(benchmark::State& state, const char* path,
               size_t (*decode)(std::string_view, char*)) {
  const std::string file = ReadFile(path, size_t{1} << 32).value();
  std::vector<char> out(2 << 20);
  int64_t bytes = 0;
  while (state.KeepRunning()) {
    for (size_t at = 0; at < file.size(); at += 20 + Load32(&file[at + 12])) {
      const size_t size = decode({&file[at + 20], Load32(&file[at + 12])}, out.data());
      bytes += static_cast<int64_t>(size - size_t{4} * Load32(&file[at + 16]));
    }
  }
  state.SetBytesProcessed(bytes);
}

size_t Unsnappy(std::string_view body, char* out) {
  size_t total = 0;
  for (size_t at = 10; at < body.size(); at += 4 + (Load32(&body[at]) >> 8)) {
    const std::string_view block = body.substr(at + 8, (Load32(&body[at]) >> 8) - 4);
    size_t size = 0;
    RIO_CHECK(body[at] == 0 && snappy::GetUncompressedLength(block.data(), block.size(), &size) &&
              snappy::RawUncompress(block.data(), block.size(), out + total));
    total += size;
  }
  return total;
}

size_t Inflate(std::string_view body, char* out) {
  inflate_state stream;
  isal_inflate_init(&stream);
  stream.next_in = reinterpret_cast<uint8_t*>(const_cast<char*>(body.data())) + 10;
  stream.avail_in = body.size() - 10;
  stream.next_out = reinterpret_cast<uint8_t*>(out);
  stream.avail_out = 2 << 20;
  RIO_CHECK(isal_inflate_stateless(&stream) == ISAL_DECOMP_OK);
  return stream.total_out;
}

void Dispatch(benchmark::State& state) {
  Core core({.passes = kMaxJsonInteger, .order = {state.range(1) == 1}}, {}, Time());
  RIO_CHECK(core.AddDataset(kTrainDataset,
                            FakeDataset({std::vector<uint64_t>(state.range(0), 100)}, 1), true)
                .ok());
  std::vector<std::string> finished;
  for (PollId id = 1; state.KeepRunning(); ++id) {
    core.GetTask(id, {.trainer = "trainer", .finished = std::move(finished)}, Time());
    finished = {core.TakeEffects().answers[0].reply->tasks[0].lease};
  }
  state.SetItemsProcessed(state.iterations());
}

BENCHMARK(BareRead)->Setup(WriteOtherFormats);
BENCHMARK_CAPTURE(BareCodec, snappy, "snappy.rio", Unsnappy);
BENCHMARK_CAPTURE(BareCodec, gzip, "gzip.rio", Inflate);
BENCHMARK_CAPTURE(Read, snappy, "snappy.rio");
BENCHMARK_CAPTURE(Read, gzip, "gzip.rio");
BENCHMARK_CAPTURE(Read, none, "none.rio");
BENCHMARK_CAPTURE(Read, tfrecord, "tfrecord")->Setup(WriteOtherFormats);
BENCHMARK_CAPTURE(Read, mxnet, "mxnet")->Setup(WriteOtherFormats);
[[maybe_unused]] const bool kScansAreRegistered = (RegisterScans(), true);
BENCHMARK(Dispatch)->ArgNames({"tasks", "shuffle"})->ArgsProduct({{10000, 1000000}, {0, 1}});

}  // namespace
}  // namespace riomaster
