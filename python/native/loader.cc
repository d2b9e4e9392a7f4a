#include "loader/mix_loader.h"
#include "python/native/callback.h"
#include "python/native/parquet.h"
#include "python/native/records.h"
#include "riomaster/lane_loader.h"

namespace riomaster::python {
namespace {

template <class Loader>
struct Bound : OneAtATime {
  explicit Bound(StatusOr<std::shared_ptr<Loader>> made) : loader(Unwrap(std::move(made))) {}

  std::shared_ptr<Loader> loader;
};

template <class Loader, class Result, class... Arguments>
auto OnLoader(Result (Loader::*method)(Arguments...)) {
  return [method](Bound<Loader>& self, Arguments... arguments) {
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

template <class Loader, class Result>
auto EvenInHandler(Result (Loader::*method)()) {
  return [method](Bound<Loader>& self) {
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
template <class Loader>
py::bytes OffsetsOf(const Bound<Loader>& self, const LaneBatch& batch) {
  std::vector<uint64_t> offsets;
  offsets.reserve(2 * batch.records.size());
  const char* base = self.loader->memory().base;
  for (const std::string_view record : batch.records) {
    offsets.push_back(record.data() - base);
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

// With the methods that both loaders have.
template <class Loader>
py::class_<Bound<Loader>> LoaderClass(py::module_& module, const char* name) {
  using Self = Bound<Loader>;
  return py::class_<Self>(module, name)
      .def("load", OnLoader(&Loader::Load))
      .def("save", EvenInHandler(&Loader::Save))
      .def("save_after",
           [](const Self& self, uint64_t steps) { return Unwrap(self.loader->SaveAfter(steps)); })
      .def("skip", OnLoader(&Loader::Skip))
      .def("files", OnLoader(&Loader::FilesFingerprint))
      .def("position", OnLoader(&Loader::PositionFingerprint))
      .def("claim", OnLoader(&Loader::Claim))
      .def("follow", OnLoader(&Loader::Follow))
      .def("begin", OnLoader(&Loader::Begin))
      .def("next", OnLoader(&Loader::Next))
      .def("pause", OnLoader(&Loader::Pause))
      .def("some_files", OnLoader(&Loader::SomeFiles))
      .def("close", OnLoader(&Loader::Close))
      .def("offsets", &OffsetsOf<Loader>)
      .def("consume",
           [](Self& self, LaneBatch& batch) {
             Unwrap(self.loader->Consume(batch));
             ReleaseMemory(batch);
           })
      .def("add_damage",
           [](Self& self, const py::bytes& damage) {
             Unwrap(self.loader->AddDamage(std::string_view(damage)));
           })
      .def("damaged", [](const Self& self) { return self.loader->damaged(); })
      .def("memory", [](const Self& self) {
        return std::pair(self.loader->memory().fd, self.loader->memory().size);
      });
}

}  // namespace

void BindLoader(py::module_& module) {
  py::class_<LaneLoaderOptions>(module, "LoaderOptions")
      .def(py::init<std::vector<std::string>, bool, uint64_t, std::string, std::string, uint64_t,
                    uint64_t, uint64_t, uint64_t, bool, bool, bool>())
      .def_readwrite("skip_bad_files", &LaneLoaderOptions::skip_bad_files)
      .def("limit_damage",
           [](LaneLoaderOptions& self, const std::optional<std::string>& text) {
             self.max_skipped.reset();
             if (!text) return;
             const StatusOr<SkipLimit> limit = SkipLimit::Parse(*text);
             Unwrap(WithContext("max_skipped", limit.status()));
             self.max_skipped = *limit;
           })
      .def("agree_through", &AgreeThrough);

  py::class_<LaneBatch>(module, "Batch")
      .def_readonly("seed", &LaneBatch::seed)
      .def("records", &RecordsOf)
      .def("kinds", [](const LaneBatch& self) { return py::bytes(KindsOf(self)); })
      .def("places", &PlacesOf)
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

  LoaderClass<LaneLoader>(module, "Loader")
      .def(py::init([](const ClientOptions& client, LaneLoaderOptions options) {
        return std::make_unique<Bound<LaneLoader>>(LaneLoader::Create(std::move(options), client));
      }))
      .def("start_pass", OnLoader(&LaneLoader::StartPass))
      .def("grows", OnLoader(&LaneLoader::Grows))
      .def("end_pass", OnLoader(&LaneLoader::EndPass))
      .def("steps", EvenInHandler(&LaneLoader::StepsPerPass))
      .def("steps_left", OnLoader(&LaneLoader::StepsLeft))
      .def("epoch", [](const Bound<LaneLoader>& self) { return self.loader->pass(); })
      .def("at_end", [](const Bound<LaneLoader>& self) { return self.loader->at_end(); });

  py::class_<MixPart>(module, "MixPart")
      .def(py::init<std::string, double, std::vector<std::string>, std::string>());
  py::class_<MixLoader::Progress>(module, "Progress")
      .def_readonly("epoch", &MixLoader::Progress::pass)
      .def_readonly("records", &MixLoader::Progress::records);

  LoaderClass<MixLoader>(module, "MixLoader")
      .def(py::init([](ClientOptions client, LaneLoaderOptions options, std::vector<MixPart> parts,
                       Columns columns) {
        client.rows = PyarrowRows(std::move(columns), /*mixed=*/true);
        return std::make_unique<Bound<MixLoader>>(
            MixLoader::Create(std::move(parts), std::move(options), std::move(client)));
      }))
      .def("rewind", OnLoader(&MixLoader::Rewind))
      .def("progress", EvenInHandler(&MixLoader::ProgressOfSources));
}

}  // namespace riomaster::python
