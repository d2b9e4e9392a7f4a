"""What the ranks of a loader tell each other."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from typing import Any, Literal, TypeVar

import torch.distributed as dist

from .errors import Error, InvalidArgument, Unavailable

T = TypeVar("T")


class Group:
    """A process group, or this process alone.

    Two collectives start it. The rest goes through the job's key-value store, so that no rank needs
    another's help to save, and nothing gets between the job's own collectives.
    """

    def __init__(self, process_group: dist.ProcessGroup | Literal["self"] | None) -> None:
        self._group = None if isinstance(process_group, str) else process_group
        distributed = process_group != "self" and dist.is_available() and dist.is_initialized()
        if process_group is None and not distributed and int(os.environ.get("WORLD_SIZE") or 1) > 1:
            raise InvalidArgument(
                "WORLD_SIZE is set: call torch.distributed.init_process_group before making the "
                "loader, or pass process_group='self'"
            )
        self.rank = dist.get_rank(self._group) if distributed else 0
        self.size = dist.get_world_size(self._group) if distributed else 1
        if self.rank < 0:
            raise InvalidArgument("this process is not in process_group")
        self._store: Any = dist.distributed_c10d._get_default_store() if self.size > 1 else None
        self._prefix = ""
        self._topic = ""
        self._heard = 0

    @property
    def nodes(self) -> int:
        """By what torchrun says of this machine. Without that, each process counts as one."""
        return -(-self.size // int(os.environ.get("LOCAL_WORLD_SIZE") or 1))

    def gather(self, value: T) -> list[T]:
        values = [value] * self.size
        if self.size > 1:
            dist.all_gather_object(values, value, self._group)
        return values

    def start(self, lead: Callable[[], tuple[str, T]]) -> tuple[str, T]:
        """Rank 0 runs `lead`, and all get its result or error. The first half names the group."""
        if self.size == 1:
            return lead()
        outcome: list[Any] = [None]
        if self.rank == 0:
            try:
                outcome = [lead()]
            except Error as error:
                outcome = [error]
        source = 0 if self._group is None else dist.get_global_rank(self._group, 0)
        dist.broadcast_object_list(outcome, source, self._group)
        if isinstance(outcome[0], Error):
            raise outcome[0]
        name, value = outcome[0]
        self._prefix = f"riomaster/{name}"
        return name, value

    def change_topic(self, topic: str) -> None:
        """Messages and arrivals belong to a topic. Its messages are heard from the first again."""
        self._topic, self._heard = f"{self._prefix}/{topic}", 0

    def say(self, message: bytes) -> None:
        if self._store:
            self._store.set(f"{self._topic}/{self._store.add(self._topic, 1)}", message)

    def hear(self) -> list[bytes]:
        """What any rank has said since the last call."""
        if not self._store:
            return []
        first, self._heard = self._heard + 1, self._store.add(self._topic, 0)
        return [self._store.get(f"{self._topic}/{i}") for i in range(first, self._heard + 1)]

    def arrive(self) -> None:
        """Rank 0 waits here for the others, in a way that Ctrl-C can end. They do not wait."""
        if not self._store:
            return
        key = f"{self._topic}/arrived"
        start = time.monotonic()
        arrived = self._store.add(key, 1)
        while self.rank == 0 and arrived < self.size:
            waited = time.monotonic() - start
            if waited > self._store.timeout.total_seconds():
                raise Unavailable(f"only {arrived} of {self.size} ranks have ended the pass")
            time.sleep(min(0.0005 + waited / 10, 0.05))
            arrived = self._store.add(key, 0)
