#pragma once

#include <string>

#include "riomaster/status.h"

namespace riomaster {

// The bearer token in a file, without what an editor adds around it. Errors never quote the token.
StatusOr<std::string> ReadTokenFile(const std::string& path);

// Whether `token` can stand in an HTTP header.
bool IsValidToken(std::string_view token);

}  // namespace riomaster
