"""Makes the torch loader's batches from the records of each step."""

from __future__ import annotations

import contextlib
from collections import deque
from collections.abc import Callable, Generator, Iterator
from functools import partial
from itertools import compress
from typing import Any, NamedTuple

from .. import _native
from .._files import Record
from .._info import Info, infos_of
from .._loading.data import Core
from .._log import warn
from ._board import DamageBoard
from ._padding import Padding
from ._workers import Job, MakeBatch, Workers

EMPTY_STEPS_TO_WARN = 1000


class Step(NamedTuple):
    batches: list[_native.Batch]
    infos: Callable[[], list[Info]]
    padding: int = 0


Made = tuple[Step, list[Any]]
"""A step, with what the transform and collate_fn have made of it: no or one batch."""


def _kept_infos(batch: _native.Batch, kept: bytes | None) -> list[Info]:
    infos = infos_of(batch)
    return infos if kept is None else list(compress(infos, kept))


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
        make_batch: MakeBatch,
        workers: Workers,
        columns: list[str] | None,
        *,
        with_info: bool,
        reproducible: bool,
        endless: bool,
    ) -> None:
        self._make_batch, self._workers = make_batch, workers
        self._with_info, self._reproducible = with_info, reproducible
        self._padding, self._endless = Padding(columns), endless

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
                yield Job(
                    core.offsets(batch) if shared else batch.records(),
                    infos_of(batch) if self._with_info else None,
                    self._seed_here(batch, None if shared else loop_seed),
                    batch.kinds() if shared else b"",
                )

        empty = 0
        with contextlib.closing(self._workers.run(jobs(), loop_seed, ahead)) as results:
            for items, kept, failure in results:
                batch = ahead.popleft()
                batch.release()
                if failure:
                    raise failure.naming(batch.places())
                empty = 0 if items else empty + 1
                if empty == EMPTY_STEPS_TO_WARN and self._endless:
                    warn(
                        f"no record has come through for {empty} steps, and a mix has no end. "
                        "Does the transform return its sample?"
                    )
                if board and (damage := batch.damage()):
                    board.say(damage)
                if items or not pads:
                    yield Step([batch], partial(_kept_infos, batch, kept)), items
                else:
                    yield self._padded(core, batch, self._seed_here(batch, loop_seed))

    def look(self, core: Core, batch: _native.Batch, pads: bool) -> list[Any]:
        """No or one batch. It needs no worker, and takes no random number from the program."""
        items = self._make_here(batch.records(), infos_of(batch), batch.seed)
        return items if items or not pads else self._padded(core, batch, batch.seed)[1]

    def _make_here(self, records: list[Record], infos: list[Info], seed: int | None) -> list[Any]:
        items, _, failure = self._make_batch[Job(records, infos if self._with_info else None, seed)]
        if failure:
            raise failure.naming(infos)
        return items

    def _padded(self, core: Core, batch: _native.Batch, seed: int | None) -> Made:
        like = Info("", 0, "", core.epoch(), batch.seed)
        item, infos = self._padding.batch(
            core, like, lambda record, info: self._make_here([record], [info], seed)
        )
        return Step([batch], infos.copy, len(infos)), [item]
