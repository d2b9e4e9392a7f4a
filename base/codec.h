#pragma once

// The binary encoding of everything stored: state, checkpoints and index caches.
//
//   integer, bool, enum   LEB128
//   string, vector        the size, then the elements
//   double                its bits, as an integer
//   optional              a vector of no or one element
//   variant               the index, then the alternative
//   described struct      the number of fields, then the fields, without empty optionals at the end
//
// A reader gives fields that the writer did not have their defaults. So a stored struct, variant
// or enum may grow at its end, and must not change in any other way.

#include <bit>
#include <boost/describe/class.hpp>
#include <boost/describe/enum.hpp>
#include <boost/describe/enumerators.hpp>
#include <boost/describe/members.hpp>
#include <boost/mp11/algorithm.hpp>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "riomaster/status.h"

namespace riomaster {

template <class T>
using FieldsOf = boost::describe::describe_members<T, boost::describe::mod_public>;

class Encoder {
 public:
  explicit Encoder(std::string& out) : out_(out) {}

  template <class T>
  void Put(const T& value) {
    if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
      auto rest = static_cast<uint64_t>(value);
      for (; rest >= 0x80; rest >>= 7) out_.push_back(static_cast<char>(rest | 0x80));
      out_.push_back(static_cast<char>(rest));
    } else {
      size_t fields = 0;
      size_t left = 0;
      boost::mp11::mp_for_each<FieldsOf<T>>([&](auto field) {
        ++fields;
        if (IsSet(value.*field.pointer)) left = fields;
      });
      Put(left);
      boost::mp11::mp_for_each<FieldsOf<T>>([&](auto field) {
        if (left == 0) return;
        --left;
        this->Put(value.*field.pointer);
      });
    }
  }

  void Put(double value) { Put(std::bit_cast<uint64_t>(value)); }
  template <class T>
  void Put(const std::optional<T>& value) {
    Put(value.has_value());
    if (value) Put(*value);
  }
  void Put(const std::string& value) {
    Put(value.size());
    out_ += value;
  }

  template <class T>
  void Put(const std::vector<T>& values) {
    Put(values.size());
    for (const T& value : values) Put(value);
  }

  template <class... T>
  void Put(const std::variant<T...>& value) {
    Put(value.index());
    std::visit([&](const auto& alternative) { this->Put(alternative); }, value);
  }

 private:
  template <class T>
  static bool IsSet(const T& /*value*/) {
    return true;
  }
  template <class T>
  static bool IsSet(const std::optional<T>& value) {
    return value.has_value();
  }

  std::string& out_;
};

// After the first malformed value ok() is false, and further reads give nothing useful.
class Decoder {
 public:
  static constexpr size_t kNoLimit = std::numeric_limits<size_t>::max();

  // `max_list_bytes` bounds the memory of all lists, since an element may be stored in one byte.
  explicit Decoder(std::string_view bytes, size_t max_list_bytes = kNoLimit)
      : rest_(bytes), list_bytes_left_(max_list_bytes) {}

  bool ok() const { return ok_; }
  bool over_limit() const { return over_limit_; }
  bool at_end() const { return rest_.empty(); }

  template <class T>
  void Get(T& value) {
    using boost::mp11::mp_size;
    if constexpr (std::is_enum_v<T>) {
      value = static_cast<T>(AtMost(mp_size<boost::describe::describe_enumerators<T>>::value - 1));
    } else if constexpr (std::is_integral_v<T>) {
      static_assert(std::is_unsigned_v<T>);
      value = static_cast<T>(AtMost(std::numeric_limits<T>::max()));
    } else {
      uint64_t fields = AtMost(mp_size<FieldsOf<T>>::value);
      boost::mp11::mp_for_each<FieldsOf<T>>([&](auto field) {
        if (fields == 0) return;
        --fields;
        this->Get(value.*field.pointer);
      });
    }
  }

  void Get(double& value) { value = std::bit_cast<double>(AtMost(~uint64_t{0})); }
  template <class T>
  void Get(std::optional<T>& value) {
    if (AtMost(1) == 1) Get(value.emplace());
  }
  void Get(std::string& value) {
    const uint64_t size = Size();
    value = rest_.substr(0, size);
    rest_.remove_prefix(size);
  }

  template <class T>
  void Get(std::vector<T>& values) {
    uint64_t left = Size();
    if (left > list_bytes_left_ / sizeof(T)) {
      over_limit_ = true;
      left = Fail();
    }
    list_bytes_left_ -= left * sizeof(T);
    for (; left > 0 && ok_; --left) Get(values.emplace_back());
  }

  template <class... T>
  void Get(std::variant<T...>& value) {
    boost::mp11::mp_with_index<sizeof...(T)>(
        AtMost(sizeof...(T) - 1), [&](auto index) { this->Get(value.template emplace<index>()); });
  }

 private:
  uint64_t AtMost(uint64_t limit) {
    uint64_t value = 0;
    for (int shift = 0; shift < 64 && !rest_.empty(); shift += 7) {
      const auto byte = static_cast<unsigned char>(rest_.front());
      rest_.remove_prefix(1);
      value |= static_cast<uint64_t>(byte & 0x7f) << shift;
      if (byte < 0x80) return value <= limit ? value : Fail();
    }
    return Fail();
  }

  uint64_t Size() {
    const uint64_t size = AtMost(rest_.size());
    return size <= rest_.size() ? size : Fail();
  }

  uint64_t Fail() {
    ok_ = false;
    rest_ = {};
    return 0;
  }

  std::string_view rest_;
  size_t list_bytes_left_;
  bool ok_ = true;
  bool over_limit_ = false;
};

template <class T>
std::string Encode(const T& value) {
  std::string out;
  Encoder(out).Put(value);
  return out;
}

// Past `max_list_bytes` the error is ResourceExhausted.
template <class T>
StatusOr<T> Decode(std::string_view bytes, size_t max_list_bytes = Decoder::kNoLimit) {
  Decoder decoder(bytes, max_list_bytes);
  T value;
  decoder.Get(value);
  if (decoder.over_limit()) return absl::ResourceExhaustedError("it holds too much");
  if (!decoder.ok() || !decoder.at_end()) {
    return absl::DataLossError("it is malformed, or a newer release wrote it");
  }
  return value;
}

// Appends a checksum, which Unseal checks and removes.
std::string Seal(std::string bytes);
StatusOr<std::string_view> Unseal(std::string_view sealed);

}  // namespace riomaster
