"""The torch loader as one of a group of ranks that take their steps together."""

from __future__ import annotations

import contextlib
import hashlib
import weakref
from collections.abc import Callable, Generator, Iterator, Mapping
from typing import Any

from .. import _native
from .._loading.data import Core
from .._loading.loop import Loop
from .._loading.position import Move, PositionedLoader
from ._adapter import Adapter
from ._batcher import Batcher, join_empty
from ._board import Start
from ._device import Destination, deliver, to_device
from ._layout import hosts
from ._member import Member, Settings
from ._workers import MakeBatch, SharedMemory, Workers


class Lockstep(PositionedLoader):
    def __init__(
        self,
        settings: Settings,
        make_batch: MakeBatch,
        workers: Workers,
        destination: Destination,
        find_adapter: Callable[[], Adapter[Lockstep]],
    ) -> None:
        super().__init__(settings.data, settings.restart)
        self.batch_size = settings.batch_size
        self._make_batch, self._workers, self._destination = make_batch, workers, destination
        weakref.finalize(self, workers.stop)
        self._batcher = Batcher(
            make_batch,
            workers,
            settings.data.columns,
            with_info=settings.with_info,
            reproducible=settings.reproducible,
            endless=self._mixed,
        )
        self._padding = self._loops = 0
        self._adapter: Adapter[Lockstep] = Adapter()
        self._find_adapter = find_adapter
        self._state_before_batch: dict[str, Any] = {}  # Only kept for a framework.
        self._lacks_position = False  # A framework has loaded a checkpoint without one.
        self._member = Member(settings)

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
        return self._adapt().iterate(self)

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
        self._member.start(self._loaded, told_epoch, self._workers.draw_seed)
        if first:
            self._rewinds = self._skips = 0
            self._make_batch.memory = SharedMemory(*self._core.memory())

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

    def _begin_together(self) -> int | None:
        """Gives a seed that only the processes of this data-parallel rank have in common."""
        member = self._member
        if not (member.loops and member.damage):
            return None
        start = Start(self._core.position(), self._rewinds, self._skips)
        member.loops.begin(start)
        member.damage.begin(start)
        self._loops += 1
        text = f"{member.seed} {member.rank} {start.position} {self._loops}"
        return int.from_bytes(hashlib.sha256(text.encode()).digest()[:8], "little") >> 1

    def _steps(self) -> Generator[tuple[_native.Batch, list[Any]], None, None]:
        loops, for_framework = self._member.loops, self._adapter.needs_last_batch
        made = self._batcher.steps(
            self._core, self._begin_together(), self._member.damage, self._pads
        )
        with contextlib.closing(made):
            steps = join_empty(made) if for_framework and not self._pads else made
            device = self._destination.device
            for step, items in deliver(steps, device) if device else steps:
                if loops:
                    loops.step()
                if hosts:
                    hosts[-1].check_batch(self)
                if for_framework:
                    self._state_before_batch = self._position()
                self._padding, self._last_batch = step.padding, step.infos
                for batch in step.batches[:-1]:
                    yield batch, []
                yield step.batches[-1], items
        if loops:
            loops.ended = True

    def close(self) -> None:
        if self._loop and self._loop.inherited:
            return
        self._end_loop()
        self._workers.stop()
        super().close()
        self._member.close()
