"""A trainer's share of a pass, record by record."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain

from .. import _native
from .._files import Record
from .._native import Step
from ..errors import JobStopped, ReadTimeout, Refused, Unavailable


def blames(error: BaseException) -> bool:
    """Whether the work on a record may be its cause."""
    of_the_job = (JobStopped, ReadTimeout, Refused, Unavailable)
    return isinstance(error, Exception) and not isinstance(error, of_the_job)


def reason_of(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"


def blame(stream: _native.Stream, error: BaseException | None) -> None:
    if error is not None and blames(error):
        stream.blame(reason_of(error).encode(errors="backslashreplace"))


class Cursor:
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


class Records(Cursor):
    """What Client.records() returns. After a `break` or Ctrl-C, iterating again goes on."""

    def __init__(
        self, stream: _native.Stream, client: object, flush: Callable[[], object] | None
    ) -> None:
        super().__init__(stream, client)
        self._flush = flush
        self.done = False
        """Whether the pass is over. If a loop ends without that, commit() and loop again."""

    def __iter__(self) -> Iterator[Record]:
        records = chain.from_iterable(self._blocks())
        return _native.watch_unwinding(records, partial(blame, self._stream))

    def __next__(self) -> Record:
        if not self._advance():
            raise StopIteration
        return self._stream.record()

    def _blocks(self) -> Iterator[Iterable[Record]]:
        self._stream.fail_if_blamed()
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

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        blame(self._stream, error)
        self.close()
