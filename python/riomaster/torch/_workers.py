"""Turns records into batches, in torch's workers or in the main process."""

from __future__ import annotations

import contextlib
import os
import random
import sys
from collections.abc import Callable, Generator, Iterator
from functools import partial
from typing import Any

import torch
import torch.utils.data

from .._loading.forks import never_ended_by_children
from .._loading.job import Job, Result
from .._loading.maker import Maker
from .._loading.views.gauge import RunJobs
from ._context import KillSafeContext

_SMALL_BYTES = 128 << 10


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


def make(maker: Maker, job: Job) -> Result:
    if job.seed is None:
        return maker(job)
    with _seeded(job.seed):
        return maker(job)


class _Small:
    """Unpickles as the tensor. Through the pipe that is far quicker than through shared memory."""

    def __init__(self, array: Any) -> None:
        self._array = array

    def __reduce__(self) -> tuple[Any, ...]:
        return _from_numpy, (self._array,)


def _from_numpy(array: Any) -> torch.Tensor:
    return torch.from_numpy(array).clone()  # With memory of torch's own, which can be resized.


def _by_value(part: Any) -> Any:
    if type(part) is dict:
        return {name: _by_value(value) for name, value in part.items()}
    if type(part) in (list, tuple):
        is_flat = len(part) > 0 and isinstance(part[0], (int, float, str, bytes))
        return part if is_flat else type(part)(map(_by_value, part))
    if (
        type(part) is torch.Tensor
        and not part.is_nested
        and part.numel() * part.element_size() <= _SMALL_BYTES
    ):
        with contextlib.suppress(TypeError, RuntimeError):  # NumPy cannot hold it.
            return _Small(part.numpy())
    return part


class _Jobs(torch.utils.data.Dataset[Result]):
    def __init__(self, maker: Maker, worker_init_fn: Callable[[int], None] | None) -> None:
        self._maker, self._worker_init_fn = maker, worker_init_fn

    def __getitem__(self, job: Job) -> Result:
        result = make(self._maker, job)
        in_worker = torch.utils.data.get_worker_info() is not None
        return result._replace(batch=_by_value(result.batch)) if in_worker else result

    @staticmethod
    def start_worker(number: int) -> None:
        """The user's function may look for the dataset where torch's own loader has it."""
        info: Any = torch.utils.data.get_worker_info()
        jobs = info.dataset
        if jobs._maker.data.datasets:
            object.__setattr__(info, "dataset", jobs._maker.data.given)
        if jobs._worker_init_fn:
            jobs._worker_init_fn(number)


class _Feed:
    """The sampler of torch's loader, which runs in the main process."""

    jobs: Iterator[Job] = iter(())

    def __iter__(self) -> Iterator[Job]:
        return self.jobs


def _as_is(item: Any) -> Any:
    return item


class Workers:
    """torch's own loader, fed with jobs."""

    def __init__(
        self, maker: Maker, worker_init_fn: Callable[[int], None] | None, **options: Any
    ) -> None:
        self._feed, self._maker = _Feed(), maker
        self._loader = torch.utils.data.DataLoader(
            _Jobs(maker, worker_init_fn),
            batch_size=None,
            sampler=self._feed,
            collate_fn=_as_is,
            worker_init_fn=_Jobs.start_worker,
            **options,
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
        if not (self.count or self._loader.pin_memory):
            iter(self._loader)  # It draws a random number, as the program may expect.
            with contextlib.closing(jobs):
                for job in jobs:
                    yield make(self._maker, job)
            return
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


@contextlib.contextmanager
def for_measuring(options: dict[str, Any], maker: Maker) -> Iterator[RunJobs]:
    """Others than the loop's, since a dataset that grows is measured while those are at work."""
    own = {"pin_memory": False, "persistent_workers": options["num_workers"] > 0, "timeout": 0}
    workers = Workers(maker, **options | own | {"generator": torch.Generator()})
    try:
        yield partial(workers.run, seed=None)
    finally:
        workers.stop()


def _shut_down(results: object) -> None:
    # torch raises here once more if a worker has died.
    with contextlib.suppress(RuntimeError):
        getattr(results, "_shutdown_workers", lambda: None)()
