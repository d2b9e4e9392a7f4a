"""The ranks share a measuring through the job's store, also across machines."""

from __future__ import annotations

import atexit
import contextlib
import threading
import time
import zlib
from collections.abc import Iterator
from typing import Any

from ..stores import GONE, StoreOf
from .measures import Measures
from .sharing import Peers, Sharing

_PATIENCE = (
    15.0  # Seconds in which no rank measures anything, until what is missing is dealt again.
)


class _Through(Sharing):
    def __init__(self, measures: Measures, ranks: int, store: Any) -> None:
        super().__init__(measures, ranks)
        self._store, self._round, self._known = store, 0, 0
        self._heard = 0, time.monotonic()

    def count_known(self) -> None:
        """Another machine may lack what this one has kept from a run that was killed."""
        super().count_known()
        self._known = self.done
        self.post_all()

    def post_all(self) -> None:
        for segment in range(self._segments):
            if not (
                self._is_posted(segment) or self._measures.unmeasured(*self._range_of(segment))
            ):
                self._post(segment)

    def _is_posted(self, segment: int) -> bool:
        return bool(self._store.add(f"{segment}/posted", 0))

    def _post(self, segment: int) -> None:
        numbers = self._measures.read(*self._range_of(segment))
        self._store.set(str(segment), zlib.compress(numbers, 1))
        self._store.add(f"{segment}/posted", 1)

    def _fetch(self, segment: int) -> None:
        begin, end = self._range_of(segment)
        if self._measures.unmeasured(begin, end):
            if not self._is_posted(segment):
                return
            if (numbers := self._store.get(str(segment))) == GONE:
                return
            self._measures.write(begin, zlib.decompress(numbers))
        self.missing.discard(segment)

    def _take(self) -> Iterator[int]:
        while (segment := self._store.add(f"next/{self._round}", 1) - 1) < self._segments:
            if segment in self.missing and (self._round or not self._is_posted(segment)):
                yield segment

    def _finish(self, segment: int) -> None:
        self._post(segment)
        self.missing.discard(segment)

    def measured(self, begin: int, count: int) -> None:
        super().measured(begin, count)
        self._listen(count)

    def _listen(self, more: int = 0) -> None:
        if (count := self._store.add("measured", more)) != self._heard[0]:
            self._heard = count, time.monotonic()
        self.done = self._known + count

    def wait(self) -> None:
        for segment in sorted(self.missing):
            self._fetch(segment)
        if self.missing:
            time.sleep(min(0.02 + len(self.missing) / 1000, 1))
            self._listen()
            if time.monotonic() > self._heard[1] + _PATIENCE:
                self._round, self._heard = self._round + 1, (self._heard[0], time.monotonic())

    def is_wanted(self) -> bool:
        return bool(self._store.add("next/0", 0))

    def clear(self) -> None:
        for segment in range(self._segments):
            if self._is_posted(segment):
                self._store.set(str(segment), GONE)


class _JobPeers(Peers):
    """Each time that all ranks have some measures, their keys in the store are given up."""

    def __init__(self, rank: int, ranks: int, store_of: StoreOf) -> None:
        super().__init__(rank, ranks)
        self._store_of = store_of

    def _generation(self, key: str, arrivals: int = 0) -> tuple[int, int]:
        count: int = self._store_of("measures").add(f"{key}/{self._ranks}", arrivals)
        return divmod(count - arrivals, self._ranks)

    def _through(self, key: str, generation: int, measures: Measures) -> _Through:
        store = self._store_of(f"measures/{key}/{self._ranks}/{generation}")
        return _Through(measures, self._ranks, store)

    def share(self, key: str, measures: Measures) -> Sharing:
        return self._through(key, self._generation(key)[0], measures)

    def offer(self, key: str, measures: Measures) -> None:
        """The first that has them sees to it that a new machine need not measure alone."""
        generation, earlier = self._generation(key, 1)
        sharing, ended = self._through(key, generation, measures), threading.Event()

        def serve() -> None:
            with contextlib.suppress(RuntimeError, ValueError):  # The group has ended.
                while not ended.wait(0.2) and self._generation(key)[0] == generation:
                    if sharing.is_wanted():
                        sharing.post_all()
                        break
            atexit.unregister(end)

        def end() -> None:
            ended.set()
            thread.join(2)

        if earlier == 0:
            (thread := threading.Thread(target=serve, daemon=True)).start()
            atexit.register(end)
        elif earlier == self._ranks - 1 and sharing.is_wanted():
            sharing.clear()


def peers_of(rank: int, ranks: int, store_of: StoreOf | None) -> Peers:
    return _JobPeers(rank, ranks, store_of) if store_of and ranks > 1 else Peers(rank, ranks)
