// Writes the records 0 to 99, and reads them back.
//
// usage: files PATH

#include <iostream>

#include "recordio/index.h"
#include "recordio/reader.h"
#include "recordio/writer.h"

namespace rio = riomaster;
namespace recordio = riomaster::recordio;

rio::Status Write(const std::string& path) {
  RIO_ASSIGN_OR_RETURN(const recordio::Compressor gzip, recordio::CompressorNamed("gzip"));
  const recordio::WriterOptions options{gzip, recordio::kDefaultChunkBytes, 10};
  RIO_ASSIGN_OR_RETURN(recordio::Writer created, recordio::Writer::Create(path, options));
  recordio::Writer writer = std::move(created);
  for (int i = 0; i < 100; ++i) RIO_RETURN_IF_ERROR(writer.Write(std::to_string(i)));
  return writer.Close();
}

rio::Status Read(const std::string& path) {
  RIO_ASSIGN_OR_RETURN(const recordio::FileIndex index,
                       recordio::IndexFile(path, {.interrupted = [] { return false; }}));
  const auto [offset, record] = index.start(index.chunks.size());
  RIO_CHECK(offset == index.size && record == index.records && !index.streamed);
  std::cout << index.format << ": " << index.records << " records in " << index.chunks.size()
            << " chunks\n";

  RIO_ASSIGN_OR_RETURN(recordio::Reader reader, recordio::Reader::Open(path));
  uint64_t sum = 0;
  for (recordio::Block block;;) {
    RIO_ASSIGN_OR_RETURN(const bool more, reader.Next(block));
    if (!more) break;
    RIO_CHECK(block.lost == 0 && block.damage.ok() && block.positions() == block.records.size());
    for (size_t i = 0; i < block.records.size(); ++i) {
      RIO_CHECK(block.records[i] == std::to_string(block.IndexInFile(i)));
      sum += block.IndexInFile(i);
    }
  }
  std::cout << "sum: " << sum << "\n";
  return {};
}

int main(int /*argc*/, char** argv) {
  rio::Status status = Write(argv[1]);
  if (status.ok()) status = Read(argv[1]);
  std::cerr << rio::Message(status);
  return status.ok() ? 0 : 1;
}
