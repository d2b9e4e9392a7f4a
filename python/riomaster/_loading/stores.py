"""The key-value store of the job that this process is in, for a loader without a framework."""

from __future__ import annotations

import multiprocessing
import os
import sys
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

StoreOf = Callable[[str], Any]
"""Gives a store with add(), set() and get() as torch's, and with the keys of one topic."""


class Membership(NamedTuple):
    rank: int
    size: int
    store_of: StoreOf


class _JaxStore:
    def __init__(self, client: Any, topic: str) -> None:
        self._client, self._prefix = client, f"riomaster/{topic}/"

    def add(self, key: str, amount: int) -> int:
        return int(self._client.key_value_increment(self._prefix + key, amount))

    def set(self, key: str, value: bytes) -> None:
        self._client.key_value_set_bytes(self._prefix + key, value, allow_overwrite=True)

    def get(self, key: str) -> bytes:
        return bytes(self._client.key_value_try_get_bytes(self._prefix + key))


def _find() -> Membership | None:
    dist: Any = sys.modules.get("torch.distributed")
    if dist and dist.is_available() and dist.is_initialized():
        store = dist.distributed_c10d._get_default_store()
        return Membership(
            dist.get_rank(),
            dist.get_world_size(),
            lambda topic: dist.PrefixStore(f"riomaster/plain/{topic}", store),
        )
    state: Any = getattr(sys.modules.get("jax._src.distributed"), "global_state", None)
    if hasattr(getattr(state, "client", None), "key_value_increment"):
        return Membership(state.process_id, state.num_processes, partial(_JaxStore, state.client))
    return None


_is_inherited = False


def _note_fork() -> None:
    global _is_inherited
    _is_inherited = _find() is not None


os.register_at_fork(after_in_child=_note_fork)


def membership() -> Membership | None:
    """A worker has none, since it would talk on its parent's connection."""
    return None if _is_inherited or multiprocessing.current_process().daemon else _find()
