"""Turns a step's records into a batch: in a worker, or in the main process."""

from __future__ import annotations

from array import array
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Any

from .. import _native
from .._files import Record
from .._info import Info, infos_of
from .data import Core, Data
from .datasets import Indexable, fetch
from .failure import Failure, Stale
from .job import Job, Result, SharedMemory
from .views.recipes import Raised, Recipe


class _Failed(Exception):
    """Has the Failure."""


@dataclass
class Maker:
    """All that a worker gets."""

    data: Data
    collate_fn: Callable[[Any], Any]
    batch_size: int
    with_info: bool = False
    memory: SharedMemory | None = None

    def __post_init__(self) -> None:
        recipes = self.data.recipes
        self._first = next(iter(recipes.values()))
        self._all_alike = all(recipe == self._first for recipe in recipes.values())
        self._has_views = bool(recipes.rules)
        if recipes.pack:
            from .views.packing import SplitDocuments

            self._split = SplitDocuments()

    def job(self, batch: _native.Batch, seed: int | None, through: Core | None = None) -> Job:
        """With `through`, for a worker that reads that loader's memory."""
        data = self.data
        infos = infos_of(batch) if self.with_info or data.recipes.pack else None
        indices = batch.indices() if data.datasets.given else None
        sources = batch.sources() if data.mixed and (indices or not self._all_alike) else None
        parts = batch.parts() if self._has_views else b""
        if data.only_datasets:
            return Job([], infos, seed, b"", indices, sources, parts)
        if through:
            return Job(through.offsets(batch), infos, seed, batch.kinds(), indices, sources, parts)
        return Job(
            batch if data.recipes.pack else batch.records(),
            infos,
            seed,
            b"",
            indices,
            sources,
            parts,
        )

    def job_of(self, record: Record, info: Info, seed: int | None, part: bytes = b"") -> Job:
        """For one record, which for a dataset is only a stand-in."""
        indices = [info.index] if self.data.datasets else None
        return Job([record], [info], seed, b"", indices, [info.source], part)

    def __call__(self, job: Job) -> Result:
        try:
            if job.is_measuring:
                return Result([self._measured(job)])
            if self.data.recipes.pack:
                return self._packed(job)
            samples, kept = self._samples(job)
        except _Failed as failed:
            return Result([], failure=failed.args[0])
        try:
            is_empty = isinstance(samples, list) and not samples
            return Result([] if is_empty else [self.collate_fn(samples)], kept)
        except Exception as error:
            return Result([], failure=Failure(error, "collate_fn"))

    def _records(self, job: Job, unneeded: Container[int] = ()) -> Any:
        records: Any = job.records
        if self.data.recipes.pack and not isinstance(records, list):
            # A long document is in many steps, and need not be copied for each.
            every = range(len(job.parts) // 16)
            records = (None if slot in unneeded else self._record(job, slot) for slot in every)
        elif self.memory and isinstance(records, bytes):
            records = self.memory.read(records, job.kinds)
        datasets, indices = self.data.datasets.given, job.indices
        if not indices:
            return records
        if not (self.data.mixed or unneeded):
            apart = self._has_views or self._first.transform is not None
            return _fetch(datasets[self.data.name], indices, range(len(indices)), apart)
        records = list(records) or [None] * len(indices)
        slots: dict[str, list[int]] = {}
        for slot, source in enumerate(job.sources or [self.data.name] * len(indices)):
            if source in datasets and slot not in unneeded:
                slots.setdefault(source, []).append(slot)
        for source, some in slots.items():
            fetched = _fetch(datasets[source], [indices[slot] for slot in some], some)
            for slot, record in zip(some, fetched, strict=True):
                records[slot] = record
        return records

    def _record(self, job: Job, slot: int) -> Any:
        if isinstance(job.records, _native.Batch):
            return job.records.record(slot)
        assert self.memory and isinstance(job.records, bytes)
        offsets = job.records[16 * slot : 16 * slot + 16]
        return next(self.memory.read(offsets, job.kinds[slot : slot + 1]))

    def _each(self, job: Job, records: Any) -> Iterator[tuple[Any, Recipe, Info | None]]:
        recipes = map(self.data.recipes.get, job.sources) if job.sources else repeat(self._first)
        infos = job.infos if self.with_info and job.infos else repeat(None)
        return zip(records, recipes, infos, strict=False)  # type: ignore[arg-type]

    def _measured(self, job: Job) -> array[int]:
        numbers = array("I")
        try:
            for record, recipe, info in self._each(job, self._records(job)):
                numbers.append(recipe.measure(record, info)[0])
        except Raised as raised:
            raise _failed(raised, len(numbers)) from None
        return numbers

    def _samples(self, job: Job) -> tuple[Any, bytes | None]:
        records, transform = self._records(job), self._first.transform
        samples: list[Any] = []
        try:
            if job.parts or self.with_info or not self._all_alike:
                self._add_in_general(job, records, samples)
            elif transform is None:
                return list(records) if isinstance(records, Iterator) else records, None
            else:
                for record in records:
                    samples.append(transform(record))
        except (Raised, Stale) as raised:
            raise _failed(raised, len(samples)) from None
        except Exception as error:
            raise _Failed(Failure(error, "transform", [len(samples)])) from None
        kept = [sample for sample in samples if sample is not None]
        if len(kept) == len(samples):
            return kept, None
        return kept, bytes(sample is not None for sample in samples)

    def _add_in_general(self, job: Job, records: Any, samples: list[Any]) -> None:
        parts = memoryview(job.parts).cast("I")
        numbers, ends = (parts[1::4], parts[3::4]) if parts else (repeat(0), repeat(1))
        for (record, recipe, info), number, end in zip(
            self._each(job, records), numbers, ends, strict=False
        ):
            if number:
                _check(recipe, number, recipe.measure(record, info)[0])
            samples.append(recipe.sample(record, info) if end else None)

    def _packed(self, job: Job) -> Result:
        from .views.packing import NO_LABEL, Piece, rows_of

        parts, size = memoryview(job.parts).cast("I"), self.data.recipes.pack or 0
        keys: Sequence[Any] = job.infos or ()
        held = {slot: one for slot, key in enumerate(keys) if (one := self._split.get(key))}
        pieces = []
        for slot, (record, recipe, info) in enumerate(self._each(job, self._records(job, held))):
            row, number, begin, end = parts[4 * slot : 4 * slot + 4]
            if not (document := held.get(slot) or self._split.get(keys[slot])):
                try:
                    now, document = recipe.measure(record, info)
                    _check(recipe, number, now)
                except (Raised, Stale) as raised:
                    raise _failed(raised, slot) from None
            if end:
                pieces.append(Piece(row, document, begin, end))
                if recipe.splits and (tokens := len(document["input_ids"])) > size:
                    self._split.note(keys[slot], document, is_done=end == tokens)
        rows = rows_of(pieces, self.batch_size, size)
        labels = int((rows["labels"] != NO_LABEL).sum())
        if not labels and all("labels" in piece.document for piece in pieces):
            return Result([], bytes(len(keys)))  # Its loss would be NaN.
        return Result([self.collate_fn(rows)], bytes(map(bool, parts[3::4])), None, labels)


def _check(recipe: Recipe, then: int, now: int) -> None:
    if now != then and recipe.rule:
        raise Stale(*map(recipe.rule.describe, (then, now)))


def _failed(raised: Any, slot: int) -> _Failed:
    if isinstance(raised, Stale):
        return _Failed(Failure(raised, "", [slot]))
    return _Failed(Failure(raised.__cause__, raised.args[0], [slot]))


def _fetch(dataset: Indexable, indices: list[int], slots: Any, apart: bool = True) -> Any:
    records: list[Any] = []
    try:
        return fetch(dataset, indices, records, apart)
    except Exception as error:
        suspects = slots if getattr(dataset, "__getitems__", None) else [slots[len(records)]]
        raise _Failed(Failure(error, "the dataset", suspects)) from None
