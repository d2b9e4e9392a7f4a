"""Brings batches to a device."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable, Generator, Iterator, Mapping, MutableMapping
from typing import Any, TypeVar

import torch

from ._workers import Workers

T = TypeVar("T")


class Destination:
    """Where a loader's batches go."""

    def __init__(self, workers: Workers) -> None:
        self._workers = workers
        self.device: torch.device | None = None

    def choose(self, device: torch.device) -> None:
        """The first choice counts, and so the user's before a framework's."""
        if self.device is None:
            self.device = device
            if device.type == "cuda":
                self._workers.pin_memory()


def _each_part(batch: Any, change: Callable[[Any], Any]) -> Any:
    """A batch of the same shape, in which all but the containers is changed."""
    if isinstance(batch, Mapping):
        parts = {name: _each_part(part, change) for name, part in batch.items()}
        if not isinstance(batch, MutableMapping):
            return parts
        changed = copy.copy(batch)
        for name, part in parts.items():
            changed[name] = part
        return changed
    if isinstance(batch, tuple) and hasattr(batch, "_make") and not hasattr(batch, "to"):
        return batch._make(_each_part(part, change) for part in batch)
    if type(batch) in (list, tuple):
        return type(batch)(_each_part(part, change) for part in batch)
    if dataclasses.is_dataclass(batch) and not hasattr(batch, "to"):
        filled = copy.copy(batch)
        for field in dataclasses.fields(batch):
            object.__setattr__(filled, field.name, _each_part(getattr(batch, field.name), change))
        return filled
    return change(batch)


def to_device(batch: Any, device: torch.device | None) -> Any:
    """Moves the tensors, and whatever else has a `to` method."""
    if device is None:
        return batch
    return _each_part(batch, lambda part: part.to(device) if hasattr(part, "to") else part)


def deliver(
    steps: Iterator[tuple[T, Any]], device: torch.device
) -> Generator[tuple[T, Any], None, None]:
    """Brings the second half of each step to the device. A GPU gets the next while it works."""
    if device.type != "cuda":
        for step, batch in steps:
            yield step, to_device(batch, device)
        return
    side = torch.cuda.Stream(device)

    def send(part: Any) -> Any:
        return part.to(device, non_blocking=True) if torch.is_tensor(part) else part

    def receive(step: T, batch: Any, copied: Any) -> tuple[T, Any]:
        stream = torch.cuda.current_stream(device)
        stream.wait_event(copied)

        def keep(part: Any) -> Any:
            if torch.is_tensor(part) and not part.is_sparse:
                part.record_stream(stream)  # Or the side stream would reuse its memory too soon.
            return part

        return step, to_device(_each_part(batch, keep), device)

    held = None
    try:
        for step, batch in steps:
            with torch.cuda.stream(side):
                sent = step, _each_part(batch, send), side.record_event()
            ready, held = held, sent
            if ready:
                yield receive(*ready)
    except Exception:
        if held:  # The error is that of a later batch.
            yield receive(*held)
        raise
    if held:
        yield receive(*held)
