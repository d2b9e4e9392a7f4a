"""A record that has worked, and so tells a bad record from an outage.

The best is the slowest of those with an output, since others may never have reached the model. The
workers of a machine share theirs through a file.
"""

from __future__ import annotations

import contextlib
import os
import pickle
import time
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from .._files import Reader, Record
from ..errors import Error
from .folder import Folder
from .parts import Parts

_LOOK_EVERY = 2.0  # Seconds between looks into the output folder.
Rank = tuple[bool, float]
"""Whether it had an output, and its seconds."""


class Canary:
    def __init__(self, path: Path, columns: Sequence[str] | None) -> None:
        self._path, self._columns = path, columns
        self._next_look, self._is_new = 0.0, False
        self.rank: Rank = False, -1.0
        self.number = 0
        self.record: Record = None

    def offer(self, rank: Rank, number: int, record: Record) -> None:
        if rank > self.rank:
            self.rank, self.number, self.record, self._is_new = rank, number, record, True

    def _take_shared(self) -> None:
        with contextlib.suppress(FileNotFoundError):
            self.offer(*pickle.loads(self._path.read_bytes()))

    def share(self) -> None:
        if self._is_new:
            self._take_shared()
            self._is_new = False
            draft = self._path.with_suffix(f".{os.getpid()}")
            draft.write_bytes(pickle.dumps((self.rank, self.number, self.record)))
            draft.replace(self._path)

    def find(self, parts: Parts) -> bool:
        self._take_shared()
        if self.record is None and time.monotonic() > self._next_look:
            with contextlib.suppress(Error, StopIteration):
                self._read_one_of([begin for begin, _ in Folder(parts).done()], parts)
            self._next_look = time.monotonic() + _LOOK_EVERY
        return self.record is not None

    def _read_one_of(self, numbers: list[int], parts: Parts) -> None:
        if numbers:
            number = min(numbers, key=lambda number: parts.job.place_of(number)[1])
            file, index = parts.job.place_of(number)
            if not file.path:
                self.offer((False, 0), number, b"")
                return
            with Reader(file.path, format=file.format, columns=self._columns) as reader:
                self.offer((False, 0), number, next(islice(reader, index, None)))
