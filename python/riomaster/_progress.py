"""A bar on a terminal, or now and then a line in a log."""

from __future__ import annotations

import sys
import time
from collections import deque
from datetime import timedelta

_LOG_EVERY, _RATE_OVER = 10.0, 60.0  # Seconds.
_WIDTH = 20


class Progress:
    def __init__(self, work: str) -> None:
        self._work = work
        self._is_live = sys.stderr.isatty()
        self._history: deque[tuple[float, int]] = deque()
        self._logged_at = time.monotonic()
        self._is_drawn = False

    def show(self, done: int, total: int, failed: int | None = None) -> None:
        now, history = time.monotonic(), self._history
        if len(history) == 1 and history[0][1] == done:  # Loading a model says nothing of the rate.
            history.clear()
        history.append((now, done))
        while len(history) > 2 and history[1][0] < now - _RATE_OVER and history[1][1] < done:
            history.popleft()
        text = f"{100 * done // max(total, 1)}%, {done:,} of {total:,} records"
        if failed is not None:
            text += f", {failed:,} failed"
        if done > history[0][1]:
            rate = (done - history[0][1]) / (now - history[0][0])
            left = timedelta(seconds=round((total - done) / rate))
            text += f", {rate:,.{0 if rate > 10 else 2}f}/s, {left} left"
        if self._is_live:
            bar = "#" * (_WIDTH * done // max(total, 1))
            # With no wrapping, and ready for a message to write over it.
            sys.stderr.write(f"\x1b[?7l[{bar:{_WIDTH}}] {text}\x1b[K\x1b[?7h\r")
            sys.stderr.flush()
            self._is_drawn = True
        elif now > self._logged_at + _LOG_EVERY:
            self._logged_at = now
            self.say(text)

    def say(self, text: str) -> None:
        self.clear()
        print(f"riomaster: {self._work}: {text}", file=sys.stderr, flush=True)

    def clear(self) -> None:
        if self._is_drawn:
            self._is_drawn = False
            sys.stderr.write("\x1b[K")
