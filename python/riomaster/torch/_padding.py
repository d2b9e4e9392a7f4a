"""A batch for a rank that has nothing in a step that the others take."""

from __future__ import annotations

import contextlib
import os
import struct
from collections.abc import Callable, Generator
from itertools import chain, islice
from typing import Any

from .. import _native
from .._files import Record
from .._info import Info, infos_of
from .._loading.data import Core, Data
from .._loading.job import Result
from ..errors import DataError

_Candidate = tuple[Record, Info, bytes]
"""With its part of a Job."""
_MOST_ITEMS_TRIED = 1000


class Padding:
    """Repeats one record: the first that the transform lets through."""

    def __init__(self, data: Data, twin: Callable[[], Core]) -> None:
        """`twin` gives a reader of all items, one at a time."""
        self._data, self._twin = data, twin
        self._found: list[_Candidate] = []
        lengths = data.datasets.lengths
        self._lengths = {name: lengths[name] for name in lengths if (data.weights or lengths)[name]}

    def index(self, native: Core, step: _native.Batch) -> Info | None:
        """A first try that a worker can make, since a dataset may only work in one."""
        name = None if self._data.recipes.rules else next(iter(self._lengths), None)
        return Info("", 0, name, native.epoch(), step.seed) if name else None

    def batch(
        self, native: Core, step: _native.Batch, make: Callable[[Record, Info, bytes], Result]
    ) -> tuple[Any, list[Info]]:
        others = self._of_views() if self._data.recipes.rules else self._any_records(native)
        with contextlib.closing(others):
            for record, place, part in chain(self._found, others):
                info = place._replace(epoch=native.epoch(), seed=step.seed)
                if (made := make(record, info, part)).batch and made.labels != 0:
                    self._found = [(record, place, part)]
                    return made.batch[0], [info]
        return [], []

    def _of_views(self) -> Generator[_Candidate, None, None]:
        with contextlib.closing(self._twin()) as twin:
            twin.begin()
            for batch in islice(iter(twin.next, None), _MOST_ITEMS_TRIED):
                parts = (part for (part,) in struct.iter_unpack("16s", batch.parts()))
                yield from zip(batch.records(), infos_of(batch), parts, strict=True)

    def _any_records(self, native: Core) -> Generator[_Candidate, None, None]:
        for file in native.some_files():
            columns = self._data.columns[file.source] if file.columnar else None
            reader = _native.Reader(os.fsencode(file.path), file.format, columns)
            while True:
                with contextlib.suppress(DataError):
                    if not (records := reader.next_block()):
                        break
                    for index, record in enumerate(records, reader.first_index()):
                        yield record, Info(file.name, index, file.source, 0, 0), b""
        for name, length in self._lengths.items():
            for index in range(length):
                yield b"", Info("", index, name, 0, 0), b""
