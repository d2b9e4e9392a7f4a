#include "python/native/records.h"

#include "recordio/formats/tar_member.h"

namespace riomaster::python {
namespace {

// As Python's tarfile decodes a name.
py::str NameObject(std::string_view name) {
  PyObject* text = PyUnicode_DecodeUTF8(name.data(), std::ssize(name), "surrogateescape");
  if (text == nullptr) throw py::error_already_set();
  return py::reinterpret_steal<py::str>(text);
}

py::dict SampleObject(std::string_view members) {
  py::dict sample;
  for (recordio::TarMember member; !members.empty(); members.remove_prefix(member.stored_bytes())) {
    Unwrap(recordio::ParseTarMember(members, member));
    if (member.stored_bytes() > members.size())
      Raise(absl::DataLossError("the sample is cut short"));
    const std::optional<recordio::SampleField> field = recordio::FieldOf(member);
    if (!field) continue;
    if (sample.empty()) sample["__key__"] = NameObject(field->key);
    sample[NameObject(field->name)] =
        py::bytes(members.substr(member.header_bytes, member.data_bytes));
  }
  return sample;
}

// `row` is from PickleRows(), and never a file's own bytes.
py::object RowObject(std::string_view row) {
  static PyObject* loads = nullptr;  // Not initialised here, since an import may let go of the GIL.
  if (loads == nullptr)
    loads = py::object(py::module_::import("pickle").attr("loads")).release().ptr();
  return py::handle(loads)(py::memoryview::from_memory(row));
}

}  // namespace

py::object RecordObject(recordio::Kind kind, std::string_view record) {
  if (kind == recordio::Kind::kSample) return SampleObject(record);
  if (kind == recordio::Kind::kRow) return RowObject(record);
  return py::bytes(record);
}

void BindRecords(py::module_& module) {
  // For a worker, which has the loader's memory and the numbers from Loader.offsets().
  module.def("record_at", [](const py::buffer& memory, size_t begin, size_t end, uint8_t kind) {
    const py::buffer_info view = memory.request();
    const std::string_view bytes(static_cast<const char*>(view.ptr), view.size);
    return RecordObject(static_cast<recordio::Kind>(kind), bytes.substr(begin, end - begin));
  });
}

}  // namespace riomaster::python
