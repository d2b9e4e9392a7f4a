"""Takes part in Accelerate's gradient accumulation, as a prepared loader does."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from ._adapter import Adapter

if TYPE_CHECKING:
    from .torch import DataLoader


def accelerator_exists() -> bool:
    module = sys.modules.get("accelerate.state")
    return bool(module and module.GradientState._shared_state)


class _Loop:
    """What Accelerate reads from the loader that is being iterated."""

    end_of_dataloader = False  # Makes the last batch of a pass take an optimizer step.
    remainder = 0  # gather_for_metrics has nothing to cut off.


class AccelerateAdapter(Adapter):
    needs_last_batch = True

    def __init__(self) -> None:
        # Gradients are not saved, so a save between optimizer steps goes back to the last one.
        self._at_last_step: dict[str, Any] | None = None

    @property
    def _gradients(self) -> Any:
        return sys.modules["accelerate.state"].GradientState()

    def iterate(self, loader: DataLoader) -> Iterator[Any]:
        return self._batches(loader, loader._new_loop())

    def _batches(self, loader: DataLoader, batches: Iterator[Any]) -> Iterator[Any]:
        gradients, loop = self._gradients, _Loop()
        gradients._add_dataloader(loop)
        try:
            for batch in batches:
                if gradients.sync_gradients:
                    self._at_last_step = loader._state_before_batch
                loop.end_of_dataloader = loader._used_up
                yield batch
        finally:
            if gradients.initialized:
                gradients._remove_dataloader(loop)
                if gradients.sync_gradients:
                    self._at_last_step = None

    def save(self, state: dict[str, Any]) -> dict[str, Any]:
        if self._at_last_step and accelerator_exists() and not self._gradients.sync_gradients:
            return self._at_last_step
        return state

    def load(self, state: Mapping[str, Any]) -> None:
        self._at_last_step = None
