"""This process's part in a torch loader, which is settled only at the first loop."""

from __future__ import annotations

import os
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import torch
import torch.distributed

from ._board import Board
from ._data import Core, Data, Url
from ._group import Group
from ._handshake import Hello, shake_hands
from ._log import warn
from ._native import Meter
from ._options import Options, native_options
from ._position import Move, close_quietly
from .errors import InvalidArgument, UsageError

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


class Member:
    """A rank, with its native loader.

    Lightning starts its process group, and perhaps its processes, after the user has made the
    loader. So until start() the native loader is made anew whenever those have changed.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._moves: list[Move] = []
        self._settled = False
        self._told_length = False
        self._warned = False
        self.started = False
        self.ranks = 1
        self.speaks = True
        """Of the ranks with one dp_rank, one does."""
        self.board: Board | None = None
        self._finalize: Callable[[], object] = tuple
        self._make_native()

    def _make_native(self) -> None:
        given = self._settings
        group = Group(given.process_group)
        rank = group.rank if given.dp_rank is None else given.dp_rank
        ranks = group.size if given.dp_size is None else given.dp_size
        if not 0 <= rank < ranks <= group.size:
            raise InvalidArgument(
                f"dp_rank {rank} and dp_size {ranks} do not fit a group of {group.size}"
            )
        data = given.data
        joins = data.has_master and not given.read_only and data.dataset != "eval"
        options = with_profile(given.options, data.url, self, group.nodes if joins else 0)
        lanes = given.lanes or ranks * (given.mix_tasks or 0)
        client = native_options(data.url, options, given.batch_size, given.timeout)
        native = data.open(
            client,
            rank=rank,
            ranks=ranks,
            batch_size=given.batch_size,
            lanes=lanes,
            drop_last=given.drop_last,
            read_only=given.read_only,
            agree=group.first_value,
        )
        for move in self._moves:
            move(native)
        if self._told_length and ranks != self.ranks:
            warn(
                "len() of this loader was taken before the process group started, and so counted "
                f"the steps of one rank, not of {ranks}. Under Lightning, take it in "
                "configure_optimizers()"
            )
        self._finalize()
        self._finalize = weakref.finalize(self, close_quietly, native.close)
        self._native, self._group, self._process = native, group, os.getpid()
        self._rank, self.ranks, self._lanes, self._meter = rank, ranks, lanes, client.meter

    def __getstate__(self) -> dict[str, Any]:
        if self._settled:
            raise UsageError(
                "a loader that has been iterated or closed cannot be sent to another process: "
                "make a new one for that"
            )
        own = dict.fromkeys(("_native", "_group", "_process", "_meter"))
        return self.__dict__ | own | {"_finalize": tuple}

    def _refresh(self) -> None:
        if not self._settled and (self._process != os.getpid() or self._group.outdated):
            self._make_native()

    @property
    def native(self) -> Core:
        self._refresh()
        return self._native

    @property
    def meter(self) -> Meter:
        self._refresh()
        return self._meter

    def move(self, move: Move) -> None:
        move(self.native)
        if not self._settled:
            self._moves.append(move)

    def steps(self) -> int:
        """Of a whole pass."""
        native = self.native
        self._group.check_started()
        self._told_length = True
        return native.steps()

    def start(self, loaded: bool) -> None:
        """Comes before each loop, and shakes hands before the first."""
        native, given = self.native, self._settings
        if self.started:
            if self._group.outdated and not self._warned:
                self._warned = True
                warn(
                    "this loader's first loop began before the process group started, so it gives "
                    "this rank all records. Make a new loader, or pass process_group='self'"
                )
            return
        self._group.check_started()
        arguments = {
            "the use of a master": given.data.has_master,
            "dataset": given.data.dataset,
            "weights": str(given.data.weights),
            "batch_size": given.batch_size,
            "drop_last": given.drop_last,
            "shuffle": given.data.shuffle,
            "seed": given.data.seed,
            "grow": given.data.grow,
            "dp_size": self.ranks,
            "lanes": self._lanes or None,
            "restart": given.restart,
            "read_only": given.read_only,
        }
        hello = Hello(arguments, self._rank, loaded)
        self.speaks = shake_hands(native, self._group, hello, self.ranks)
        self.started, self._settled, self._moves = True, True, []
        if self.ranks > 1:
            self.board = Board(self._group.store, self._rank, self.speaks)

    def close(self) -> None:
        self._settled = True
        self._finalize()
        stop_counting(self)
