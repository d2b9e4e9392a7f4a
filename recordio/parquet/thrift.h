#pragma once

// Thrift's compact protocol. We need a few integers of it, which is less code to read here than
// Thrift's runtime and generated classes are to depend on.

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "recordio/parquet/byte_cursor.h"

namespace riomaster::recordio {

class ThriftReader : public ByteCursor {
 public:
  enum Type {
    kStop,
    kTrue,
    kFalse,
    kByte,
    kI16,
    kI32,
    kI64,
    kDouble,
    kBinary,
    kList,
    kSet,
    kMap,
    kStruct
  };

  using ByteCursor::ByteCursor;

  // Calls `field(id, type)`, which reads the value and returns true, or returns false to skip it.
  template <class Field>
  void Struct(const Field& field, int depth = 0) {
    for (uint64_t id = 0, header = Byte(); (header & 15) != kStop; header = Byte()) {
      id = header >> 4 == 0 ? Varint() >> 1 : id + (header >> 4);
      const auto type = static_cast<int>(header & 15);
      // A field's type is the value of a bool.
      if (!field(id, type) && type != kTrue && type != kFalse) Skip(type, depth + 1);
    }
  }

  template <class Element>
  void List(const Element& element) {
    const uint8_t header = Byte();
    for (uint64_t left = header >> 4 == 15 ? Varint() : header >> 4; left > 0 && ok(); --left)
      element(header & 15);
  }

  template <class Field>
  void ListOfStructs(const Field& field, const std::function<void()>& after_each) {
    List([&](int type) {
      if (type != kStruct) Fail();
      Struct(field);
      after_each();
    });
  }

  // Where each element of a list begins, and where the list ends, by the bytes that are left.
  std::vector<size_t> PlacesInList() {
    std::vector<size_t> places;
    List([&](int type) {
      places.push_back(left());
      Skip(type, 1);
    });
    places.push_back(left());
    return places;
  }

  // Negative ones count as 0.
  uint64_t Integer() {
    const uint64_t zigzag = Varint();
    return zigzag % 2 == 0 ? zigzag / 2 : 0;
  }

  std::string_view Binary() { return Bytes(Varint()); }

 private:
  static constexpr int kMaxNesting = 64;

  void Skip(int type, int depth) {
    if (depth > kMaxNesting || type == kStop || type > kStruct) return Fail();
    if (type <= kByte || type == kDouble) Bytes(type == kDouble ? 8 : 1);
    if (type >= kI16 && type <= kI64) Varint();
    if (type == kBinary) Binary();
    if (type == kList || type == kSet) List([&](int element) { Skip(element, depth + 1); });
    if (type == kStruct) Struct(&SkipField, depth);
    if (type != kMap) return;
    uint64_t left = Varint();
    for (const uint8_t types = left == 0 ? 0 : Byte(); left > 0 && ok(); --left) {
      Skip(types >> 4, depth + 1);
      Skip(types & 15, depth + 1);
    }
  }

  static bool SkipField(uint64_t /*id*/, int /*type*/) { return false; }
};

inline void AppendThriftInteger(uint64_t value, std::string& out) {
  for (value *= 2; value >= 0x80; value >>= 7) out += static_cast<char>(value | 0x80);
  out += static_cast<char>(value);
}

}  // namespace riomaster::recordio
