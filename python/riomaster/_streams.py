"""A trainer's share of a pass, record by record or task by task."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any

from . import _native
from ._files import Record
from ._native import Step
from .errors import ReadTimeout, StaleLease, UsageError


class _Cursor:
    def __init__(self, stream: _native.Stream, client: object) -> None:
        self._stream = stream
        self._client = client  # It closes when nothing refers to it.

    @property
    def path(self) -> str:
        """The file of the record that was just yielded, as the master names it."""
        return self._stream.path()

    @property
    def index(self) -> int:
        """That record's place in its file. With `path` it is the same on every attempt."""
        return self._stream.index()


class Records(_Cursor):
    """What Client.records() returns. After a `break` or Ctrl-C, iterating again goes on."""

    def __init__(
        self, stream: _native.Stream, client: object, flush: Callable[[], object] | None
    ) -> None:
        super().__init__(stream, client)
        self._flush = flush
        self.done = False
        """Whether the pass is over. If a loop ends without that, commit() and loop again."""

    def __iter__(self) -> Iterator[Record]:
        return chain.from_iterable(self._blocks())

    def __next__(self) -> Record:
        if not self._advance():
            raise StopIteration
        return self._stream.record()

    def _blocks(self) -> Iterator[Iterable[Record]]:
        while self._advance():
            yield (self._stream.record(),)
            yield self._stream.ready()

    def _advance(self) -> bool:
        while (step := self._stream.next()) == Step.COMMIT_NEEDED and self._flush:
            self._flush()
            self.commit()
        self.done = step == Step.END
        return step == Step.READY

    def commit(self) -> None:
        """Reports every record yielded so far as consumed, and waits for the master."""
        self._stream.commit()

    def close(self) -> None:
        """Hands back what is not consumed."""
        self._stream.close()

    def __enter__(self) -> Records:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Task(_Cursor):
    """A lease, and an iterable of its records. Name its output by (epoch, id, position).

    Leaving `with` finishes it, and an exception fails it. Ctrl-C and ReadTimeout hand it back at no
    cost, and so does a `break` with the records that it left unread. If the lease goes stale, the
    body of the `with` is cut short, since another trainer has the records by then.

    While it is iterated, its tail may go to a trainer that has no work, and the loop ends sooner.
    Reading `records` or `spans` keeps it as it is from then on.
    """

    def __init__(self, stream: _native.Stream, client: object) -> None:
        super().__init__(stream, client)
        self.epoch, text = stream.task()
        task = json.loads(text)
        self.id: int = task["id"]
        self.position: int = task["position"]
        self.attempt: int = task["attempt"]
        self._records: int = task["records"]
        self._spans: list[dict[str, Any]] = task["spans"]
        self._begun = self._ended = self._fixed = False

    def _fix_size(self) -> None:
        if self._begun and not self._fixed:
            self._records = self._stream.keep_rest() or self._records
        self._fixed = True

    @property
    def records(self) -> int:
        self._fix_size()
        return self._records

    @property
    def spans(self) -> list[dict[str, Any]]:
        self._fix_size()
        return self._spans

    def __iter__(self) -> Iterator[Record]:
        self._begun = True
        if not self._fixed:
            self._stream.allow_hand_back()
        while not self._ended:
            if self._stream.next_in_task():
                yield self._stream.record()
            elif self._stream.cut_short():
                raise StaleLease(f"task {self.id} is no longer this trainer's")
            else:
                return
        raise UsageError("the task has ended")

    def _end(self, how: Callable[[], None]) -> None:
        if not self._ended:
            self._fix_size()
            how()
            self._ended = True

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
        if isinstance(error, Exception) and not isinstance(error, (StaleLease, ReadTimeout)):
            self.fail(f"{type(error).__name__}: {error}")
        elif error is not None:
            self.release()
        elif self._begun and not self._ended and self._stream.unread():
            self._stream.commit()
            self.release()
        else:
            self.finish()
        return isinstance(error, StaleLease)
