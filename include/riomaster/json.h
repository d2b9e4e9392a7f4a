#pragma once

#include <boost/mp11/algorithm.hpp>
#include <string>
#include <string_view>

#include "riomaster/job_messages.h"
#include "riomaster/status.h"

namespace riomaster {
namespace internal {

template <class Request>
using ReplyOf = typename Request::Reply;
using JsonMessages = boost::mp11::mp_unique<
    boost::mp11::mp_append<Requests, boost::mp11::mp_transform<ReplyOf, Requests>,
                           boost::mp11::mp_list<ErrorReply, Task, TrainerProfile>>>;

template <class Message>
struct JsonCodec {
  std::string (*write)(const Message&);
  StatusOr<Message> (*read)(std::string_view);
};
using JsonCodecs = boost::mp11::mp_apply<boost::mp11::mp_inherit,
                                         boost::mp11::mp_transform<JsonCodec, JsonMessages>>;
extern const JsonCodecs kJsonCodecs;

}  // namespace internal

// Both exist for the requests, their replies, ErrorReply, Task and TrainerProfile.

template <class Message>
std::string ToJson(const Message& message) {
  return static_cast<const internal::JsonCodec<Message>&>(internal::kJsonCodecs).write(message);
}

// Empty text is {}. Unknown and null fields are ignored; an error names the field.
template <class Message>
StatusOr<Message> FromJson(std::string_view text) {
  return static_cast<const internal::JsonCodec<Message>&>(internal::kJsonCodecs).read(text);
}

}  // namespace riomaster
