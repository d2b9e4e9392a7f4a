#include "master/store/etcd_gateway.h"

#include <absl/strings/escaping.h>
#include <fmt/format.h>

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>

#include "base/text.h"

namespace riomaster {
namespace {

namespace json = boost::json;

const json::value* ValueAt(const json::value& reply, std::string_view pointer) {
  boost::system::error_code missing;
  return reply.find_pointer(pointer, missing);
}

// The codes are gRPC's, which are also abseil's. The HTTP status says too little. A stream, such as
// a keep-alive, wraps its error.
absl::StatusCode CodeOf(const json::value& reply) {
  for (const std::string_view pointer : {"/code", "/error/code", "/error/grpc_code"}) {
    const json::value* number = ValueAt(reply, pointer);
    if (number != nullptr && number->is_int64())
      return static_cast<absl::StatusCode>(number->get_int64());
  }
  return absl::StatusCode::kUnknown;
}

Status FailureOf(const Url& member, const HttpReply& http, const json::value& reply) {
  using absl::StatusCode;
  const int http_status = http.status;
  const std::string message = TextAt(reply, "/message") + TextAt(reply, "/error/message");
  const std::string text =
      fmt::format("etcd at {}: {}", member.text(),
                  message.empty() ? fmt::format("HTTP {}", http_status) : message);
  const StatusCode code = CodeOf(reply);
  if (http_status == 400 && http.body.starts_with("CommonName of client")) {
    return absl::FailedPreconditionError(
        text +
        ": with authentication on, its gateway refuses a client certificate that has a common name "
        "(CN); give --etcd_cert one without, and the user in --etcd_auth_file");
  }
  // Since 3.6 these have the code of a lasting refusal, though another member would answer.
  if (message.find("not supported for learner") != std::string::npos ||
      message.find("not capable") != std::string::npos) {
    return absl::UnavailableError(text);
  }
  if (code == StatusCode::kResourceExhausted &&
      message.find("larger than max") != std::string::npos) {
    return {kReplyTooLarge, text};
  }
  if (message.find("space exceeded") != std::string::npos) {
    return absl::ResourceExhaustedError(
        text +
        ". Its quota is full: run `etcdctl compact`, `etcdctl defrag` and `etcdctl alarm disarm`, "
        "and start etcd with --auto-compaction-retention; the job then goes on");
  }
  if (code == StatusCode::kUnauthenticated ||
      message.find("revision of auth store") != std::string::npos) {
    return absl::UnauthenticatedError(text);
  }
  if (code == StatusCode::kInvalidArgument || code == StatusCode::kPermissionDenied ||
      code == StatusCode::kFailedPrecondition) {
    return absl::PermissionDeniedError(text + "; check --etcd_auth_file, and what its user may do");
  }
  if (code == StatusCode::kNotFound || code == StatusCode::kOutOfRange) return {code, text};
  if (http_status == 404 || http_status == 400) {
    return absl::FailedPreconditionError(
        text + "; check http:// against https://, and that etcd runs with --enable-grpc-gateway");
  }
  return absl::UnavailableError(text);
}

}  // namespace

StatusOr<json::value> EtcdGateway::Call(std::string_view path, const json::value& request,
                                        std::chrono::milliseconds timeout,
                                        const Interrupted& interrupted) {
  const std::string body = json::serialize(request);
  const size_t members = options_.endpoints.size();
  StatusOr<json::value> reply;
  for (size_t member = member_, left = members; left > 0; --left, member = (member + 1) % members) {
    reply = Authenticated(options_.endpoints[member], {path, body, "", timeout}, interrupted);
    if (absl::IsUnavailable(reply.status())) continue;
    member_ = member;
    break;
  }
  return reply;
}

StatusOr<json::value> EtcdGateway::Authenticated(const Url& member, HttpPost post,
                                                 const Interrupted& interrupted) {
  if (options_.user.empty()) return Post(member, post, interrupted);
  std::unique_lock lock(mutex_);
  post.authorization = token_;
  lock.unlock();
  if (!post.authorization.empty()) {
    auto reply = Post(member, post, interrupted);
    if (!absl::IsUnauthenticated(reply.status())) return reply;  // Or the token has expired.
  }
  const std::string login =
      json::serialize(json::object{{"name", options_.user}, {"password", options_.password}});
  RIO_ASSIGN_OR_RETURN(
      const json::value granted,
      Post(member, {"/v3/auth/authenticate", login, "", post.timeout}, interrupted));
  post.authorization = TextAt(granted, "/token");
  lock.lock();
  token_ = post.authorization;
  lock.unlock();
  auto reply = Post(member, post, interrupted);
  return absl::IsUnauthenticated(reply.status()) ? absl::UnavailableError(Message(reply.status()))
                                                 : reply;
}

StatusOr<json::value> EtcdGateway::Post(const Url& member, const HttpPost& post,
                                        const Interrupted& interrupted) {
  const StatusOr<HttpReply> reply = http_->Post(member, post, interrupted);
  RIO_RETURN_IF_ERROR(WithContext("etcd at " + member.text(), reply.status()));
  boost::system::error_code error;
  json::value body = json::parse(reply->body, error);
  if (reply->status == 200 && body.is_object() && ValueAt(body, "/error") == nullptr) return body;
  return FailureOf(member, *reply, body);
}

std::string TextAt(const json::value& reply, std::string_view pointer) {
  const json::value* value = ValueAt(reply, pointer);
  return value != nullptr && value->is_string() ? std::string(value->get_string()) : "";
}

std::string BytesAt(const json::value& reply, std::string_view pointer) {
  std::string bytes;
  return absl::Base64Unescape(TextAt(reply, pointer), &bytes) ? bytes : "";
}

bool FlagAt(const json::value& reply, std::string_view pointer) {
  const json::value* value = ValueAt(reply, pointer);
  return value != nullptr && *value == true;
}

std::string Base64(const std::string& bytes) { return absl::Base64Escape(bytes); }

json::object CreatedAt(const std::string& key, const std::string& revision) {
  return {{"key", Base64(key)},
          {"target", "CREATE"},
          {"result", "EQUAL"},
          {"create_revision", revision}};
}

json::object RangeOf(const std::string& key) {
  return {{"request_range", json::object{{"key", Base64(key)}}}};
}

}  // namespace riomaster
