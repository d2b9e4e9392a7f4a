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
from .._loading.data import Core
from ..errors import DataError


class Padding:
    """Repeats one record: the first that the transform lets through."""

    def __init__(self, columns: list[str] | None) -> None:
        self._columns = columns
        self._found: list[tuple[Record, Info]] = []

    def batch(
        self, native: Core, like: Info, make: Callable[[Record, Info], list[Any]]
    ) -> tuple[Any, list[Info]]:
        """`make` gives no or one batch of a record. `like` has the epoch and seed."""
        for record, place in chain(self._found, _any_records(native, self._columns)):
            info = like._replace(path=place.path, index=place.index, source=place.source)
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
