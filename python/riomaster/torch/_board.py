"""What ranks tell each other after the handshake: where each loop begins, and what is damaged."""

from __future__ import annotations

import contextlib
import queue
import threading
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from .._log import warn
from ..errors import UsageError
from ._group import SAME_CALLS, first_value

_PATIENCE = 2.0  # Seconds.


class Line:
    """The way to the job's store, which may live in a rank that has stalled or ended.

    So a thread talks to it. A caller waits for that thread only briefly, and not at all while it is
    stuck.
    """

    def __init__(self, store: Any) -> None:
        self.store = store
        self._call: threading.Thread | None = None
        self._lock = threading.RLock()  # A save may come from another thread, or a signal handler.
        self._warned = False

    def run(self, work: Callable[[], None]) -> None:
        def call() -> None:
            try:
                work()
            except RuntimeError as error:
                self._warn(f"it has gone ({error})")

        with self._lock:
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


class Start(NamedTuple):
    """Where a loop begins, and after how many calls that have moved the loader."""

    position: int
    rewinds: int
    skips: int


class LoopCheck:
    """Stops a rank whose loops are not those of the others. It waits for no rank."""

    def __init__(self, line: Line, rank: int) -> None:
        self._line, self._rank = line, rank
        self._number = 0
        self._start: Start | None = None
        self._steps = 0
        self._tries = 0  # How often this loop was left and started over.
        self._fault = ""
        self.ended = False
        """Whether the loop has run to its end."""
        self.failed = False
        """Whether an error has ended it, after which this rank alone may loop again."""

    def begin(self, start: Start) -> None:
        last, self._start = self._start, start
        ended, failed, self.ended, self.failed = self.ended, self.failed, False, False
        if last and failed and last[1:] == start[1:]:
            self._start = last
        elif last and not ended and last.position == start.position:
            self._steps, self._tries = 0, self._tries + 1
        else:
            left_after = self._steps if last and last.rewinds == start.rewinds else 0
            self._number += 1
            self._line.run(
                partial(self._compare, self._number, start.position, self._tries, left_after)
            )
            self._steps = self._tries = 0
        self._check()

    def step(self) -> None:
        self._steps += 1
        if self._steps & (self._steps - 1) == 0:  # Soon after a look, and rarely later.
            self._line.run(partial(self._look_ahead, self._number + 1, self._tries, self._steps))
        self._check()

    def _check(self) -> None:
        if self._fault:
            raise UsageError(f"{self._fault}, so they would take different steps. {SAME_CALLS}")

    def _compare(self, number: int, position: int, tries: int, left_after: int) -> None:
        own = b"%d %d %d" % (self._rank, position, tries)
        first = first_value(self._line.store, f"loop/{number}", own)
        rank, its_position, _ = map(int, first.split())
        if its_position != position:
            self._fault = f"rank {self._rank} begins a loop at another position than rank {rank}"
        elif first == own and left_after:
            self._line.store.add(f"left/{number}", left_after)

    def _look_ahead(self, number: int, tries: int, steps: int) -> None:
        if not 0 < (left_after := self._line.store.add(f"left/{number}", 0)) < steps:
            return
        rank, _, its_tries = map(int, self._line.store.get(f"loop/{number}").split())
        if its_tries <= tries:
            self._fault = (
                f"rank {rank} has left this loop after step {left_after} and begun another, and "
                f"rank {self._rank} has not"
            )


class DamageBoard:
    """The damage that the ranks meet in a loop."""

    def __init__(self, line: Line, dp_rank: int, speaks: bool) -> None:
        self._line, self._speaks = line, speaks
        self._signature = b"%d:" % dp_rank
        self._topic = ""
        self._counts: dict[str, int] = {}
        self._heard: queue.SimpleQueue[tuple[str, bytes]] = queue.SimpleQueue()
        self._unsaid: queue.SimpleQueue[tuple[str, bytes]] = queue.SimpleQueue()

    def begin(self, start: Start) -> None:
        self._topic = topic = f"{start.rewinds}/{start.position}"
        self._counts = {topic: self._counts.get(topic, 0)}

    def say(self, message: bytes) -> None:
        if self._speaks:
            self._unsaid.put((self._topic, self._signature + message))
            self._line.run(self._send)

    def hear(self) -> list[bytes]:
        """What other data-parallel ranks have said of this loop since the last call."""
        self._line.run(self._receive)
        messages = []
        with contextlib.suppress(queue.Empty):
            while True:
                messages.append(self._heard.get_nowait())
        return [
            message.partition(b":")[2]
            for topic, message in messages
            if topic == self._topic and not message.startswith(self._signature)
        ]

    def _send(self) -> None:
        store = self._line.store
        while not self._unsaid.empty():
            topic, message = self._unsaid.get()
            store.set(f"{topic}/{store.add(topic, 1)}", message)

    def _receive(self) -> None:
        self._send()
        store, topic, counts = self._line.store, self._topic, self._counts
        for number in range(counts.get(topic, 0) + 1, store.add(topic, 0) + 1):
            self._heard.put((topic, store.get(f"{topic}/{number}")))
            counts[topic] = number
