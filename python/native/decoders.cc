// What the records of TFRecord and MXNet files hold. The numbers of the fields are those of
// TensorFlow's example.proto and feature.proto.

#include <protozero/pbf_reader.hpp>
#include <span>

#include "base/endian.h"
#include "base/text.h"
#include "python/native/binding.h"

namespace riomaster::python {
namespace {

using protozero::pbf_reader;
using protozero::pbf_wire_type;

constexpr uint32_t Nested(uint32_t field) {
  return protozero::tag_and_type(field, pbf_wire_type::length_delimited);
}

std::string_view ViewOf(pbf_reader& message) {
  const protozero::data_view view = message.get_view();
  return {view.data(), view.size()};
}

// Calls `visit` for each occurrence of a field that holds bytes or a message.
template <class Visit>
void ForEachNested(std::string_view bytes, uint32_t field, const Visit& visit) {
  pbf_reader message(bytes.data(), bytes.size());
  while (message.next(field, pbf_wire_type::length_delimited)) visit(ViewOf(message));
}

// One of a BytesList, a FloatList and an Int64List. As in protobuf, what occurs again is merged.
class Feature {
 public:
  void Merge(std::string_view bytes) {
    for (pbf_reader feature(bytes.data(), bytes.size()); feature.next();) {
      if (feature.wire_type() != pbf_wire_type::length_delimited || feature.tag() > kInt64s) {
        feature.skip();
        continue;
      }
      if (feature.tag() != kind_) *this = Feature();
      kind_ = feature.tag();
      AddValues(ViewOf(feature));
    }
  }

  py::object Object(const py::object& from_buffer) const {
    if (kind_ != kFloats && kind_ != kInt64s) return strings_;
    return from_buffer(py::bytearray(numbers_), kind_ == kFloats ? "f4" : "i8");
  }

 private:
  static constexpr uint32_t kStrings = 1;
  static constexpr uint32_t kFloats = 2;
  static constexpr uint32_t kInt64s = 3;

  template <class T>
  void Add(T number) {
    numbers_.append(reinterpret_cast<const char*>(&number), sizeof number);
  }

  void AddValues(std::string_view bytes) {
    for (pbf_reader list(bytes.data(), bytes.size()); list.next(1);) {
      const pbf_wire_type type = list.wire_type();
      if (type != pbf_wire_type::length_delimited) {
        if (kind_ == kFloats && type == pbf_wire_type::fixed32) {
          Add(list.get_float());
        } else if (kind_ == kInt64s && type == pbf_wire_type::varint) {
          Add(list.get_int64());
        } else {
          list.skip();
        }
      } else if (kind_ == kStrings) {
        strings_.append(py::bytes(ViewOf(list)));
      } else if (kind_ == kInt64s) {
        for (const int64_t number : list.get_packed_int64()) Add(number);
      } else {
        numbers_ += ViewOf(list);
        if (numbers_.size() % sizeof(float) != 0) throw protozero::invalid_length_exception();
      }
    }
  }

  uint32_t kind_ = 0;
  py::list strings_;
  std::string numbers_;
};

// Adds the entries of Features or FeatureLists. `value_of` gets each occurrence of a value.
template <class ValueOf>
void AddEntries(std::string_view map, const py::dict& out, const ValueOf& value_of) {
  std::vector<std::string_view> values;
  ForEachNested(map, 1, [&](std::string_view entry) {
    std::string_view name;
    values.clear();
    ForEachNested(entry, 1, [&](std::string_view text) { name = text; });
    ForEachNested(entry, 2, [&](std::string_view value) { values.push_back(value); });
    if (!IsUtf8(name))
      Raise(absl::DataLossError("the record has a feature whose name is not UTF-8"));
    out[py::str(name)] = value_of(values);
  });
}

py::object FeatureObject(std::span<const std::string_view> parts, const py::object& from_buffer) {
  Feature feature;
  for (const std::string_view part : parts) feature.Merge(part);
  return feature.Object(from_buffer);
}

py::list StepsObject(std::span<const std::string_view> parts, const py::object& from_buffer) {
  py::list steps;
  for (const std::string_view part : parts) {
    ForEachNested(part, 1, [&](std::string_view step) {
      steps.append(FeatureObject({&step, 1}, from_buffer));
    });
  }
  return steps;
}

// An Example is a SequenceExample with only the first field. Any other field means that the record
// is something else, which must not pass for an empty one.
py::tuple DecodeExample(const py::bytes& record, bool is_sequence, const py::object& from_buffer) {
  const std::string_view bytes(record);
  const std::string what = is_sequence ? "the record is not a tf.train.SequenceExample"
                                       : "the record is not a tf.train.Example";
  py::dict features;
  py::dict lists;
  try {
    for (pbf_reader message(bytes.data(), bytes.size()); message.next();) {
      const uint32_t field = message.tag_and_type();
      if (field == Nested(1)) {
        AddEntries(ViewOf(message), features,
                   [&](const auto& parts) { return FeatureObject(parts, from_buffer); });
      } else if (field == Nested(2) && is_sequence) {
        AddEntries(ViewOf(message), lists,
                   [&](const auto& parts) { return StepsObject(parts, from_buffer); });
      } else {
        Raise(absl::DataLossError(what + (field == Nested(2) ? ": try decode_sequence_example()"
                                                             : ": it has an unknown field")));
      }
    }
  } catch (const protozero::exception&) {
    Raise(absl::DataLossError(what + ": it is cut short, or no protobuf message"));
  }
  return py::make_tuple(features, lists);
}

// The labels, two ids and the image.
py::tuple DecodeMxnetImage(const py::bytes& record, const py::object& from_buffer) {
  constexpr size_t kHeaderBytes = 24;
  const std::string_view bytes(record);
  const size_t label_bytes = bytes.size() < kHeaderBytes ? 0 : sizeof(float) * Load32(bytes.data());
  if (bytes.size() < kHeaderBytes + label_bytes)
    Raise(absl::DataLossError(
        "the record is not an MXNet image record: it is shorter than its header"));
  const std::string labels(label_bytes == 0 ? bytes.substr(4, 4)
                                            : bytes.substr(kHeaderBytes, label_bytes));
  return py::make_tuple(from_buffer(py::bytearray(labels), "f4"), Load64(&bytes[8]),
                        Load64(&bytes[16]), py::bytes(bytes.substr(kHeaderBytes + label_bytes)));
}

}  // namespace

// NumPy is called through Python, so that one build works with any version of it.
void BindDecoders(py::module_& module) {
  module.def("decode_example", &DecodeExample);
  module.def("decode_mxnet_image", &DecodeMxnetImage);
}

}  // namespace riomaster::python
