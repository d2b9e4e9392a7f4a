"""The torch loader as one of a group of ranks that take their steps together."""

from __future__ import annotations

import contextlib
import hashlib
import weakref
from collections.abc import Callable, Generator, Iterator, Mapping
from functools import partial
from typing import Any

from .. import _native
from .._loading.data import Core
from .._loading.job import SharedMemory
from .._loading.loop import Loop
from .._loading.maker import Maker
from .._loading.position import Move, PositionedLoader
from .._loading.views.measurer import Measurer
from ._adapter import Adapter
from ._batcher import Batcher, join_empty
from ._board import Start
from ._device import Destination, deliver, to_device
from ._layout import hosts
from ._member import Member, Settings
from ._optimizers import optimizer_steps
from ._workers import Workers


class Lockstep(PositionedLoader):
    def __init__(
        self,
        settings: Settings,
        maker: Maker,
        workers: Workers,
        measurer: Measurer,
        destination: Destination,
        find_adapter: Callable[[], Adapter[Lockstep]],
    ) -> None:
        super().__init__(settings.data, settings.restart, measurer)
        self.batch_size = settings.batch_size
        self._maker, self._workers, self._destination = maker, workers, destination
        weakref.finalize(self, workers.stop)
        self._padding = self._loops = 0
        self._adapter: Adapter[Lockstep] = Adapter()
        self._find_adapter = find_adapter
        self._state_before_batch: dict[str, Any] = {}  # Only kept for a framework.
        self._lacks_position = False  # A framework has loaded a checkpoint without one.
        self._sampler, self._samplers_epoch = settings.sampler.distributed, 0
        self._member = Member(settings, measurer)
        twin = partial(self._member.twin, alone=True)
        self._batcher = Batcher(maker, workers, settings.reproducible, measurer, twin)
        self._labels: int | None = None  # Of a packed batch.

    @property
    def _core(self) -> Core:
        return self._member.native

    @property
    def _meter(self) -> _native.Meter:
        return self._member.meter

    def _move(self, move: Move) -> None:
        self._member.move(move)

    def _twin(self) -> Core:
        return self._member.twin()

    def _items(self, twin: Core, batch: _native.Batch) -> list[Any]:
        made = self._batcher.look(twin, batch, self._pads)
        items: list[Any] = to_device(made, self._destination.device)
        return items

    @property
    def _pads(self) -> bool:
        return self._member.ranks > 1

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_loop": None, "_last_batch": list, "_adapter": Adapter()}

    def _adapt(self) -> Adapter[Lockstep]:
        if not self._adapter.holds_loader:
            self._adapter = self._find_adapter()
        return self._adapter

    def __iter__(self) -> Iterator[Any]:
        adapter = self._adapt()
        if (sampler := self._sampler) and sampler.epoch != self._samplers_epoch:
            self._samplers_epoch = sampler.epoch
            if adapter.takes_looks:
                self.set_epoch(sampler.epoch)
        return adapter.iterate(self)

    def sampler_sets_epoch(self, epoch: int) -> None:
        self._adapt().set_epoch(self, epoch)

    def batch_sampler_sets_epoch(self, epoch: int) -> None:
        self._adapt().begin_epoch(self, epoch)

    @property
    def padding(self) -> int:
        if self._pads:
            self._check_own_batch("padding")
        return self._padding

    def __len__(self) -> int:
        if self._mixed:
            return self._adapt().steps_of_mix() or super().__len__()
        return self._member.steps()

    @property
    def weight(self) -> int:
        """Of the batch just yielded, in a mean: its records, or the labels of a packed one."""
        if self.padding or not self._packs:
            return len(self.last_batch) - self.padding
        return self._labels or 0

    def records(self) -> int:
        """Of a whole pass."""
        return self._core.records()

    @property
    def deals_in_turns(self) -> bool:
        """Whether the ranks take turns at the records of one sequence."""
        data = self._maker.data
        return data.only_datasets and not (data.mixed or data.recipes.rules)

    def ranks(self) -> int:
        self._member.refresh()
        return self._member.ranks

    def own_records(self) -> int:
        """As a DistributedSampler counts them: the same on all ranks."""
        records, member = self.records(), self._member
        return (records + (0 if member.drops_uneven else member.ranks - 1)) // member.ranks

    def state_dict(self, *, used: int | None = None) -> dict[str, Any]:
        state = super().state_dict(used=used)
        return self._adapter.save(state) if used is None else state

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        super().load_state_dict(state_dict)
        self._adapter.load(state_dict)

    def _batches(self, loop: Loop) -> Generator[Any, None, None]:
        try:
            yield from super()._batches(loop)
        except Exception:
            if loops := self._member.loops:
                loops.failed = True
            raise

    def _start(self) -> None:
        first = not self._member.started
        told_epoch = self._told_epoch if self._told_epoch == self._pass else None
        self._member.start(self._loaded, told_epoch, self._workers.draw_seed, self._takes_looks)
        if first:
            self._rewinds = self._skips = 0
        if first and not self._maker.data.only_datasets:
            self._maker.memory = SharedMemory(*self._core.memory())

    def _uses(self) -> int:
        return super()._uses() + optimizer_steps()

    @property
    def _takes_looks(self) -> bool:
        return super()._takes_looks and self._adapter.takes_looks

    def _end_look(self) -> None:
        """Before a framework takes the loader."""
        if self._look:
            self._end_loop()
            self._undo_look()

    def _fix_files(self) -> bool:
        """Settles the epoch's files and len() before its loop. Returns whether they can change."""
        if not self._core.grows():
            return False
        self._start()
        self._core.steps_left()
        return True

    def _before_save(self) -> None:
        # The ranks of a step that is complete have all yielded it, and so have told of its damage.
        board = self._member.damage
        for damage in board.hear() if board else ():
            self._core.add_damage(damage)

    def _begin_together(self, start: Start) -> None:
        member = self._member
        member.finish_start(start.position)
        if member.loops and member.damage:
            member.loops.begin(start)
            member.damage.begin(start)
            self._loops += 1

    def _loop_seed(self, start: Start) -> int | None:
        """One that only the processes of this data-parallel rank have in common."""
        if (member := self._member).seed is None:
            return None
        text = f"{member.seed} {member.rank} {start.position} {self._loops}"
        return int.from_bytes(hashlib.sha256(text.encode()).digest()[:8], "little") >> 1

    def _steps(self) -> Generator[tuple[_native.Batch, list[Any]], None, None]:
        member, for_framework, pads = self._member, self._adapter.needs_last_batch, self._pads
        start = Start(self._core.position(), self._rewinds, self._skips)
        if member.started:
            self._begin_together(start)
        made = self._batcher.steps(self._core, self._loop_seed(start), member.damage, pads)
        with contextlib.closing(made):
            steps = join_empty(made) if for_framework and not pads else made
            device = self._destination.device
            for step, items in deliver(steps, device) if device else steps:
                if member.loops:
                    member.loops.step()
                if hosts:
                    hosts[-1].check_batch(self)
                if for_framework:
                    self._state_before_batch = self._position()
                self._padding, self._last_batch, self._labels = (
                    step.padding,
                    step.infos,
                    step.labels,
                )
                for batch in step.batches[:-1]:
                    yield batch, []
                yield step.batches[-1], items
                if items and not member.started:  # So it was no look.
                    self._begin_together(start)
                    if member.loops:
                        member.loops.step()
        if not member.started:
            self._begin_together(start)
        if member.loops:
            member.loops.ended = True

    def close(self) -> None:
        if self._loop and self._loop.inherited:
            return
        self._end_loop()
        self._workers.stop()
        super().close()
        self._member.close()
