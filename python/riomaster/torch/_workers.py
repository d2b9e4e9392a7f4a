"""Turns records into batches, in torch's workers or in the main process."""

from __future__ import annotations

import contextlib
import mmap
import os
import random
import sys
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from functools import partial
from multiprocessing import reduction
from typing import Any, NamedTuple

import torch
import torch.utils.data

from .. import _native
from .._files import Record
from .._info import Info
from .._loading.forks import never_ended_by_children
from ._context import KillSafeContext
from ._failure import Failure


class Job(NamedTuple):
    records: list[Record] | bytes
    """The records, or where each begins and ends in the shared memory."""
    infos: list[Info] | None = None
    seed: int | None = None
    kinds: bytes = b""
    """Of the records in the shared memory, unless all of them are plain bytes."""


class Result(NamedTuple):
    batch: list[Any]
    """No or one."""
    kept: bytes | None = None
    """If the transform has filtered any records, a 1 for each that it has not."""
    failure: Failure | None = None


class SharedMemory:
    """The loader's decoded records, as a worker sees them, however it was started."""

    def __init__(self, fd: int, size: int) -> None:
        self._fd, self._size = fd, size
        self._map: mmap.mmap | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _attach, (reduction.DupFd(self._fd), self._size)

    def read(self, offsets: bytes, kinds: bytes) -> Iterator[Record]:
        if self._map is None:
            self._map = mmap.mmap(self._fd, self._size, prot=mmap.PROT_READ)
        bounds = memoryview(offsets).cast("Q")
        if kinds:
            return map(partial(_native.record_at, self._map), bounds[::2], bounds[1::2], kinds)
        return map(self._map.__getitem__, map(slice, bounds[::2], bounds[1::2]))


def _attach(fd: Any, size: int) -> SharedMemory:
    return SharedMemory(fd.detach(), size)


@contextlib.contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """Seeds the generators of torch on the CPU, NumPy and `random`, and puts them back after."""
    numpy: Any = sys.modules.get("numpy")
    saved = torch.get_rng_state(), random.getstate(), numpy and numpy.random.get_state()
    torch.default_generator.manual_seed(seed)
    random.seed(seed)
    if numpy:
        numpy.random.seed([seed >> 32, seed & 0xFFFFFFFF, 1])  # Or it would repeat `random`.
    try:
        yield
    finally:
        torch.set_rng_state(saved[0])
        random.setstate(saved[1])
        if numpy:
            numpy.random.set_state(saved[2])


@dataclass
class MakeBatch(torch.utils.data.Dataset[Result]):
    """All that a worker gets."""

    transform: Callable[..., Any] | None
    collate_fn: Callable[[list[Any]], Any]
    memory: SharedMemory | None = None

    def __getitem__(self, job: Job) -> Result:
        with contextlib.nullcontext() if job.seed is None else _seeded(job.seed):
            return self._make(job)

    def _make(self, job: Job) -> Result:
        records: Any = job.records
        if self.memory and isinstance(records, bytes):
            records = self.memory.read(records, job.kinds)
        samples: list[Any] = []
        try:
            if (transform := self.transform) is None:
                samples += records
            elif job.infos is None:
                for record in records:
                    samples.append(transform(record))
            else:
                for record, info in zip(records, job.infos, strict=True):
                    samples.append(transform(record, info))
        except Exception as error:
            return Result([], failure=Failure(error, len(samples)))
        kept = [sample for sample in samples if sample is not None]
        flags = (
            None if len(kept) == len(samples) else bytes(sample is not None for sample in samples)
        )
        try:
            return Result([self.collate_fn(kept)] if kept else [], flags)
        except Exception as error:
            return Result([], failure=Failure(error, None))


class _Feed:
    """The sampler of torch's loader, which runs in the main process."""

    jobs: Iterator[Job] = iter(())

    def __iter__(self) -> Iterator[Job]:
        return self.jobs


def _as_is(item: Any) -> Any:
    return item


class Workers:
    """torch's own loader, fed with jobs."""

    def __init__(self, make_batch: MakeBatch, **options: Any) -> None:
        self._feed = _Feed()
        self._loader = torch.utils.data.DataLoader(
            make_batch, batch_size=None, sampler=self._feed, collate_fn=_as_is, **options
        )
        if self._loader.num_workers:
            given = self._loader.multiprocessing_context
            self._loader.multiprocessing_context = KillSafeContext(given)
        self.count: int = self._loader.num_workers
        self._in_use: object = None
        self._generator = self._loader.generator
        self._process = os.getpid()  # That has started the workers.
        never_ended_by_children(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(never_ended_by_children(self)).update(state)

    def draw_seed(self) -> int:
        """As torch's loader draws that of its workers."""
        return int(torch.empty((), dtype=torch.int64).random_(generator=self._generator))

    def pin_memory(self) -> None:
        self._loader.pin_memory = True

    def run(
        self, jobs: Generator[Job, None, None], seed: int | None, memory: object = None
    ) -> Generator[Result, None, None]:
        """One result for each job, in order. It reads ahead, and keeps `memory` until it is sure
        that no worker is at one of the jobs. Workers that it starts are seeded from `seed`."""

        def feed() -> Generator[Job, None, None]:
            self._in_use = memory  # Persistent workers have finished the last loop's jobs by now.
            yield from jobs

        if seed is not None:
            self._loader.generator = torch.Generator().manual_seed(seed)
        self._feed.jobs = fed = feed()
        self._process, results = os.getpid(), None
        try:
            results = iter(self._loader)
            yield from results
        except (Exception, KeyboardInterrupt):
            self.stop()  # One may have died, so the next loop starts new ones.
            raise
        finally:
            fed.close()  # Persistent workers hold on to it.
            self._feed.jobs = iter(())
            if not self._loader.persistent_workers:
                _shut_down(results)
                self._in_use = None

    def stop(self) -> None:
        if self._process == os.getpid():
            results, self._loader._iterator = self._loader._iterator, None
            _shut_down(results)


def _shut_down(results: object) -> None:
    # torch raises here once more if a worker has died.
    with contextlib.suppress(RuntimeError):
        getattr(results, "_shutdown_workers", lambda: None)()
