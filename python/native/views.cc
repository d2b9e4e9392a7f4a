// What riomaster._loading.views needs to measure a dataset, and how the loader calls it.

#include "python/native/views.h"

#include <fcntl.h>

#include "base/checksum.h"
#include "base/codec.h"
#include "io/environment.h"
#include "io/file/file.h"
#include "io/retry_budget.h"
#include "loader/view/viewed_records.h"
#include "python/native/callback.h"
#include "python/native/records.h"

namespace riomaster::python {
namespace {

class PythonMeasurer final : public Measurer {
 public:
  PythonMeasurer(std::map<std::string, ViewRule> rules, py::object measure)
      : rules_(std::move(rules)) {
    measure_.object = std::move(measure);
  }

  std::optional<ViewRule> RuleOf(const std::string& source) const override {
    return rules_.contains(source) ? std::optional(rules_.at(source)) : std::nullopt;
  }

  StatusOr<std::shared_ptr<const View>> Measure(
      const std::string& source, const std::shared_ptr<ViewedRecords>& records) override {
    std::optional<std::tuple<int, std::string, uint64_t>> found;
    RIO_RETURN_IF_ERROR(CallPython([&] {
      try {
        found = measure_.object(source, records).cast<decltype(found)::value_type>();
      } catch (py::error_already_set& error) {
        error.restore();  // For Raise() to find, since it may be the user's own.
      }
    }));
    if (!found) return absl::CancelledError("the measuring has failed");
    const auto& [fd, groups, digest] = *found;
    RIO_ASSIGN_OR_RETURN(const auto decoded, Decode<std::vector<Group>>(groups));
    return std::make_shared<const View>(View{rules_.at(source), Groups(decoded),
                                             Descriptor(::fcntl(fd, F_DUPFD_CLOEXEC, 0)), digest});
  }

 private:
  const std::map<std::string, ViewRule> rules_;
  HeldObject measure_;
};

// The path, the first index, the records or their number if they are lost, and why.
py::tuple ReadSome(ViewedRecords& self, uint64_t begin, uint64_t end) {
  const RecordCursor::Some some = Run([&] { return self.Read({begin, end}); });
  const recordio::Kind kind = recordio::TraitsOf(some.span->format).kind;
  py::list records;
  size_t bytes = 0;
  for (const std::string_view record : some.records) {
    records.append(RecordObject(kind, record));
    bytes += record.size();
  }
  return py::make_tuple(some.span->path, some.first_index, records, bytes, some.lost,
                        py::bytes(Message(some.damage)));
}

py::dict Divide(ViewedRecords& self, const ViewRule& rule, int numbers) {
  constexpr size_t kMostUnreadListed = 1024;
  const Grouping found = Run([&] { return self.Divide(rule, numbers); });
  std::vector<std::pair<uint64_t, uint64_t>> unread;
  for (uint64_t begin = 0; const Group& group : found.groups) {
    if (group.items == 0 && !unread.empty() && unread.back().second == begin) {
      unread.back().second += group.records;
    } else if (group.items == 0 && unread.size() < kMostUnreadListed) {
      unread.emplace_back(begin, begin + group.records);
    }
    begin += group.records;
  }
  using namespace py::literals;
  return py::dict("groups"_a = py::bytes(Encode(found.groups)), "items"_a = found.items,
                  "used"_a = found.used, "too_long"_a = found.too_long, "lost"_a = found.lost,
                  "refused"_a = found.refused, "telling"_a = found.telling, "unread"_a = unread);
}

// A file or an object. Errors name it.
class OpenFile {
 public:
  OpenFile(const std::string& path, std::chrono::milliseconds retry_for)
      : budget_{retry_for, SignalHandlerRaised, WarnOnStderr} {
    NoteEnvironment();
    const RetryScope retries(budget_);
    Run([&]() -> Status {
      StatusOr<File> file = File::Open(path);
      if (!file.ok()) return absl::IsNotFound(file.status()) ? Status() : file.status();
      file_ = *std::move(file);
      return {};
    });
  }

  // Nothing if it is missing.
  std::optional<uint64_t> size() const {
    return file_ ? std::optional(file_->size()) : std::nullopt;
  }

  py::bytes Read(uint64_t offset, size_t size) const {
    std::string bytes(size, '\0');
    const RetryScope retries(budget_);
    Run([&] { return WithContext(file_->path(), file_->Read(offset, size, bytes.data())); });
    return bytes;
  }

 private:
  const RetryBudget budget_;
  std::optional<File> file_;
};

}  // namespace

std::shared_ptr<Measurer> MeasurerOf(std::map<std::string, ViewRule> rules, py::object measure) {
  return std::make_shared<PythonMeasurer>(std::move(rules), std::move(measure));
}

void BindViews(py::module_& module) {
  py::class_<ViewRule>(module, "ViewRule")
      .def(py::init([](uint8_t kind, double size, uint8_t too_long) {
        return ViewRule{static_cast<ViewKind>(kind), size, static_cast<TooLong>(too_long)};
      }));
  py::class_<ViewedRecords, std::shared_ptr<ViewedRecords>>(module, "ViewedRecords")
      .def("__len__", [](const ViewedRecords& self) { return self.identity().records; })
      .def("key", [](const ViewedRecords& self) { return Hash64(Encode(self.identity())); })
      .def("read", &ReadSome)
      .def("is_nearby", [](ViewedRecords& self,
                           uint64_t record) { return Run([&] { return self.IsNearby(record); }); })
      .def("files",
           [](ViewedRecords& self) {
             std::vector<std::pair<uint64_t, uint64_t>> files;
             for (const auto [key, records] : Run([&] { return self.Files(); }))
               files.emplace_back(key, records);
             return files;
           })
      .def("divide", &Divide)
      .def("may_lose", [](const ViewedRecords& self, const std::string& text, uint64_t lost) {
        const SkipLimit own = Unwrap(SkipLimit::Parse(text));
        return (own.amount == 0 ? self.max_skipped().value_or(own) : own)
            .Allows(lost, self.identity().records);
      });
  py::class_<OpenFile>(module, "OpenFile")
      .def(py::init<const std::string&, std::chrono::milliseconds>())
      .def("size", &OpenFile::size)
      .def("read", &OpenFile::Read);
}

}  // namespace riomaster::python
