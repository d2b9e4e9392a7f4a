"""Publishes parts, and knows them again.

Several workers may make the same part, and the first to publish it wins. Before that, each writes
a *receipt*: an empty file whose name has its part's size, checksum and counts. Its list of failed
records has the same name. So whoever has won, the receipt that fits the part tells what it holds. A
part with no outputs has no file, since most readers refuse an empty one.
"""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from .. import _native
from .._ranges import merged, size, within, without
from ..errors import DataError
from .formats import Format
from .job import Job
from .pieces import Failure, Piece, Pieces
from .storage import Storage, mapped

_RECEIPT = re.compile(r"_parts/(\d+)-(\d+)-(\d+)-(\d+)-(\d+)-(\d+)")


class Receipt(NamedTuple):
    part: int
    size: int
    checksum: int
    outputs: int
    failed: int
    failed_checksum: int

    @property
    def name(self) -> str:
        return "_parts/{:05d}-{}-{}-{}-{}-{}".format(*self)

    @property
    def failed_name(self) -> str:
        return f"_failed/part-{self.part:05d}-{self.failed_checksum:08x}.jsonl"


def receipts_among(names: Iterable[str]) -> list[Receipt]:
    found = filter(None, map(_RECEIPT.fullmatch, names))
    return [Receipt(*map(int, one.groups())) for one in found]


def failures_left(pieces: list[Piece]) -> list[Failure]:
    """Those that no piece has made good, each record once."""
    known = merged(one for piece in pieces for one in piece.done)
    left, reached = [], 0
    for begin, end, error in sorted(one for piece in pieces for one in piece.failures):
        whole = min(max(begin, reached), end), end
        left += [Failure(*gap, error) for gap in without(whole, within(whole, known))]
        reached = max(reached, end)
    return left


class Parts:
    def __init__(self, storage: Storage, format: Format, job: Job) -> None:
        self.storage, self.format, self.job = storage, format, job
        self.pieces = Pieces(storage, format)

    def name_of(self, part: int) -> str:
        number = f"{part:05d}" if part < 10**5 else f"x{part:09d}"  # So that names sort.
        return f"part-{number}{self.format.extension}"

    def list_of(self, failures: list[Failure]) -> bytes:
        lines = []
        for begin, end, error in failures:
            for file, index in map(self.job.place_of, range(begin, end)):
                lines.append(json.dumps({"path": file.path, "index": index, "error": error}) + "\n")
        return "".join(lines).encode()

    def publish(self, part: int, runs: Iterable[Any], failures: list[Failure]) -> None:
        """FileNotFoundError means that another has finished it, or the whole job."""
        outputs = 0

        def counted() -> Iterator[Any]:
            nonlocal outputs
            for items in runs:
                outputs += len(items)
                yield items

        with self.storage.draft() as draft:
            self.format.write(draft, counted())
            with mapped(draft) as data:
                contents = (len(data), _native.checksum(data)) if outputs else (0, 0)
            listed = self.list_of(failures)
            failed = size(failure[:2] for failure in failures)
            receipt = Receipt(part, *contents, outputs, failed, _native.checksum(listed))
            if failed:
                self.storage.write(receipt.failed_name, listed)
            self.storage.write(receipt.name, b"")
            if receipt.size:
                self.storage.publish(draft, self.name_of(part))

    def join(self, part: int, pieces: list[Piece]) -> None:
        """Takes one result for each record, and then deletes the pieces."""
        load = lru_cache(2)(lambda number: self.pieces.load(pieces[number]))

        def runs() -> Iterator[Any]:
            reached = 0
            for (begin, end), number in sorted(
                (one, number) for number, piece in enumerate(pieces) for one in piece.done
            ):
                if end > reached:
                    yield load(number).items_of(max(begin, reached), end)
                    reached = end

        with contextlib.suppress(FileNotFoundError):
            self.publish(part, runs(), failures_left(pieces))
            for piece in pieces:
                self.storage.delete(piece.name)

    def join_if_done(self, part: int) -> None:
        pieces = self.pieces.among(self.storage.list(f"_work/{part:05d}/"))
        if not without(self.job.range_of(part), [one for piece in pieces for one in piece.done]):
            self.join(part, pieces)

    def receipt_of(
        self, part: int, sizes: dict[str, int], receipts: list[Receipt]
    ) -> Receipt | None:
        """None if the part is not finished. `sizes` is a listing, with these receipts of it."""
        name = self.name_of(part)
        fitting = [receipt for receipt in receipts if receipt.size == sizes.get(name, 0)]
        if name in sizes and (not fitting or len({one.checksum for one in fitting}) > 1):
            # The listing may have passed the receipts before that one came.
            listed = receipts_among(self.storage.list("_parts/"))
            checksum = _native.checksum(data := self.storage.read(name) or b"")
            fitting = [one for one in listed if one[:3] == (part, len(data), checksum)]
            if not fitting:
                raise DataError(
                    f"{self.storage.root}/{name} is not as riomaster wrote it: delete it, and run "
                    "the job again"
                )
        if name not in sizes:
            fitting = [one for one in fitting if not one.failed or one.failed_name in sizes]
        return min(fitting, key=lambda receipt: receipt.failed, default=None)
