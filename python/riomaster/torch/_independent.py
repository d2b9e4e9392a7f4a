"""Batches for a torch loader that is an independent trainer."""

from __future__ import annotations

import json
import secrets
from collections import deque
from collections.abc import Generator
from contextlib import closing
from itertools import chain, islice
from typing import Any

from .. import _native
from .._client.client import Client
from .._files import Record
from .._native import Step
from ..errors import JobStopped
from ._workers import Job, Workers


class QueueSource:
    """An independent trainer."""

    def __init__(self, client: Client, dataset: str, batch_size: int) -> None:
        self.client, self.meter = client, client._meter
        self.meter.label(dataset, None, 0)
        self._dataset = dataset
        self._batch_size = batch_size
        self._epoch: int | None = None

    @property
    def epoch(self) -> int:
        if self._epoch is None:
            self._epoch = self.client._epoch_of(self._dataset)
        return self._epoch

    def run(self, workers: Workers) -> Generator[Any, None, None]:
        """The batches of this trainer's share. Each is consumed when the next is asked for."""
        stream = self.client._read(self._dataset, self.epoch, auto_commit=False)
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
                    yield from result.batch
                    stream.commit_up_to(mark)
        finally:
            stream.close()
        outcome = json.loads(stream.outcome())
        if outcome["state"] == "stopped":
            raise JobStopped(f"the master stopped the job: {outcome['reason']}")
        self._epoch = max(self.epoch + 1, outcome["pass"])
