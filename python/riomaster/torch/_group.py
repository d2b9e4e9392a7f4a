"""What the ranks of a loader tell each other.

It all goes through the job's key-value store. So it needs no device, and nothing gets between the
job's own collectives.
"""

from __future__ import annotations

import collections
import os
import pickle
import time
from collections.abc import Callable, Iterable
from typing import Any, Literal, TypeVar

import torch.distributed as dist

from .._loading.views.job_sharing import peers_of
from .._loading.views.sharing import Peers
from .._log import warn
from ..errors import Error, InvalidArgument, Unavailable

T = TypeVar("T")
V = TypeVar("V")

_SILENT_WAIT = 3.0  # Seconds.
_seats: set[tuple[int, str, int]] = set()  # Process, meeting and call, until it has left.
SAME_CALLS = (
    "Every rank must start the same loops, in the same order. To look at a batch on one rank, call "
    "loader.peek(), and for a loop on one rank, make a loader with process_group='self'"
)


def name_ranks(ranks: Iterable[int]) -> str:
    """Such as "ranks 0-3, 7"."""
    runs: list[list[int]] = []
    for rank in sorted(ranks):
        if runs and runs[-1][1] == rank - 1:
            runs[-1][1] = rank
        else:
            runs.append([rank, rank])
    text = ", ".join(str(first) if first == last else f"{first}-{last}" for first, last in runs)
    return f"rank {text}" if text.isdigit() else f"ranks {text}"


def describe_values(values: Iterable[object]) -> str:
    """Such as "16 on ranks 0-2; 8 on rank 3"."""
    ranks = collections.defaultdict(list)
    for rank, value in enumerate(values):
        ranks[value].append(rank)
    return "; ".join(f"{value} on {name_ranks(some)}" for value, some in ranks.items())


def first_value(store: Any, key: str, value: bytes) -> bytes:
    """What the first caller has given. In older torch, compare_set corrupts Python's memory."""
    if store.add(f"{key}/callers", 1) == 1:
        store.set(key, value)
    return bytes(store.get(key))


def wait_for(
    rank: int,
    done: Callable[[], bool],
    late: Callable[[], str],
    speaks: Callable[[], bool] = lambda: True,
) -> None:
    """In a way that Ctrl-C can end."""
    start, said = time.monotonic(), False
    store: Any = dist.distributed_c10d._get_default_store()
    timeout = store.timeout.total_seconds()
    while not done():
        if (waited := time.monotonic() - start) > timeout:
            raise Unavailable(
                f"{late()} did not start this loader within {timeout:g} s. {SAME_CALLS}"
            )
        if waited > _SILENT_WAIT and not said and speaks():
            said = True
            warn(f"rank {rank} waits for {late()} to start this loader. {SAME_CALLS}")
        time.sleep(min(0.0005 + waited / 10, 0.5))


def _job_size() -> int:
    """0 until the process group has started."""
    return dist.get_world_size() if dist.is_available() and dist.is_initialized() else 0


class Group:
    """A process group, or this process alone."""

    def __init__(self, process_group: dist.ProcessGroup | Literal["self"] | None) -> None:
        self._group: Any = None if isinstance(process_group, str) else process_group
        distributed = process_group != "self" and _job_size() > 0
        self._awaited = process_group is None and not distributed
        self.rank = dist.get_rank(self._group) if distributed else 0
        self.size = dist.get_world_size(self._group) if distributed else 1
        if self.rank < 0:
            raise InvalidArgument("this process is not in process_group")
        self.store: Any = None
        """From the handshake on, with keys of this loader's own. None for a process alone."""

    @property
    def outdated(self) -> bool:
        """Whether the job's process group has started since this one was made."""
        return self._awaited and _job_size() > 1

    def check_started(self) -> None:
        if self._awaited and int(os.environ.get("WORLD_SIZE") or 1) > 1:
            raise InvalidArgument(
                "WORLD_SIZE is set: call torch.distributed.init_process_group before the loader's "
                "first loop or len(), or pass process_group='self'. Lightning calls it inside fit()"
            )

    @property
    def nodes(self) -> int:
        """By what torchrun says of this machine. Without that, each process counts as one."""
        return -(-self.size // int(os.environ.get("LOCAL_WORLD_SIZE") or 1))

    def job_store(self, topic: str = "") -> Any:
        """With keys of this group's own."""
        return dist.PrefixStore(f"{self._name}/{topic}", dist.distributed_c10d._get_default_store())

    def peers(self) -> Peers:
        return peers_of(self.rank, self.size, self.job_store)

    @property
    def _name(self) -> str:
        group: Any = self._group or dist.group.WORLD
        return f"riomaster/{hash(tuple(dist.get_process_group_ranks(group)))}"

    def agree(self, value: T, decide: Callable[[list[T]], V]) -> V:
        """Rank 0 decides on all ranks' values, and all get its result or its error."""
        if self.size == 1:
            return decide([value])
        meeting = _Meeting(self._name, self.rank, self.size)
        verdict = meeting.lead(value, decide) if self.rank == 0 else meeting.attend(value)
        self.store = meeting.store
        if isinstance(verdict, Error):
            raise verdict
        return verdict

    def first_value(self, key: str, value: bytes) -> bytes:
        """What the first rank has given for that key since the handshake. It waits for no rank."""
        return first_value(self.store, f"first/{key}", value) if self.store else value


class _Meeting:
    """Rank 0 calls it under a new number, and the others answer.

    After a restart torchrun may keep the store, with all that the dead ranks have left in it, and
    its machines count restarts differently. So a rank answers each call that no other process has
    answered for it. A dead rank 0 gives no verdict, and its successor calls again.
    """

    def __init__(self, name: str, rank: int, size: int) -> None:
        self._job_store: Any = dist.distributed_c10d._get_default_store()
        self._name, self._rank, self._size = name, rank, size
        self._call = 0
        self.store: Any = None
        """With keys of the call that this rank has made or answered."""

    def _store_of(self, call: int) -> Any:
        return dist.PrefixStore(f"{self._name}/{call}", self._job_store)

    def lead(self, value: T, decide: Callable[[list[T]], V]) -> V | Error:
        self.store = store = self._store_of(self._job_store.add(self._name, 1))
        others = range(1, self._size)
        self._wait(lambda: store.add("arrivals", 0) == len(others), speaks=lambda: True)
        verdict: V | Error
        try:
            verdict = decide([value, *(pickle.loads(store.get(f"value/{r}")) for r in others)])
        except Error as error:
            verdict = error
        store.set("verdict", pickle.dumps(verdict))
        store.add("decided", 1)
        # The store may end with rank 0, so that one leaves last.
        self._wait(lambda: store.add("departures", 0) == len(others), speaks=lambda: False)
        return verdict

    def attend(self, value: object) -> Any:
        def decided() -> bool:
            if (call := self._job_store.add(self._name, 0)) > self._call:
                self._call, self.store = call, self._answer(call, value)
            return bool(self.store and self.store.add("decided", 0))

        self._wait(decided, speaks=lambda: not self.store)
        verdict = pickle.loads(self.store.get("verdict"))
        _seats.discard((os.getpid(), self._name, self._call))
        self.store.add("departures", 1)
        return verdict

    def _answer(self, call: int, value: object) -> Any:
        store, seat = self._store_of(call), (os.getpid(), self._name, call)
        if store.add(f"seat/{self._rank}", 1) > 1 and seat not in _seats:
            return None
        _seats.add(seat)
        store.set(f"value/{self._rank}", pickle.dumps(value))
        if store.add(f"arrived/{self._rank}", 1) == 1:  # Or this process tries again.
            store.add("arrivals", 1)
        return store

    def _late(self) -> str:
        others = range(1, self._size) if self.store else ()
        return name_ranks([r for r in others if not self.store.add(f"arrived/{r}", 0)] or [0])

    def _wait(self, done: Callable[[], bool], speaks: Callable[[], bool]) -> None:
        wait_for(self._rank, done, self._late, speaks)
