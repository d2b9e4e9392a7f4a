"""The loader that needs no framework."""

from __future__ import annotations

import weakref
from collections.abc import Generator, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from .. import _native
from .._info import infos_of
from .._options import (
    Options,
    Path,
    check_names,
    check_numbers,
    check_optional_counts,
    native_options,
)
from .data import Core, Data, Dataset, Files, Format, Share, SkipLimit, Url
from .maker import Maker
from .position import PositionedLoader, close_quietly
from .stores import membership
from .views.job_sharing import peers_of
from .views.measurer import Measurer, in_this_process
from .views.recipes import Functions, TooLong

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Loader(PositionedLoader):
    """One rank's batches, as lists of records. Iterating gives the rest of the current pass.

    Save state_dict() with the model. Resume on any number of ranks, and each pass still has every
    record exactly once. All ranks take the same number of steps, and in the last a list may be
    short or empty. docs/reference.md explains the arguments.
    """

    def __init__(
        self,
        first: Dataset | Url | None = None,
        /,
        batch_size: int = 1,
        *,
        dataset: Dataset | None = None,
        url: Url | None = None,
        files: Files | None = None,
        weights: Mapping[str, float] | None = None,
        transform: Functions = None,
        where: Functions = None,
        pack: int | None = None,
        too_long: TooLong | None = None,
        length: Functions = None,
        batch_length: float | None = None,
        measures: Path | None = None,
        cache: Path | bool | None = True,
        cache_bytes: int | None = None,
        memory: int | None = None,
        drop_last: bool = False,
        shuffle: bool = False,
        seed: int = 0,
        format: Format | None = None,
        grow: bool = False,
        max_skipped: SkipLimit = 0,
        skip_bad_files: bool = False,
        lanes: int | None = None,
        restart: bool | None = None,
        read_only: bool = False,
        rank: int = 0,
        ranks: int = 1,
        timeout: float = 0,
        **options: Unpack[Options],
    ) -> None:
        check_names(options, Loader.__init__)
        check_numbers(batch_size=(batch_size, 1), seed=(seed, 0), rank=(rank, 0), ranks=(ranks, 1))
        check_optional_counts(lanes=lanes)
        data = Data(
            first,
            options,
            url=url,
            files=files,
            dataset=dataset,
            weights=weights,
            shuffle=shuffle,
            seed=seed,
            format=format,
            grow=grow,
            max_skipped=max_skipped,
            skip_bad_files=skip_bad_files,
            measures=measures,
            cache=cache,
            cache_bytes=cache_bytes,
            memory=memory,
            transform=transform,
            where=where,
            pack=pack,
            too_long=too_long,
            length=length,
            batch_length=batch_length,
            batch_size=batch_size,
        )
        self._maker = Maker(data, dict if pack else list, batch_size)
        super().__init__(data, restart, Measurer(self._maker, in_this_process))
        job = membership() if ranks > 1 else None
        # A measuring counts the ranks that arrive, so each must be one of the job's processes.
        peers = peers_of(rank, ranks, job.store_of if job and job[:2] == (rank, ranks) else None)
        measure = partial(self._measurer.measure, peers)
        self.batch_size, self.drop_last = batch_size, drop_last
        options.setdefault("nodes", 0 if data.name.startswith("eval") else ranks)
        self._client = native_options(data.url, options, batch_size, timeout)
        share = Share(rank, ranks, batch_size, lanes or 0, drop_last)
        store = job and job.store_of("scan")
        self._loader = data.open(self._client, share, measure, read_only=read_only, store=store)
        self._open_twin = partial(data.open_twin, options, timeout, share, measure)
        weakref.finalize(self, close_quietly, self._loader.close)

    @property
    def _core(self) -> Core:
        return self._loader

    @property
    def _meter(self) -> _native.Meter:
        return self._client.meter

    def _twin(self) -> Core:
        return self._open_twin()

    def _items(self, twin: Core, batch: _native.Batch) -> list[Any]:
        return [self._make(batch)[0]]

    def _make(self, batch: _native.Batch) -> tuple[Any, bytes | None]:
        made, kept, failure, _ = self._maker(self._maker.job(batch, None))
        if failure:
            raise failure.naming(batch.places(), self._measurer.discard)
        if not made and (size := self._maker.data.recipes.pack):
            from .views.packing import rows_of

            made = [rows_of((), self.batch_size, size)]
        return made[0] if made else [], kept

    def _steps(self) -> Generator[tuple[_native.Batch, list[Any]], None, None]:
        while batch := self._loader.next():
            made, kept = self._make(batch)
            self._last_batch = partial(infos_of, batch, kept)
            yield batch, [made]
