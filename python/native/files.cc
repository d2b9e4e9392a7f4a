#include "python/native/binding.h"
#include "riomaster/reader.h"
#include "riomaster/writer.h"

namespace riomaster::python {
namespace {

struct FileReader : OneAtATime {
  explicit FileReader(const std::string& path)
      : reader(python::Run([&] { return recordio::Reader::Open(path); })) {}

  // Empty at the end.
  py::list NextBlock() {
    py::list records;
    if (!Run([this] { return reader.Next(block); })) return records;
    for (const std::string_view record : block.records) records.append(py::bytes(record));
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
  module.attr("default_chunk_bytes") = recordio::kDefaultChunkBytes;
  module.attr("max_chunk_records") = recordio::kMaxChunkRecords;
  py::class_<FileReader>(module, "Reader")
      .def(py::init<const std::string&>())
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
