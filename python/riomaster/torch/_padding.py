"""A batch for a rank that has nothing in a step that the others take."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any

from .. import _native
from .._files import Record
from .._info import Info
from .._loading.data import Core, Data
from ..errors import DataError


class Padding:
    """Repeats one record: the first that the transform lets through."""

    def __init__(self, data: Data) -> None:
        self._data = data
        self._found: list[tuple[Record, Info]] = []
        lengths = data.datasets.lengths
        self._lengths = {name: lengths[name] for name in lengths if (data.weights or lengths)[name]}

    def index(self, native: Core, step: _native.Batch) -> Info | None:
        """A first try that a worker can make, since a dataset may only work in one."""
        name = next(iter(self._lengths), None)
        return Info("", 0, name, native.epoch(), step.seed) if name else None

    def batch(
        self, native: Core, step: _native.Batch, make: Callable[[Record, Info], list[Any]]
    ) -> tuple[Any, list[Info]]:
        """`make` gives no or one batch of a record."""
        of_datasets = (
            (b"", Info("", index, name, 0, 0))
            for name, length in self._lengths.items()
            for index in range(length)
        )
        of_files = _any_records(native, self._data.columns)
        for record, place in chain(self._found, of_files, of_datasets):
            info = place._replace(epoch=native.epoch(), seed=step.seed)
            if items := make(record, info):
                self._found = [(record, place)]
                return items[0], [info]
        return [], []


def _any_records(native: Core, columns: list[str] | None) -> Iterator[tuple[Record, Info]]:
    for file in native.some_files():
        reader = _native.Reader(
            os.fsencode(file.path), file.format, columns if file.columnar else None
        )
        while True:
            with contextlib.suppress(DataError):
                if not (records := reader.next_block()):
                    break
                for index, record in enumerate(records, reader.first_index()):
                    yield record, Info(file.name, index, file.source, 0, 0)
