"""What the torch loader does for whoever runs its loops."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from .._log import warn

if TYPE_CHECKING:
    from ..torch import DataLoader


class Adapter:
    """For the user's own loop. Each framework has a subclass."""

    needs_last_batch = False
    """Whether the pass must count as used up as soon as its last batch is out, even if the
    transform filters all that comes after it."""

    def __init__(self) -> None:
        self._said: set[str] = set()

    def _warn_once(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            warn(message)

    def iterate(self, loader: DataLoader) -> Iterator[Any]:
        return loader._new_loop()

    def set_epoch(self, loader: DataLoader, epoch: int) -> None:
        """Is called through the loader's `sampler`."""
        loader.set_epoch(epoch)

    def steps_of_mix(self) -> int | None:
        """What len() gives for a mix, if the caller cuts it into epochs."""
        return None

    def save(self, state: dict[str, Any]) -> dict[str, Any]:
        """What to save, given the position after the batches that are handed out."""
        return state

    def load(self, state: Mapping[str, Any]) -> None:
        """Comes after the loader has loaded it."""
