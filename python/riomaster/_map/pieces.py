"""Pieces, which never change and may overlap. docs/storage.md has their bytes."""

from __future__ import annotations

import json
import re
import secrets
import struct
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple

from .. import _native
from .._ranges import Range, without
from ..errors import DataError
from .formats import Format
from .storage import Storage

_NAME = re.compile(r"_work/(\d+)/(\d+)-(\d+)-(\d+)-\w+")
_HEAD = struct.Struct("<8sIQ")
_MAGIC = b"riopiec1"


class Failure(NamedTuple):
    begin: int
    end: int
    error: str


class Results:
    """Of a range of records."""

    def __init__(self, begin: int, counts: list[int], items: Any, failures: list[Failure]) -> None:
        self.begin, self.counts, self.items, self.failures = begin, counts, items, failures

    @property
    def end(self) -> int:
        return self.begin + len(self.counts)

    @cached_property
    def _edges(self) -> list[int]:
        return [0, *accumulate(self.counts)]

    def items_of(self, begin: int, end: int) -> Any:
        return self.items[self._edges[begin - self.begin] : self._edges[end - self.begin]]


class Piece(NamedTuple):
    name: str
    part: int
    begin: int
    end: int
    failures: list[Failure]

    @property
    def done(self) -> list[Range]:
        return without((self.begin, self.end), [failure[:2] for failure in self.failures])


class Pieces:
    def __init__(self, storage: Storage, format: Format) -> None:
        self._storage, self._format = storage, format
        self._failures: dict[str, list[Failure]] = {}

    def save(self, part: int, results: Results) -> None:
        header = json.dumps({"counts": results.counts, "failures": results.failures}).encode()
        body = header + self._format.dump(results.items)
        self._storage.write(
            f"_work/{part:05d}/{results.begin}-{results.end}-{len(results.failures)}-{secrets.token_hex(6)}",
            _HEAD.pack(_MAGIC, _native.checksum(body), len(header)) + body,
        )

    def load(self, piece: Piece) -> Results:
        """FileNotFoundError means that another has finished its part."""
        data = self._storage.read(piece.name)
        if data is None:
            raise FileNotFoundError(piece.name)
        magic, checksum, size = _HEAD.unpack(data[: _HEAD.size].ljust(_HEAD.size))
        body = memoryview(data)[_HEAD.size :]
        if (magic, checksum) != (_MAGIC, _native.checksum(body)):
            raise DataError(
                f"{self._storage.root}/{piece.name} is damaged: delete it, and run the job again"
            )
        header = json.loads(bytes(body[:size]))
        items = self._format.load(body[size:], sum(header["counts"]))
        return Results(
            piece.begin, header["counts"], items, [*map(Failure._make, header["failures"])]
        )

    def among(self, names: dict[str, int]) -> list[Piece]:
        pieces = []
        for found in filter(None, map(_NAME.fullmatch, names)):
            part, begin, end, failures = map(int, found.groups())
            piece = Piece(found[0], part, begin, end, [])
            try:
                if failures and piece.name not in self._failures:
                    self._failures[piece.name] = self.load(piece).failures
            except FileNotFoundError:
                continue
            pieces.append(piece._replace(failures=self._failures.get(piece.name, [])))
        return pieces
