#include "io/http/authorities.h"

#include <unistd.h>

#include <initializer_list>

namespace riomaster {

std::string FindSystemAuthorities(const char* built_in) {
  for (const char* path : {built_in,
                           "/etc/ssl/certs/ca-certificates.crt",  // Debian, Ubuntu, Arch
                           "/etc/pki/tls/certs/ca-bundle.crt",    // Red Hat, Amazon Linux
                           "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",  // Fedora
                           "/etc/ssl/ca-bundle.pem",                             // SUSE
                           "/etc/ssl/cert.pem"}) {
    if (path != nullptr && ::access(path, R_OK) == 0) return path;
  }
  return "";
}

}  // namespace riomaster
