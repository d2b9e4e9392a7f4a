#pragma once

#include <string>
#include <string_view>

#include "riomaster/job_messages.h"
#include "riomaster/status.h"

namespace riomaster {

// Both exist for the requests, the replies and Task.

template <class Message>
std::string ToJson(const Message& message);

// Empty text is {}. Unknown and null fields are ignored; an error names the field.
template <class Message>
StatusOr<Message> FromJson(std::string_view text);

}  // namespace riomaster
