#include "riomaster/client.h"

#include "client/session.h"

namespace riomaster {

StatusOr<Client> Client::Create(ClientOptions options) {
  RIO_ASSIGN_OR_RETURN(std::shared_ptr<Session> session, Session::Create(std::move(options)));
  return Client(std::move(session));
}

Client::~Client() {
  if (session_) Close().IgnoreError();
}

const std::string& Client::trainer() const { return session_->trainer(); }

std::string Client::NewRequestId() { return session_->NewRequestId(); }

StatusOr<Stream> Client::Read(const StreamOptions& options) {
  RIO_RETURN_IF_ERROR(session_->CheckUsable());
  return Stream(session_, options);
}

StatusOr<std::string> Client::CallJson(std::string_view method, std::string_view request) {
  RIO_RETURN_IF_ERROR(session_->CheckUsable());
  return session_->rpc().Post(method, request, {session_->options().interrupted});
}

StatusOr<HeartbeatReply> Client::Join() {
  RIO_RETURN_IF_ERROR(session_->CheckUsable());
  RIO_RETURN_IF_ERROR(session_->Join({session_->options().interrupted}));
  return session_->membership();
}

Status Client::Close() { return session_->forked() ? Status() : session_->Close(); }

}  // namespace riomaster
