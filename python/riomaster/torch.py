"""A PyTorch DataLoader whose position is saved with the model."""

from __future__ import annotations

import contextlib
import os
import weakref
from collections import deque
from collections.abc import Callable, Generator, Iterator
from functools import partial
from itertools import chain, compress
from typing import TYPE_CHECKING, Any, Literal

import torch
import torch.distributed
import torch.utils.data

from . import _native
from ._client import Client
from ._damage import DamageBoard
from ._group import Group
from ._handshake import Hello, shake_hands
from ._options import Options, native_options
from ._position import (
    DEFAULT_URL,
    Files,
    Info,
    PositionedLoader,
    Url,
    check_numbers,
    close_quietly,
    globs_of,
    infos_of,
)
from ._queue import QueueSource
from ._workers import Job, MakeBatch, SharedMemory, Workers
from .errors import DataError, InvalidArgument, UsageError

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["DataLoader"]

# A process counts toward --nnodes once, however many loaders it has.
_counted: weakref.WeakValueDictionary[str, DataLoader] = weakref.WeakValueDictionary()


def _kept_infos(batch: _native.Batch, source: str, epoch: int, kept: bytes | None) -> list[Info]:
    infos = infos_of(batch, source, epoch)
    return infos if kept is None else list(compress(infos, kept))


class DataLoader(PositionedLoader):
    """Batches from files or through a master. Iterating gives the rest of the current pass.

    Save state_dict() with the model. Resume on any number of ranks, and each pass still has every
    record exactly once. All ranks take the same number of steps. docs/loader.md explains the
    arguments.
    """

    def __init__(
        self,
        url: Url | None = None,
        batch_size: int = 1,
        *,
        files: Files | None = None,
        transform: Callable[..., Any] | None = None,
        dataset: str = "train",
        drop_last: bool = False,
        shuffle: bool = False,
        seed: int = 0,
        format: str | None = None,
        lanes: int | None = None,
        mix_tasks: int | None = None,
        restart: bool | None = None,
        read_only: bool = False,
        with_info: bool = False,
        reproducible: bool = False,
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
        check_numbers(
            batch_size=(batch_size, 1), seed=(seed, 0), lanes=(lanes, 1), mix_tasks=(mix_tasks, 1)
        )
        globs = globs_of(url, files, shuffle=shuffle, seed=seed, format=format)
        url = DEFAULT_URL if url is None else url
        if (dp_rank is None) != (dp_size is None):
            raise InvalidArgument("give both dp_rank and dp_size, or neither")
        if lanes and mix_tasks:
            raise InvalidArgument("give lanes or mix_tasks, not both")
        if with_info and not transform:
            raise InvalidArgument("with_info needs a transform")
        super().__init__(dataset, restart, in_file_order=bool(globs) and not shuffle)
        self.batch_size, self.drop_last, self.num_workers = batch_size, drop_last, num_workers
        self.padding = 0
        """How many records at the end of the batch just yielded are repeats."""

        self._with_info, self._reproducible = with_info, reproducible
        self._make_batch = MakeBatch(transform, collate_fn or torch.utils.data.default_collate)
        self._workers = Workers(
            self._make_batch,
            num_workers=num_workers,
            pin_memory=pin_memory,
            persistent_workers=persistent_workers,
            timeout=timeout if num_workers else 0,
            worker_init_fn=worker_init_fn,
            multiprocessing_context=multiprocessing_context,
            # Without one, torch would draw the workers' seed from the model's generator.
            generator=torch.Generator() if reproducible and not generator else generator,
            **({} if prefetch_factor is None else {"prefetch_factor": prefetch_factor}),
        )
        self._repeat: list[tuple[bytes, Info]] = []
        self._started = False
        self._board: DamageBoard | None = None

        self._group = Group("self" if independent else process_group)
        self._rank = self._group.rank if dp_rank is None else dp_rank
        self._ranks = self._group.size if dp_size is None else dp_size
        joins = not (globs or read_only or dataset == "eval")
        counts = joins and _counted.setdefault(str(url), self) is self
        options.setdefault("nodes", self._group.nodes if counts else 0)
        options.setdefault("framework", f"torch {torch.__version__}")
        options.setdefault(
            "device", torch.cuda.get_device_name() if torch.cuda.is_initialized() else "cpu"
        )

        self._source: _native.Loader | QueueSource
        if independent:
            if any(
                (
                    globs,
                    drop_last,
                    dp_size,
                    lanes,
                    mix_tasks,
                    process_group,
                    restart,
                    read_only,
                    with_info,
                    reproducible,
                )
            ):
                raise InvalidArgument(
                    "independent=True takes no files, drop_last, lanes, mix_tasks, process_group, "
                    "dp_size, restart, read_only, with_info or reproducible"
                )
            client = Client(url, batch_size=batch_size, timeout=timeout, **options)
            self._source = QueueSource(client, dataset, batch_size)
            self._finalize = weakref.finalize(self, close_quietly, client.close)
            return
        if not 0 <= self._rank < self._ranks <= self._group.size:
            raise InvalidArgument(
                f"dp_rank {self._rank} and dp_size {self._ranks} "
                f"do not fit a group of {self._group.size}"
            )
        lanes = lanes or self._ranks * (mix_tasks or 0)
        self._source = _native.Loader(
            native_options(url, options, batch_size, timeout),
            _native.LoaderOptions(
                globs,
                shuffle,
                seed,
                format or "",
                dataset,
                self._rank,
                self._ranks,
                batch_size,
                lanes,
                drop_last,
                read_only,
            ),
        )
        self._finalize = weakref.finalize(self, close_quietly, self._source.close)
        self._make_batch.memory = SharedMemory(*self._source.memory())
        self._arguments = {
            "the use of a master": not globs,
            "dataset": dataset,
            "batch_size": batch_size,
            "drop_last": drop_last,
            "shuffle": shuffle,
            "seed": seed,
            "dp_size": self._ranks,
            "lanes": lanes or None,
            "restart": restart,
            "read_only": read_only,
        }

    @property
    def _core(self) -> _native.Loader:
        if isinstance(self._source, QueueSource):
            raise UsageError(
                "an independent loader's position is the master's: "
                "use Client.get_checkpoint() and Client.restore()"
            )
        return self._source

    @property
    def epoch(self) -> int:
        """The current pass. It moves on when a loop over the loader runs to its end."""
        return self._source.epoch if isinstance(self._source, QueueSource) else super().epoch

    def __len__(self) -> int:
        """The steps of a whole pass."""
        if isinstance(self._source, QueueSource):
            raise TypeError("an independent loader's share has no length")
        return super().__len__()

    def _batches(self) -> Generator[Any, None, None]:
        if isinstance(self._source, QueueSource):
            return self._source.run(self._workers)
        return super()._batches()

    def _start(self) -> None:
        if self._started:
            return
        speaks = shake_hands(
            self._core, self._group, Hello(self._arguments, self._rank, self._loaded), self._ranks
        )
        self._started, self._rewinds = True, 0
        if self._ranks > 1:
            self._board = DamageBoard(self._group.store, self._rank, speaks)

    def _before_save(self) -> None:
        # The ranks of a step that is complete have all yielded it, and so have told of its damage.
        for damage in self._board.hear() if self._board else ():
            self._core.add_damage(damage)

    def _steps(self) -> Generator[tuple[_native.Batch, list[Any]], None, None]:
        core, epoch = self._core, self.epoch
        if self._board:
            self._board.change_topic(f"{self._rewinds}/{core.position()}")
        ahead: deque[_native.Batch] = deque()

        def jobs() -> Iterator[Job]:
            while batch := core.next():
                ahead.append(batch)
                yield Job(
                    core.offsets(batch) if self.num_workers else batch.records(),
                    infos_of(batch, self._dataset, epoch) if self._with_info else None,
                    batch.seed if self._reproducible else None,
                )

        with contextlib.closing(self._workers.run(jobs(), ahead)) as results:
            for items, kept in results:
                batch = ahead.popleft()
                if self._board and (damage := batch.damage()):
                    self._board.say(damage)
                self.padding = 0
                if items or self._ranks == 1:
                    self._last_batch = partial(_kept_infos, batch, self._dataset, epoch, kept)
                    yield batch, items
                else:
                    yield batch, [self._repeated_batch(batch.seed, epoch)]

    def _repeated_batch(self, seed: int, epoch: int) -> Any:
        """For a rank that has nothing in a step that the others take."""
        for record, info in chain(self._repeat, self._any_records()):
            infos = [info._replace(epoch=epoch, seed=seed)]
            job = Job(
                [record], infos if self._with_info else None, seed if self._reproducible else None
            )
            if items := self._make_batch[job].batch:
                self._repeat, self.padding, self._last_batch = [(record, info)], 1, infos.copy
                return items[0]
        self._last_batch = list
        return []

    def _any_records(self) -> Iterator[tuple[bytes, Info]]:
        for name, path in self._core.some_files():
            reader = _native.Reader(os.fsencode(path))
            while True:
                with contextlib.suppress(DataError):
                    if not (records := reader.next_block()):
                        break
                    for index, record in enumerate(records, reader.first_index()):
                        yield record, Info(name, index, self._dataset, 0, 0)

    def close(self) -> None:
        """Leaves the job and ends the workers. The end of the program does so too."""
        self._end_loop()
        self._workers.stop()
        if not isinstance(self._source, QueueSource):
            super().close()
        self._finalize()
        for url in [url for url, loader in _counted.items() if loader is self]:
            del _counted[url]
