"""What a loader knows of its views. The native loader asks it for each list of files."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Generator
from contextlib import AbstractContextManager
from typing import Any

from ... import _native
from ...errors import Error, FileError
from ..data import Data
from ..job import Job, Result
from ..maker import Maker
from .gauge import Gauge, RunJobs
from .measures import Measures
from .search import Search
from .sharing import Peers
from .shelf import Shelf

_MOST_KNOWN = 4  # For each source.


def in_this_process(maker: Maker) -> AbstractContextManager[RunJobs]:
    def run(jobs: Generator[Job, None, None]) -> Generator[Result, None, None]:
        yield from map(maker, jobs)

    return contextlib.nullcontext(run)


class Measurer:
    def __init__(
        self, maker: Maker, workers: Callable[[Maker], AbstractContextManager[RunJobs]]
    ) -> None:
        self._maker, self._workers = maker, workers
        self._data: Data = maker.data
        self._known: dict[str, dict[int, Measures]] = {}  # By source and files, the latest last.
        self._traits: dict[str, str] = {}

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_known": {}}

    def _shelf(self) -> Shelf:
        return Shelf(self._data.measures, self._data.retry_for)

    def measure(
        self, peers: Peers, source: str, records: _native.ViewedRecords
    ) -> tuple[int, bytes, int]:
        known = self._known.setdefault(source, {})
        if (key := records.key()) not in known:
            try:
                known[key] = self._search(peers, source, records)
                latest = self.latest()
                if peers.leads and len(latest) == len(self._data.recipes.rules):
                    self._shelf().export(list(latest.values()))
            except OSError as error:
                if isinstance(error, Error) or getattr(error, "__notes__", None) or not error.errno:
                    raise  # Such as the user's own.
                raise FileError(f"cannot keep the measures: {os.strerror(error.errno)}") from error
        measures = known[key] = known.pop(key)
        if len(known) > _MOST_KNOWN:
            del known[next(iter(known))]
        return measures.fd, measures.groups, int(measures.summary.digest, 16)

    def _search(self, peers: Peers, source: str, records: _native.ViewedRecords) -> Measures:
        data, maker = self._data, self._maker
        with self._workers(maker) as run:
            gauge = Gauge(source, records, source in data.datasets.given, run, maker.with_info)
            recipe, globs = data.recipes[source], data.origin_of(source)
            search = Search(gauge, recipe, globs, self._shelf(), peers, data.max_skipped)
            self._traits[source] = search.traits
            return search.run()

    def latest(self) -> dict[str, Measures]:
        return {source: [*known.values()][-1] for source, known in [*self._known.items()] if known}

    def discard(self, source: str | None = None) -> None:
        """So that the next start measures again."""
        if stale := [name for name in self._traits if source in (None, name)]:
            with contextlib.suppress(Error, OSError):
                shelf = self._shelf()
                for name in stale:
                    for measures in self._known.get(name, {}).values():
                        shelf.discard(measures, self._traits[name])
                shelf.export([])

    def stats(self) -> dict[str, float]:
        """Of all the data, as far as it is measured."""
        data, summaries = self._data, {name: one.summary for name, one in self.latest().items()}
        rules = data.recipes.rules
        if not any(rules[name].kind for name in summaries):
            return {}
        weights = {name: (data.weights or {}).get(name, 1) for name in summaries}
        filled = sum(
            weights[name] * one.used / max(1, one.items) / rules[name].size
            for name, one in summaries.items()
        )
        too_long = sum(one.too_long for one in summaries.values())
        return {"filled": filled / (sum(weights.values()) or 1), "too_long": too_long}

    def tokens_in(self, source: str, rows: int) -> int:
        """By the source's mean row, and so exact at the end of each pass."""
        summary = self.latest()[source].summary if rows else None
        return round(rows * summary.used / summary.items) if summary else 0
