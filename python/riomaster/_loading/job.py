"""What goes to a worker for one step, and what comes back."""

from __future__ import annotations

import mmap
from collections.abc import Iterator
from functools import partial
from multiprocessing import reduction
from typing import Any, NamedTuple

from .. import _native
from .._files import Record
from .._info import Info
from .failure import Failure


class Job(NamedTuple):
    records: list[Record] | bytes | _native.Batch
    """Those of files, or where each begins and ends in the shared memory, or their batch."""
    infos: list[Info] | None = None
    seed: int | None = None
    kinds: bytes = b""
    """Of the records in the shared memory, unless all of them are plain bytes."""
    indices: list[int] | None = None
    """If any records are of a dataset."""
    sources: list[str] | None = None
    """If the records of a mix are not all made in the same way."""
    parts: bytes = b""
    """With a view, for each record its item, its number, and where its slice begins and ends."""
    is_measuring: bool = False
    """Then the result's batch is the records' numbers."""


class Result(NamedTuple):
    batch: list[Any]
    """No or one."""
    kept: bytes | None = None
    """If any records are not in the batch, a 1 for each that is."""
    failure: Failure | None = None
    labels: int | None = None
    """How many a packed batch has."""


class SharedMemory:
    """The loader's decoded records, as a worker sees them, however it was started."""

    def __init__(self, fd: int, size: int) -> None:
        self._fd, self._size = fd, size
        self._map: mmap.mmap | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _attach, (reduction.DupFd(self._fd), self._size)

    def read(self, offsets: bytes, kinds: bytes) -> Iterator[Record]:
        if self._map is None:
            self._map = mmap.mmap(self._fd, self._size, prot=mmap.PROT_READ)
        bounds = memoryview(offsets).cast("Q")
        if kinds:
            return map(partial(_native.record_at, self._map), bounds[::2], bounds[1::2], kinds)
        return map(self._map.__getitem__, map(slice, bounds[::2], bounds[1::2]))


def _attach(fd: Any, size: int) -> SharedMemory:
    return SharedMemory(fd.detach(), size)
