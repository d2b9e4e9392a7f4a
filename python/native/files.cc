#include "client/session.h"
#include "io/retry_budget.h"
#include "python/native/parquet.h"
#include "python/native/records.h"
#include "recordio/detect/recognise.h"
#include "riomaster/reader.h"
#include "riomaster/writer.h"

namespace riomaster::python {
namespace {

RetryBudget OfAReader() { return {.interrupted = SignalHandlerRaised, .warn = WarnOnStderr}; }

struct FileReader : OneAtATime {
  FileReader(const std::string& path, const std::string& format, const Columns& columns)
      : reader(python::Run([&] {
          const RetryScope retries(OfAReader());
          return recordio::Reader::Open(path, {format, PyarrowRows(columns)});
        })) {}

  // Empty at the end.
  py::list NextBlock() {
    py::list records;
    const RetryScope retries(OfAReader());
    if (!Run([this] { return reader.Next(block); })) return records;
    const recordio::Kind kind = recordio::TraitsOf(reader.format()).kind;
    for (const std::string_view record : block.records) records.append(RecordObject(kind, record));
    return records;
  }

  recordio::Reader reader;
  recordio::Block block;
};

struct FileWriter : OneAtATime {
  FileWriter(const std::string& path, const std::string& compressor, uint64_t chunk_bytes,
             uint64_t chunk_records)
      : writer(Unwrap(recordio::Writer::Create(
            path, {Unwrap(recordio::CompressorNamed(compressor)), chunk_bytes, chunk_records}))) {}

  recordio::Writer writer;
};

}  // namespace

void BindFiles(py::module_& module) {
  module.def("check_format",
             [](const std::string& format) { Unwrap(recordio::CheckFormatOption(format)); });
  module.attr("default_chunk_bytes") = recordio::kDefaultChunkBytes;
  module.attr("max_chunk_records") = recordio::kMaxChunkRecords;
  py::class_<FileReader>(module, "Reader")
      .def(py::init<const std::string&, const std::string&, const Columns&>())
      .def("first_index", [](const FileReader& self) { return self.block.first_index; })
      .def("next_block", &FileReader::NextBlock);
  py::class_<FileWriter>(module, "Writer")
      .def(py::init<const std::string&, const std::string&, uint64_t, uint64_t>())
      .def("write",
           [](FileWriter& self, const py::bytes& record) {
             self.Run([&, view = std::string_view(record)] { return self.writer.Write(view); });
           })
      .def("close", [](FileWriter& self) { self.Run([&] { return self.writer.Close(); }); });
}

}  // namespace riomaster::python
