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

from .errors import Error, InvalidArgument, Unavailable

T = TypeVar("T")
V = TypeVar("V")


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

    def agree(self, value: T, decide: Callable[[list[T]], V]) -> V:
        """Rank 0 decides on all ranks' values, and all get its result or its error."""
        if self.size == 1:
            return decide([value])
        group: Any = self._group or dist.group.WORLD
        members = hash(tuple(dist.get_process_group_ranks(group)))
        job_store: Any = dist.distributed_c10d._get_default_store()
        restarts = os.environ.get("TORCHELASTIC_RESTART_COUNT", "0")
        # The count is in the store, since that may outlive the process group.
        finished = f"riomaster/{restarts}/{members}/finished/{self.rank}"
        prefix = f"riomaster/{restarts}/{members}/{job_store.add(finished, 0)}"
        store: Any = dist.PrefixStore(prefix, job_store)
        self.store = store
        store.set(f"value/{self.rank}", pickle.dumps(value))
        if store.add(f"arrived/{self.rank}", 1) == 1:
            store.add("arrivals", 1)
        timeout = job_store.timeout.total_seconds()
        if self.rank == 0:
            self._wait(lambda: store.add("arrivals", 0) == self.size, timeout)
            values = [pickle.loads(store.get(f"value/{rank}")) for rank in range(self.size)]
            verdict: V | Error
            try:
                verdict = decide(values)
            except Error as error:
                verdict = error
            store.set("verdict", pickle.dumps(verdict))
            store.add("decided", 1)
        self._wait(lambda: store.add("decided", 0) > 0, timeout)
        verdict = pickle.loads(store.get("verdict"))
        job_store.add(finished, 1)
        # The store may end with rank 0, so that one leaves last.
        store.add("departures", 1)
        if self.rank == 0:
            self._wait(lambda: store.add("departures", 0) == self.size, timeout)
        if isinstance(verdict, Error):
            raise verdict
        return verdict

    def first_value(self, key: str, value: bytes) -> bytes:
        """What the first rank has given for that key since the handshake. It waits for no rank."""
        return self.store.compare_set(f"first/{key}", b"", value) if self.store else value

    def _wait(self, done: Callable[[], bool], timeout: float) -> None:
        """In a way that Ctrl-C can end."""
        start = time.monotonic()
        while not done():
            if (waited := time.monotonic() - start) > timeout:
                late = [r for r in range(self.size) if not self.store.add(f"arrived/{r}", 0)]
                raise Unavailable(
                    f"{name_ranks(late or [0])} did not start this loader within {timeout:g} s. "
                    "Every rank of process_group must start its loaders in the same order"
                )
            time.sleep(min(0.0005 + waited / 10, 0.5))
