"""How torch's loader starts its workers."""

from __future__ import annotations

import multiprocessing
import threading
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
    """The user's context, or the default one, without the locks that a worker's death leaves held.

    The main process would wait for such a lock for ever, and never raise the error.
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
        """A worker looks at it before each batch, and may be killed just then."""
        return _Flag(self.Semaphore(0))

    def Queue(self, maxsize: int = 0) -> Any:
        """A worker's death, like Ctrl-C, raises at any point of the main thread. Within put() that
        can leave the lock held, and torch then calls put() again to end the workers."""
        queue = self.get_context().Queue(maxsize)
        queue._notempty = threading.Condition(threading.RLock())
        return queue
