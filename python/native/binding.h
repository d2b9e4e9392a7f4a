#pragma once

// What the parts of riomaster._native share.

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "base/status.h"
#include "master/client/options.h"

namespace riomaster::python {

namespace py = pybind11;

// Raises the exception of riomaster.errors that fits, or the one of a signal handler.
[[noreturn]] void Raise(const Status& error);

inline void Unwrap(const Status& status) {
  if (!status.ok()) Raise(status);
}
template <class T>
T Unwrap(StatusOr<T> result) {
  Unwrap(result.status());
  return *std::move(result);
}

// Runs `work` without the GIL.
template <class Work>
auto Run(Work work) {
  return Unwrap([&] {
    const py::gil_scoped_release release;
    return work();
  }());
}

// For an object that takes one call at a time. The GIL guards the flag.
class OneAtATime {
 public:
  bool busy() const { return busy_; }
  template <class Work>
  auto Run(Work work) {
    if (busy_)
      Raise(absl::FailedPreconditionError("this object is in use by another thread or call"));
    busy_ = true;
    const std::unique_ptr<bool, void (*)(bool*)> reset(&busy_, [](bool* busy) { *busy = false; });
    return python::Run(work);
  }

 private:
  bool busy_ = false;
};

void BindClient(py::module_& module);
void BindFiles(py::module_& module);
void BindLoader(py::module_& module);

}  // namespace riomaster::python
