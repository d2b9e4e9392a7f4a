#pragma once

#include <functional>
#include <memory>

#include "master/core/core.h"
#include "master/server/committer.h"
#include "master/server/http.h"
#include "master/server/listings.h"

namespace riomaster {

struct Outgoing {
  RequestId id;
  HttpResponse response;
};

// The routes: turns requests into calls of the core, and submits the responses to the committer.
// It has no I/O.
class Service {
 public:
  // What needs I/O. The first two start work that ends in DatasetLoaded() or Respond().
  struct Hooks {
    std::function<Status(RequestId, const SetDatasetRequest&)> load_dataset;
    std::function<Status(RequestId, const CheckChunkRequest&)> check_chunk;
    std::function<void(std::string)> warn;
  };

  Service(Core& core, Committer<Outgoing>& committer, Hooks hooks)
      : core_(core), committer_(committer), hooks_(std::move(hooks)) {}

  static size_t MaxBodyBytes(const HttpRequest& request);

  void Handle(RequestId id, const HttpRequest& request, Time now);
  void DatasetLoaded(RequestId id, const SetDatasetRequest& request,
                     const StatusOr<std::shared_ptr<const Dataset>>& data);
  // Each listing that is due must end in FilesListed().
  std::vector<ListingWanted> StartListings() { return listings_.Start(); }
  void FilesListed(const std::string& dataset, const StatusOr<std::shared_ptr<const Dataset>>& data,
                   Time now);
  void Respond(RequestId id, HttpResponse response);
  // Passes on the core's effects. Call it after any other use of the core.
  void TakeEffects();

 private:
  struct Method {
    std::string_view name;
    Status (Service::*call)(RequestId, std::string_view, Time);
    bool has_checkpoint;
  };

  static const Method* FindMethod(std::string_view path);
  std::optional<HttpResponse> Page(std::string_view path) const;
  Status Route(RequestId id, const HttpRequest& request, Time now);
  template <class Request>
  Status Call(RequestId id, std::string_view body, Time now);

  Core& core_;
  Committer<Outgoing>& committer_;
  Hooks hooks_;
  Listings listings_;
};

}  // namespace riomaster
