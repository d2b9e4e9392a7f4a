#pragma once

#include <functional>
#include <memory>

#include "master/core/core.h"
#include "master/server/committer.h"
#include "master/server/http.h"

namespace riomaster {

struct Outgoing {
  RequestId id;
  HttpResponse response;
};

// The routes: turns requests into calls of the core, and submits the responses to the committer.
// It has no I/O.
class Service {
 public:
  // Starts indexing for a SetDataset, which leads to one DatasetLoaded.
  using LoadDataset = std::function<Status(RequestId, const SetDatasetRequest&)>;

  using Warn = std::function<void(std::string)>;

  Service(Core& core, Committer<Outgoing>& committer, LoadDataset load_dataset, Warn warn)
      : core_(core),
        committer_(committer),
        load_dataset_(std::move(load_dataset)),
        warn_(std::move(warn)) {}

  static size_t MaxBodyBytes(const HttpRequest& request);

  void Handle(RequestId id, const HttpRequest& request, Time now);
  void DatasetLoaded(RequestId id, const std::string& name,
                     const StatusOr<std::shared_ptr<const Dataset>>& data);
  // Passes on the core's effects. Call it after any other use of the core.
  void TakeEffects();

 private:
  struct Method {
    std::string_view name;
    Status (Service::*call)(RequestId, std::string_view, Time);
    bool has_checkpoint;
  };

  static const Method* FindMethod(std::string_view path);
  void Respond(RequestId id, HttpResponse response);
  std::optional<HttpResponse> Page(std::string_view path, Time now) const;
  Status Route(RequestId id, const HttpRequest& request, Time now);
  template <class Request>
  Status Call(RequestId id, std::string_view body, Time now);

  Core& core_;
  Committer<Outgoing>& committer_;
  LoadDataset load_dataset_;
  Warn warn_;
};

}  // namespace riomaster
