"""A state that rank 0 alone has loaded, on its way to the others. Rank 0 waits for nobody."""

from __future__ import annotations

import hashlib
import time
from collections import Counter

from ._group import Group, wait_for

_PATIENCE = 3.0  # Seconds.
_made: Counter[str] = Counter()


class Offer:
    def __init__(self, group: Group, arguments: str) -> None:
        self._rank, self._store = group.rank, group.job_store()
        topic = "offer/" + hashlib.sha256(arguments.encode()).hexdigest()
        _made[topic] += 1
        self._key, self._made_known = f"{topic}/{_made[topic]}", False

    def exchange(self, own: str) -> str:
        """Takes the state that this rank has loaded, and gives the one that it must load."""
        store, key, start = self._store, self._key, time.monotonic()
        if self._rank == 0:
            store.set(key, "+" + own)
            if not self._made_known:
                self._made_known = True
                store.add(f"{key}/open", 1)
                store.add("offers", 1)
        if self._rank == 0 or own:
            return ""

        def is_open() -> bool:
            return bool(store.add(f"{key}/open", 0))

        def has_another() -> bool:
            """If rank 0 has other arguments, the handshake will say so."""
            return time.monotonic() > start + _PATIENCE and store.add("offers", 0) > 0

        wait_for(self._rank, lambda: is_open() or has_another(), lambda: "rank 0")
        return str(store.get(key).decode()[1:]) if is_open() else ""

    def withdraw(self) -> None:
        """The store may outlast a restart."""
        if self._made_known:
            count = self._store.add(f"{self._key}/open", 0)
            self._store.add(f"{self._key}/open", -count)
            self._store.add("offers", -count)
