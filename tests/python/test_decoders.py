"""The decoders, beside protobuf's own parser."""

import random
import struct

import numpy
import pytest
import riomaster
from frameworks import need

descriptor_pb2 = need("google.protobuf.descriptor_pb2")
descriptor_pool = need("google.protobuf.descriptor_pool")
message_factory = need("google.protobuf.message_factory")


def sequence_example_class(packed):
    """TensorFlow's messages, with each map as the list of entries that it is on the wire."""
    field = descriptor_pb2.FieldDescriptorProto
    messages = {
        "BytesList": [("*value", field.TYPE_BYTES)],
        "FloatList": [("*value", field.TYPE_FLOAT)],
        "Int64List": [("*value", field.TYPE_INT64)],
        "Feature": [("bytes", "BytesList"), ("floats", "FloatList"), ("ints", "Int64List")],
        "Entry": [("key", field.TYPE_STRING), ("value", "Feature")],
        "Features": [("*entries", "Entry")],
        "Steps": [("*steps", "Feature")],
        "ListEntry": [("key", field.TYPE_STRING), ("value", "Steps")],
        "Lists": [("*entries", "ListEntry")],
        "SequenceExample": [("context", "Features"), ("lists", "Lists")],
    }
    file = descriptor_pb2.FileDescriptorProto(name="example.proto", syntax="proto3")
    for name, fields in messages.items():
        message = file.message_type.add(name=name)
        for number, (key, kind) in enumerate(fields, 1):
            label = field.LABEL_REPEATED if key[0] == "*" else field.LABEL_OPTIONAL
            added = message.field.add(name=key.lstrip("*"), number=number, label=label)
            if isinstance(kind, str):
                added.type, added.type_name = field.TYPE_MESSAGE, "." + kind
            else:
                added.type = kind
            if kind in (field.TYPE_FLOAT, field.TYPE_INT64):
                added.options.packed = packed
            if name == "Feature":
                added.oneof_index = 0
        if name == "Feature":
            message.oneof_decl.add(name="kind")
    (pool := descriptor_pool.DescriptorPool()).Add(file)
    found = pool.FindMessageTypeByName("SequenceExample")
    if hasattr(message_factory, "GetMessageClass"):
        return message_factory.GetMessageClass(found)
    return message_factory.MessageFactory(pool).GetPrototype(found)


def fill(feature, rng):
    kind, make = rng.choice(
        [
            ("bytes", lambda: rng.randbytes(rng.randrange(200))),
            ("floats", rng.random),
            ("ints", lambda: rng.choice([-1, 2**63 - 1, -(2**63), rng.randrange(300)])),
            (None, None),
        ]
    )
    if kind:
        getattr(feature, kind).SetInParent()
        getattr(feature, kind).value.extend(make() for _ in range(rng.randrange(5)))


def generated(cls, rng, lists):
    message = cls()
    for _ in range(rng.randrange(6)):
        fill(message.context.entries.add(key=rng.choice(["a", "é/b", "", "c"])).value, rng)
    for name in rng.sample("xyz", lists):
        steps = message.lists.entries.add(key=name).value.steps
        for _ in range(rng.randrange(4)):
            fill(steps.add(), rng)
    return message.SerializeToString()


def of_protobuf(feature):
    kind = feature.WhichOneof("kind") or "bytes"
    return kind, list(getattr(feature, kind).value)


def of_ours(feature):
    if isinstance(feature, list):
        return "bytes", feature
    assert feature.flags.writeable
    return {"float32": "floats", "int64": "ints"}[feature.dtype.name], feature.tolist()


@pytest.mark.parametrize("packed", [True, False])
def test_generated_examples_give_what_protobuf_parses(packed):
    cls, rng = sequence_example_class(packed), random.Random(3)
    for _ in range(300):
        lists = rng.randrange(3)
        # Two messages end to end are one, merged.
        record = b"".join(generated(cls, rng, lists) for _ in range(rng.randint(1, 2)))
        parsed = cls.FromString(record)
        context, feature_lists = riomaster.decode_sequence_example(record)
        features = context if lists else riomaster.decode_example(record)
        assert {name: of_ours(value) for name, value in features.items()} == {
            entry.key: of_protobuf(entry.value) for entry in parsed.context.entries
        }
        assert {name: list(map(of_ours, steps)) for name, steps in feature_lists.items()} == {
            entry.key: list(map(of_protobuf, entry.value.steps)) for entry in parsed.lists.entries
        }


def test_mangled_records_raise_only_data_errors():
    cls, rng = sequence_example_class(True), random.Random(4)
    refused = 0
    for _ in range(20_000):
        record = bytearray(generated(cls, rng, 1))
        record[rng.randrange(len(record))] = rng.randrange(256)
        try:
            riomaster.decode_sequence_example(bytes(record[: rng.choice([None, None, -1])]))
        except riomaster.DataError:
            refused += 1
    assert 5000 < refused < 20_000


def test_other_record_is_not_an_empty_example():
    sequence = generated(sequence_example_class(True), random.Random(0), 1)
    with pytest.raises(riomaster.DataError, match="try decode_sequence_example"):
        riomaster.decode_example(sequence)
    with pytest.raises(riomaster.DataError, match=r"not a tf\.train\.Example"):
        riomaster.decode_example(b"\x08\x01")


@pytest.mark.parametrize(
    ("flag", "rest", "labels", "image"),
    [
        (0, b"jpeg", [7], b"jpeg"),
        (2, struct.pack("<2f", 1, 2.5) + b"jpeg", [1, 2.5], b"jpeg"),
        (2, struct.pack("<2f", 1, 2), [1, 2], b""),
    ],
)
def test_mxnet_image(flag, rest, labels, image):
    found = riomaster.decode_mxnet_image(struct.pack("<IfQQ", flag, 7, 2**63, 5) + rest)
    assert found.labels.dtype == numpy.float32
    assert (found.labels.tolist(), found.id, found.id2, found.image) == (labels, 2**63, 5, image)


@pytest.mark.parametrize("record", [b"", bytes(23), struct.pack("<IfQQ", 2**32 - 1, 0, 0, 0)])
def test_short_mxnet_record_is_refused(record):
    with pytest.raises(riomaster.DataError, match="shorter than its header"):
        riomaster.decode_mxnet_image(record)
