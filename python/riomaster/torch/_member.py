"""This process's part in a torch loader, which is settled only at the first loop."""

from __future__ import annotations

import os
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from operator import methodcaller
from typing import Any, Literal

import torch
import torch.distributed

from .._loading.data import Core, Data, Share, Url
from .._loading.position import Move, close_quietly
from .._loading.views.measurer import Measurer
from .._native import Meter
from .._options import Options, native_options
from ..errors import InvalidArgument, UsageError
from ._board import DamageBoard, Line, LoopCheck
from ._collectives import count_collectives
from ._group import Group
from ._handshake import Hello, OtherFiles, Verdict, compare_starts, shake_hands
from ._layout import Layout, running_layout
from ._offer import Offer
from ._sampling import Sampling

_TOO_EARLY = (
    "this loader's first loop began before the job's ranks were known, so it would give this rank "
    "the records of others. Look at a batch with loader.peek(), or make another loader with "
    "process_group='self'"
)
# A process counts toward --nnodes once, however many loaders it has.
_counted: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()


def with_profile(options: Options, url: Url, loader: object, nodes: int) -> Options:
    """Adds what the master is told of this process. `nodes` is 0 if `loader` must not count."""
    counts = nodes and _counted.setdefault(str(url), loader) is loader
    return {
        "nodes": nodes if counts else 0,
        "framework": f"torch {torch.__version__}",
        "device": torch.cuda.get_device_name() if torch.cuda.is_initialized() else "cpu",
        **options,
    }


def stop_counting(loader: object) -> None:
    for url in [url for url, counted in _counted.items() if counted is loader]:
        del _counted[url]


@dataclass(frozen=True)
class Settings:
    """The torch loader's arguments."""

    data: Data
    batch_size: int
    lanes: int | None
    mix_tasks: int | None
    drop_last: bool
    restart: bool | None
    read_only: bool
    timeout: float
    process_group: torch.distributed.ProcessGroup | Literal["self"] | None
    dp_rank: int | None
    dp_size: int | None
    options: Options
    with_info: bool
    reproducible: bool
    sampler: Sampling


class Member:
    """A rank, with its native loader.

    Lightning starts its process group, and perhaps its processes, after the user has made the
    loader. So until start() the native loader is made anew whenever those have changed.
    """

    def __init__(self, settings: Settings, measurer: Measurer) -> None:
        self._settings, self._measurer = settings, measurer
        self._moves: list[Move] = []
        self._settled = False
        self.told_length = False
        self._layout: Layout | None = None  # The last that a framework has given.
        self.started = self.closed = False
        self.speaks = True
        """Of the ranks with one dp_rank, one does."""
        self.seed: int | None = None
        """The same on all processes, if there are several."""
        self.loops: LoopCheck | None = None
        self.damage: DamageBoard | None = None
        self._unfinished: tuple[Hello, int] | None = None  # With the epoch of its loop.
        self._finalize: Callable[[], object] = tuple
        self._make_native()

    @property
    def rank(self) -> int:
        return self._share.rank

    @property
    def ranks(self) -> int:
        return self._share.ranks

    @property
    def drops_uneven(self) -> bool:
        return self._share.drop_uneven

    def _layout_in(self, group: Group) -> Layout:
        given = self._settings
        if given.dp_rank is not None and given.dp_size is not None:
            return Layout(given.dp_rank, given.dp_size)
        if given.sampler.layout:
            return given.sampler.layout
        if given.process_group is None and group.size > 1:
            self._layout = running_layout() or self._layout
        return self._layout or Layout(group.rank, group.size)

    def _needs_no_group(self, group: Group) -> bool:
        """A DistributedSampler that is told its rank needs none either."""
        return group.size == 1 and self._settings.sampler.layout is not None

    def _check_group(self) -> None:
        if not self._needs_no_group(self._group):
            self._group.check_started()

    def follow(self, layout: Layout | None) -> None:
        """Takes a framework's layout, unless the user has given one."""
        if layout and self._settings.process_group is None:
            self._layout = layout

    def _make_native(self) -> None:
        given = self._settings
        group = Group(given.process_group)
        rank, ranks = self._layout_in(group)
        if not 0 <= rank < ranks <= (ranks if self._needs_no_group(group) else group.size):
            raise InvalidArgument(
                f"dp_rank {rank} and dp_size {ranks} do not fit a group of {group.size}"
            )
        if self.told_length and ranks != self.ranks:
            raise UsageError(
                f"len() of this loader was taken before its {ranks} data-parallel ranks were "
                f"known, and so counted the steps for {self.ranks}. Take it after "
                "init_process_group(), after making the Accelerator or transformers' Trainer, or "
                "under Lightning in configure_optimizers()"
            )
        data = given.data
        joins = data.has_master and not given.read_only and not data.name.startswith("eval")
        options = with_profile(given.options, data.url, self, group.nodes if joins else 0)
        lanes = given.lanes or ranks * (given.mix_tasks or 0)
        share = Share(
            rank, ranks, given.batch_size, lanes, given.drop_last, given.sampler.drop_uneven
        )
        client = native_options(data.url, options, given.batch_size, given.timeout)
        measure = partial(self._measurer.measure, group.peers())
        native = data.open(
            client,
            share,
            measure,
            read_only=given.read_only,
            agree=group.first_value,
            store=group.job_store("scan") if group.size > 1 else None,
        )
        for move in self._moves:
            move(native)
        self._finalize()
        self._finalize = weakref.finalize(self, close_quietly, native.close)
        self._native, self._group, self._process = native, group, os.getpid()
        self._share, self._meter = share, client.meter
        self._offer: Offer | None = None

    def twin(self, alone: bool = False) -> Core:
        """With `alone`, it takes all records, one item at a time."""
        self.refresh()
        given, measure = self._settings, partial(self._measurer.measure, self._group.peers())
        share = Share(0, 1, 1, 0, drop_last=False) if alone else self._share
        return given.data.open_twin(given.options, given.timeout, share, measure)

    def __getstate__(self) -> dict[str, Any]:
        if self._settled:
            raise UsageError(
                "a loader that has been iterated or closed cannot be sent to another process: "
                "make a new one for that"
            )
        own = dict.fromkeys(("_native", "_group", "_process", "_meter", "_offer"))
        return self.__dict__ | own | {"_finalize": tuple}

    @property
    def _outdated(self) -> bool:
        return self._group.outdated or self._layout_in(self._group) != (self.rank, self.ranks)

    def refresh(self) -> None:
        if not self._settled and (self._process != os.getpid() or self._outdated):
            self._make_native()

    @property
    def native(self) -> Core:
        self.refresh()
        return self._native

    @property
    def meter(self) -> Meter:
        self.refresh()
        return self._meter

    def move(self, move: Move) -> None:
        move(self.native)
        if not self._settled:
            self._moves.append(move)

    def steps(self) -> int:
        """Of a whole pass."""
        native = self.native
        self._check_group()
        self.told_length = True
        return native.steps()

    def start(
        self, loaded: bool, told_epoch: int | None, draw_seed: Callable[[], int], may_look: bool
    ) -> None:
        """Comes before each loop, and shakes hands before the first.

        If that may be one rank's look at a batch of a dataset, it leaves that to finish_start().
        """
        native, given = self.native, self._settings
        if self.started:
            if self._outdated:
                raise UsageError(_TOO_EARLY)
            return
        arguments = {
            "the use of a master": given.data.has_master,
            "dataset": given.data.name,
            "the length of the dataset": ", ".join(map(str, given.data.datasets.lengths.values())),
            "weights": str(given.data.weights),
            "batch_size": given.batch_size,
            "drop_last": given.drop_last or given.sampler.drop_uneven,
            "shuffle": given.data.shuffle,
            "seed": given.data.seed,
            "grow": given.data.grow,
            "memory, cache_bytes or cache=False": str((given.data.sizes, given.data.cache is None)),
            "where, pack or length": str(given.data.recipes.rules),
            "max_skipped": given.data.max_skipped,
            "dp_size": self.ranks,
            "lanes": self._share.lanes or None,
            "restart": given.restart,
            "read_only": given.read_only,
        }
        group = self._group
        seed = draw_seed() if max(group.size, self.ranks) > 1 else 0
        hello = Hello(arguments, self.rank, loaded, told_epoch, seed)
        if not (may_look and given.data.only_datasets and group.size in (1, self.ranks)):
            self._check_group()
            self._settle(partial(shake_hands, native, group, hello, self.ranks))
            return
        if group.size > 1:
            self._offer = self._offer or Offer(group, str(arguments))
            if state := self._offer.exchange(native.save() if loaded else ""):
                self.move(methodcaller("load", state))
        self.seed = seed if self.ranks > 1 else None
        self._unfinished = hello, native.epoch()

    def finish_start(self, position: int) -> None:
        """In a loop that began at that position."""
        if self._unfinished and not self.started:
            self._check_group()
            if self._outdated:
                raise UsageError(_TOO_EARLY)
            hello, epoch = self._unfinished
            hello = hello._replace(files=self._native.files(), position=position)
            self._settle(partial(compare_starts, self._group, hello, epoch, self.ranks))
            if self._offer:
                self._offer.withdraw()

    def _settle(self, meet: Callable[[], Verdict]) -> None:
        group = self._group
        try:
            verdict = meet()
        except OtherFiles:
            self._measurer.discard()  # Nobody can tell whose are stale.
            raise
        self.started, self._settled, self._moves = True, True, []
        self.speaks = group.rank in verdict.speakers
        self.seed = verdict.seed if max(group.size, self.ranks) > 1 else None
        if group.size > 1:
            line = Line(group.store)
            self.loops = LoopCheck(line, group.rank)
            self.damage = DamageBoard(line, self.rank, self.speaks)
            if self._settings.data.has_master:
                count_collectives(self._meter, self)

    def close(self) -> None:
        self._settled = self.closed = True
        self._finalize()
        stop_counting(self)
