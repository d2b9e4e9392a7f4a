"""The key-value store of the job that this process is in, for a loader without a framework."""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import sys
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

StoreOf = Callable[[str], Any]
"""Gives a store with add(), set() and get() as torch's, and with the keys of one topic."""
GONE = b"-"
"""In place of a value that the store no longer has."""


class Membership(NamedTuple):
    rank: int
    size: int
    store_of: StoreOf


class _JaxStore(NamedTuple):
    client: Any

    def add(self, key: str, amount: int) -> Any:
        return self.client.key_value_increment(key, amount)

    def set(self, key: str, value: bytes) -> None:
        self.client.key_value_set_bytes(key, value, allow_overwrite=True)

    def get(self, key: str) -> Any:
        return self.client.key_value_try_get_bytes(key)


class _OwnStore:
    def __init__(self) -> None:
        self._values: dict[str, Any] = {}

    def add(self, key: str, amount: int) -> Any:
        total = self._values[key] = self._values.get(key, 0) + amount
        return total

    def set(self, key: str, value: bytes) -> None:
        self._values[key] = value

    def get(self, key: str) -> Any:
        return self._values.get(key, GONE)


class _Line:
    """It looks for the store at each call: one that outlived its group would spoil the next group.
    Once that has failed, as when rank 0 has ended, this process goes on alone."""

    def __init__(self) -> None:
        self._own: _OwnStore | None = None

    def call(self, method: str, *arguments: Any) -> Any:
        if self._own is None:
            with contextlib.suppress(RuntimeError, ValueError):
                if found := _usable():
                    return getattr(found[2], method)(*arguments)
            self._own = _OwnStore()
        return getattr(self._own, method)(*arguments)


class _Topic(NamedTuple):
    line: _Line
    name: str

    def add(self, key: str, amount: int) -> Any:
        return self.line.call("add", f"riomaster/{self.name}/{key}", amount)

    def set(self, key: str, value: bytes) -> None:
        self.line.call("set", f"riomaster/{self.name}/{key}", value)

    def get(self, key: str) -> Any:
        return self.line.call("get", f"riomaster/{self.name}/{key}")


def _find() -> tuple[int, int, Any] | None:
    """The process's rank, the job's size, and its store."""
    dist: Any = sys.modules.get("torch.distributed")
    if dist and dist.is_available() and dist.is_initialized():
        return dist.get_rank(), dist.get_world_size(), dist.distributed_c10d._get_default_store()
    state: Any = getattr(sys.modules.get("jax._src.distributed"), "global_state", None)
    if hasattr(client := getattr(state, "client", None), "key_value_increment"):
        return state.process_id, state.num_processes, _JaxStore(client)
    return None


_is_inherited = False


def _note_fork() -> None:
    global _is_inherited
    _is_inherited = _find() is not None


os.register_at_fork(after_in_child=_note_fork)


def _usable() -> tuple[int, int, Any] | None:
    """A worker has none, since it would talk on its parent's connection."""
    return None if _is_inherited or multiprocessing.current_process().daemon else _find()


def membership() -> Membership | None:
    found = _usable()
    return Membership(*found[:2], partial(_Topic, _Line())) if found else None
