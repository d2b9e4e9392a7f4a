"""A PyTorch DataLoader whose position is saved with the model."""

from __future__ import annotations

import contextlib
import weakref
from collections import deque
from collections.abc import Callable, Generator, Iterator, Mapping
from functools import partial
from itertools import compress
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, NoReturn

from ._extras import from_extra

with from_extra("torch", "riomaster.torch", "torch"):
    import torch
    import torch.distributed
    import torch.utils.data

from . import _native
from ._client import Client
from ._data import Core, Data, Files, Format, Url
from ._files import Record
from ._frameworks import SECOND_LOOP, USE_OUR_TRAINER, adapter_for, hook_adapter
from ._log import warn
from ._member import Member, Settings, stop_counting, with_profile
from ._options import Options
from ._padding import Padding
from ._position import (
    Info,
    Move,
    PositionedLoader,
    check_numbers,
    check_optional_counts,
    close_quietly,
    infos_of,
)
from ._queue import QueueSource
from ._workers import Job, MakeBatch, SharedMemory, Workers
from .errors import InvalidArgument, UsageError
from .integrations.adapter import Adapter

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["DataLoader"]

EMPTY_STEPS_TO_WARN = 1000


def _kept_infos(batch: _native.Batch, kept: bytes | None) -> list[Info]:
    infos = infos_of(batch)
    return infos if kept is None else list(compress(infos, kept))


class _Step(NamedTuple):
    batches: list[_native.Batch]
    items: list[Any]
    """What the transform and collate_fn have made of them: no or one batch."""
    infos: Callable[[], list[Info]]


def _join_empty(steps: Iterator[_Step]) -> Iterator[_Step]:
    """Looks ahead, and adds each step that is left empty to the one before it."""
    held = None
    for step in steps:
        if held and not step.items:
            held.batches.extend(step.batches)
            continue
        if held:
            yield held
        held = step
    if held:
        yield held


class _Sampler:
    """Lightning, and loops written for torch's DistributedSampler, set the epoch through this."""

    def __init__(self, loader: DataLoader) -> None:
        self._loader = loader

    def set_epoch(self, epoch: int) -> None:
        self._loader._adapt().set_epoch(self._loader, epoch)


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
        weights: Mapping[str, float] | None = None,
        transform: Callable[..., Any] | None = None,
        dataset: str = "train",
        drop_last: bool = False,
        shuffle: bool = False,
        seed: int = 0,
        format: Format | None = None,
        grow: bool = False,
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
        check_numbers(batch_size=(batch_size, 1), seed=(seed, 0))
        check_optional_counts(lanes=lanes, mix_tasks=mix_tasks)
        data = Data(
            url,
            files,
            options,
            dataset=dataset,
            weights=weights,
            shuffle=shuffle,
            seed=seed,
            format=format,
            grow=grow,
        )
        if (dp_rank is None) != (dp_size is None):
            raise InvalidArgument("give both dp_rank and dp_size, or neither")
        if lanes and mix_tasks:
            raise InvalidArgument("give lanes or mix_tasks, not both")
        if with_info and not transform:
            raise InvalidArgument("with_info needs a transform")
        super().__init__(data, restart)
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
        self._padding = Padding(data.columns)
        self._independent, self._collate_fn = independent, collate_fn
        self._adapter = Adapter()
        self._reserved = False  # While transformers' Trainer trains on it.
        self._state_before_batch: dict[str, Any] = {}  # Only kept for a framework.

        self._source: Member | QueueSource
        if independent:
            if any(
                (
                    not data.has_master,
                    data.mixed,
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
                    "independent=True takes no files, weights, drop_last, lanes, mix_tasks, "
                    "process_group, dp_size, restart, read_only, with_info or reproducible"
                )
            options = with_profile(options, data.url, self, 0 if dataset == "eval" else 1)
            client = Client(data.url, batch_size=batch_size, timeout=timeout, **options)
            self._source = QueueSource(client, dataset, batch_size)
            self._finalize = weakref.finalize(self, close_quietly, client.close)
            return
        self._source = Member(
            Settings(
                data=data,
                batch_size=batch_size,
                lanes=lanes,
                mix_tasks=mix_tasks,
                drop_last=drop_last,
                restart=restart,
                read_only=read_only,
                timeout=timeout,
                process_group=process_group,
                dp_rank=dp_rank,
                dp_size=dp_size,
                options=options,
            )
        )

    @property
    def _member(self) -> Member:
        if isinstance(self._source, QueueSource):
            raise UsageError(
                "an independent loader's position is the master's: "
                "use Client.get_checkpoint() and Client.restore()"
            )
        return self._source

    @property
    def _core(self) -> Core:
        return self._member.native

    @property
    def _meter(self) -> _native.Meter:
        return self._source.meter

    def _move(self, move: Move) -> None:
        self._member.move(move)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_loop": None, "_last_batch": list, "_adapter": Adapter()}

    def _adapt(self) -> Adapter:
        if in_hook := hook_adapter(self._adapter):
            return in_hook
        self._adapter = adapter_for(self, self._adapter)
        return self._adapter

    def __iter__(self) -> Iterator[Any]:
        if self._reserved:
            raise UsageError(SECOND_LOOP)
        return self._adapt().iterate(self)

    def __getitem__(self, index: object) -> NoReturn:
        raise TypeError(f"this is a loader, not a dataset: loop over it, or, {USE_OUR_TRAINER}")

    @property
    def dataset(self) -> NoReturn:
        raise AttributeError(
            "this loader has no dataset, and skips batches through its state_dict(). "
            f"Resume with load_state_dict(), or, {USE_OUR_TRAINER}"
        )

    @property
    def sampler(self) -> _Sampler:
        """Only has set_epoch()."""
        return _Sampler(self)

    batch_sampler = None  # Lightning reads it from any loader that has a sampler.

    @property
    def _pass(self) -> int:
        return self._source.epoch if isinstance(self._source, QueueSource) else super()._pass

    def __len__(self) -> int:
        """The steps of a whole pass."""
        if isinstance(self._source, QueueSource):
            raise TypeError("an independent loader's share has no length")
        if self._mixed and (steps := self._adapt().steps_of_mix()):
            return steps
        return self._source.steps()

    def state_dict(self) -> dict[str, Any]:
        """The position after the batches yielded so far. Any one rank can ask for it alone."""
        if isinstance(self._source, QueueSource):
            return {"independent": True}
        return self._adapter.save(super().state_dict())

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Moves to a saved position, whatever the job's size was then."""
        if isinstance(self._source, QueueSource) and "independent" in state_dict:
            return
        super().load_state_dict(state_dict)
        self._adapter.load(state_dict)

    def _batches(self) -> Generator[Any, None, None]:
        if isinstance(self._source, QueueSource):
            return self._source.run(self._workers)
        return self._in_step()

    def _in_step(self) -> Generator[Any, None, None]:
        try:
            yield from super()._batches()
        except Exception:
            if board := self._member.board:
                board.stop_comparing()
            raise

    def _start(self) -> None:
        first = not self._member.started
        told = self._told_epoch is not None and self._told_epoch == self._pass
        self._member.start(self._loaded)
        if first:
            if told and self._told_epoch != self._pass:
                warn(
                    f"loader.epoch was {self._told_epoch} on this rank, but rank 0 has loaded a "
                    f"state in epoch {self._pass}, which all ranks now take. If your loop counts "
                    "from loader.epoch, load the state on every rank"
                )
            self._rewinds = 0
            self._make_batch.memory = SharedMemory(*self._core.memory())

    def _fix_files(self) -> bool:
        """Settles the epoch's files and len() before its loop. Returns whether they can change."""
        if not self._core.grows():
            return False
        self._start()
        self._core.steps_left()
        return True

    def _before_save(self) -> None:
        # The ranks of a step that is complete have all yielded it, and so have told of its damage.
        board = self._member.board
        for damage in board.hear() if board else ():
            self._core.add_damage(damage)

    def _steps(self) -> Generator[tuple[_native.Batch, list[Any]], None, None]:
        core, epoch, board = self._core, self._pass, self._member.board
        if board:
            board.begin_loop(self._rewinds, core.position())
        ahead: deque[_native.Batch] = deque()

        def jobs() -> Iterator[Job]:
            while batch := core.next():
                ahead.append(batch)
                yield Job(
                    core.offsets(batch) if self.num_workers else batch.records(),
                    infos_of(batch) if self._with_info else None,
                    batch.seed if self._reproducible else None,
                    batch.kinds() if self.num_workers else b"",
                )

        def made() -> Generator[_Step, None, None]:
            empty = 0
            with contextlib.closing(self._workers.run(jobs(), ahead)) as results:
                for items, kept in results:
                    empty = 0 if items else empty + 1
                    if self._mixed and empty == EMPTY_STEPS_TO_WARN:
                        warn(
                            f"no record has come through for {empty} steps, and a mix has no end. "
                            "Does the transform return its sample?"
                        )
                    batch = ahead.popleft()
                    batch.release()
                    if board and (damage := batch.damage()):
                        board.say(damage)
                    infos = partial(_kept_infos, batch, kept)
                    yield _Step([batch], items, infos)

        alone, for_framework = self._member.ranks == 1, self._adapter.needs_last_batch
        with contextlib.closing(made()) as steps:
            for batches, items, infos in _join_empty(steps) if alone and for_framework else steps:
                if for_framework:
                    self._state_before_batch = self._position()
                self.padding, self._last_batch = 0, infos
                for batch in batches[:-1]:
                    yield batch, []
                last = batches[-1]
                yield last, items if items or alone else [self._padded_batch(last.seed, epoch)]

    def _padded_batch(self, seed: int, epoch: int) -> Any:
        def make(record: Record, info: Info) -> list[Any]:
            infos = [info] if self._with_info else None
            return self._make_batch[
                Job([record], infos, seed if self._reproducible else None)
            ].batch

        like = Info("", 0, "", epoch, seed)
        batch, infos = self._padding.batch(self._core, like, make)
        self.padding, self._last_batch = len(infos), infos.copy
        return batch

    def close(self) -> None:
        """Leaves the job and ends the workers. The end of the program does so too."""
        self._end_loop()
        self._workers.stop()
        if isinstance(self._source, QueueSource):
            self._finalize()
            stop_counting(self)
        else:
            super().close()
            self._source.close()
