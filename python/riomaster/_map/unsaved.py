"""The results that a worker has not saved yet."""

from __future__ import annotations

import contextlib
from itertools import chain

from ..errors import Error, MapFailed
from .orders import Bundle
from .parts import Parts
from .pieces import Failure, Results


class Unsaved:
    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._runs: list[Results] = []
        self._next = self._part_end = -1
        self.has_whole_part = False

    def add(self, bundle: Bundle) -> None:
        numbers, outcomes = bundle.numbers, bundle.outcomes
        end = self._next + len(outcomes)
        goes_on = end < self._part_end and numbers == [*range(self._next, end)]
        if goes_on and {*map(type, outcomes)} == {list}:  # The same as below, but quicker.
            self._runs[-1].counts += map(len, outcomes)  # type: ignore[arg-type]
            self._runs[-1].items += chain.from_iterable(outcomes)  # type: ignore[arg-type]
            self._next = end
            return
        for number, outcome in zip(numbers, outcomes, strict=False):
            if outcome is None:
                continue
            if number != self._next:
                self._runs.append(Results(number, [], [], []))
                self._part_end = self._parts.job.range_of(self._parts.job.part_of(number))[1]
            run, self._next = self._runs[-1], number + 1
            if isinstance(outcome, str):
                run.failures.append(Failure(number, number + 1, outcome))
                run.counts.append(0)
            else:
                run.items += outcome
                run.counts.append(len(outcome))
            if self._next == self._part_end:
                self._next = -1
                self.has_whole_part |= self._is_whole(run)

    def _is_whole(self, run: Results) -> bool:
        return (run.begin, run.end) == self._parts.job.range_of(self._parts.job.part_of(run.begin))

    def save(self, goes_on: bool) -> None:
        parts, in_pieces = self._parts, set()
        # Each look lists the part's pieces, so none is taken in the middle of a run.
        unended = self._next if goes_on else -1
        runs, self._runs, self._next, self.has_whole_part = self._runs, [], -1, False
        for run in runs:
            part = parts.job.part_of(run.begin)
            try:
                run.items = parts.format.gather(run.items)
            except (Error, OSError):
                raise
            except Exception as error:
                raise MapFailed(
                    f"a result cannot be written, among those of {len(run.counts)} records from "
                    f"{parts.job.name(run.begin)}: {error}"
                ) from None
            if self._is_whole(run) and not run.failures:
                with contextlib.suppress(FileNotFoundError):
                    parts.publish(part, [run.items], [])
            else:
                parts.pieces.save(part, run)
                if run.end != unended:
                    in_pieces.add(part)
        for part in in_pieces:
            parts.join_if_done(part)
