"""What both loaders share: the position, and how loops move it."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Generator, Mapping
from functools import partial
from operator import methodcaller
from types import MappingProxyType
from typing import Any, NamedTuple, TypeVar

from .. import _native
from .._info import Info
from .._options import check_numbers
from ..errors import Error, InvalidArgument, UsageError
from .data import Core, Data
from .loop import Loop, Looping
from .views.measurer import Measurer

Self = TypeVar("Self", bound="PositionedLoader")
Move = Callable[[Core], None]


# A program that takes every batch with next(iter(loader)) must still get on.
_FREE_LOOKS = 3


class _Look(NamedTuple):
    """Where a loop began that has given at most one batch."""

    state: str
    placed: bool
    uses: int


def close_quietly(close: Callable[[], None]) -> None:
    with contextlib.suppress(Error):
        close()


def _skip_between_loops(steps: int, native: Core) -> None:
    native.skip(steps)
    if native.at_end():  # So that `epoch` names the pass that the next loop reads.
        native.end_pass()


class PositionedLoader(Looping):
    """The members of both loaders. A subclass gives what is not implemented here."""

    def __init__(self, data: Data, restart: bool | None, measurer: Measurer) -> None:
        self._mixed, self._weights = data.mixed, data.weights
        self._datasets, self._measurer, self._packs = (
            data.datasets,
            measurer,
            bool(data.recipes.pack),
        )
        in_file_order = not (data.of_master or data.shuffle or data.mixed)
        self._restart = in_file_order if restart is None else restart
        self._restarts_once_told = restart is None and data.name == "eval"
        self._skips = self._saves = 0
        self._rewinds = 0
        self._loaded = False
        self._told_epoch: int | None = None
        self._placed = False  # The user has chosen where the next loop starts.
        self._told_to_start = False  # By reset() or set_epoch().
        self._look: _Look | None = None  # If the latest loop may have been only that.
        self._free_looks = _FREE_LOOKS if self._datasets else 0
        self._used_up = False  # The pass's last batch is handed out.
        self._last_batch: Callable[[], list[Info]] = list

    @property
    def _core(self) -> Core:
        raise NotImplementedError

    def _move(self, move: Move) -> None:
        """Each change of position outside a loop goes through this."""
        move(self._core)

    def _start(self) -> None:
        """Comes before each loop."""

    def _steps(self) -> Generator[tuple[_native.Batch, list[Any]], None, None]:
        """For each step of the rest of the pass, its batch and no or one item to yield."""
        raise NotImplementedError

    def _twin(self) -> Core:
        """Another reader of this rank's batches, which tells nobody anything."""
        raise NotImplementedError

    def _items(self, twin: Core, batch: _native.Batch) -> list[Any]:
        """No or one item for a batch of the twin."""
        raise NotImplementedError

    def _before_save(self) -> None:
        """Comes before the state is read, and before a pass ends."""

    @property
    def _pass(self) -> int:
        return self._core.epoch()

    @property
    def epoch(self) -> int:
        """The current pass. It moves on when a loop over the loader runs to its end."""
        self._told_epoch = self._pass
        return self._told_epoch

    @property
    def last_batch(self) -> list[Info]:
        """Where each record of the batch just yielded comes from."""
        self._check_own_batch("last_batch")
        return self._last_batch()

    def _check_own_batch(self, member: str) -> None:
        if self._loop:
            self._loop.check_thread(member, "Read it in that thread, and pass it on with the batch")

    @property
    def skipped(self) -> int:
        """How many records of the current pass damage has cost so far."""
        self._before_save()
        return self._core.damaged()

    @property
    def weights(self) -> Mapping[str, float] | None:
        """To change them, make another loader and load this one's state."""
        return self._weights and MappingProxyType(self._weights)

    def progress(self) -> dict[str, dict[str, int]]:
        """For each source of a mix, its epoch and the records that all ranks have drawn from it."""
        if not self._mixed:
            raise UsageError("progress() is for a mix, and this loader has no weights")
        progress = {
            name: {"epoch": source.epoch, "records": source.records}
            for name, source in self._core.progress().items()
        }
        if self._packs:
            self._core.files()  # It measures them.
            for name, drawn in progress.items():
                drawn["tokens"] = self._measurer.tokens_in(name, drawn["records"])
        return progress

    def stats(self) -> dict[str, float]:
        return super().stats() | self._measurer.stats()

    def __bool__(self) -> bool:
        return self._mixed or self._core.steps() > 0

    def __len__(self) -> int:
        """The steps of a whole pass."""
        if self._mixed:
            raise TypeError("a mix is endless, so it has no len()")
        return self._core.steps()

    def _end_pass(self) -> None:
        self._before_save()
        self._core.end_pass()
        self._used_up, self._look = False, None

    def _uses(self) -> int:
        """A number that changes when a batch is shown to be more than looked at."""
        return self._saves

    @property
    def _takes_looks(self) -> bool:
        """As with torch's loader, one batch of a dataset is free before the training begins."""
        return self._free_looks > 0

    @property
    def _last_look(self) -> _Look | None:
        if self._placed or self._in_loop or not (look := self._look):
            return None
        is_free = self._takes_looks and look.uses == self._uses()
        return look if is_free or (self._restart and look.placed and not self._used_up) else None

    def _undo_look(self) -> bool:
        if look := self._last_look:
            self._move(methodcaller("load", look.state))
            self._placed, self._used_up = look.placed, False
        if self._look and (look or not self._placed):
            self._free_looks = max(0, self._free_looks - 1) if look else 0
        self._look = None
        return bool(look)

    def _batches(self, loop: Loop) -> Generator[Any, None, None]:
        self._datasets.check_lengths()
        self._undo_look()
        if self._used_up:
            self._end_pass()
        elif self._restart and not self._placed:
            self._rewind(self._pass)
        self._start()
        if self._takes_looks or (self._restart and self._placed):
            self._look = _Look(self._core.save(), self._placed, self._uses())
        native, epoch = self._core, self._pass
        # After a skip() in the loop, the reading starts again.
        while self._pass == epoch:
            skips = self._skips
            self._before_save()
            native.begin()
            loop.begin_reading()
            with contextlib.ExitStack() as ending:
                ending.callback(close_quietly, native.pause)
                steps = ending.enter_context(contextlib.closing(self._steps()))
                for count, (batch, items) in enumerate(steps, 1):
                    native.consume(batch)
                    self._placed, self._used_up = False, native.at_end()
                    if loop.batches:
                        self._look, self._free_looks = None, 0
                    for item in items:
                        loop.count_batch(count)
                        yield item
                    if self._skips != skips:
                        break
                else:
                    self._placed = False
                    self._free_looks *= not loop.batches
                    self._end_pass()

    def peek(self) -> Any:
        """The next batch of this rank. It moves nothing, and needs no other rank."""
        self._check_process()
        look = self._last_look
        starts_over = self._restart and not (self._placed or self._used_up or self._in_loop)
        with contextlib.closing(self._twin()) as twin:
            twin.load(look.state if look else self._core.save())
            if starts_over and not look:
                twin.start_pass(twin.epoch())
            for _ in range(2):  # Nothing may be left of this pass.
                twin.begin()
                while batch := twin.next():
                    if items := self._items(twin, batch):
                        return items[0]
                    twin.consume(batch)
                twin.end_pass()
        raise UsageError("this loader has no batch in a whole epoch")

    def state_dict(self, *, used: int | None = None) -> dict[str, Any]:
        """The position after the batches yielded so far. Any one rank can ask for it alone.

        A caller that reads ahead says how many batches of the latest loop it has `used`.
        """
        self._check_process()
        loop, steps = self._loop or Loop(), None
        self._saves += 1
        if used is None:
            loop.check_thread(
                "the position",
                "Call state_dict(used=n) with the number of batches of this loop that you have "
                "trained on. The torch loader needs no prefetching wrapper if you give it device=",
            )
        else:
            check_numbers(used=(used, 0))
            steps = loop.steps_for(used)
        self._before_save()
        return self._position() if steps is None else {"checkpoint": self._core.save_after(steps)}

    def _position(self) -> dict[str, Any]:
        return {"checkpoint": self._core.save()}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Moves to a saved position, whatever the job's size was then."""
        if not isinstance(state_dict, Mapping) or not isinstance(state_dict.get("checkpoint"), str):
            raise InvalidArgument("this is not a loader's state_dict: it has no 'checkpoint'")
        self._end_loop()
        self._move(methodcaller("load", state_dict["checkpoint"]))
        self._rewinds += 1
        self._loaded, self._placed, self._used_up = True, True, False
        self._look, self._free_looks = None, _FREE_LOOKS if self._datasets else 0

    def _rewind(self, epoch: int) -> None:
        self._move(methodcaller("start_pass", epoch))
        self._rewinds += 1
        self._used_up, self._look = False, None

    def reset(self) -> None:
        """Goes back to the start of the current pass, or of a mix."""
        self._end_loop()
        self._rewind(self._pass)
        self._told_to_start = True

    def set_epoch(self, epoch: int) -> None:
        """Moves to the start of that pass, unless the loader is in it already. A mix goes on."""
        check_numbers(epoch=(epoch, 0))
        if self._mixed:
            return
        self._restart |= self._restarts_once_told
        self._told_to_start = True
        if self._used_up or epoch != self._pass:
            self._end_loop()
            if self._used_up:
                self._end_pass()
            self._rewind(epoch)

    def skip(self, steps: int) -> None:
        """Moves on without reading, also in a loop, and into later passes if need be."""
        check_numbers(steps=(steps, 0))
        if steps == 0:
            return
        self._check_process()
        self._before_save()
        if not self._in_loop:
            self._undo_look()
        between = partial(_skip_between_loops, steps)
        self._move(methodcaller("skip", steps) if self._in_loop else between)
        self._skips += 1
        self._placed, self._used_up = True, self._core.at_end()

    def close(self) -> None:
        """Leaves the job. The end of the program does so too."""
        if self._loop and self._loop.inherited:
            return
        self._end_loop()
        self._last_batch = list
        if self._used_up:
            close_quietly(self._end_pass)
        self._core.close()

    def __enter__(self: Self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
