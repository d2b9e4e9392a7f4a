"""Opens the records of TFRecord and MXNet files. It needs NumPy, and neither framework."""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from . import _native
from ._extras import from_extra

if TYPE_CHECKING:
    import numpy
    from numpy.typing import NDArray

Feature: TypeAlias = "NDArray[numpy.float32] | NDArray[numpy.int64] | list[bytes]"


class SequenceExample(NamedTuple):
    context: dict[str, Feature]
    feature_lists: dict[str, list[Feature]]


class MxnetImage(NamedTuple):
    labels: NDArray[numpy.float32]
    """One, or as many as the record has."""
    id: int
    id2: int
    image: bytes
    """As it is stored, such as a JPEG. Empty in a record that only has labels."""


@cache
def _from_buffer() -> Any:
    with from_extra("numpy", "decoding a record", "numpy"):
        import numpy

    return numpy.frombuffer


def decode_example(record: bytes) -> dict[str, Feature]:
    """The features of a tf.train.Example. Anything else raises DataError."""
    return _native.decode_example(record, False, _from_buffer())[0]


def decode_sequence_example(record: bytes) -> SequenceExample:
    """The context and the feature lists of a tf.train.SequenceExample."""
    return SequenceExample(*_native.decode_example(record, True, _from_buffer()))


def decode_mxnet_image(record: bytes) -> MxnetImage:
    """A record as MXNet's im2rec writes it."""
    return MxnetImage(*_native.decode_mxnet_image(record, _from_buffer()))
