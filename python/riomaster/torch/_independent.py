"""The torch loader as an independent trainer."""

from __future__ import annotations

import json
import secrets
import weakref
from collections import deque
from collections.abc import Generator, Mapping
from contextlib import closing
from itertools import chain, islice
from typing import Any, NoReturn

from .. import _native
from .._client.client import Client
from .._files import Record
from .._info import Info
from .._loading.job import Job
from .._loading.loop import Loop, Looping
from .._loading.position import close_quietly
from .._native import Step
from ..errors import InvalidArgument, JobStopped, UsageError
from ._device import Destination, to_device
from ._member import Settings, stop_counting, with_profile
from ._workers import Workers

_OF_LOCKSTEP = """
    drop_last lanes mix_tasks process_group dp_size restart read_only with_info reproducible
"""


def refuse_position() -> NoReturn:
    raise UsageError(
        "an independent loader's position is the master's: "
        "use Client.get_checkpoint() and Client.restore()"
    )


class Independent(Looping):
    padding = 0
    weights = None

    def __init__(self, settings: Settings, workers: Workers, destination: Destination) -> None:
        data = settings.data
        given = [name for name in _OF_LOCKSTEP.split() if getattr(settings, name)]
        if (
            given := ["where, pack or length"] * bool(data.recipes.rules)
            + ["dataset"] * bool(data.datasets)
            + ["files"] * (not data.has_master)
            + ["weights"] * data.mixed
            + given
        ):
            raise InvalidArgument(f"independent=True takes no {given[0]}")
        self._dataset, self._batch_size = data.name, settings.batch_size
        self._workers, self._destination = workers, destination
        weakref.finalize(self, workers.stop)
        options = with_profile(settings.options, data.url, self, 0 if data.name == "eval" else 1)
        self._client = Client(
            data.url, batch_size=settings.batch_size, timeout=settings.timeout, **options
        )
        self._finalize = weakref.finalize(self, close_quietly, self._client.close)
        self._meter.label(data.name, None, 0)
        self._epoch: int | None = None

    @property
    def _meter(self) -> _native.Meter:
        return self._client._meter

    @property
    def last_batch(self) -> list[Info]:
        return []

    def __len__(self) -> int:
        raise TypeError("an independent loader's share has no length")

    def __bool__(self) -> bool:
        return True

    def set_epoch(self, epoch: int) -> None:
        if epoch != self.epoch:
            refuse_position()

    sampler_sets_epoch = batch_sampler_sets_epoch = set_epoch

    def state_dict(self, *, used: int | None = None) -> dict[str, Any]:
        return {"independent": True} if used is None else refuse_position()

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        if "independent" not in state_dict:
            refuse_position()

    def close(self) -> None:
        if self._loop and self._loop.inherited:
            return
        self._end_loop()
        self._workers.stop()
        self._finalize()
        stop_counting(self)

    @property
    def epoch(self) -> int:
        if self._epoch is None:
            self._epoch = self._client._epoch_of(self._dataset)
        return self._epoch

    def _batches(self, loop: Loop) -> Generator[Any, None, None]:
        """The batches of this trainer's share. Each is consumed when the next is asked for."""
        workers = self._workers
        stream = self._client._read(self._dataset, self.epoch, auto_commit=False)
        ahead: deque[tuple[_native.Mark, list[tuple[str, int]]]] = deque()

        def read() -> Generator[Job, None, None]:
            step = Step.READY
            while step != Step.END:
                records: list[Record] = []
                places = []
                while len(records) < self._batch_size and (step := stream.next()) == Step.READY:
                    path, block = stream.path(), chain([stream.record()], stream.ready())
                    for record in islice(block, self._batch_size - len(records)):
                        records.append(record)
                        places.append((path, stream.index()))
                # While the master waits for a commit, empty lists flush the pipeline.
                ahead.append((stream.mark(), places))
                yield Job(records, seed=None if workers.count else secrets.randbits(63))

        try:
            with closing(workers.run(read(), secrets.randbits(63))) as results:
                for result in results:
                    mark, places = ahead.popleft()
                    if result.failure:
                        raise result.failure.naming(places)
                    yield from to_device(result.batch, self._destination.device)
                    stream.commit_up_to(mark)
        finally:
            stream.close()
        outcome = json.loads(stream.outcome())
        if outcome["state"] == "stopped":
            raise JobStopped(f"the master stopped the job: {outcome['reason']}")
        self._epoch = max(self.epoch + 1, outcome["pass"])
