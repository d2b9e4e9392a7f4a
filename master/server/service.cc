#include "master/server/service.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/text.h"
#include "dataset/indices.h"
#include "master/core/checks.h"
#include "master/core/views/status_view.h"
#include "master/server/pages.h"

namespace riomaster {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kPrefix = "/v1/";

// Parsed, a value takes 24 bytes or more, and it may be written in two.
constexpr ptrdiff_t kMaxJsonValues = ptrdiff_t{1} << 19;

Status CheckValueCount(std::string_view body) {
  if (std::ssize(body) <= 2 * kMaxJsonValues || std::ranges::count_if(body, [](char c) {
                                                  return c == ',' || c == '[' || c == '{';
                                                }) <= kMaxJsonValues)
    return {};
  return kTooLarge(fmt::format("the JSON is over the limit of {} values", kMaxJsonValues));
}

template <class Request>
concept HasCheckpoint = requires(Request request) {
  request.checkpoint;
};

template <class Reply>
HttpResponse ResponseOf(const StatusOr<Reply>& reply) {
  return reply.ok() ? HttpResponse{200, ToJson(*reply)} : ErrorResponse(reply.status());
}

}  // namespace

const Service::Method* Service::FindMethod(std::string_view path) {
  static constexpr auto kMethods = []<class... Request>(boost::mp11::mp_list<Request...>) {
    return std::array{Method{Request::kMethod, &Service::Call<Request>, HasCheckpoint<Request>}...};
  }(Requests());
  if (!path.starts_with(kPrefix)) return nullptr;
  const auto* method = std::ranges::find(kMethods, path.substr(kPrefix.size()), &Method::name);
  return method == kMethods.end() ? nullptr : method;
}

size_t Service::MaxBodyBytes(const HttpRequest& request) {
  // A checkpoint grows with what was skipped.
  const Method* method = FindMethod(request.path);
  return size_t{method != nullptr && method->has_checkpoint ? 32U : 1U} << 20;
}

void Service::Handle(RequestId id, const HttpRequest& request, Time now) {
  if (const Status refusal = Route(id, request, now); !refusal.ok())
    Respond(id, ErrorResponse(refusal));
}

void Service::Respond(RequestId id, HttpResponse response) {
  TakeEffects();
  committer_.Submit({id, std::move(response)});
}

template <class Request>
Status Service::Call(RequestId id, std::string_view body, Time now) {
  RIO_RETURN_IF_ERROR(CheckValueCount(body));
  RIO_ASSIGN_OR_RETURN(Request request, FromJson<Request>(body));
  if constexpr (std::is_same_v<Request, GetTaskRequest>) {
    core_.GetTask(id, std::move(request), now);
    TakeEffects();
  } else if constexpr (std::is_same_v<Request, GetJobRequest>) {
    core_.GetJob(id, request, now);
    TakeEffects();
  } else if constexpr (std::is_same_v<Request, SetDatasetRequest>) {
    RIO_RETURN_IF_ERROR(CheckPresent("name", request.name));
    if (request.globs.empty() != request.length.has_value())
      return kBadRequest(R"(field "globs" is required, or else "length")");
    if (!request.length) return hooks_.load_dataset(id, request);
    DatasetLoaded(id, request, IndicesUpTo(*request.length));
  } else if constexpr (std::is_same_v<Request, CheckChunkRequest>) {
    return hooks_.check_chunk(id, request);
  } else {
    if constexpr (std::is_same_v<Request, ChooseFilesRequest>) {
      if (core_.NeedsListing(request)) {
        const DatasetAdded& definition = core_.state().FindDataset(request.dataset)->definition;
        listings_.Add({definition.name, definition.globs}, id, std::move(request));
        return {};
      }
    }
    Respond(id, ResponseOf(core_.Handle(request, now)));
  }
  return {};
}

std::optional<HttpResponse> Service::Page(std::string_view path) const {
  if (path == "/metrics") return MetricsPage(&core_);
  if (path == "/results.csv") return ResultsPage(ListResults(core_.state()));
  return std::nullopt;
}

Status Service::Route(RequestId id, const HttpRequest& request, Time now) {
  if (request.path == kOverviewPath) {
    RIO_ASSIGN_OR_RETURN(const OverviewRequest wanted, ParseOverviewRequest(request.body));
    Respond(id, {200, ToJson(core_.Survey(wanted, now))});
    return {};
  }
  const bool reads = request.method == "GET"sv || request.method == "HEAD"sv;
  if (std::optional<HttpResponse> page = reads ? Page(request.path) : std::nullopt) {
    Respond(id, *std::move(page));
    return {};
  }
  const Method* method = FindMethod(request.path);
  if (method == nullptr) {
    return kNotFound(
        fmt::format("there is nothing at {}; try /v1/Status", Shorten(request.path, 100)));
  }
  if (request.method != "POST"sv && !(reads && method->name == StatusRequest::kMethod)) {
    return kMethodNotAllowed(fmt::format("{} takes POST", method->name));
  }
  return (this->*method->call)(id, request.body, now);
}

void Service::DatasetLoaded(RequestId id, const SetDatasetRequest& request,
                            const StatusOr<std::shared_ptr<const Dataset>>& data) {
  const std::string& name = request.name;
  const Status added =
      data.ok() ? core_.AddDataset(name, *data, /*from_flag=*/false, request) : data.status();
  Respond(id, added.ok() ? HttpResponse{200, ToJson(StatusOf(*core_.state().FindDataset(name)))}
                         : ErrorResponse(added));
}

void Service::FilesListed(const std::string& dataset,
                          const StatusOr<std::shared_ptr<const Dataset>>& data, Time now) {
  if (!data.ok())
    hooks_.warn(fmt::format("no new files can join {}: {}", dataset, Message(data.status())));
  const Listings::Round round = listings_.Finish(dataset);
  core_.TakeListing(round.wanted, data.value_or(nullptr), now);
  TakeEffects();
  for (const auto& [id, request] : round.requests)
    Respond(id, ResponseOf(core_.Handle(request, now)));
}

void Service::TakeEffects() {
  Effects effects = core_.TakeEffects();
  committer_.AddChanges(effects);
  for (const Answer& answer : effects.answers)
    committer_.Submit({answer.poll, ResponseOf(answer.reply)});
  for (const JobAnswer& answer : effects.job_answers) {
    const HttpResponse response{200, ToJson(answer.reply)};
    for (const PollId id : answer.polls) committer_.Submit({id, response});
  }
  for (const ListingWanted& wanted : effects.listings) listings_.Add(wanted);
  for (std::string& warning : effects.warnings) hooks_.warn(std::move(warning));
}

}  // namespace riomaster
