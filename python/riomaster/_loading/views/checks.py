"""Whether numbers that were kept are those that the user's functions give now."""

from __future__ import annotations

import hashlib
import random
import time
from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate

from ..._ranges import Range, merged
from ...errors import InvalidArgument
from .gauge import Gauge
from .measures import Measures
from .recipes import LOST, UNMEASURED

_PLACES, _RECORDS_OF_A_PLACE = 4, 8
_SECONDS_FOR_UNREAD, _MOST_UNREAD = 1.0, 2**16
NOT_RANDOM = (
    "where, length and the number of tokens must be the same each time, and so draw no random "
    "numbers. For a random split, hash the record's id"
)
Move = tuple[int, int, int]
"""Where a file's numbers begin in some measures, where its records begin now, and how many."""


def moves_of(then: list[tuple[int, int]], now: list[tuple[int, int]]) -> list[Move]:
    """For the files that both have, in their order then. Those that look alike are in doubt."""

    def firsts(files: list[tuple[int, int]]) -> dict[tuple[int, ...], list[int]]:
        found: dict[tuple[int, ...], list[int]] = {}
        for file, first in zip(files, accumulate((n for _, n in files), initial=0), strict=False):
            found.setdefault(tuple(file), []).append(first)
        return found

    new = firsts(now)
    return [
        (old[0], new[file][0], file[1])
        for file, old in firsts(then).items()
        if len(old) == len(new.get(file, ())) == 1
    ]


def _places(gauge: Gauge, starts: list[int]) -> list[Range]:
    records = len(gauge.records)
    size = min(_RECORDS_OF_A_PLACE, 1 + records // 200)
    nearby = [*filter(gauge.records.is_nearby, starts)] or [0]
    return [(start, min(start + size, records)) for start in nearby]


def probe(gauge: Gauge) -> str:
    """A digest of a few numbers, which is the same on all ranks that measure the same."""
    records = len(gauge.records)
    places = merged(_places(gauge, [records * i // _PLACES for i in range(_PLACES)]))
    first, second = (
        [pair for begin, some in gauge.measure(places) for pair in enumerate(some, begin)]
        for _ in range(2)
    )
    for one, other in zip(first, second, strict=True):
        if one != other:
            raise InvalidArgument(f"two looks at {gauge.name(one[0])} differ: {NOT_RANDOM}")
    return hashlib.sha256(repr(first).encode()).hexdigest()[:16]


def _unread(measures: Measures) -> Iterator[Range]:
    """No epoch reads a group that has no item, so each start looks at some of those."""
    runs, deadline, left = (
        measures.summary.unread,
        time.monotonic() + _SECONDS_FOR_UNREAD,
        _MOST_UNREAD,
    )
    for begin, end in random.SystemRandom().sample(runs, len(runs)):
        begin = random.SystemRandom().randrange(begin, max(begin, end - left) + 1)
        for at in range(begin, end, 64):
            if left <= 0 or time.monotonic() > deadline:
                return
            left -= 64
            yield at, min(at + 64, end)


def find_stale(
    gauge: Gauge, measures: Measures, moves: list[Move], is_new: bool = False
) -> int | None:
    """Gives a record whose number differs, if a sample has any."""
    draw = random.SystemRandom()
    chosen = draw.choices(moves, [count for *_, count in moves], k=_PLACES)
    runs = _places(gauge, [now + draw.randrange(count) for _, now, count in chosen])
    unread: Iterator[Range] = iter(())
    if measures.is_finished():
        thens = [then for then, _, _ in moves]
        for nth, number in enumerate(measures.summary.telling):
            then, now, count = moves[bisect_right(thens, number) - 1]
            if 0 <= number - then < count and (
                nth < 2 or gauge.records.is_nearby(now + number - then)
            ):
                runs.append((now + number - then, now + number - then + 1))
        if moves == [(0, 0, measures.records)] and not is_new:
            unread = (run for run in _unread(measures) if gauge.records.is_nearby(run[0]))
    by_now = sorted(moves, key=lambda move: move[1])
    nows = [now for _, now, _ in by_now]
    for some_runs in (merged(sorted(runs)), unread):
        for begin, numbers in gauge.measure(some_runs):
            for record, number in enumerate(numbers, begin):
                then, now, count = by_now[bisect_right(nows, record) - 1]
                if 0 <= record - now < count and number != LOST:
                    at = then + record - now
                    if measures.read(at, at + 1)[0] not in (number, UNMEASURED):
                        return record
    return None
