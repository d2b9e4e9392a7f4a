"""Documents, and the rows that their tokens are packed into."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Hashable, Iterable, Mapping
from typing import Any, NamedTuple

from ..._extras import from_extra

with from_extra("numpy", "pack", "numpy"):
    import numpy

NO_LABEL = -100
Document = dict[str, Any]
"""Arrays of one length."""
_MOST_TOKENS = 2**30
_TOKENS_KEPT = 2**23


def _array_of(name: str, values: Any) -> Any:
    array = numpy.asarray(values)
    if array.ndim == 2 and len(array) == 1:  # As a tokenizer gives with return_tensors.
        array = array[0]
    kinds = "iu" if name in ("input_ids", "labels") else "iufb"
    if array.ndim != 1 or (array.size and array.dtype.kind not in kinds):
        raise TypeError(f"{name} must be a list of {'whole ' * (kinds == 'iu')}numbers")
    return array


def document_of(sample: Any) -> Document | None:
    """Fields that are no lists, such as an id or the text, are left behind."""
    if sample is None:
        return None
    if isinstance(sample, (str, bytes)):
        raise TypeError(
            f"it needs tokens, not {type(sample).__name__}: give a transform that returns them"
        )
    if not isinstance(sample, Mapping):
        sample = {"input_ids": getattr(sample, "ids", sample)}
    if "input_ids" not in sample:
        raise TypeError(f"it needs input_ids, and the sample has {', '.join(map(str, sample))}")
    if sample["input_ids"] is None:
        return None
    document = {"input_ids": _array_of("input_ids", sample["input_ids"])}
    if (tokens := len(document["input_ids"])) >= _MOST_TOKENS:
        raise ValueError("a document must have fewer than 2**30 tokens")
    for name, values in sample.items():
        is_list = isinstance(values, (list, tuple)) or getattr(values, "ndim", 0) > 0
        says_nothing = name == "attention_mask" and isinstance(values, list) and 0 not in values
        if not is_list or says_nothing or name in ("input_ids", "position_ids"):
            continue
        document[name] = _array_of(name, values)
        if len(document[name]) != tokens:
            raise ValueError(f"{name} has {len(document[name])} values, and input_ids {tokens}")
    if "labels" not in document and (mask := document.pop("assistant_masks", None)) is not None:
        document["labels"] = numpy.where(mask, document["input_ids"].astype(numpy.int64), NO_LABEL)
    if (mask := document.pop("attention_mask", None)) is not None:
        document = {name: values[mask != 0] for name, values in document.items()}
    return document if len(document["input_ids"]) else None


class Piece(NamedTuple):
    row: int
    document: Document
    begin: int
    end: int


def rows_of(pieces: Iterable[Piece], rows: int, size: int) -> dict[str, Any]:
    batch = {
        "input_ids": numpy.zeros((rows, size), numpy.int64),
        "position_ids": numpy.empty((rows, size), numpy.int64),
        "labels": numpy.full((rows, size), NO_LABEL, numpy.int64),
    }
    positions, ends = numpy.arange(size), [0] * rows
    for row, document, begin, end in pieces:
        place = row, slice(ends[row], ends[row] + end - begin)
        batch["position_ids"][place] = positions[: end - begin]
        for name, values in ({"labels": document["input_ids"]} | document).items():
            kind = numpy.float32 if values.dtype.kind == "f" else values.dtype
            if name not in batch:
                batch[name] = numpy.zeros((rows, size), kind)
            elif values.dtype.kind == "f" and batch[name].dtype.kind != "f":
                batch[name] = batch[name].astype(kind)
            batch[name][place] = values[begin:end]
        batch["labels"][row, ends[row]] = NO_LABEL
        ends[row] += end - begin
    for row, end in enumerate(ends):
        batch["position_ids"][row, end:] = positions[: size - end]
    return batch


class SplitDocuments:
    """Those whose later pieces are still to come, so that they are not tokenised for each."""

    def __init__(self) -> None:
        self._documents: OrderedDict[Hashable, Document] = OrderedDict()
        self._tokens = 0

    def get(self, key: Hashable) -> Document | None:
        return self._documents.get(key)

    def note(self, key: Hashable, document: Document, is_done: bool) -> None:
        if old := self._documents.pop(key, None):
            self._tokens -= len(old["input_ids"])
        if is_done:
            return
        while self._tokens > _TOKENS_KEPT:
            self._tokens -= len(self._documents.popitem(last=False)[1]["input_ids"])
        self._documents[key] = document
        self._tokens += len(document["input_ids"])
