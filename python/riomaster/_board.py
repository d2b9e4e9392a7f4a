"""What ranks tell each other after the handshake: where each loop begins, and what is damaged."""

from __future__ import annotations

import queue
import threading
from collections.abc import Callable
from functools import partial
from typing import Any

from ._log import warn

_PATIENCE = 2.0  # Seconds.


class Board:
    """Messages in the job's store, by topic.

    The store may live in a rank that has stalled or ended, so a thread talks to it. A caller waits
    for that thread only briefly, and not at all while it is stuck.
    """

    def __init__(self, store: Any, dp_rank: int, speaks: bool) -> None:
        self._store, self._speaks = store, speaks
        self._signature = b"%d:" % dp_rank
        self._topic = ""
        self._counts: dict[str, int] = {}
        self._heard: queue.SimpleQueue[tuple[str, bytes]] = queue.SimpleQueue()
        self._call: threading.Thread | None = None
        self._unsaid: queue.SimpleQueue[tuple[str, bytes]] = queue.SimpleQueue()
        self._warned = False
        self._loops = 0
        self._compares = True

    def begin_loop(self, rewinds: int, position: int) -> None:
        """Changes the topic, and warns if another rank has begun this loop elsewhere."""
        self._topic = topic = f"{rewinds}/{position}"
        self._counts = {topic: self._counts.get(topic, 0)}
        self._loops += 1
        if self._compares:
            self._run(partial(self._compare, self._loops, b"%d" % position))

    def stop_comparing(self) -> None:
        """For a rank that may now start more loops than the others, as after an error."""
        self._compares = False

    def _compare(self, loop: int, position: bytes) -> None:
        if self._store.compare_set(f"loop/{loop}", b"", position) != position:
            self.stop_comparing()
            warn(
                "the ranks begin a loop at different places, so records may be repeated or left "
                "out. After its first loop, all ranks must make the same calls on a loader, "
                "load_state_dict() and skip() included"
            )

    def say(self, message: bytes) -> None:
        if self._speaks:
            self._unsaid.put((self._topic, self._signature + message))
            self._run(self._send)

    def hear(self) -> list[bytes]:
        """What other data-parallel ranks have said on the topic since the last call."""
        self._run(self._receive)
        messages = [self._heard.get() for _ in range(self._heard.qsize())]
        return [
            message.partition(b":")[2]
            for topic, message in messages
            if topic == self._topic and not message.startswith(self._signature)
        ]

    def _send(self) -> None:
        while not self._unsaid.empty():
            topic, message = self._unsaid.get()
            self._store.set(f"{topic}/{self._store.add(topic, 1)}", message)

    def _receive(self) -> None:
        self._send()
        topic, counts = self._topic, self._counts
        for number in range(counts.get(topic, 0) + 1, self._store.add(topic, 0) + 1):
            self._heard.put((topic, self._store.get(f"{topic}/{number}")))
            counts[topic] = number

    def _run(self, work: Callable[[], None]) -> None:
        def call() -> None:
            try:
                work()
            except RuntimeError as error:
                self._warn(f"it has gone ({error})")

        if self._call and self._call.is_alive():
            return
        self._call = threading.Thread(target=call, daemon=True)
        self._call.start()
        self._call.join(_PATIENCE)
        if self._call.is_alive():
            self._warn("it does not answer")

    def _warn(self, why: str) -> None:
        if not self._warned:
            self._warned = True
            warn(
                "this rank's state may not count damage that other ranks meet, "
                f"since they tell of it through the job's store, and {why}"
            )
