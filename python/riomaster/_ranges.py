"""Sets of records' numbers, as sorted ranges."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Iterator

Range = tuple[int, int]
"""The first, and one past the last."""


def merged(ranges: Iterable[Range]) -> list[Range]:
    result: list[Range] = []
    for begin, end in sorted(ranges):
        if result and begin <= result[-1][1]:
            result[-1] = result[-1][0], max(end, result[-1][1])
        elif begin < end:
            result.append((begin, end))
    return result


def within(whole: Range, ranges: list[Range]) -> Iterator[Range]:
    """`ranges` are merged."""
    for i in range(bisect_right(ranges, whole[0], key=lambda one: one[1]), len(ranges)):
        if ranges[i][0] >= whole[1]:
            return
        yield max(ranges[i][0], whole[0]), min(ranges[i][1], whole[1])


def without(whole: Range, ranges: Iterable[Range]) -> list[Range]:
    edges = [whole[0], *(edge for one in within(whole, merged(ranges)) for edge in one), whole[1]]
    return [(begin, end) for begin, end in zip(edges[::2], edges[1::2], strict=True) if begin < end]


def size(ranges: Iterable[Range]) -> int:
    return sum(end - begin for begin, end in ranges)
