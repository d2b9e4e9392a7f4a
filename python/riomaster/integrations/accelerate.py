"""Takes part in Accelerate's gradient accumulation and metrics, as a prepared loader does."""

from __future__ import annotations

import gc
import sys
import weakref
from collections.abc import Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from .adapter import Adapter

if TYPE_CHECKING:
    from ..torch import DataLoader


def accelerator_exists() -> bool:
    module = sys.modules.get("accelerate.state")
    return bool(module and module.GradientState._shared_state)


class _Loop:
    """What Accelerate reads from the loader that is being iterated."""

    end_of_dataloader = False  # Makes the last batch of a pass take an optimizer step.
    remainder = 0  # gather_for_metrics has nothing to cut off.

    def __init__(self, loader: DataLoader) -> None:
        self.loader = loader


def _find_accelerators() -> list[Any]:
    """Accelerate keeps no list of them, and tells nothing to a loader that it does not know."""
    accelerator = sys.modules["accelerate"].Accelerator
    kinds = (accelerator, *accelerator.__subclasses__())
    return [found for found in gc.get_referrers(*kinds) if type(found) in kinds]


def _gather_for_metrics(accelerator: Any, input_data: Any, use_gather_object: bool = False) -> Any:
    """Accelerate's own takes all ranks' batches to be of one size."""
    loop = accelerator.gradient_state.active_dataloader
    if not isinstance(loop, _Loop) or accelerator.num_processes == 1:
        return type(accelerator).gather_for_metrics(accelerator, input_data, use_gather_object)
    from .gather import gather_anything

    return gather_anything(accelerator, loop.loader, input_data, use_gather_object)


class AccelerateAdapter(Adapter):
    needs_last_batch = True

    def __init__(self) -> None:
        super().__init__()
        # Gradients are not saved, so a save between optimizer steps goes back to the last one.
        self._at_last_step: dict[str, Any] | None = None
        self._accelerators: weakref.WeakSet[Any] = weakref.WeakSet()

    @property
    def _gradients(self) -> Any:
        return sys.modules["accelerate.state"].GradientState()

    def iterate(self, loader: DataLoader) -> Iterator[Any]:
        return self._batches(loader, loader._new_loop())

    def _join(self, accelerator: Any) -> None:
        accelerator.gather_for_metrics = partial(_gather_for_metrics, accelerator)
        if accelerator.sync_gradients:
            # load_state() has restored its count of batches, but the save went back before them.
            accelerator.step -= accelerator.step % accelerator.gradient_accumulation_steps
        hurries = any(
            scheduler.step_with_optimizer and not scheduler.split_batches
            for scheduler in accelerator._schedulers
        )
        if hurries and accelerator.num_processes > 1:
            self._warn_once(
                f"the prepared scheduler takes {accelerator.num_processes} steps for each of the "
                "optimizer's, but len(loader) counts the steps of one rank. Give Accelerator "
                "dataloader_config=DataLoaderConfiguration(split_batches=True), and it takes one"
            )

    def _batches(self, loader: DataLoader, batches: Iterator[Any]) -> Iterator[Any]:
        if not self._accelerators:
            self._accelerators.update(_find_accelerators())
        for accelerator in self._accelerators:
            self._join(accelerator)
        gradients, loop = self._gradients, _Loop(loader)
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
