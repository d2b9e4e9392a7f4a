"""How ranks divide a measuring. They take its segments as they get to them, and wait for no rank
that has not begun."""

from __future__ import annotations

import time
from collections.abc import Iterator

from ..._ranges import Range, size
from .measures import Measures, pieces_of
from .recipes import UNMEASURED

_SEGMENTS_OF_A_RANK = 16
_FEWEST_RECORDS, _MOST_RECORDS = 16, 2**20  # Of a segment.


class Sharing:
    """Among those that have the same file."""

    def __init__(self, measures: Measures, ranks: int) -> None:
        self._measures = measures
        even = -(-measures.records // (_SEGMENTS_OF_A_RANK * ranks))
        self._size = min(max(even, _FEWEST_RECORDS), _MOST_RECORDS)
        self._segments = -(-measures.records // self._size)
        self._left: dict[int, int] = {}  # Records, of the segments that this rank has taken.
        self.missing = set(range(self._segments))
        self.done = 0
        """Records, as far as this rank knows."""

    def _range_of(self, segment: int) -> Range:
        return segment * self._size, min((segment + 1) * self._size, self._measures.records)

    def count_known(self) -> None:
        numbers = (self._measures.read(*piece) for piece in pieces_of(0, self._measures.records))
        self.done = sum(len(some) - some.count(UNMEASURED) for some in numbers)

    def runs(self) -> Iterator[Range]:
        """What this rank is to measure for now."""
        for segment in self._take():
            runs = self._measures.unmeasured(*self._range_of(segment))
            self._left[segment] = size(runs)
            if not runs:
                self._finish(segment)
            yield from runs

    def measured(self, begin: int, count: int) -> None:
        segment = begin // self._size
        self.done += count
        self._left[segment] -= count
        if not self._left[segment]:
            self._finish(segment)

    def _take(self) -> Iterator[int]:
        return filter(self._measures.lock, sorted(self.missing))

    def _finish(self, segment: int) -> None:
        self.missing.discard(segment)
        self._measures.unlock(segment)

    def wait(self) -> None:
        """A little, for the others."""
        time.sleep(0.05)
        self.done = max(self.done, (self._segments - len(self.missing) - 1) * self._size)


class Peers:
    """The ranks of a loader that has no store."""

    def __init__(self, rank: int, ranks: int) -> None:
        self.leads, self._ranks = rank == 0, ranks

    def share(self, key: str, measures: Measures) -> Sharing:
        return Sharing(measures, self._ranks)

    def offer(self, key: str, measures: Measures) -> None:
        """Each rank calls it once it has them all."""
