#include "riomaster/json.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <boost/json/monotonic_resource.hpp>
#include <boost/json/parser.hpp>
#include <boost/json/serialize.hpp>
#include <charconv>

#include "base/codec.h"
#include "base/text.h"
#include "protocol/job_report.h"
#include "protocol/overview.h"
#include "riomaster/errors.h"

namespace riomaster {
namespace {

namespace json = boost::json;

// Writes text with no tree in between, which would cost more than the rest of a request.
class JsonWriter {
 public:
  std::string Finish() { return {out_.data(), at_}; }

  void Put(bool value) { Raw(value ? "true" : "false"); }
  void Put(uint64_t value) {
    char* at = Room(kMaxDigits);
    at_ = std::to_chars(at, at + kMaxDigits, value).ptr;
  }
  void Put(double value) { Raw(fmt::to_string(value)); }
  void Put(const std::string& value) {
    if (!IsPlain(value))
      return Raw(json::serialize(json::string_view(IsUtf8(value) ? value : Printable(value))));
    char* at = Room(value.size() + 2);
    *at = '"';
    at = std::copy_n(value.data(), value.size(), at + 1);
    *at = '"';
    at_ = at + 1;
  }
  void Put(const StringList& values) { Put(static_cast<const std::vector<std::string>&>(values)); }
  template <class T>
  void Put(const std::vector<T>& values) {
    Raw("[");
    for (const T& value : values) {
      Put(value);
      Raw(",");
    }
    Close("]");
  }
  template <class T>
  void Put(const std::map<std::string, T>& values) {
    Raw("{");
    for (const auto& [key, value] : values) {
      Put(key);
      Raw(":");
      Put(value);
      Raw(",");
    }
    Close("}");
  }
  template <class T>
  void Put(const T& message) {
    Raw("{");
    boost::mp11::mp_for_each<FieldsOf<T>>(
        [&]<class Field>(Field) { this->PutField<Field>(message.*Field::pointer); });
    Close("}");
  }

 private:
  static constexpr size_t kMaxDigits = 20;

  // With no early exit, so that the compiler takes many bytes at a time.
  static bool IsPlain(std::string_view text) {
    unsigned char special = 0;
    for (const unsigned char c : text) {
      special |= static_cast<int>(c < ' ') | static_cast<int>(c > '~') |
                 static_cast<int>(c == '"') | static_cast<int>(c == '\\');
    }
    return special == 0;
  }

  template <class Field, class T>
  void PutField(const std::optional<T>& value) {
    if (value) PutField<Field>(*value);
  }
  template <class Field, class T>
  void PutField(const T& value) {
    constexpr std::string_view kName = Field::name;
    char* at = Room(kName.size() + 3);
    *at = '"';
    std::memcpy(at + 1, kName.data(), kName.size());
    at += 1 + kName.size();
    *at++ = '"';
    *at++ = ':';
    at_ = at;
    Put(value);
    Raw(",");
  }
  [[gnu::always_inline]] char* Room(size_t size) {
    if (size > static_cast<size_t>(out_.end() - at_)) Grow(size);
    return at_;
  }
  [[gnu::noinline]] void Grow(size_t size) {
    const size_t used = at_ - out_.data();
    out_.resize(std::max(2 * used + size, out_.capacity()));
    at_ = out_.data() + used;
  }
  [[gnu::always_inline]] void Raw(std::string_view text) {
    at_ = std::copy_n(text.data(), text.size(), Room(text.size()));
  }
  [[gnu::always_inline]] void Close(std::string_view bracket) {
    if (at_[-1] == ',') --at_;
    Raw(bracket);
  }

  fmt::basic_memory_buffer<char, 2048> out_;
  char* at_ = out_.data();
};

// Each Get returns false on a mismatch, and the way back up spells out where that is.
class JsonReader {
 public:
  std::string Problem() const {
    return where_.empty() ? "the JSON must be an object"
                          : fmt::format("field \"{}\" must be {}", where_.substr(1), expected_);
  }

  bool Get(const json::value& from, bool& value) {
    if (!from.is_bool()) return Expected("true or false");
    value = from.get_bool();
    return true;
  }

  bool Get(const json::value& from, uint64_t& value) {
    boost::system::error_code error;
    value = from.to_number<uint64_t>(error);
    return (!error && value <= kMaxJsonInteger) || Expected("a whole number from 0 to 2^53-1");
  }

  bool Get(const json::value& from, double& value) {
    boost::system::error_code error;
    value = from.to_number<double>(error);
    return (!error && std::isfinite(value)) || Expected("a finite number");
  }
  bool Get(const json::value& from, std::string& value) {
    if (!from.is_string()) return Expected("a string");
    value.assign(from.get_string().data(), from.get_string().size());
    return true;
  }

  bool Get(const json::value& from, StringList& values) {
    if (from.is_string()) return Get(from, values.emplace_back());
    return Get(from, static_cast<std::vector<std::string>&>(values));
  }

  template <class T>
  bool Get(const json::value& from, std::optional<T>& value) {
    return Get(from, value.emplace(T{}));
  }

  template <class T>
  bool Get(const json::value& from, std::vector<T>& values) {
    if (!from.is_array()) return Expected("an array");
    for (const json::value& element : from.get_array()) {
      if (!Get(element, values.emplace_back()))
        return Within(fmt::format("[{}]", values.size() - 1));
    }
    return true;
  }

  template <class T>
  bool Get(const json::value& from, std::map<std::string, T>& values) {
    if (!from.is_object()) return Expected("an object");
    for (const auto& entry : from.get_object()) {
      const std::string key(entry.key());
      if (!Get(entry.value(), values[key])) return Within("." + key);
    }
    return true;
  }

  template <class T>
  bool Get(const json::value& from, T& message) {
    if (!from.is_object()) return Expected("an object");
    bool ok = true;
    for (const auto& entry : from.get_object()) {
      if (entry.value().is_null()) continue;
      boost::mp11::mp_for_each<FieldsOf<T>>([&](auto field) {
        constexpr std::string_view kName = decltype(field)::name;
        if (ok && std::string_view(entry.key()) == kName) {
          ok = this->Get(entry.value(), message.*field.pointer) ||
               Within(std::string(".") + field.name);
        }
      });
    }
    return ok;
  }

 private:
  bool Expected(std::string_view what) {
    expected_ = what;
    return false;
  }

  bool Within(const std::string& step) {
    where_ = step + where_;
    return false;
  }

  std::string where_;
  std::string_view expected_;
};

StatusOr<json::value> Parse(std::string_view text, json::monotonic_resource& arena) {
  text = WithoutByteOrderMark(text);
  if (Trim(text).empty()) return json::value(json::object());
  std::array<unsigned char, 1024> stack;
  json::parser parser({}, {}, stack.data(), stack.size());
  parser.reset(&arena);
  boost::system::error_code error;
  const size_t parsed = parser.write(text.data(), text.size(), error);
  if (error) return kBadRequest(fmt::format("bad JSON near byte {}: {}", parsed, error.message()));
  return parser.release();
}

template <class Message>
std::string Write(const Message& message) {
  JsonWriter writer;
  writer.Put(message);
  return writer.Finish();
}

template <class Message>
StatusOr<Message> Read(std::string_view text) {
  std::array<unsigned char, 4096> memory;
  json::monotonic_resource arena(memory.data(), memory.size());
  RIO_ASSIGN_OR_RETURN(const json::value tree, Parse(text, arena));
  Message message;
  if (JsonReader reader; !reader.Get(tree, message)) return kBadRequest(reader.Problem());
  return message;
}

template <class... Message>
constexpr internal::JsonCodecs CodecsOf(boost::mp11::mp_list<Message...> /*messages*/) {
  return {internal::JsonCodec<Message>{Write<Message>, Read<Message>}...};
}

}  // namespace

constinit const internal::JsonCodecs internal::kJsonCodecs = CodecsOf(internal::JsonMessages());

std::string ToJson(const Overview& overview) { return Write(overview); }
std::string ToJson(const JobReport& report) { return Write(report); }
StatusOr<OverviewRequest> ParseOverviewRequest(std::string_view text) {
  return Read<OverviewRequest>(text);
}

}  // namespace riomaster
