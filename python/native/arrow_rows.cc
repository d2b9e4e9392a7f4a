#include "python/native/arrow_rows.h"

#include <bit>
#include <cstdlib>
#include <string_view>
#include <utility>

#include "base/endian.h"
#include "riomaster/status.h"

namespace riomaster::python {
namespace {

// Opcodes, by their names in Python's pickle.
constexpr char kNone = 'N';
constexpr char kNewTrue = '\x88';
constexpr char kNewFalse = '\x89';
constexpr char kBinInt = 'J';
constexpr char kLong1 = '\x8a';
constexpr char kBinFloat = 'G';
constexpr char kBinUnicode8 = '\x8d';
constexpr char kBinBytes8 = '\x8e';
constexpr char kMark = '(';
constexpr char kList = 'l';
constexpr char kDict = 'd';
constexpr char kStop = '.';

template <class T>
void PutOperand(char opcode, T operand, std::string& out) {
  out.push_back(opcode);
  out.append(reinterpret_cast<const char*>(&operand), sizeof operand);
}

void PutSized(char opcode, std::string_view bytes, std::string& out) {
  PutOperand<uint64_t>(opcode, bytes.size(), out);
  out += bytes;
}

template <class T>
void PutInteger(T value, std::string& out) {
  if (std::in_range<int32_t>(value)) return PutOperand(kBinInt, static_cast<int32_t>(value), out);
  out.push_back(kLong1);
  PutOperand(9, static_cast<uint64_t>(value), out);
  out.push_back(std::cmp_less(value, 0) ? '\xff' : '\0');
}

void PutFloat(double value, std::string& out) {
  PutOperand(kBinFloat, __builtin_bswap64(std::bit_cast<uint64_t>(value)), out);
}

class Column {
 public:
  Column(const ArrowSchema& schema, const ArrowArray& array)
      : array_(array),
        nested_(schema.format[0] == '+'),
        type_(schema.format[nested_ ? 1 : 0]),
        width_(type_ == 'w' ? std::atoll(schema.format + (nested_ ? 3 : 2)) : 0) {
    PutSized(kBinUnicode8, schema.name == nullptr ? "" : schema.name, key_);
    for (int64_t i = 0; i < schema.n_children; ++i)
      children_.emplace_back(*schema.children[i], *array.children[i]);
  }

  void MarkPickled(size_t child) { children_.at(child).pickled_ = true; }

  void Put(int64_t row, std::string& out) const {
    const int64_t i = row + array_.offset;
    if (type_ == 'n' || (array_.buffers[0] != nullptr && !Bit(0, i))) return out.push_back(kNone);
    if (nested_) return PutNested(i, out);
    switch (type_) {
      case 'b':
        return out.push_back(Bit(1, i) ? kNewTrue : kNewFalse);
      case 'c':
        return PutInteger(Value<int8_t>(i), out);
      case 'C':
        return PutInteger(Value<uint8_t>(i), out);
      case 's':
        return PutInteger(Value<int16_t>(i), out);
      case 'S':
        return PutInteger(Value<uint16_t>(i), out);
      case 'i':
        return PutInteger(Value<int32_t>(i), out);
      case 'I':
        return PutInteger(Value<uint32_t>(i), out);
      case 'l':
        return PutInteger(Value<int64_t>(i), out);
      case 'L':
        return PutInteger(Value<uint64_t>(i), out);
      case 'f':
        return PutFloat(Value<float>(i), out);
      case 'g':
        return PutFloat(Value<double>(i), out);
      default:
        return PutBytes(i, out);
    }
  }

 private:
  const char* Bytes(int buffer) const { return static_cast<const char*>(array_.buffers[buffer]); }
  bool Bit(int buffer, int64_t i) const { return (Bytes(buffer)[i / 8] >> i % 8 & 1) != 0; }
  template <class T>
  T Value(int64_t i) const {
    return LoadLittle<T>(Bytes(1) + i * sizeof(T));
  }

  // Where the i-th string or list begins. A capital letter means 64-bit offsets.
  int64_t Start(int64_t i) const {
    if (type_ == 'w') return i * width_;
    return type_ < 'a' ? Value<int64_t>(i) : Value<int32_t>(i);
  }

  void PutBytes(int64_t i, std::string& out) const {
    RIO_CHECK(std::string_view("uUzZw").find(type_) != std::string_view::npos);
    const std::string_view bytes(Bytes(type_ == 'w' ? 1 : 2) + Start(i), Start(i + 1) - Start(i));
    if (pickled_) {
      out += bytes;
    } else {
      PutSized(type_ == 'u' || type_ == 'U' ? kBinUnicode8 : kBinBytes8, bytes, out);
    }
  }

  void PutNested(int64_t i, std::string& out) const {
    out.push_back(kMark);
    if (type_ == 's') {
      for (const Column& child : children_) child.Put(i, out += child.key_);
    } else {
      for (int64_t at = Start(i), end = Start(i + 1); at < end; ++at) children_.at(0).Put(at, out);
    }
    out.push_back(type_ == 's' ? kDict : kList);
  }

  const ArrowArray& array_;
  const bool nested_;
  const char type_;
  const int64_t width_;
  bool pickled_ = false;
  std::string key_;
  std::vector<Column> children_;
};

}  // namespace

void PickleRows(const ArrowSchema& schema, const ArrowArray& batch,
                const std::vector<bool>& pickled, std::string& out, std::vector<size_t>& ends) {
  Column rows(schema, batch);
  for (size_t i = 0; i < pickled.size(); ++i) {
    if (pickled[i]) rows.MarkPickled(i);
  }
  for (int64_t row = 0; row < batch.length; ++row) {
    rows.Put(row, out);
    out.push_back(kStop);
    ends.push_back(out.size());
  }
}

}  // namespace riomaster::python
