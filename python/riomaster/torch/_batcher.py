"""Makes the torch loader's batches from the records of each step."""

from __future__ import annotations

import contextlib
from collections import deque
from collections.abc import Callable, Generator, Iterator
from functools import partial
from typing import Any, NamedTuple

from .. import _native
from .._info import Info, infos_of
from .._loading.data import Core
from .._loading.job import Job, Result
from .._loading.maker import Maker
from .._loading.views.measurer import Measurer
from .._log import warn
from ._board import DamageBoard
from ._padding import Padding
from ._workers import Workers, make

EMPTY_STEPS_TO_WARN = 1000


class Step(NamedTuple):
    batches: list[_native.Batch]
    infos: Callable[[], list[Info]]
    padding: int = 0
    labels: int | None = None


Made = tuple[Step, list[Any]]
"""A step, with what the transform and collate_fn have made of it: no or one batch."""


def join_empty(steps: Iterator[Made]) -> Iterator[Made]:
    """Looks ahead, and adds each step that is left empty to the one before it."""
    held = None
    for step, items in steps:
        if held and not items:
            held[0].batches.extend(step.batches)
            continue
        if held:
            yield held
        held = step, items
    if held:
        yield held


class Batcher:
    def __init__(
        self,
        maker: Maker,
        workers: Workers,
        reproducible: bool,
        measurer: Measurer,
        twin: Callable[[], Core],
    ) -> None:
        self._maker, self._workers, self._reproducible = maker, workers, reproducible
        self._padding, self._endless = Padding(maker.data, twin), maker.data.mixed
        self._discard = measurer.discard

    def _seed_here(self, batch: _native.Batch, loop_seed: int | None) -> int | None:
        """For a batch that is made in this process, whose generators all ranks may seed alike."""
        if self._reproducible:
            return batch.seed
        return None if loop_seed is None else batch.seed ^ loop_seed

    def steps(
        self, core: Core, loop_seed: int | None, board: DamageBoard | None, pads: bool
    ) -> Generator[Made, None, None]:
        """For the rest of the pass. `loop_seed` differs between data-parallel ranks."""
        ahead: deque[_native.Batch] = deque()
        shared = self._workers.count > 0

        def jobs() -> Generator[Job, None, None]:
            while batch := core.next():
                ahead.append(batch)
                seed = self._seed_here(batch, None if shared else loop_seed)
                if pads and not len(batch) and (index := self._padding.index(core, batch)):
                    yield self._maker.job_of(b"", index, seed)
                else:
                    yield self._maker.job(batch, seed, core if shared else None)

        empty = 0
        with contextlib.closing(self._workers.run(jobs(), loop_seed, ahead)) as results:
            for items, kept, failure, labels in results:
                batch = ahead.popleft()
                batch.release()
                index = self._padding.index(core, batch) if pads and not len(batch) else None
                if failure:
                    raise failure.naming([index] if index else batch.places(), self._discard)
                empty = 0 if items else empty + 1
                if empty == EMPTY_STEPS_TO_WARN and self._endless:
                    warn(
                        f"no record has come through for {empty} steps, and a mix has no end. "
                        "Does the transform return its sample?"
                    )
                if board and (damage := batch.damage()):
                    board.say(damage)
                if items and index:
                    yield Step([batch], [index].copy, 1), items
                elif items or not pads:
                    yield Step([batch], partial(infos_of, batch, kept), 0, labels), items
                else:
                    yield self._padded(core, batch, self._seed_here(batch, loop_seed))

    def look(self, core: Core, batch: _native.Batch, pads: bool) -> list[Any]:
        """No or one batch. It needs no worker, and takes no random number from the program."""
        items = self._make_here(self._maker.job(batch, batch.seed), infos_of(batch)).batch
        return items if items or not pads else self._padded(core, batch, batch.seed)[1]

    def _make_here(self, job: Job, infos: list[Info]) -> Result:
        made = make(self._maker, job)
        if made.failure:
            raise made.failure.naming(infos, self._discard)
        return made

    def _padded(self, core: Core, batch: _native.Batch, seed: int | None) -> Made:
        item, infos = self._padding.batch(
            core,
            batch,
            lambda record, info, part: self._make_here(
                self._maker.job_of(record, info, seed, part), [info]
            ),
        )
        return Step([batch], infos.copy, len(infos)), [item]
