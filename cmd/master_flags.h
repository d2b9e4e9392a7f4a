#pragma once

#include "cmd/flags.h"
#include "protocol/token.h"
#include "riomaster/options.h"

namespace riomaster {

// How a command reaches a master.
struct MasterAccess {
  ClientOptions client;
  std::string token_file;
};

// Its flags, and then `more`.
inline std::vector<Flag> MasterFlags(MasterAccess& access, const std::vector<Flag>& more) {
  std::vector<Flag> flags = {
      {"master", "URL", "the master, or several separated by commas (http://127.0.0.1:8080)",
       Text(access.client.master)},
      {"token_file", "FILE", "holds the master's token", Text(access.token_file)},
      {"tls_ca", "FILE", "the authority of the master's certificate (the system's)",
       Text(access.client.tls_ca)}};
  flags.insert(flags.end(), more.begin(), more.end());
  return flags;
}

// Call it after the flags are parsed.
inline Status LoadToken(MasterAccess& access) {
  if (access.token_file.empty()) return {};
  RIO_ASSIGN_OR_RETURN(access.client.token, ReadTokenFile(access.token_file));
  return {};
}

}  // namespace riomaster
