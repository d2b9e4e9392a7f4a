#include "python/native/records.h"
#include "riomaster/lane_loader.h"

namespace riomaster::python {
namespace {

struct BoundLoader : OneAtATime {
  BoundLoader(const ClientOptions& client, LaneLoaderOptions options)
      : loader(Unwrap(LaneLoader::Create(std::move(options), client))) {}

  std::shared_ptr<LaneLoader> loader;
};

template <class Result, class... Arguments>
auto OnLoader(Result (LaneLoader::*method)(Arguments...)) {
  return [method](BoundLoader& self, Arguments... arguments) {
    return self.Run([&] { return (*self.loader.*method)(arguments...); });
  };
}

// Empty if all the records are bytes in Python.
std::string KindsOf(const LaneBatch& batch) {
  std::string kinds;
  std::string_view format;
  recordio::Kind kind{};
  for (size_t i = 0; i < batch.records.size(); ++i) {
    if (batch.FormatOf(i) != format) kind = recordio::KindOf(format = batch.FormatOf(i));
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
py::bytes OffsetsOf(const BoundLoader& self, const LaneBatch& batch) {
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

}  // namespace

void BindLoader(py::module_& module) {
  py::class_<LaneLoaderOptions>(module, "LoaderOptions")
      .def(py::init<std::vector<std::string>, bool, uint64_t, std::string, std::string, uint64_t,
                    uint64_t, uint64_t, uint64_t, bool, bool>());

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
      .def_readonly("format", &LaneLoader::SomeFile::format);

  py::class_<BoundLoader>(module, "Loader")
      .def(py::init<const ClientOptions&, LaneLoaderOptions>())
      .def("load", OnLoader(&LaneLoader::Load))
      .def("start_pass", OnLoader(&LaneLoader::StartPass))
      .def("skip", OnLoader(&LaneLoader::Skip))
      .def("claim", OnLoader(&LaneLoader::Claim))
      .def("begin", OnLoader(&LaneLoader::Begin))
      .def("next", OnLoader(&LaneLoader::Next))
      .def("pause",
           [](BoundLoader& self) {
             self.Run([&] {
               self.loader->Pause();
               return Status();
             });
           })
      .def("end_pass", OnLoader(&LaneLoader::EndPass))
      .def("some_files", OnLoader(&LaneLoader::SomeFiles))
      .def("offsets", &OffsetsOf)
      .def("consume",
           [](BoundLoader& self, LaneBatch& batch) {
             Unwrap(self.loader->Consume(batch));
             ReleaseMemory(batch);
           })
      .def("follow",
           [](BoundLoader& self, const std::string& owner) { self.loader->Follow(owner); })
      .def("add_damage",
           [](BoundLoader& self, const py::bytes& damage) {
             Unwrap(self.loader->AddDamage(std::string_view(damage)));
           })
      .def("save",
           [](BoundLoader& self) {
             return self.RunEvenInHandler([&] { return self.loader->Save(); });
           })
      .def("steps",
           [](BoundLoader& self) {
             return self.RunEvenInHandler([&] { return self.loader->StepsPerPass(); });
           })
      .def("steps_left", OnLoader(&LaneLoader::StepsLeft))
      .def("files", OnLoader(&LaneLoader::FilesFingerprint))
      .def("position", OnLoader(&LaneLoader::PositionFingerprint))
      .def("epoch", [](const BoundLoader& self) { return self.loader->pass(); })
      .def("at_end", [](const BoundLoader& self) { return self.loader->at_end(); })
      .def("damaged", [](const BoundLoader& self) { return self.loader->damaged(); })
      .def("memory",
           [](const BoundLoader& self) {
             return std::pair(self.loader->memory().fd, self.loader->memory().size);
           })
      .def("close", [](BoundLoader& self) {
        self.Run([&] {
          self.loader->Close();
          return Status();
        });
      });
}

}  // namespace riomaster::python
