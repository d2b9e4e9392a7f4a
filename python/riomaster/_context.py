"""How torch's loader starts its workers."""

from __future__ import annotations

import multiprocessing
from multiprocessing.context import BaseContext
from multiprocessing.synchronize import Semaphore
from typing import Any


class _Flag:
    """As much of an Event as torch uses, with no lock."""

    def __init__(self, semaphore: Semaphore) -> None:
        self._semaphore = semaphore

    def set(self) -> None:
        self._semaphore.release()

    def is_set(self) -> bool:
        return self._semaphore.get_value() > 0


class KillSafeContext(BaseContext):
    """The user's context, or the default one, but for its Event.

    A worker looks at an Event before each batch. If it is killed while it holds a real one's lock,
    the main process waits for that lock for ever, and never raises the error.
    """

    def __init__(self, context: Any) -> None:
        self._context = context

    def get_context(self, method: str | None = None) -> Any:
        return (self._context or multiprocessing).get_context(method)

    def get_start_method(self, allow_none: bool = False) -> Any:
        return self.get_context().get_start_method(allow_none)

    @property
    def Process(self) -> Any:
        return self.get_context().Process

    def Event(self) -> Any:
        return _Flag(self.Semaphore(0))
