#include "master/server/service.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/text.h"
#include "master/core/rules.h"

namespace riomaster {
namespace {

constexpr std::string_view kPrefix = "/v1/";

template <class Reply>
HttpResponse ResponseOf(const StatusOr<Reply>& reply) {
  return reply.ok() ? HttpResponse{200, ToJson(*reply)} : ErrorResponse(reply.status());
}

}  // namespace

size_t Service::MaxBodyBytes(const HttpRequest& request) {
  // A checkpoint grows with what was skipped.
  return request.path == "/v1/Restore" ? size_t{32} << 20 : size_t{1} << 20;
}

void Service::Handle(RequestId id, const HttpRequest& request, Time now) {
  if (const Status refusal = Route(id, request, now); !refusal.ok())
    committer_.Submit({id, ErrorResponse(refusal)});
  SubmitAnswers();
}

template <class Request>
Status Service::Call(RequestId id, std::string_view body, Time now) {
  RIO_ASSIGN_OR_RETURN(Request request, FromJson<Request>(body));
  if constexpr (std::is_same_v<Request, GetTaskRequest>) {
    core_.GetTask(id, std::move(request), now);
  } else if constexpr (std::is_same_v<Request, SetDatasetRequest>) {
    RIO_RETURN_IF_ERROR(CheckPresent("name", request.name));
    if (request.globs.empty()) return kBadRequest("field \"globs\" is required");
    return load_dataset_(id, request);
  } else {
    committer_.Submit({id, ResponseOf(core_.Handle(request, now))});
  }
  return {};
}

Status Service::Route(RequestId id, const HttpRequest& request, Time now) {
  using Method =
      std::pair<std::string_view, Status (Service::*)(RequestId, std::string_view, Time)>;
  constexpr auto kMethods = []<class... Request>(boost::mp11::mp_list<Request...>) {
    return std::array{Method{Request::kMethod, &Service::Call<Request>}...};
  }(Requests());

  const bool reads = request.method == "GET" || request.method == "HEAD";
  if (request.path == "/healthz") {
    // It reveals nothing, so it need not wait for a write.
    committer_.ready().push_back({id, {200, R"({"ok":true})"}});
    return {};
  }
  const std::string_view name = request.path.starts_with(kPrefix)
                                    ? std::string_view(request.path).substr(kPrefix.size())
                                    : "";
  const auto* method = std::ranges::find(kMethods, name, &Method::first);
  if (method == kMethods.end()) {
    return kNotFound(
        fmt::format("there is nothing at {}; try /v1/Status", Shorten(request.path, 100)));
  }
  if (request.method != "POST" && !(reads && name == StatusRequest::kMethod)) {
    return kMethodNotAllowed(fmt::format("{} takes POST", name));
  }
  return (this->*method->second)(id, request.body, now);
}

void Service::DatasetLoaded(RequestId id, const std::string& name,
                            const StatusOr<std::shared_ptr<const Dataset>>& data) {
  const Status added =
      data.ok() ? core_.AddDataset(name, *data, /*from_flag=*/false) : data.status();
  committer_.Submit(
      {id, added.ok() ? HttpResponse{200, ToJson(Core::StatusOf(*core_.state().FindDataset(name)))}
                      : ErrorResponse(added)});
}

void Service::SubmitAnswers() {
  for (const Answer& answer : core_.answers())
    committer_.Submit({answer.poll, ResponseOf(answer.reply)});
  core_.answers().clear();
}

}  // namespace riomaster
