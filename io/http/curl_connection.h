#pragma once

#include "io/http/http_client.h"

namespace riomaster {

// libcurl's handles for one request at a time, and the connection that they keep.
class CurlConnection {
 public:
  CurlConnection();
  CurlConnection(const CurlConnection&) = delete;
  ~CurlConnection();

  // As HttpClient::Send().
  StatusOr<HttpReply> Exchange(const HttpCall& request, const Interrupted& interrupted);

 private:
  struct Handles;
  StatusOr<HttpReply> ExchangeAt(const Place& place, HttpCall request,
                                 const Interrupted& interrupted);

  const std::unique_ptr<Handles> handles_;
};

}  // namespace riomaster
