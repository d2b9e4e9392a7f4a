#pragma once

#include "cmd/flags.h"
#include "protocol/token.h"
#include "riomaster/options.h"

namespace riomaster {

// The flags that say how to reach a master, and then `more`.
inline std::vector<Flag> MasterFlags(ClientOptions& client, const std::vector<Flag>& more) {
  std::vector<Flag> flags = {
      {"master", "URL", "the master, or several separated by commas (http://127.0.0.1:8080)",
       Text(client.master)},
      {"token_file", "FILE", "holds the master's token",
       Into(client.token,
            [](const std::string& path) {
              return path.empty() ? std::string() : ReadTokenFile(path);
            })},
      {"tls_ca", "FILE", "the authority of the master's certificate (the system's)",
       Text(client.tls_ca)}};
  flags.insert(flags.end(), more.begin(), more.end());
  return flags;
}

}  // namespace riomaster
