#include "dataset/index/shared_scan.h"
#include "loader/read/lane_batch.h"
#include "python/native/callback.h"
#include "python/native/parquet.h"
#include "python/native/records.h"
#include "python/native/views.h"
#include "riomaster/lane_loader.h"

namespace riomaster::python {
namespace {

struct Bound : OneAtATime {
  explicit Bound(StatusOr<std::shared_ptr<LaneLoader>> made) : loader(Unwrap(std::move(made))) {}

  std::shared_ptr<LaneLoader> loader;
};

template <class Result, class... Arguments>
auto OnLoader(Result (LaneLoader::*method)(Arguments...)) {
  return [method](Bound& self, Arguments... arguments) {
    return self.Run([&] {
      if constexpr (std::is_void_v<Result>) {
        (*self.loader.*method)(arguments...);
        return Status();
      } else {
        return (*self.loader.*method)(arguments...);
      }
    });
  };
}

template <class Result>
auto EvenInHandler(Result (LaneLoader::*method)()) {
  return [method](Bound& self) {
    return self.RunEvenInHandler([&] { return (*self.loader.*method)(); });
  };
}

// Empty if all the records are bytes in Python.
std::string KindsOf(const LaneBatch& batch) {
  std::string kinds;
  std::string_view format;
  recordio::Kind kind{};
  for (size_t i = 0; i < batch.records.size(); ++i) {
    if (batch.FormatOf(i) != format) kind = recordio::TraitsOf(format = batch.FormatOf(i)).kind;
    if (kind != recordio::Kind::kSample && kind != recordio::Kind::kRow) continue;
    kinds.resize(batch.records.size());
    kinds[i] = static_cast<char>(kind);
  }
  return kinds;
}

py::list RecordsOf(const LaneBatch& batch) {
  const std::string kinds = KindsOf(batch);
  py::list records(batch.records.size());
  for (size_t i = 0; i < batch.records.size(); ++i)
    records[i] =
        RecordObject(static_cast<recordio::Kind>(kinds.empty() ? 0 : kinds[i]), batch.records[i]);
  return records;
}

// Where each record begins and ends in the shared memory, as native 64-bit integers.
py::bytes OffsetsOf(const Bound& self, const LaneBatch& batch) {
  std::vector<uint64_t> offsets;
  offsets.reserve(2 * batch.records.size());
  const char* base = self.loader->memory().base;
  for (const std::string_view record : batch.records) {
    offsets.push_back(record.empty() ? 0 : record.data() - base);
    offsets.push_back(offsets.back() + record.size());
  }
  return {reinterpret_cast<const char*>(offsets.data()), offsets.size() * sizeof(uint64_t)};
}

// The batch lives on, for last_batch.
void ReleaseMemory(LaneBatch& batch) {
  batch.memory.clear();
  std::ranges::fill(batch.records, std::string_view());
}

py::list PlacesOf(const LaneBatch& batch) {
  py::list places;
  for (size_t i = 0; i < batch.records.size(); ++i) {
    const auto [path, index, seed, source, pass] = batch.PlaceOf(i);
    places.append(py::make_tuple(path, index, source, pass, seed));
  }
  return places;
}

py::list IndicesOf(const LaneBatch& batch) {
  py::list indices(batch.records.size());
  for (size_t i = 0; i < batch.records.size(); ++i)
    indices[i] = py::int_(batch.contents->origins[i].index);
  return indices;
}

py::list SourcesOf(const LaneBatch& batch) {
  py::list sources;
  for (const auto& origin : batch.contents->origins) sources.append(origin.file->source);
  return sources;
}

// Four native 32-bit integers for each record.
py::bytes PartsOf(const LaneBatch& batch) {
  std::vector<LaneBatch::Contents::Part>& parts = batch.contents->parts;
  parts.resize(batch.records.size(), {});
  return {reinterpret_cast<const char*>(parts.data()), parts.size() * sizeof(parts[0])};
}

// `agree` takes a key and bytes, and gives bytes.
void AgreeThrough(LaneLoaderOptions& options, py::object agree) {
  auto held = std::make_shared<HeldObject>();
  held->object = std::move(agree);
  options.agree = [held](const std::string& key, std::string value) -> StatusOr<std::string> {
    RIO_RETURN_IF_ERROR(
        CallPython([&] { value = py::bytes(held->object(key, py::bytes(value))); }));
    return value;
  };
}

// A store with the methods of torch's.
class PythonBoard final : public ScanBoard {
 public:
  explicit PythonBoard(py::object store) { store_.object = std::move(store); }

  StatusOr<int64_t> Add(const std::string& key, int64_t amount) override {
    RIO_RETURN_IF_ERROR(
        CallPython([&] { amount = store_.object.attr("add")(key, amount).cast<int64_t>(); }));
    return amount;
  }
  Status Set(const std::string& key, const std::string& value) override {
    return CallPython([&] { store_.object.attr("set")(key, py::bytes(value)); });
  }
  StatusOr<std::string> Get(const std::string& key) override {
    std::string value;
    RIO_RETURN_IF_ERROR(CallPython([&] { value = py::bytes(store_.object.attr("get")(key)); }));
    return value;
  }

 private:
  HeldObject store_;
};

}  // namespace

void BindLoader(py::module_& module) {
  py::class_<LaneLoaderOptions>(module, "LoaderOptions")
      .def(py::init<std::vector<std::string>, bool, uint64_t, std::string, std::string, uint64_t,
                    uint64_t, uint64_t, uint64_t, bool, bool, bool>())
      .def_readwrite("skip_bad_files", &LaneLoaderOptions::skip_bad_files)
      .def_readwrite("mix", &LaneLoaderOptions::mix)
      .def_readwrite("length", &LaneLoaderOptions::length)
      .def_readwrite("show_on_master", &LaneLoaderOptions::show_on_master)
      .def_readwrite("drop_uneven", &LaneLoaderOptions::drop_uneven)
      .def_readwrite("memory", &LaneLoaderOptions::memory)
      .def_readwrite("cache", &LaneLoaderOptions::cache)
      .def_readwrite("cache_bytes", &LaneLoaderOptions::cache_bytes)
      .def("scan_through",
           [](LaneLoaderOptions& self, py::object store) {
             self.scan_board = std::make_shared<PythonBoard>(std::move(store));
           })
      .def("limit_damage",
           [](LaneLoaderOptions& self, const std::optional<std::string>& text) {
             self.max_skipped.reset();
             if (!text) return;
             const StatusOr<SkipLimit> limit = SkipLimit::Parse(*text);
             Unwrap(WithContext("max_skipped", limit.status()));
             self.max_skipped = *limit;
           })
      .def("measure_through",
           [](LaneLoaderOptions& self, std::map<std::string, ViewRule> rules, py::object measure) {
             self.measurer = MeasurerOf(std::move(rules), std::move(measure));
           })
      .def("agree_through", &AgreeThrough);

  py::class_<LaneBatch>(module, "Batch")
      .def_readonly("seed", &LaneBatch::seed)
      .def("records", &RecordsOf)
      .def("record",
           [](const LaneBatch& self, size_t slot) {
             const std::string kinds = KindsOf(self);
             return RecordObject(static_cast<recordio::Kind>(kinds.empty() ? 0 : kinds.at(slot)),
                                 self.records.at(slot));
           })
      .def("kinds", [](const LaneBatch& self) { return py::bytes(KindsOf(self)); })
      .def("places", &PlacesOf)
      .def("indices", &IndicesOf)
      .def("sources", &SourcesOf)
      .def("parts", &PartsOf)
      .def("__len__", [](const LaneBatch& self) { return self.records.size(); })
      .def("__bool__", [](const LaneBatch& /*self*/) { return true; })
      .def("release", &ReleaseMemory)
      .def("damage", [](const LaneBatch& self) { return py::bytes(self.Damage()); });

  py::class_<LaneLoader::SomeFile>(module, "SomeFile")
      .def_readonly("name", &LaneLoader::SomeFile::name)
      .def_readonly("path", &LaneLoader::SomeFile::path)
      .def_readonly("format", &LaneLoader::SomeFile::format)
      .def_property_readonly(
          "columnar",
          [](const LaneLoader::SomeFile& self) { return recordio::TraitsOf(self.format).columnar; })
      .def_readonly("source", &LaneLoader::SomeFile::source);

  py::class_<MixSource>(module, "MixSource")
      .def(py::init([](std::string name, double weight, std::vector<std::string> files,
                       std::string format, std::optional<uint64_t> length, Columns columns) {
        return MixSource{std::move(name),  weight,
                         std::move(files), std::move(format),
                         length,           PyarrowRows(std::move(columns), /*mixed=*/true)};
      }));
  py::class_<LaneLoader::Progress>(module, "Progress")
      .def_readonly("epoch", &LaneLoader::Progress::pass)
      .def_readonly("records", &LaneLoader::Progress::records);

  py::class_<Bound>(module, "Loader")
      .def(py::init([](ClientOptions client, LaneLoaderOptions options) {
        return std::make_unique<Bound>(LaneLoader::Create(std::move(options), std::move(client)));
      }))
      .def("start_pass", OnLoader(&LaneLoader::StartPass))
      .def("grows", OnLoader(&LaneLoader::Grows))
      .def("end_pass", OnLoader(&LaneLoader::EndPass))
      .def("steps", EvenInHandler(&LaneLoader::StepsPerPass))
      .def("records", EvenInHandler(&LaneLoader::RecordsPerPass))
      .def("steps_left", OnLoader(&LaneLoader::StepsLeft))
      .def("epoch", [](const Bound& self) { return self.loader->pass(); })
      .def("at_end", [](const Bound& self) { return self.loader->at_end(); })
      .def("progress", EvenInHandler(&LaneLoader::ProgressOfMix))
      .def("load", OnLoader(&LaneLoader::Load))
      .def("save", EvenInHandler(&LaneLoader::Save))
      .def("save_after",
           [](const Bound& self, uint64_t steps) { return Unwrap(self.loader->SaveAfter(steps)); })
      .def("skip", OnLoader(&LaneLoader::Skip))
      .def("files", OnLoader(&LaneLoader::FilesFingerprint))
      .def("position", OnLoader(&LaneLoader::PositionFingerprint))
      .def("claim", OnLoader(&LaneLoader::Claim))
      .def("follow", OnLoader(&LaneLoader::Follow))
      .def("begin", OnLoader(&LaneLoader::Begin))
      .def("next", OnLoader(&LaneLoader::Next))
      .def("pause", OnLoader(&LaneLoader::Pause))
      .def("some_files", OnLoader(&LaneLoader::SomeFiles))
      .def("close", OnLoader(&LaneLoader::Close))
      .def("offsets", &OffsetsOf)
      .def("consume",
           [](Bound& self, LaneBatch& batch) {
             Unwrap(self.loader->Consume(batch));
             ReleaseMemory(batch);
           })
      .def("add_damage",
           [](Bound& self, const py::bytes& damage) {
             Unwrap(self.loader->AddDamage(std::string_view(damage)));
           })
      .def("damaged", [](const Bound& self) { return self.loader->damaged(); })
      .def("memory", [](const Bound& self) {
        return std::pair(self.loader->memory().fd, self.loader->memory().size);
      });
}

}  // namespace riomaster::python
