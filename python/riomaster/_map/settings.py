"""What a call of map() tells its workers."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from .._client.client import Client
from .._options import Options


@dataclass
class Settings:
    function: Callable[..., Any]
    dataset: Any
    batch_size: int | None
    flat: bool
    with_info: bool
    workers: int
    gpus_per_worker: float | None
    concurrency: int
    timeout: float
    output_format: str
    options: Options

    @property
    def _inner(self) -> Any:
        return self.function.func if isinstance(self.function, partial) else self.function

    @property
    def is_class(self) -> bool:
        return isinstance(self._inner, type) and self._inner.__module__ != "builtins"

    @property
    def is_callable(self) -> bool:
        return "__call__" in dir(self._inner) if self.is_class else callable(self.function)

    @property
    def is_async(self) -> bool:
        return any(map(inspect.iscoroutinefunction, (self._inner, self._inner.__call__)))

    @property
    def is_inline(self) -> bool:
        """Whether calls run on the worker's main thread."""
        return self.concurrency == 1 and not self.is_async

    @property
    def retry_for(self) -> float:
        return self.options.get("retry_for", 60)

    def client(self, url: str, token: str, retry_for: float | None = None) -> Client:
        options = self.options | {"retry_for": retry_for or self.retry_for}
        if token:
            options["token"] = token
        return Client(url, auto_commit=False, batch_size=self.batch_size or 0, **options)
