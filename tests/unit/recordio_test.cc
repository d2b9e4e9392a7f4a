#include <numeric>
#include <random>

#include "base/permutation.h"
#include "dataset/dataset.h"
#include "recordio/slice_reader.h"
#include "riomaster/reader.h"
#include "riomaster/writer.h"
#include "tests/support/testing.h"

namespace riomaster::recordio {
namespace {

using Records = std::vector<std::string>;

class PaddleFile : public ::testing::TestWithParam<Compressor> {
 protected:
  void Write(const Records& records, uint64_t chunk_records) {
    Writer writer = Writer::Create(path_, {GetParam(), kDefaultChunkBytes, chunk_records}).value();
    for (const std::string& record : records) ASSERT_OK(writer.Write(record));
    ASSERT_OK(writer.Close());
  }

  StatusOr<Records> ReadWhole() const {
    RIO_ASSIGN_OR_RETURN(Reader reader, Reader::Open(path_));
    Records records;
    for (Block block;;) {
      RIO_ASSIGN_OR_RETURN(const bool more, reader.Next(block));
      if (!more) return records;
      records.insert(records.end(), block.records.begin(), block.records.end());
    }
  }

  // A lost record reads as "?".
  static StatusOr<Records> ReadSlice(const Location& at, uint64_t count) {
    SliceReader reader;
    RIO_RETURN_IF_ERROR(reader.Start(at.spans, at.skip, count));
    Records records;
    for (Block block;;) {
      RIO_ASSIGN_OR_RETURN(const bool more, reader.Next(block));
      if (!more) return records;
      records.insert(records.end(), block.records.begin(), block.records.end());
      records.insert(records.end(), block.lost, "?");
    }
  }

  Dataset Indexed() const { return {{{path_, IndexFile(path_).value()}}, 1000}; }

  TemporaryFolder folder_;
  std::string path_ = folder_ / "a.rio";
};

constexpr std::array kCompressorNames = {"none", "snappy", "gzip"};
INSTANTIATE_TEST_SUITE_P(Compressors, PaddleFile,
                         ::testing::Values(Compressor::kNone, Compressor::kSnappy,
                                           Compressor::kGzip),
                         [](const auto& info) { return kCompressorNames.at(info.index); });

TEST_P(PaddleFile, KeepsEmptyBinaryAndLargeRecords) {
  const Records records = {"", std::string("a\0b", 3), std::string(3 << 20, 'x'), "", "z", ""};
  Write(records, 2);
  EXPECT_EQ(ReadWhole().value(), records);
}

TEST_P(PaddleFile, CutAnywhereInsideAChunkIsAnError) {
  Write({"one", "two", "three", "four"}, 2);
  const std::string whole = Contents(path_);
  const uint64_t boundary = IndexFile(path_)->chunks[1].offset;
  for (size_t size = 1; size < whole.size(); ++size) {
    Overwrite(path_, whole.substr(0, size));
    EXPECT_EQ(IndexFile(path_).ok(), size == boundary) << size;
    EXPECT_EQ(ReadWhole().ok(), size == boundary) << size;
  }
  EXPECT_THAT(Message(IndexFile(path_).status()), HasSubstr("2 good records"));
}

TEST_P(PaddleFile, NoFlippedBitGivesWrongRecords) {
  const Records records = {"one", "two", "three", "four"};
  Write(records, 2);
  const std::string whole = Contents(path_);
  for (size_t bit = 0; bit < whole.size() * 8; ++bit) {
    std::string changed = whole;
    changed[bit / 8] = static_cast<char>(changed[bit / 8] ^ 1 << bit % 8);
    Overwrite(path_, changed);
    EXPECT_EQ(ReadWhole().value_or(records), records) << bit;
  }
}

TEST_P(PaddleFile, AnySliceIsThatPartOfItsTasksOrder) {
  Records records;
  for (int i = 0; i < 23; ++i) records.push_back(std::to_string(i));
  Write(records, 5);
  const Dataset data = Indexed();
  for (const std::optional<uint64_t> key :
       {std::optional<uint64_t>(), std::optional<uint64_t>(7)}) {
    const Records order = ReadSlice(data.Locate(0, 0, 23, key, false), 23).value();
    EXPECT_THAT(order, ::testing::UnorderedElementsAreArray(records));
    EXPECT_EQ(order == records, !key);
    for (int begin = 0; begin < 23; ++begin) {
      for (int end = begin + 1; end <= 23; ++end) {
        EXPECT_EQ(ReadSlice(data.Locate(0, begin, end, key, false), end - begin).value(),
                  Records(order.begin() + begin, order.begin() + end));
      }
    }
  }
}

TEST_P(PaddleFile, DamagedChunkCostsOnlyItsRecords) {
  Write({"a", "b", "c", "d", "e"}, 2);
  const Dataset data = Indexed();
  std::string bytes = Contents(path_);
  bytes[data.files()[0].index.chunks[2].offset - 1] ^= 1;
  Overwrite(path_, bytes);
  EXPECT_THAT(ReadSlice(Indexed().Locate(0, 0, 5, {}, false), 5).value(),
              ElementsAre("a", "b", "?", "?", "e"));
}

TEST_P(PaddleFile, ShrinkingAfterIndexingIsAnError) {
  Write({"a", "b", "c", "d"}, 2);
  const Dataset data = Indexed();
  std::filesystem::resize_file(path_, 30);
  EXPECT_THAT(Message(ReadSlice(data.Locate(0, 0, 4, {}, false), 4).status()),
              HasSubstr("has shrunk"));
}

TEST_P(PaddleFile, WriterThatIsNotClosedLeavesNothing) {
  ASSERT_OK(Writer::Create(path_, {GetParam()})->Write("a"));
  EXPECT_TRUE(std::filesystem::is_empty(folder_ / ""));
}

TEST(Permutation, IsABijectionAtEverySize) {
  for (uint64_t size = 1; size < 300; ++size) {
    const Permutation permutation(size * 31, size);
    for (uint64_t i = 0; i < size; ++i) {
      ASSERT_LT(permutation.At(i), size);
      ASSERT_EQ(permutation.IndexOf(permutation.At(i)), i);
    }
  }
}

}  // namespace
}  // namespace riomaster::recordio
