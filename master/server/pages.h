#pragma once

#include <optional>

#include "master/core/core.h"
#include "master/server/http.h"

namespace riomaster {

// The status page's files and the probes, if `path` is one of them. They hold no data.
std::optional<HttpResponse> FixedPage(std::string_view path, bool leads);
bool NeedsNoToken(std::string_view path);

// In Prometheus's text format. `core` is null on a master that does not lead.
HttpResponse MetricsPage(const Core* core, bool starting = false);
HttpResponse ResultsPage(const ListResultsReply& results);

}  // namespace riomaster
