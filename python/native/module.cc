#include "base/text.h"
#include "master/protocol/errors.h"
#include "python/native/binding.h"

namespace riomaster::python {

void Raise(const Status& error) {
  if (PyErr_Occurred() == nullptr) {
    const std::string message = Message(error);
    const py::object exception =
        py::module_::import("riomaster.errors")
            .attr("_from_status")(absl::StatusCodeToString(error.code()), ErrorCodeOf(error),
                                  IsUtf8(message) ? message : Printable(message));
    PyErr_SetObject(py::type::handle_of(exception).ptr(), exception.ptr());
  }
  throw py::error_already_set();
}

}  // namespace riomaster::python

PYBIND11_MODULE(_native, module) {
  module.attr("version") = RIOMASTER_VERSION;
  riomaster::python::BindClient(module);
  riomaster::python::BindFiles(module);
  riomaster::python::BindLoader(module);
}
