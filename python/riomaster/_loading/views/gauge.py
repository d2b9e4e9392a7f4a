"""Runs the user's functions on chosen records of one source, in the workers if there are any."""

from __future__ import annotations

import secrets
import time
from array import array
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing

from ... import _native
from ..._files import Record
from ..._info import Info
from ..._ranges import Range
from ..failure import name_of
from ..job import Job, Result
from .recipes import LOST

RunJobs = Callable[[Generator[Job, None, None]], Generator[Result, None, None]]
_BYTES_OF_A_JOB, _RECORDS_OF_A_JOB = 4 << 20, 2**14
_QUICK, _SLOW = 0.03, 0.3  # Seconds between results.


class Gauge:
    def __init__(
        self, source: str, records: _native.ViewedRecords, indexed: bool, run: RunJobs, infos: bool
    ) -> None:
        self.source, self.records = source, records
        self._indexed, self._run, self._with_info = indexed, run, infos
        self._size = 4
        self.damage = ""
        """The latest."""

    def name(self, number: int) -> str:
        path, index = ("", number) if self._indexed else self.records.read(number, number + 1)[:2]
        return name_of(path, index, self.source)

    def _job(self, begin: int, end: int) -> tuple[Job, int]:
        """For the first few records. Also gives how many, which are lost if the job is empty."""
        end, seed, source = min(end, begin + self._size), secrets.randbits(63), self.source
        indices = [*range(begin, end)] if self._indexed else None
        infos = [Info("", index, source, 0, index) for index in indices or ()]
        records: list[Record] = []
        at, size = begin + len(infos), 0
        while at < end and size < _BYTES_OF_A_JOB:
            path, first, some, more, lost, damage = self.records.read(at, end)
            if lost:
                self.damage = damage.decode(errors="replace")
                at += 0 if records else lost
                break
            records += some
            infos += (Info(path, first + i, source, 0, at + i) for i in range(len(some)))
            at, size = at + len(some), size + more
        job = Job(records, infos, seed, b"", indices, [source] * len(infos), is_measuring=True)
        return job, at - begin

    def measure(self, runs: Iterable[Range]) -> Iterator[tuple[int, array[int]]]:
        """Gives pieces of the runs: where each begins, and its numbers."""
        ahead: deque[tuple[int, int, list[Info]]] = deque()

        def jobs() -> Generator[Job, None, None]:
            for begin, end in runs:
                while begin < end:
                    job, count = self._job(begin, end)
                    ahead.append((begin, count, job.infos or []))
                    yield job if self._with_info else job._replace(infos=None)
                    begin += count

        last = time.monotonic()
        with closing(self._run(jobs())) as results:
            for result in results:
                begin, count, infos = ahead.popleft()
                if result.failure:
                    raise result.failure.naming(infos)
                if (seconds := time.monotonic() - last) > _SLOW:
                    self._size = max(1, count // 2)
                elif seconds < _QUICK:
                    self._size = min(max(self._size, 2 * count), _RECORDS_OF_A_JOB)
                yield begin, result.batch[0] if infos else array("I", [LOST] * count)
                last = time.monotonic()
