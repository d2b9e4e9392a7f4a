"""The loader that needs no framework."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Generator, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from .. import _native
from .._info import infos_of
from .._options import Options, check_numbers, check_optional_counts, native_options
from .data import Core, Data, Dataset, Files, Format, Share, SkipLimit, Url
from .maker import Maker
from .position import PositionedLoader, close_quietly

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Loader(PositionedLoader):
    """One rank's batches, as lists of records. Iterating gives the rest of the current pass.

    Save state_dict() with the model. Resume on any number of ranks, and each pass still has every
    record exactly once. All ranks take the same number of steps, and in the last a list may be
    short or empty. docs/loader.md explains the arguments.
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
        transform: Callable[[Any], Any] | None = None,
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
        )
        super().__init__(data, restart)
        self.batch_size, self.drop_last = batch_size, drop_last
        options.setdefault("nodes", 0 if data.name.startswith("eval") else ranks)
        self._client = native_options(data.url, options, batch_size, timeout)
        share = Share(rank, ranks, batch_size, lanes or 0, drop_last)
        self._loader = data.open(self._client, share, read_only=read_only)
        self._maker = Maker(data, transform, list)
        self._open_twin = partial(data.open_twin, options, timeout, share)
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
        made, kept, failure = self._maker(self._maker.job(batch, None))
        if failure:
            raise failure.naming(batch.places())
        return made[0] if made else [], kept

    def _steps(self) -> Generator[tuple[_native.Batch, list[Any]], None, None]:
        while batch := self._loader.next():
            made, kept = self._make(batch)
            self._last_batch = partial(infos_of, batch, kept)
            yield batch, [made]
