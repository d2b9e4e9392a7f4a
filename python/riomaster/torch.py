"""A PyTorch DataLoader whose position is saved with the model."""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING, Any, Literal

import torch
import torch.distributed
import torch.utils.data

from . import _native
from ._client import Client
from ._group import Group
from ._options import Options, native_options
from ._sources import PlannedSource, QueueSource, Shape
from .errors import Error, InvalidArgument, UsageError

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["DataLoader"]

# A process counts toward --nnodes once, however many loaders it has.
_counted: weakref.WeakValueDictionary[str, DataLoader] = weakref.WeakValueDictionary()


@dataclass
class _MakeBatch(torch.utils.data.Dataset[list[Any]]):
    """All that a worker gets. It is indexed by records, and gives a list of no or one batch."""

    transform: Callable[[bytes], Any] | None
    collate_fn: Callable[[list[Any]], Any]

    def __getitem__(self, records: list[bytes]) -> list[Any]:
        try:
            samples = records
            if transform := self.transform:
                samples = [sample for r in records if (sample := transform(r)) is not None]
            return [self.collate_fn(samples)] if samples else []
        except StopIteration as stop:  # It would pass for the end of the pass.
            raise RuntimeError("transform or collate_fn raised StopIteration") from stop


class _Feed:
    """The sampler of torch's loader, which runs in the main process."""

    steps: Iterator[list[bytes]] = iter(())

    def __iter__(self) -> Iterator[list[bytes]]:
        return self.steps


def _as_is(item: Any) -> Any:
    return item


def _close_quietly(close: Callable[[], None]) -> None:
    with contextlib.suppress(Error):
        close()


class DataLoader:
    """Batches of a dataset that a master serves. Iterating gives the rest of the current pass.

    In the steps that led to a state_dict(), each record of a pass was yielded once, filtered or
    reported as skipped, apart from `padding`, whatever the kills, restores and resizes in between.
    All ranks take the same number of steps. docs/python.md explains the arguments.
    """

    def __init__(
        self,
        url: str | Sequence[str] = "http://127.0.0.1:8080",
        batch_size: int = 1,
        *,
        transform: Callable[[bytes], Any] | None = None,
        dataset: str = "train",
        drop_last: bool = False,
        mix_tasks: int | None = None,
        independent: bool = False,
        process_group: torch.distributed.ProcessGroup | Literal["self"] | None = None,
        dp_rank: int | None = None,
        dp_size: int | None = None,
        num_workers: int = 0,
        collate_fn: Callable[[list[Any]], Any] | None = None,
        pin_memory: bool = False,
        persistent_workers: bool = False,
        prefetch_factor: int | None = None,
        timeout: float = 0,
        worker_init_fn: Callable[[int], None] | None = None,
        multiprocessing_context: Any = None,
        generator: torch.Generator | None = None,
        **options: Unpack[Options],
    ) -> None:
        if batch_size < 1 or (mix_tasks is not None and mix_tasks < 1):
            raise InvalidArgument("batch_size and mix_tasks must be at least 1")
        if (dp_rank is None) != (dp_size is None):
            raise InvalidArgument("give both dp_rank and dp_size, or neither")
        self.batch_size, self.drop_last, self.num_workers = batch_size, drop_last, num_workers
        self.padding = 0
        """How many records at the end of the batch just yielded are repeats."""

        self._make_batch = _MakeBatch(transform, collate_fn or torch.utils.data.default_collate)
        self._feed = _Feed()
        prefetch: dict[str, Any] = (
            {} if prefetch_factor is None else {"prefetch_factor": prefetch_factor}
        )
        self._workers = torch.utils.data.DataLoader(
            self._make_batch,
            batch_size=None,
            sampler=self._feed,
            collate_fn=_as_is,
            num_workers=num_workers,
            pin_memory=pin_memory,
            persistent_workers=persistent_workers,
            timeout=timeout if num_workers else 0,
            worker_init_fn=worker_init_fn,
            multiprocessing_context=multiprocessing_context,
            generator=generator,
            **prefetch,
        )
        self._loop: weakref.ref[Generator[Any, None, None]] | None = None
        self._loops = 0
        self._repeat: list[bytes] = []

        group = Group("self" if independent else process_group)
        self._ranks = group.size if dp_size is None else dp_size
        counts = dataset != "eval" and _counted.setdefault(str(url), self) is self
        options.setdefault("nodes", group.nodes if counts else 0)
        options.setdefault("framework", f"torch {torch.__version__}")
        options.setdefault(
            "device", torch.cuda.get_device_name() if torch.cuda.is_initialized() else "cpu"
        )
        self._source: PlannedSource | QueueSource
        if independent:
            if drop_last or dp_size or mix_tasks or process_group:
                raise InvalidArgument(
                    "independent=True takes no drop_last, mix_tasks, process_group or dp_size"
                )
            self._source = QueueSource(
                Client(url, batch_size=batch_size, timeout=timeout, **options), dataset, batch_size
            )
            close = self._source.client.close
        else:
            rank = group.rank if dp_rank is None else dp_rank
            if not 0 <= rank < self._ranks <= group.size:
                raise InvalidArgument(
                    f"dp_rank {rank} and dp_size {self._ranks} do not fit a group of {group.size}"
                )
            native = _native.Loader(
                native_options(url, options, batch_size, timeout),
                dataset,
                rank,
                self._ranks,
                batch_size,
                mix_tasks or 0,
                drop_last,
            )
            shape = Shape(dataset, batch_size, drop_last, mix_tasks, self._ranks)
            self._source = PlannedSource(native, group, rank, shape)
            close = native.close
        self._finalize = weakref.finalize(self, _close_quietly, close)

    @property
    def epoch(self) -> int:
        """The current pass. It moves on when a loop over the loader runs to its end."""
        return self._source.epoch

    def __len__(self) -> int:
        """The steps of a whole pass."""
        if isinstance(self._source, QueueSource):
            raise TypeError("an independent loader's share has no length")
        steps, tail = divmod(self._source.records, self.batch_size * self._ranks)
        return steps + (tail > 0 and not self.drop_last)

    def __iter__(self) -> Iterator[Any]:
        self._end_loop()
        loop = self._batches()
        self._loop = weakref.ref(loop)
        return self._guarded(loop, self._loops)

    def _guarded(self, loop: Iterator[Any], number: int) -> Iterator[Any]:
        yield from loop
        if number != self._loops:
            raise UsageError(
                "the loader was restored, reset, closed or iterated anew during this loop"
            )

    def _end_loop(self) -> None:
        self._loops += 1
        if self._loop and (loop := self._loop()):
            loop.close()

    def _pipeline(self, steps: Iterator[list[bytes]]) -> Iterator[list[Any]]:
        self._feed.steps = steps
        try:
            yield from self._workers
        finally:
            self._feed.steps = iter(())

    def _batches(self) -> Generator[Any, None, None]:
        for result in self._source.run(self._pipeline):
            self.padding = 0
            if result:
                yield result[0]
            elif self._ranks > 1:
                yield self._repeated_batch()

    def _repeated_batch(self) -> Any:
        """For a rank that has nothing in a step that the others take."""
        for record in chain(self._repeat, self._planned().any_records()):
            if result := self._make_batch[[record]]:
                self._repeat, self.padding = [record], 1
                return result[0]
        return []

    def _planned(self) -> PlannedSource:
        if isinstance(self._source, QueueSource):
            raise UsageError(
                "an independent loader's position is the master's: "
                "use Client.get_checkpoint() and Client.restore()"
            )
        return self._source

    def state_dict(self) -> dict[str, Any]:
        """The position after the batches yielded so far. Any one rank can ask for it alone."""
        return {"checkpoint": self._planned().save()}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Every rank must load the same state, whatever the job's size was when it was saved."""
        if not isinstance(state_dict, Mapping) or not isinstance(state_dict.get("checkpoint"), str):
            raise InvalidArgument("this is not a loader's state_dict: it has no 'checkpoint'")
        self._end_loop()
        self._planned().rewind(state_dict["checkpoint"])

    def reset(self) -> None:
        """Goes back to the start of the current pass."""
        self._end_loop()
        self._planned().rewind(None)

    def close(self) -> None:
        """Leaves the job and ends the workers. The end of the program does so too."""
        self._end_loop()
        self._finalize()
        self._workers._iterator = None
        for url in [url for url, loader in _counted.items() if loader is self]:
            del _counted[url]

    def __enter__(self) -> DataLoader:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
