#pragma once

#include <string>

#include "master/server/http.h"

namespace riomaster {

// Decides who may talk to the master.
class Guard {
 public:
  // `token` is empty for none, and `loopback` says whether only this machine can connect.
  Guard(std::string token, bool loopback) : token_(std::move(token)), loopback_(loopback) {}

  Status Check(const HttpRequest& request) const;

 private:
  Status CheckToken(std::string_view authorization) const;

  std::string token_;
  bool loopback_;
};

}  // namespace riomaster
