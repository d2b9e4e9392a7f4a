"""Where each of Lightning's epochs and evaluations begins."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ..errors import UsageError
from ..torch._adapter import Adapter
from ..torch._lockstep import Lockstep
from .lightning_call import Call


class LightningAdapter(Adapter[Lockstep]):
    """For validation, test and prediction, each of which reads a whole pass."""

    takes_looks = False

    def __init__(self, run: Call, stage: str) -> None:
        self._run, self._limit_name = run, f"limit_{stage}_batches"

    @property
    def holds_loader(self) -> bool:
        return self._run.running

    def iterate(self, loader: Lockstep) -> Iterator[Any]:
        # A generator, since Lightning calls iter() before it sets the epoch.
        if self._run.hook:
            yield from loader._new_loop()
            return
        if loader._mixed and not self.steps_of_mix():
            raise UsageError(f"a mix has no end: give a whole number as {self._limit_name}")
        for batch in loader._new_loop():
            self._run.fetched = loader
            yield batch

    def steps_of_mix(self) -> int | None:
        limit = getattr(self._run.trainer, self._limit_name)
        return limit if isinstance(limit, int) else None

    def set_epoch(self, loader: Lockstep, epoch: int) -> None:
        if self._run.hook:  # Or it is Lightning, which calls begin_epoch() next.
            loader.set_epoch(epoch)

    def begin_epoch(self, loader: Lockstep, epoch: int) -> None:
        if not loader._placed:
            loader.set_epoch(epoch)
            loader.reset()


class MixAcrossEpochs:
    """A mix has no epochs of its own, so one that is made anew must be told where to go on."""

    def __init__(self) -> None:
        self._first_state: dict[str, Any] | None = None
        self._last: Lockstep | None = None

    def begin_epoch(self, loader: Lockstep, trained_before: bool) -> None:
        last, self._last = self._last, loader
        chosen = loader is not last and (loader._placed or loader._told_to_start)
        if last is None or self._first_state is None:
            self._first_state = loader._position()
        elif chosen or loader._restart:
            pass
        elif not trained_before:  # What came before was a trial, as for a learning rate.
            loader.load_state_dict(self._first_state)
        elif loader is not last:
            loader.load_state_dict(last._position())
