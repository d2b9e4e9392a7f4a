"""A trainer's share of a pass, task by task."""

from __future__ import annotations

import contextlib
import json
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from .. import _native
from .._files import Record
from .._log import warn
from .._native import Step
from ..errors import Error, StaleLease, UsageError
from .streams import Cursor, blames, reason_of

_PATIENCE = 10


class _Lease:
    """What the loop over tasks knows of one, which another thread may end."""

    def __init__(self, stream: _native.Stream, wake: threading.Event) -> None:
        self.stream = stream
        self.ended = False
        self._wake, self._lock, self._is_last = wake, threading.Lock(), False

    def end(self) -> None:
        with self._lock:
            self.ended = True
            if self._is_last:
                self.stream.close()
        self._wake.set()

    def keep_stream(self, always: bool) -> bool:
        """Makes this the last task of its stream, if it is still open or `always`."""
        with self._lock:
            self._is_last = always or not self.ended
            if self._is_last:
                self.stream.close() if self.ended else self.stream.stop_leasing()
            return self._is_last


class Task(Cursor):
    """A lease, and an iterable of its records. Name its output by (epoch, id, position).

    Leaving `with` finishes it, and an exception fails it. Ctrl-C and ReadTimeout hand it back at no
    cost, and so does a `break` with the records that it left unread. If the lease goes stale, the
    body of the `with` is cut short, since another trainer has the records by then. If that only
    shows once the body has ended, `with` raises StaleLease.

    While it is iterated, its tail may go to a trainer that has no work, and the loop ends sooner.
    Reading `records` or `spans` keeps it as it is from then on.
    """

    def __init__(self, lease: _Lease, client: object) -> None:
        super().__init__(lease.stream, client)
        self._lease = lease
        self.epoch, text = lease.stream.task()
        task = json.loads(text)
        self.id: int = task["id"]
        self.attempt: int = task["attempt"]
        self._position: int = task["position"]
        self._records: int = task["records"]
        self._spans: list[dict[str, Any]] = task["spans"]
        self._begun = self._read = self._fixed = False

    def _fix_size(self) -> None:
        if self._begun and not self._fixed:
            self._records = self._stream.keep_rest() or self._records
        self._fixed = True

    @property
    def position(self) -> int:
        """Once the records are read, this names an output, so it checks the lease first."""
        if self._read and not self._lease.ended:
            self.check()
        return self._position

    @property
    def records(self) -> int:
        self._fix_size()
        return self._records

    @property
    def spans(self) -> list[dict[str, Any]]:
        self._fix_size()
        return self._spans

    def check(self) -> None:
        """Raises StaleLease unless the task is still this trainer's."""
        if self._lease.ended:
            raise UsageError("the task has ended")
        self._stream.check_task()

    def __iter__(self) -> Iterator[Record]:
        self._begun = True
        if not self._fixed:
            self._stream.allow_hand_back()
        while not self._lease.ended and self._stream.next_in_task():
            yield self._stream.record()
        self.check()
        self._read = True

    def _end(self, how: Callable[[], None]) -> None:
        if self._lease.ended:
            return
        self._fix_size()
        try:
            how()
        finally:
            if not self._stream.in_task():
                self._lease.end()

    def finish(self) -> None:
        self._end(self._stream.finish_task)

    def fail(self, reason: str) -> None:
        self._end(lambda: self._stream.fail_task(reason.encode(errors="backslashreplace")))

    def release(self) -> None:
        """Hands it back at no cost to the task."""
        self._end(self._stream.release_task)

    def __enter__(self) -> Task:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> bool:
        if error is not None and blames(error):
            self.fail(reason_of(error))
        elif error is not None:
            self.release()
        elif self._begun and not self._lease.ended and self._stream.unread():
            self._stream.commit()
            self.release()
        else:
            self.finish()
        return isinstance(error, StaleLease)


class _OpenTasks:
    """The tasks that were still open when the loop asked for another."""

    def __init__(self, flush: Callable[[], object] | None) -> None:
        self.wake = threading.Event()
        self._flush = flush
        self._tasks: dict[_Lease, weakref.ref[Task]] = {}
        self._warn_at: float | None = None

    def add(self, lease: _Lease, task: weakref.ref[Task]) -> None:
        self._tasks[lease] = task
        self._warn_at = time.monotonic() + _PATIENCE

    def __len__(self) -> int:
        self._tasks = {lease: task for lease, task in self._tasks.items() if not lease.ended}
        if any(not task() and not lease.ended for lease, task in self._tasks.items()):
            raise UsageError("a task was dropped unfinished: use each in a `with`")
        return len(self._tasks)

    def wait(self) -> None:
        """For one to end, or for a moment."""
        if self._flush:
            self._flush()
        elif threading.active_count() == 1 and len(self) and not self.wake.is_set():
            raise UsageError(
                "no other task can come until those that are open are finished, failed or released:"
                " use each in a `with`, or give tasks() a `flush` that ends them"
            )
        if not self.wake.wait(1) and self._warn_at and time.monotonic() > self._warn_at:
            self._warn_at = None
            warn(f"tasks() waits for {len(self)} open tasks to be finished, failed or released")
        self.wake.clear()


def tasks_of(
    stream: _native.Stream,
    read_more: Callable[[bool], _native.Stream],
    client: object,
    limit: int,
    flush: Callable[[], object] | None,
) -> Iterator[Task]:
    """A task that stays open keeps its stream, and `read_more(any_open)` gives a new one."""
    held, beside = _OpenTasks(flush), False
    while (step := stream.next_task()) != Step.END:
        if step == Step.READY:
            task = Task(lease := _Lease(stream, held.wake), client)
            reference = weakref.ref(task)
            try:
                yield task
            except GeneratorExit:
                with contextlib.suppress(Error):
                    lease.keep_stream(always=True)
                raise
            del task
            if not lease.keep_stream(always=beside):
                continue
            held.add(lease, reference)
        else:
            stream.close()
            held.wait()
        while len(held) >= limit:
            held.wait()
        beside = len(held) > 0
        stream = read_more(beside)
