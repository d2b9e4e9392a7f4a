"""An exception of the user's dataset or functions, on its way to the loop."""

from __future__ import annotations

import pickle
import sys
import traceback
from collections.abc import Callable, Sequence
from typing import Any

from ..errors import DataError

_PLACES_NAMED = 4


def name_of(path: str, index: int, source: str = "") -> str:
    return f"record {index} of {path!r}" if path else f"index {index} of {source or 'the dataset'}"


class Stale(Exception):
    """A record is not as it was measured. It has what that was then, and what it is now."""


class Failure:
    """torch would raise another exception in its place, and often of another type."""

    def __init__(
        self, error: Exception, who: str, slots: Sequence[int] | None = None, in_worker: str = ""
    ) -> None:
        """`slots` are the places in the batch of the records at fault, unless it may be any."""
        self._error, self._who, self._slots, self._worker_traceback = error, who, slots, in_worker

    def __reduce__(self) -> tuple[Any, ...]:
        text = "".join(traceback.format_exception(self._error))
        return Failure, (_portable(self._error), self._who, self._slots, text)

    def naming(
        self, places: Sequence[tuple[Any, ...]], discard: Callable[[str], None] | None = None
    ) -> Exception:
        """The exception to raise. Each place of the batch begins as an Info does. `discard` takes
        a source whose measures are stale."""
        error = self._error
        if isinstance(error, Stale) and self._slots and discard:
            path, index, source, *_ = places[self._slots[0]]
            discard(source)
            return DataError(
                f"{name_of(path, index, source)} was {error.args[0]} when it was measured, and is "
                f"{error.args[1]} now. The data or a function has changed, or that draws random "
                "numbers, which it must not. The next start measures again"
            )
        if isinstance(error, StopIteration):  # It would pass for the end of the pass.
            error = RuntimeError(f"{self._who} raised StopIteration")
            error.__cause__ = self._error
        if self._slots is not None:
            places = [places[slot] for slot in self._slots]
        names = ", ".join(name_of(*place[:3]) for place in places[:_PLACES_NAMED])
        more = ", ..." * (len(places) > _PLACES_NAMED)
        note = f"riomaster: {self._who} raised this on {names}{more}"
        if self._worker_traceback:
            note += f", in a worker:\n{self._worker_traceback}"
        if sys.version_info >= (3, 11):
            error.add_note(note)
        else:
            error.args += (note,)
        return error


def _pickles(thing: object) -> bool:
    try:
        copy = pickle.loads(pickle.dumps(thing))
    except Exception:
        return False
    return not isinstance(thing, Exception) or str(copy) == str(thing)


def _portable(error: Exception) -> object:
    return error if _pickles(error) else _Likeness(error)


class _Likeness:
    """Unpickles as the exception, without calling an __init__ that takes other arguments."""

    def __init__(self, error: Exception) -> None:
        self._error = error

    def __reduce__(self) -> tuple[Any, ...]:
        error = self._error
        kind = next(filter(_pickles, type(error).__mro__))
        fields = {name: value for name, value in vars(error).items() if _pickles(value)}
        return _rebuild, (kind, error.args if _pickles(error.args) else (str(error),), fields)


def _rebuild(kind: type[Exception], args: tuple[Any, ...], fields: dict[str, Any]) -> Exception:
    error = kind.__new__(kind)
    error.args = args
    vars(error).update(fields)
    return error
