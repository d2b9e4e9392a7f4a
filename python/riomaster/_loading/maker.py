"""Turns a step's records into a batch: in a worker, or in the main process."""

from __future__ import annotations

import mmap
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from multiprocessing import reduction
from typing import Any, NamedTuple

from .. import _native
from .._files import Record
from .._info import Info, infos_of
from .data import Core, Data
from .datasets import Indexable, fetch
from .failure import Failure


class Job(NamedTuple):
    records: list[Record] | bytes
    """Those of files, or where each begins and ends in the shared memory."""
    infos: list[Info] | None = None
    seed: int | None = None
    kinds: bytes = b""
    """Of the records in the shared memory, unless all of them are plain bytes."""
    indices: list[int] | None = None
    """If any records are of a dataset."""
    sources: list[str] | None = None
    """If the records of a mix are not all made in the same way."""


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


class _Failed(Exception):
    """Has the Failure."""


@dataclass
class Maker:
    """All that a worker gets."""

    data: Data
    transform: Callable[..., Any] | None
    collate_fn: Callable[[Any], Any]
    with_info: bool = False
    memory: SharedMemory | None = None

    def job(self, batch: _native.Batch, seed: int | None, through: Core | None = None) -> Job:
        """With `through`, for a worker that reads that loader's memory."""
        data = self.data
        infos = infos_of(batch) if self.with_info else None
        indices = batch.indices() if data.datasets else None
        sources = batch.sources() if data.datasets and data.mixed else None
        if data.only_datasets:
            return Job([], infos, seed, b"", indices, sources)
        if through:
            return Job(through.offsets(batch), infos, seed, batch.kinds(), indices, sources)
        return Job(batch.records(), infos, seed, b"", indices, sources)

    def job_of(self, record: Record, info: Info, seed: int | None) -> Job:
        """For one record, which for a dataset is only a stand-in."""
        indices = [info.index] if self.data.datasets else None
        return Job([record], [info] if self.with_info else None, seed, b"", indices, [info.source])

    def __call__(self, job: Job) -> Result:
        try:
            samples, kept = self._transformed(job, self._records(job))
        except _Failed as failed:
            return Result([], failure=failed.args[0])
        try:
            is_empty = isinstance(samples, list) and not samples
            return Result([] if is_empty else [self.collate_fn(samples)], kept)
        except Exception as error:
            return Result([], failure=Failure(error, "collate_fn"))

    def _records(self, job: Job) -> Any:
        records: Any = job.records
        if self.memory and isinstance(records, bytes):
            records = self.memory.read(records, job.kinds)
        datasets, indices = self.data.datasets.given, job.indices
        if not indices:
            return records
        if not self.data.mixed:
            return _fetch(datasets[self.data.name], indices, range(len(indices)))
        records = list(records) or [None] * len(indices)
        slots: dict[str, list[int]] = {}
        for slot, source in enumerate(job.sources or ()):
            if source in datasets:
                slots.setdefault(source, []).append(slot)
        for source, some in slots.items():
            fetched = _fetch(datasets[source], [indices[slot] for slot in some], some)
            for slot, record in zip(some, fetched, strict=True):
                records[slot] = record
        return records

    def _transformed(self, job: Job, records: Any) -> tuple[Any, bytes | None]:
        if (transform := self.transform) is None:
            return list(records) if isinstance(records, Iterator) else records, None
        samples: list[Any] = []
        try:
            if job.infos is None:
                for record in records:
                    samples.append(transform(record))
            else:
                for record, info in zip(records, job.infos, strict=True):
                    samples.append(transform(record, info))
        except Exception as error:
            raise _Failed(Failure(error, "transform", [len(samples)])) from None
        kept = [sample for sample in samples if sample is not None]
        if len(kept) == len(samples):
            return kept, None
        return kept, bytes(sample is not None for sample in samples)


def _fetch(dataset: Indexable, indices: list[int], slots: Any) -> Any:
    records: list[Any] = []
    try:
        return fetch(dataset, indices, records)
    except Exception as error:
        suspects = slots if getattr(dataset, "__getitems__", None) else [slots[len(records)]]
        raise _Failed(Failure(error, "the dataset", suspects)) from None
