"""What both loaders share: the position, and how loops move it."""

from __future__ import annotations

import contextlib
import inspect
import weakref
from collections.abc import Callable, Generator, Iterator, Mapping
from functools import partial
from operator import methodcaller
from types import MappingProxyType
from typing import Any, NamedTuple, TypeVar

from . import _native
from ._data import Core, Data, MixCore
from .errors import Error, InvalidArgument, UsageError

Self = TypeVar("Self", bound="PositionedLoader")
Move = Callable[[Core], None]


class Info(NamedTuple):
    """Where a record comes from."""

    path: str
    index: int  # type: ignore[assignment]
    """Its place in that file."""
    source: str
    epoch: int
    seed: int
    """63 bits from the loader's seed, the pass and the record."""


def infos_of(batch: _native.Batch) -> list[Info]:
    return list(map(Info._make, batch.places()))


def check_numbers(**numbers: tuple[int, int]) -> None:
    """Each is a value, and the least that it may be."""
    for name, (value, least) in numbers.items():
        if not (hasattr(value, "__index__") and least <= value < 2**53):
            raise InvalidArgument(
                f"{name} must be a whole number of at least {least} and below 2**53, not {value!r}"
            )


def check_optional_counts(**counts: int | None) -> None:
    check_numbers(**{name: (count, 1) for name, count in counts.items() if count is not None})


def close_quietly(close: Callable[[], None]) -> None:
    with contextlib.suppress(Error):
        close()


def _skip_between_loops(steps: int, native: Core) -> None:
    native.skip(steps)
    if native.at_end():  # So that `epoch` names the pass that the next loop reads.
        native.end_pass()


class PositionedLoader:
    """The members of both loaders. A subclass gives `_core`, `_meter` and `_steps`."""

    def __init__(self, data: Data, restart: bool | None) -> None:
        self._mixed, self._weights = data.mixed, data.weights
        in_file_order = not (data.has_master or data.shuffle or data.mixed)
        self._restart = in_file_order if restart is None else restart
        self._restarts_once_told = restart is None and data.dataset == "eval"
        self._loop: weakref.ref[Generator[Any, None, None]] | None = None
        self._loops = 0
        self._skips = 0
        self._rewinds = 0
        self._loaded = False
        self._told_epoch: int | None = None
        self._placed = False  # The user has chosen where the next loop starts.
        self._used_up = False  # The pass's last batch is handed out.
        self._last_batch: Callable[[], list[Info]] = list

    @property
    def _core(self) -> Core:
        raise NotImplementedError

    @property
    def _meter(self) -> _native.Meter:
        raise NotImplementedError

    def _move(self, move: Move) -> None:
        """Each change of position outside a loop goes through this."""
        move(self._core)

    def _start(self) -> None:
        """Comes before each loop."""

    def _steps(self) -> Generator[tuple[_native.Batch, list[Any]], None, None]:
        """For each step of the rest of the pass, its batch and no or one item to yield."""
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
        return self._last_batch()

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
        if not isinstance(core := self._core, MixCore):
            raise UsageError("progress() is for a mix, and this loader has no weights")
        return {
            name: {"epoch": source.epoch, "records": source.records}
            for name, source in core.progress().items()
        }

    def stats(self) -> dict[str, float]:
        """Whether this rank's loop waits for data, and what it has read. Any thread may ask."""
        waiting, waited_ms, bytes_read, retries, damaged = self._meter.stats()
        return {
            "waiting": waiting,
            "waited_seconds": waited_ms / 1000,
            "bytes_read": bytes_read,
            "retries": retries,
            "damaged": damaged,
        }

    def __bool__(self) -> bool:
        return self._mixed or len(self) > 0

    def __len__(self) -> int:
        """The steps of a whole pass."""
        return self._core.steps()

    def __iter__(self) -> Iterator[Any]:
        return self._new_loop()

    def _new_loop(self) -> Iterator[Any]:
        self._end_loop()
        loop = self._batches()
        self._loop = weakref.ref(loop)
        return self._guarded(loop, self._loops)

    def _guarded(self, loop: Generator[Any, None, None], number: int) -> Iterator[Any]:
        set_waiting = self._meter.set_waiting
        with contextlib.closing(loop):
            set_waiting(True)
            try:
                for item in loop:
                    set_waiting(False)
                    yield item
                    set_waiting(True)
            finally:
                set_waiting(False)
        if number != self._loops:
            raise UsageError(
                "the loader was restored, reset, closed or iterated anew during this loop"
            )

    def _end_loop(self) -> None:
        self._loops += 1
        if self._loop and (loop := self._loop()):
            loop.close()

    def _end_pass(self) -> None:
        self._before_save()
        self._core.end_pass()
        self._used_up = False

    def _batches(self) -> Generator[Any, None, None]:
        if self._used_up:
            self._end_pass()
        elif self._restart and not self._placed:
            self._rewind(self._pass)
        self._start()
        native, epoch = self._core, self._pass
        # After a skip() in the loop, the reading starts again.
        while self._pass == epoch:
            skips = self._skips
            self._before_save()
            native.begin()
            with contextlib.ExitStack() as ending:
                ending.callback(close_quietly, native.pause)
                steps = ending.enter_context(contextlib.closing(self._steps()))
                for batch, items in steps:
                    native.consume(batch)
                    self._placed, self._used_up = False, native.at_end()
                    yield from items
                    if self._skips != skips:
                        break
                else:
                    self._placed = False
                    self._end_pass()

    def state_dict(self) -> dict[str, Any]:
        """The position after the batches yielded so far. Any one rank can ask for it alone."""
        self._before_save()
        return self._position()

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

    def _rewind(self, epoch: int) -> None:
        self._move(methodcaller("start_pass", epoch))
        self._rewinds += 1
        self._used_up = False

    def reset(self) -> None:
        """Goes back to the start of the current pass, or of a mix."""
        self._end_loop()
        self._rewind(self._pass)

    def set_epoch(self, epoch: int) -> None:
        """Moves to the start of that pass, unless the loader is in it already. A mix goes on."""
        check_numbers(epoch=(epoch, 0))
        if self._mixed:
            return
        self._restart |= self._restarts_once_told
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
        self._before_save()
        in_loop = (
            self._loop
            and (loop := self._loop())
            and inspect.getgeneratorstate(loop) == inspect.GEN_SUSPENDED
        )
        self._move(methodcaller("skip", steps) if in_loop else partial(_skip_between_loops, steps))
        self._skips += 1
        self._placed, self._used_up = True, self._core.at_end()

    def close(self) -> None:
        """Leaves the job. The end of the program does so too."""
        self._end_loop()
        self._last_batch = list
        if self._used_up:
            close_quietly(self._end_pass)
        self._core.close()

    def __enter__(self: Self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
