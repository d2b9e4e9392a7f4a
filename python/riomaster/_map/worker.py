"""A worker process. It saves its results every few seconds, and only then tells the master."""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import pickle
import shutil
import signal
import threading
import time
from collections import deque
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from queue import Empty
from typing import Any, TypeVar

from .. import _native
from .._client.streams import reason_of
from ..errors import Error, MapFailed, Unavailable
from .caller import Caller, Miscount, Outage, traceback_of
from .canary import Canary
from .feed import Feed
from .gauges import DOUBTED, FAILED, OBEYED, ORDERED, SETTLED, WAITING, WORKED, Gauges
from .orders import Bundle, Orders
from .processes import reseed, share_cores
from .runners import Ended, Start, start_runner
from .settings import Settings
from .storage import naming_errors
from .unsaved import Unsaved

T = TypeVar("T")

REDIRECT = signal.SIGURG  # It does nothing to a process that has no handler yet.
_SAVE_EVERY = 3.0  # Seconds.
_QUICK, _MOST_IN_BUNDLE = 0.02, 256  # Quick calls share the cost of a bundle.
_AHEAD = 16  # Times `concurrency`: how many calls may overtake a slow one.


class _Stopped(BaseException):
    pass


class _Redirected(BaseException):
    pass


def work(settings: Settings, gauges: Gauges, pipe: Connection, orders: Path) -> None:
    share_cores()
    threading.Thread(target=_end_with_parent, args=[orders.parent], daemon=True).start()
    _Worker(settings, gauges, pipe, orders.with_name("canary")).run(orders)


def _end_with_parent(scratch: Path) -> None:
    multiprocessing.parent_process().join()  # type: ignore[union-attr]
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(1)


class _Worker:
    _start: Start
    _stream: _native.Stream
    _unsaved: Unsaved

    def __init__(self, settings: Settings, gauges: Gauges, pipe: Connection, canary: Path) -> None:
        self._settings, self._gauges, self._slots = settings, gauges.view(), gauges.slots()
        self._pipe, self._lock = pipe, threading.Lock()
        self._canary = Canary(canary, settings.options.get("columns"))
        self._caller = Caller(settings, self._gauges, self._canary, self._doubt)
        self._ended = Ended()
        self._pending: deque[Bundle] = deque()
        self._running: set[Bundle] = set()
        self._mark: _native.Mark | None = None
        self._saved_at = 0.0
        self._must_stop = self._may_stop = False

    def _tell(self, kind: str, what: object) -> None:
        with self._lock:
            self._pipe.send((kind, what))

    def _doubt(self, text: str) -> None:
        if not self._gauges[DOUBTED]:
            self._tell("doubt", text)
        self._gauges[DOUBTED] += 1

    def _on_signal(self, number: int, _: object) -> None:
        if number != REDIRECT and not self._must_stop:
            self._must_stop = True
            # A call gives no true result if it catches _Stopped, or the signal ends its child.
            for bundle in self._running:
                bundle.outcomes = bundle.outcomes[:] if self._settings.is_inline else []
        if self._may_stop:
            self._check()

    def _check(self) -> None:
        gauges = self._gauges
        if self._must_stop or (gauges[WAITING] and gauges[ORDERED] != gauges[OBEYED]):
            self._may_stop = False
            raise _Stopped if self._must_stop else _Redirected

    def _wait(self, work: Callable[..., T], *arguments: Any, for_master: bool = False) -> T:
        """Signals raise only in here, so that no save is left half done."""
        try:
            self._gauges[WAITING], self._may_stop = for_master, True
            self._check()
            return work(*arguments)
        finally:
            self._gauges[WAITING] = self._may_stop = False

    def run(self, orders_path: Path) -> None:
        for number in (signal.SIGINT, signal.SIGTERM, REDIRECT):
            signal.signal(number, self._on_signal)
        os.register_at_fork(after_in_child=lambda: signal.signal(signal.SIGTERM, signal.SIG_DFL))
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGINT, signal.SIGTERM})
        try:
            self._make()
            while True:
                while self._gauges[ORDERED] == self._gauges[OBEYED]:
                    self._wait(time.sleep, 0.01)
                self._gauges[OBEYED] = serial = self._gauges[ORDERED]
                orders = pickle.loads(orders_path.read_bytes())
                with naming_errors(orders.parts.storage):
                    self._round(orders)
                self._tell("idle", serial)
        except _Stopped:
            self._tell("stopped", "")
        except Outage as outage:
            self._tell("outage", outage.args)
        except Error as error:
            self._tell("error", error)
        except Exception as error:
            self._tell("error", MapFailed(f"a worker has failed:\n{traceback_of(error)}"))

    def _make(self) -> None:
        arguments = self._caller, self._settings.is_async, self._slots, self._ended
        try:
            self._start = self._wait(start_runner, *arguments)
        except Exception as error:
            self._tell("unmade", (reason_of(error), f"On making the class:\n{traceback_of(error)}"))
            raise _Stopped from None
        if self._settings.workers > 1:  # They have made the same model, and now must draw apart.
            reseed()

    def _round(self, orders: Orders) -> None:
        self._caller.orders, self._unsaved = orders, Unsaved(orders.parts)
        self._saved_at, self._mark = time.monotonic(), None
        client = self._settings.client(orders.url, orders.token)
        self._tell("trainer", client.trainer)
        self._stream = client._native.read("train", 0, False, False)
        try:
            with contextlib.suppress(_Redirected, Unavailable):
                self._work_on(Feed(self._stream, orders))
            self._drain()
        except Miscount as miscount:
            self._pending.clear()
            self._unsaved, self._mark = Unsaved(orders.parts), None
            raise MapFailed(str(miscount)) from None
        finally:
            while self._pending:
                self._collect()
            self._save()
            with contextlib.suppress(Error):
                client.close()

    def _work_on(self, feed: Feed) -> None:
        settings, size = self._settings, 1
        while not feed.ended:
            bundles = self._wait(feed.take, settings.batch_size or size, for_master=True)
            began = time.monotonic()
            for bundle in bundles:
                self._submit(bundle)
            quick = settings.is_inline and time.monotonic() - began < _QUICK
            size = min(2 * size, _MOST_IN_BUNDLE) if quick else 1
            if not bundles and not feed.ended:
                self._drain()
                self._save()
                self._wait(self._stream.commit, for_master=True)

    def _submit(self, bundle: Bundle) -> None:
        while self._running and self._is_too_much(bundle):
            self._await_one()
        if bundle.suspect and not bundle.suspect.has_failed:
            self._save()
        self._pending.append(bundle)
        self._running.add(bundle)
        self._wait(self._start, bundle)
        most = self._settings.concurrency
        while len(self._running) >= most or len(self._pending) >= _AHEAD * most:
            self._await_one()

    def _is_too_much(self, bundle: Bundle) -> bool:
        if not self._caller.orders.strikes.suspects:
            return False
        together = [bundle, *self._running]
        records = sum(len(one.numbers) for one in together)
        return any(one.suspect and one.suspect.limit < records for one in together)

    def _drain(self) -> None:
        while self._running:
            self._await_one()

    def _await_one(self) -> None:
        with contextlib.suppress(Empty):
            if isinstance(ended := self._wait(self._ended.get, True, 0.5), BaseException):
                raise ended
            self._running.remove(ended)
        while self._pending and self._pending[0] not in self._running:
            self._mark = self._collect().mark or self._mark
        if self._unsaved.has_whole_part or time.monotonic() > self._saved_at + _SAVE_EVERY:
            self._save(goes_on=True)

    def _collect(self) -> Bundle:
        self._unsaved.add(bundle := self._pending.popleft())
        if settled := len(bundle.outcomes) - bundle.outcomes.count(None):
            self._gauges[WORKED] += 1
            self._gauges[SETTLED] += settled
            self._gauges[FAILED] += [*map(type, bundle.outcomes)].count(str)
        return bundle

    def _save(self, goes_on: bool = False) -> None:
        self._canary.share()
        self._unsaved.save(goes_on)
        self._saved_at = time.monotonic()
        if self._mark:
            with contextlib.suppress(Error):  # The next read raises it.
                self._stream.commit_up_to(self._mark)
