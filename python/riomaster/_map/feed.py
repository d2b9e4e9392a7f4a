"""A worker's share of the records, in bundles."""

from __future__ import annotations

import json
from collections.abc import Iterator
from itertools import groupby, islice

from .. import _native
from .._files import Record
from .._native import Step
from ..errors import DataError
from .orders import Bundle, Orders


class Feed:
    def __init__(self, stream: _native.Stream, orders: Orders) -> None:
        self._stream, self._job, self._strikes = stream, orders.parts.job, orders.strikes
        self._task = 0
        self.ended = False

    def take(self, size: int) -> list[Bundle]:
        """Up to `size` records. With none, commit and ask again, unless it has ended."""
        stream = self._stream
        numbers: list[int] = []
        records: list[Record] = []
        while len(records) < size and not self.ended:
            step = stream.next()
            self.ended = step == Step.END
            if step != Step.READY:
                break
            if stream.mark().task != self._task and not self._begin_task():
                self.ended = True
                return []
            first = self._job.firsts[stream.path()] + stream.index()
            records.append(stream.record())
            records += islice(stream.ready(), size - len(records))
            numbers += range(first, first + len(records) - len(numbers))
        if self._strikes.suspects.keys().isdisjoint(numbers):
            bundles = [Bundle(numbers, records, None)] if numbers else []
        else:
            bundles = list(self._apart(numbers, records))
        if bundles:
            bundles[-1].mark = stream.mark()
        return bundles

    def _begin_task(self) -> bool:
        """False if the master shuffles, as after a restart. The next round puts that right."""
        self._task = self._stream.mark().task
        self._strikes.refresh()
        spans = json.loads(self._stream.task()[1])["spans"]
        for span in spans:
            if self._job.versions.get(span["path"]) != span.get("version", ""):
                raise DataError(
                    f"the master's {span['path']} is new or has changed: run the job again"
                )
        return not any("shuffle_key" in span for span in spans)

    def _apart(self, numbers: list[int], records: list[Record]) -> Iterator[Bundle]:
        at = 0
        for suspect, some in groupby(numbers, self._strikes.suspects.get):
            end = at + len(list(some))
            while at < end:
                part = slice(at, min(end, at + suspect.limit) if suspect else end)
                yield Bundle(numbers[part], records[part], None, suspect)
                at = part.stop
