"""A PyTorch DataLoader whose position is saved with the model."""

from __future__ import annotations

import contextlib
import hashlib
import weakref
from collections.abc import Callable, Generator, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Literal, NoReturn, cast

from .._extras import from_extra

with from_extra("torch", "riomaster.torch", "torch"):
    import torch
    import torch.distributed
    import torch.utils.data

from .. import _native
from .._client.client import Client
from .._loading.data import Core, Data, Files, Format, SkipLimit, Url
from .._loading.loop import Loop
from .._loading.position import Move, PositionedLoader, close_quietly
from .._options import Options, TorchOptions, check_numbers, check_optional_counts
from ..errors import InvalidArgument, UsageError
from ..integrations import accelerate
from ._adapter import Adapter, hosts
from ._batcher import Batcher, join_empty
from ._board import Start
from ._device import deliver, to_device
from ._independent import QueueSource
from ._member import Member, Settings, stop_counting, with_profile
from ._samplers import NO_SKIPPING, USE_OUR_TRAINER, BatchSampler, Sampler
from ._workers import MakeBatch, SharedMemory, Workers

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["DataLoader"]
accelerate.watch_prepare()


class DataLoader(PositionedLoader, accelerate.Preparable, torch.utils.data.DataLoader[Any]):
    """Batches from files or through a master. Iterating gives the rest of the current pass.

    Save state_dict() with the model. Resume on any number of ranks, and each pass still has every
    record exactly once. All ranks take the same number of steps. docs/loader.md explains the
    arguments.
    """

    # It is one of torch's for the frameworks' sake, and takes nothing from that class. Lightning
    # would keep a list of all that is ever assigned through torch's __setattr__.
    __setattr__ = object.__setattr__  # type: ignore[assignment]
    multiprocessing_context = None
    batch_size: int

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
        max_skipped: SkipLimit = 0,
        skip_bad_files: bool = False,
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
        device: torch.device | str | int | None = None,
        **keywords: Unpack[TorchOptions],
    ) -> None:
        options = cast(Options, keywords)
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
            max_skipped=max_skipped,
            skip_bad_files=skip_bad_files,
        )
        if (dp_rank is None) != (dp_size is None):
            raise InvalidArgument("give both dp_rank and dp_size, or neither")
        if lanes and mix_tasks:
            raise InvalidArgument("give lanes or mix_tasks, not both")
        if with_info and not transform:
            raise InvalidArgument("with_info needs a transform")
        super().__init__(data, restart)
        self.batch_size, self.drop_last, self.num_workers = batch_size, drop_last, num_workers
        self.pin_memory, self.persistent_workers = pin_memory, persistent_workers
        self.prefetch_factor = prefetch_factor
        self._padding = 0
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
        weakref.finalize(self, self._workers.stop)
        self._batcher = Batcher(
            self._make_batch,
            self._workers,
            data.columns,
            with_info=with_info,
            reproducible=reproducible,
            endless=data.mixed,
        )
        self._loops = 0
        self._independent, self._collate_fn = independent, collate_fn
        self._adapter = Adapter()
        self._state_before_batch: dict[str, Any] = {}  # Only kept for a framework.
        self._device: torch.device | None = None
        try:
            if device is not None:
                self._deliver_to(torch.device(device))
        except (RuntimeError, TypeError) as error:
            if not data.has_master:
                raise InvalidArgument(f"device {device!r} is none of torch's: {error}") from None
            options["device"] = str(device)  # A name for the status page.
        accelerate.watch_prepare()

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

    def _twin(self) -> Core:
        return self._member.twin()

    def _items(self, twin: Core, batch: _native.Batch) -> list[Any]:
        items: list[Any] = to_device(self._batcher.look(twin, batch, self._pads), self._device)
        return items

    @property
    def _pads(self) -> bool:
        return isinstance(self._source, Member) and self._source.ranks > 1

    def _deliver_to(self, device: torch.device) -> None:
        """The user's device counts before a framework's."""
        if self._device is None:
            self._device = device
            if device.type == "cuda":
                self._workers.pin_memory()

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_loop": None, "_last_batch": list, "_adapter": Adapter()}

    def _adapt(self) -> Adapter:
        if not self._adapter.holds_loader:
            self._adapter = accelerate.adapter_for(self) or Adapter()
        return self._adapter

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        return self._adapt().iterate(self)

    def __getitem__(self, index: object) -> NoReturn:
        raise TypeError(f"this is a loader, not a dataset: loop over it, or, {USE_OUR_TRAINER}")

    @property
    def dataset(self) -> None:  # type: ignore[override]
        if not self._prepared:  # Accelerate looks at it as it saves.
            raise AttributeError(f"{NO_SKIPPING}. len(loader) gives its steps")

    @property
    def sampler(self) -> Sampler:  # type: ignore[override]
        """Only has set_epoch()."""
        return Sampler(lambda epoch: self._adapt().set_epoch(self, epoch))

    @property
    def batch_sampler(self) -> BatchSampler:  # type: ignore[override]
        sampler = Sampler(lambda epoch: self._adapt().begin_epoch(self, epoch))
        return BatchSampler(sampler, self.batch_size, self.drop_last)

    @property
    def padding(self) -> int:
        """How many records at the end of the batch just yielded are repeats."""
        if self._pads:
            self._check_own_batch("padding")
        return self._padding

    @property
    def _pass(self) -> int:
        return self._source.epoch if isinstance(self._source, QueueSource) else super()._pass

    def __len__(self) -> int:
        """The steps of a whole pass."""
        if isinstance(self._source, QueueSource):
            raise TypeError("an independent loader's share has no length")
        if self._mixed:
            return self._adapt().steps_of_mix() or super().__len__()
        return self._source.steps()

    def __bool__(self) -> bool:
        return self._independent or super().__bool__()

    def state_dict(self, *, used: int | None = None) -> dict[str, Any]:
        """The position after the batches yielded so far. Any one rank can ask for it alone.

        A caller that reads ahead says how many batches of the latest loop it has `used`.
        """
        if used is not None:
            self._member  # noqa: B018 It refuses an independent loader.
            return super().state_dict(used=used)
        if self._independent:
            return {"independent": True}
        return self._adapter.save(super().state_dict())

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Moves to a saved position, whatever the job's size was then."""
        if isinstance(self._source, QueueSource) and "independent" in state_dict:
            return
        super().load_state_dict(state_dict)
        self._adapter.load(state_dict)

    def _batches(self, loop: Loop) -> Generator[Any, None, None]:
        if isinstance(self._source, QueueSource):
            with contextlib.closing(self._source.run(self._workers)) as batches:
                yield from (to_device(batch, self._device) for batch in batches)
            return
        try:
            yield from super()._batches(loop)
        except Exception:
            if loops := self._source.loops:
                loops.failed = True
            raise

    def _start(self) -> None:
        first = not self._member.started
        told_epoch = self._told_epoch if self._told_epoch == self._pass else None
        self._member.start(self._loaded, told_epoch, self._workers.draw_seed)
        if first:
            self._rewinds = self._skips = 0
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
        board = self._member.damage
        for damage in board.hear() if board else ():
            self._core.add_damage(damage)

    def _begin_together(self) -> int | None:
        """Gives a seed that only the processes of this data-parallel rank have in common."""
        member = self._member
        if not (member.loops and member.damage):
            return None
        start = Start(self._core.position(), self._rewinds, self._skips)
        member.loops.begin(start)
        member.damage.begin(start)
        self._loops += 1
        text = f"{member.seed} {member.rank} {start.position} {self._loops}"
        return int.from_bytes(hashlib.sha256(text.encode()).digest()[:8], "little") >> 1

    def _steps(self) -> Generator[tuple[_native.Batch, list[Any]], None, None]:
        loops, for_framework = self._member.loops, self._adapter.needs_last_batch
        made = self._batcher.steps(
            self._core, self._begin_together(), self._member.damage, self._pads
        )
        with contextlib.closing(made):
            steps = join_empty(made) if for_framework and not self._pads else made
            for step, items in deliver(steps, self._device) if self._device else steps:
                if loops:
                    loops.step()
                if hosts:
                    hosts[-1].check_batch(self)
                if for_framework:
                    self._state_before_batch = self._position()
                self._padding, self._last_batch = step.padding, step.infos
                for batch in step.batches[:-1]:
                    yield batch, []
                yield step.batches[-1], items
        if loops:
            loops.ended = True

    def close(self) -> None:
        """Leaves the job and ends the workers. The end of the program does so too."""
        if self._loop and self._loop.inherited:
            return
        self._end_loop()
        self._workers.stop()
        if isinstance(self._source, QueueSource):
            self._finalize()
            stop_counting(self)
        else:
            super().close()
            self._source.close()
