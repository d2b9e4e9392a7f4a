"""A batch for a rank that has nothing in a step that the others take."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any

from . import _native
from ._position import Info
from .errors import DataError


class Padding:
    """Repeats one record: the first that the transform lets through."""

    def __init__(self) -> None:
        self._found: list[tuple[bytes, Info]] = []

    def batch(
        self, native: _native.Loader, like: Info, make: Callable[[bytes, Info], list[Any]]
    ) -> tuple[Any, list[Info]]:
        """`make` gives no or one batch of a record. `like` has the source, epoch and seed."""
        for record, place in chain(self._found, _any_records(native)):
            info = like._replace(path=place.path, index=place.index)
            if items := make(record, info):
                self._found = [(record, place)]
                return items[0], [info]
        return [], []


def _any_records(native: _native.Loader) -> Iterator[tuple[bytes, Info]]:
    for name, path in native.some_files():
        reader = _native.Reader(os.fsencode(path))
        while True:
            with contextlib.suppress(DataError):
                if not (records := reader.next_block()):
                    break
                for index, record in enumerate(records, reader.first_index()):
                    yield record, Info(name, index, "", 0, 0)
