"""Where a DataLoader's records come from: its group's plan, or the master's queue."""

from __future__ import annotations

import contextlib
import functools
import json
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, NamedTuple

from . import _native
from ._client import Client
from ._files import Reader
from ._group import Group
from ._native import Step
from .errors import DataError, InvalidArgument, JobStopped

_HEARING_INTERVAL = 0.25  # Seconds. It only keeps the master's ledger fresh.

# Takes lists of records, and gives one result for each, in order. It may read ahead.
Pipeline = Callable[[Iterator[list[bytes]]], Iterator[Any]]


class Shape(NamedTuple):
    """What the plan depends on, beside the position."""

    dataset: str
    batch_size: int
    drop_last: bool
    mix_tasks: int | None
    dp_size: int


class PlannedSource:
    """One rank of a group that owns the dataset."""

    def __init__(self, native: _native.Loader, group: Group, dp_rank: int, shape: Shape) -> None:
        self.native = native
        self._place = dp_rank, shape
        self._group = group
        self._started = False
        self._rewinds = 0
        self._in_pass = False
        self._heard_at = 0.0

    @property
    def epoch(self) -> int:
        return self.native.epoch()

    @functools.cached_property
    def records(self) -> int:
        return self.native.records()

    def save(self) -> str:
        try:
            self._hear()
        except RuntimeError as error:  # The store has gone with the rank that hosted it.
            warnings.warn(
                f"this state may not list damage that other ranks met: {error}", stacklevel=3
            )
        return self.native.checkpoint()

    def rewind(self, checkpoint: str | None) -> None:
        """To a checkpoint, or to the start of the pass."""
        self.native.reset() if checkpoint is None else self.native.load(checkpoint)
        self._rewinds += 1
        self._in_pass = False

    def _hear(self) -> None:
        # The ranks of a step that is complete have all read it, and so have told of its damage.
        if self._in_pass:
            self._heard_at = time.monotonic()
            for damage in self._group.hear():
                self.native.add_damage(damage)

    def _start(self) -> None:
        dp_ranks, shapes = map(set, zip(*self._group.gather(self._place), strict=True))
        if len(shapes) > 1:
            raise InvalidArgument(f"all ranks must make their loaders alike, and not as {shapes}")
        if len(dp_ranks) < self._place[1].dp_size:
            raise InvalidArgument(f"every dp_rank needs a rank, and there are only {dp_ranks}")
        owner, checkpoint = self._group.start(
            lambda: (self.native.claim(), self.native.checkpoint())
        )
        if self._group.rank > 0:
            self.native.load(checkpoint)
            self.native.follow(owner)
        self._started, self._rewinds = True, 0

    def run(self, pipeline: Pipeline) -> Iterator[Any]:
        """The results for the rest of the pass. Each counts as consumed as it is yielded."""
        if not self._started:
            self._start()
        self.native.begin()
        self._group.change_topic(f"{self._rewinds}/{self.epoch}")
        self._in_pass = True
        ahead: deque[_native.Batch] = deque()

        def read() -> Iterator[list[bytes]]:
            while True:
                ahead.append(batch := self.native.next())
                if batch.end:
                    return
                if damage := batch.damage():
                    self.native.add_damage(damage)
                    self._group.say(damage)
                yield batch.take_records()

        for result in pipeline(read()):
            if self._group.rank == 0 and time.monotonic() - self._heard_at > _HEARING_INTERVAL:
                self._hear()
            self.native.consume(ahead.popleft())
            yield result
        self.native.consume(ahead.popleft())
        self._group.arrive()
        if self._group.rank == 0:
            self._hear()
        self.native.end_pass()
        self._in_pass = False

    def any_records(self) -> Iterator[bytes]:
        """Records of the dataset, whoever's they are, for a rank that needs a repeat."""
        for path in self.native.files():
            with Reader(path) as reader:
                while True:
                    with contextlib.suppress(DataError):
                        yield from reader
                        break


class QueueSource:
    """An independent trainer."""

    def __init__(self, client: Client, dataset: str, batch_size: int) -> None:
        self.client = client
        self._dataset = dataset
        self._batch_size = batch_size
        self._epoch: int | None = None

    @property
    def epoch(self) -> int:
        if self._epoch is None:
            self._epoch = self.client._epoch_of(self._dataset)
        return self._epoch

    def run(self, pipeline: Pipeline) -> Iterator[Any]:
        """The results for this trainer's share. Each is consumed when the next is asked for."""
        stream = self.client._read(self._dataset, self.epoch, auto_commit=False)
        ahead: deque[_native.Mark] = deque()

        def read() -> Iterator[list[bytes]]:
            step = Step.READY
            while step != Step.END:
                records: list[bytes] = []
                while len(records) < self._batch_size and (step := stream.next()) == Step.READY:
                    records.append(stream.record())
                    records += islice(stream.ready(), self._batch_size - len(records))
                # While the master waits for a commit, empty lists flush the pipeline.
                ahead.append(stream.mark())
                yield records

        try:
            for result in pipeline(read()):
                yield result
                stream.commit_up_to(ahead.popleft())
        finally:
            stream.close()
        outcome = json.loads(stream.outcome())
        if outcome["state"] == "stopped":
            raise JobStopped(f"the master stopped the job: {outcome['reason']}")
        self._epoch = max(self.epoch + 1, outcome["pass"])
