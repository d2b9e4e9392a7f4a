"""This machine's workers. One that crashes, hangs or goes bad is replaced."""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import pickle
import signal
import time
from collections import Counter
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any

from .._log import warn
from ..errors import Error, MapFailed
from . import gauges as at
from .health import OUTAGE, Health
from .orders import Orders
from .processes import environments_of, start_process
from .settings import Settings
from .strikes import CRASH, HANG, KILL
from .worker import REDIRECT, work

_GRACE = 10.0  # Seconds that a worker gets to save and end.
_LONGEST_PAUSE = 10.0
_MOST_ENDS = 30  # For each worker, outside any call and with nothing saved meanwhile.


class _Member:
    """One worker process, as its supervisor sees it."""

    def __init__(self, settings: Settings, orders: Path, environment: dict[str, str]) -> None:
        gauges = at.Gauges(settings.concurrency, settings.batch_size or 1)
        self.gauges, self._slots = gauges.view(), gauges.slots()
        self.pipe, far_end = multiprocessing.Pipe(duplex=False)
        with far_end:
            self.process = start_process(
                work, settings, gauges, far_end, orders, environment=environment
            )
        self.said: dict[str, Any] = {}
        self._seen: Counter[int] = Counter()
        self._calls: dict[int, tuple[tuple[int, int], float]] = {}
        self.hung: list[list[int]] = []
        self.kill_at = float("inf")

    def listen(self) -> None:
        with contextlib.suppress(EOFError, OSError):
            while self.pipe.poll():
                kind, self.said[kind] = self.pipe.recv()

    def news(self, gauge: int) -> int:
        before, self._seen[gauge] = self._seen[gauge], self.gauges[gauge]
        return self._seen[gauge] - before

    def busy_slots(self) -> list[list[int]]:
        return [slot.tolist() for slot in self._slots if slot[at.COUNT] != at.IDLE]

    def watch(self, timeout: float) -> None:
        now = time.monotonic()
        for number, slot in enumerate(self._slots):
            call = slot[at.CALLS], slot[at.NUMBERS]
            if slot[at.COUNT] == at.IDLE or self._calls.get(number, [None])[0] != call:
                self._calls[number] = call, now
            elif now > self._calls[number][1] + timeout and not self.hung:
                self.hung = [slot.tolist()]
                self.process.terminate()
        if self.hung or "outage" in self.said or "stopped" in self.said:
            self.kill_at = min(self.kill_at, now + (1 if self.hung else _GRACE))
        if now > self.kill_at:
            self.process.kill()
        elif self.gauges[at.WAITING] and self.gauges[at.ORDERED] != self.gauges[at.OBEYED]:
            os.kill(self.process.pid, REDIRECT)  # type: ignore[arg-type]


class Crew:
    _orders: Orders

    def __init__(self, settings: Settings, scratch: Path) -> None:
        self._settings, self._orders_path = settings, scratch / "orders"
        self._environments = environments_of(settings.workers, settings.gpus_per_worker)
        self._members: dict[int, _Member] = {}
        self._start_at = dict.fromkeys(range(settings.workers), 0.0)
        self._bad_starts: Counter[int] = Counter()
        self._serial = self._ends = 0
        self.health = Health(settings.retry_for)
        self.settled = self.failed = 0

    def order(self, orders: Orders) -> None:
        self._orders = orders
        self._write_orders()
        self._serial += 1

    def _write_orders(self) -> None:
        self._orders.strikes.refresh()  # Or each new worker would read them all.
        draft = self._orders_path.with_suffix(".new")
        draft.write_bytes(pickle.dumps(self._orders))
        draft.replace(self._orders_path)

    def progressed(self) -> None:
        self._ends = 0

    def tend(self, seconds: float) -> bool:
        """Waits that long at most, and returns whether the round is over."""
        for place, start_at in self._start_at.items():
            if place not in self._members and time.monotonic() >= start_at:
                self._members[place] = _Member(
                    self._settings, self._orders_path, self._environments[place]
                )
        members = list(self._members.items())
        for _, member in members:
            member.gauges[at.ORDERED] = self._serial
        wait([one for _, m in members for one in (m.pipe, m.process.sentinel)], seconds)
        for place, member in members:
            alive = member.process.is_alive()
            self._hear(place, member)
            member.watch(self._settings.timeout) if alive else self._bury(place)
        return any(member.said.get("idle") == self._serial for _, member in members)

    def _hear(self, place: int, member: _Member) -> None:
        member.listen()
        if "error" in member.said:
            raise member.said["error"]
        self.settled += member.news(at.SETTLED)
        self.failed += member.news(at.FAILED)
        if member.news(at.WORKED):
            self.health.worked()
            self._bad_starts[place] = 0
        if "doubt" in member.said and (doubts := member.news(at.DOUBTED)):
            self.health.trouble(member.said["doubt"], doubts)
        if "unmade" in member.said and not self.health.has_worked:
            raise MapFailed(f"the function has never worked. {member.said['unmade'][1]}")

    def _bury(self, place: int) -> None:
        member = self._members.pop(place)
        said, status = member.said, member.process.exitcode or 0
        slots = member.hung or ([] if "stopped" in said else member.busy_slots())
        numbers = [n for slot in slots for n in slot[at.NUMBERS : at.NUMBERS + slot[at.COUNT]]]
        reason, raised = said.get("outage") or said.get("unmade") or ("", "")
        if raised:
            cause, points = f"nothing worked after {reason}", CRASH
        elif member.hung:
            cause, points = (
                f"a call took longer than the timeout of {self._settings.timeout:g} s",
                HANG,
            )
        elif status < 0:
            cause, points = (
                f"it died of {signal.Signals(-status).name}",
                KILL if status == -9 else CRASH,
            )
        else:
            cause, points = f"it exited with status {status}", CRASH
        where = f" at {self._orders.parts.job.name(min(numbers))}" if numbers else ""
        if numbers:
            vouched = all(slot[at.VOUCHED] for slot in slots)
            self._orders.strikes.add(numbers, points, vouched, f"its worker ended, since {cause}")
            self._write_orders()
        if "trainer" in said:  # Its leases need not wait for a timeout.
            with contextlib.suppress(Error):
                master = self._settings.client(self._orders.url, self._orders.token, retry_for=0.1)
                master.call("Heartbeat", trainer=said["trainer"], leaving=True)
        warn(f"map: replacing a worker{where}, since {cause}")
        if raised or not slots:
            self._start_at[place] = time.monotonic() + min(
                0.1 * 2 ** self._bad_starts[place], _LONGEST_PAUSE
            )
            self._bad_starts[place] += self._bad_starts[place] < 10
        if raised or slots or "trainer" not in said:
            self.health.trouble(
                raised or f"A worker ended{where}, since {cause}",
                1 if slots and not raised else OUTAGE,
            )
        else:
            self._ends += 1
            if self._ends > _MOST_ENDS * self._settings.workers:
                raise MapFailed(f"workers keep ending outside the function, the last since {cause}")

    def stop(self) -> None:
        """They save what they have done."""
        processes = [member.process for member in self._members.values()]
        self._members.clear()
        try:
            deadline = time.monotonic() + _GRACE
            while (left := [p for p in processes if p.is_alive()]) and time.monotonic() < deadline:
                for process in left:
                    process.terminate()  # Again, since a signal may miss the start of a wait.
                wait([process.sentinel for process in left], 0.2)
        finally:
            for process in processes:
                process.kill()
                process.join()
