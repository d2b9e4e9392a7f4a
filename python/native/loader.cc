#include "riomaster/loader.h"

#include "base/codec.h"
#include "python/native/binding.h"

namespace riomaster::python {
namespace {

struct GroupLoader : OneAtATime {
  GroupLoader(const ClientOptions& client, std::string dataset, uint64_t rank, uint64_t ranks,
              uint64_t batch_size, uint64_t lanes, bool drop_last)
      : loader(Unwrap(Loader::Create(
            client, {std::move(dataset), rank, {ranks, batch_size, lanes, drop_last}}))) {}

  Checkpoint Position() {
    return RunEvenInHandler([this] { return loader->Position(); });
  }

  std::shared_ptr<Loader> loader;
};

template <class Result, class... Arguments>
auto OnLoader(Result (Loader::*method)(Arguments...)) {
  return [method](GroupLoader& self, Arguments... arguments) {
    return self.Run([&] { return (*self.loader.*method)(arguments...); });
  };
}

// The batch gives up its bytes, which Python then has.
py::list TakeRecords(Batch& batch) {
  py::list records;
  const std::string bytes = std::move(batch.bytes);
  size_t begin = 0;
  for (const size_t end : std::exchange(batch.ends, {})) {
    records.append(py::bytes(bytes.data() + begin, end - begin));
    begin = end;
  }
  return records;
}

}  // namespace

void BindLoader(py::module_& module) {
  py::class_<Batch>(module, "Batch")
      .def_readonly("end", &Batch::end)
      .def("take_records", &TakeRecords)
      .def("damage", [](const Batch& self) {
        return py::bytes(self.damage.empty() ? "" : Encode(self.damage));
      });

  py::class_<GroupLoader>(module, "Loader")
      .def(py::init<const ClientOptions&, std::string, uint64_t, uint64_t, uint64_t, uint64_t,
                    bool>())
      .def("load", OnLoader(&Loader::Load))
      .def("reset", OnLoader(&Loader::Reset))
      .def("claim", OnLoader(&Loader::Claim))
      .def("begin", OnLoader(&Loader::Begin))
      .def("next", OnLoader(&Loader::Next))
      .def("end_pass", OnLoader(&Loader::EndPass))
      .def("consume",
           [](GroupLoader& self, const Batch& batch) { Unwrap(self.loader->Consume(batch)); })
      .def("follow",
           [](GroupLoader& self, std::string owner) { self.loader->Follow(std::move(owner)); })
      .def("add_damage",
           [](GroupLoader& self, const py::bytes& damage) {
             self.loader->AddDamage(
                 Unwrap(Decode<std::vector<SkippedRun>>(std::string_view(damage))));
           })
      .def("checkpoint", [](GroupLoader& self) { return EncodeCheckpoint(self.Position()); })
      .def("records", [](GroupLoader& self) { return self.Position().dataset.records; })
      .def("epoch", [](const GroupLoader& self) { return self.loader->pass(); })
      .def("files", [](const GroupLoader& self) { return self.loader->files(); })
      .def("close", [](GroupLoader& self) {
        self.Run([&] {
          self.loader->Close();
          return Status();
        });
      });
}

}  // namespace riomaster::python
