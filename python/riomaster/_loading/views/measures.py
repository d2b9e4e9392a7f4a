"""A file of measures: 4 bytes for each record, and once all are there, what follows from them.

The ranks of a machine fill it in together. docs/storage.md has the format.
"""

from __future__ import annotations

import contextlib
import errno
import fcntl
import hashlib
import json
import os
import struct
import weakref
import zlib
from array import array
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from ..._ranges import Range
from .recipes import UNMEASURED

_END = struct.Struct("<QQ8s")
_MAGIC = b"riomeas1"
_AT_ONCE = 2**20
_MOST_VERIFIED = 2**24  # Records. Past that, reading them is the only check of their numbers.


def pieces_of(begin: int, end: int) -> Iterator[Range]:
    return ((at, min(end, at + _AT_ONCE)) for at in range(begin, end, _AT_ONCE))


class Summary(NamedTuple):
    files: list[tuple[int, int]]
    """The key and the records of each."""
    probe: str
    numbers_digest: str
    digest: str
    """Of the numbers, the rule and the groups."""
    items: int
    used: float
    too_long: int
    lost: int
    refused: int | None
    telling: list[int]
    unread: list[Range]
    traits: str = ""
    """Of the functions that gave the numbers."""


class Measures:
    def __init__(self, path: Path, records: int | None = None) -> None:
        """With `records`, it is made if it is missing, and can be written."""
        flags = os.O_RDONLY if records is None else os.O_RDWR | os.O_CREAT
        self.path, self.fd = path, os.open(path, flags, 0o600)
        weakref.finalize(self, os.close, self.fd)
        self.records, self.groups = records or 0, b""
        self.was_begun = os.fstat(self.fd).st_size > 0
        self._summary: Summary | None = None

    def read(self, begin: int, end: int) -> array[int]:
        size = 4 * (end - begin)
        return array("I", os.pread(self.fd, size, 4 * begin).ljust(size, b"\0"))

    def write(self, begin: int, numbers: array[int] | bytes) -> None:
        rest, at = memoryview(numbers).cast("B"), 4 * begin
        while rest:
            written = os.pwrite(self.fd, rest, at)
            rest, at = rest[written:], at + written

    def unmeasured(self, begin: int, end: int) -> list[Range]:
        numbers = self.read(begin, end)
        if (count := numbers.count(UNMEASURED)) in (0, len(numbers)):
            return [(begin, end)] if count else []
        runs = []
        for is_measured, some in groupby(numbers, bool):
            end = begin + sum(1 for _ in some)
            runs += [] if is_measured else [(begin, end)]
            begin = end
        return runs

    def lock(self, place: int, kind: int = fcntl.F_WRLCK, places: int = 1) -> bool:
        """False if another has that place. A file system without locks only costs time."""
        try:
            fcntl.fcntl(
                self.fd, fcntl.F_OFD_SETLK, struct.pack("hhqqi4x", kind, 0, place, places, 0)
            )
        except OSError as error:
            return error.errno not in (errno.EAGAIN, errno.EACCES)
        return True

    def unlock(self, place: int) -> None:
        self.lock(place, fcntl.F_UNLCK)

    def unlock_all(self) -> None:
        self.lock(0, fcntl.F_UNLCK, 0)

    def digest_of_numbers(self) -> str:
        digest = hashlib.sha256()
        for piece in pieces_of(0, self.records):
            digest.update(self.read(*piece))
        return digest.hexdigest()[:16]

    def finish(self, found: dict[str, Any], rule: object, **more: Any) -> None:
        """`found` is from ViewedRecords.divide()."""
        groups, numbers = found.pop("groups"), self.digest_of_numbers()
        digest = hashlib.sha256(json.dumps([numbers, rule]).encode() + groups).hexdigest()[:16]
        text = json.dumps(found | more | {"numbers_digest": numbers, "digest": digest})
        body = zlib.compress(text.encode() + b"\n" + groups, 1)
        os.ftruncate(self.fd, 4 * self.records)
        os.fdatasync(self.fd)
        self.write(self.records, body + _END.pack(self.records, len(body), _MAGIC))

    def is_finished(self) -> bool:
        if self._summary is None:
            size = os.fstat(self.fd).st_size
            with contextlib.suppress(struct.error, zlib.error, ValueError, TypeError):
                end = os.pread(self.fd, _END.size, max(0, size - _END.size))
                records, length, magic = _END.unpack(end)
                if magic == _MAGIC and 4 * records + length + _END.size == size:
                    body = zlib.decompress(os.pread(self.fd, length, 4 * records))
                    text, _, self.groups = body.partition(b"\n")
                    self._summary, self.records = Summary(**json.loads(text)), records
        return self._summary is not None

    @property
    def summary(self) -> Summary:
        assert self.is_finished() and self._summary
        return self._summary

    def is_whole(self) -> bool:
        return self.is_finished() and (
            self.records > _MOST_VERIFIED or self.digest_of_numbers() == self.summary.numbers_digest
        )
