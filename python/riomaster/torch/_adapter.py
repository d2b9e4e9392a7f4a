"""What the torch loader does for whoever runs its loops."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping
from typing import Any, Generic, TypeVar

from .._loading.position import PositionedLoader
from ..errors import UsageError
from ._layout import hosts

SECOND_LOOP = (
    "the trainer is training on this loader, so a second loop over it would take batches away. "
    "Call loader.peek() to look at a batch, or make another loader, with read_only=True if it has "
    "a master"
)
_NO_CALLBACK = (
    "Lightning runs this loader without riomaster's callback, so it could not resume it. Install "
    "riomaster with pip, which tells Lightning of it, and keep it in trainer.callbacks"
)


L = TypeVar("L", bound=PositionedLoader)


class Adapter(Generic[L]):
    """For the user's own loop. Each framework has a subclass."""

    needs_last_batch = False
    """Whether the pass must count as used up as soon as its last batch is out, even if the
    transform filters all that comes after it."""

    takes_looks = True
    """Whether the loops are the user's own, and so one may be only a look at a batch."""

    @property
    def holds_loader(self) -> bool:
        """Whether it is still the one to run the loader's loops."""
        return False

    def iterate(self, loader: L) -> Iterator[Any]:
        return loader._new_loop()

    def set_epoch(self, loader: L, epoch: int) -> None:
        """Is called through the loader's `sampler`."""
        loader.set_epoch(epoch)

    def begin_epoch(self, loader: L, epoch: int) -> None:
        """Is called through the loader's `batch_sampler`, as Lightning does."""
        if not hosts and {"lightning.pytorch", "pytorch_lightning"} & sys.modules.keys():
            raise UsageError(_NO_CALLBACK)
        loader.set_epoch(epoch)

    def steps_of_mix(self) -> int | None:
        """What len() gives for a mix, if the caller cuts it into epochs."""
        return None

    def save(self, state: dict[str, Any]) -> dict[str, Any]:
        """What to save, given the position after the batches that are handed out."""
        return state

    def load(self, state: Mapping[str, Any]) -> None:
        """Comes after the loader has loaded it."""
