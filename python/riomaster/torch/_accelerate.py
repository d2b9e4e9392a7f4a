"""Takes part in Accelerate's checkpoints, accumulation and metrics, as its own loaders do.

Accelerate leaves a loader as it is if that says that it is prepared. It has no hook that tells a
loader of it, so a few of its public methods are wrapped. They act as ever without one of ours.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Mapping
from functools import cache, wraps
from typing import Any, cast

from ..errors import UsageError
from . import _accelerate_saves as accelerate_saves
from ._adapter import Adapter
from ._device import Destination
from ._lockstep import Lockstep
from ._versions import rely_on


def _accelerator_exists() -> bool:
    module = sys.modules.get("accelerate.state")
    return bool(module and getattr(module.GradientState, "_shared_state", True))


def _gradients() -> Any:
    return sys.modules["accelerate.state"].GradientState()


class Preparable:
    """What Accelerate asks of a loader. One that is prepared it neither shards nor rebuilds."""

    _prepared = False
    _destination: Destination
    _loader: object

    @property
    def _is_accelerate_prepared(self) -> bool:
        # If Accelerate was imported after the loader was made, this is the only sign of prepare().
        if not self._prepared and _accelerator_exists():
            _prepare(self, sys.modules["accelerate"].PartialState().device)
        return True

    @_is_accelerate_prepared.setter
    def _is_accelerate_prepared(self, _: bool) -> None:
        pass


def _prepare(loader: Preparable, device: Any) -> None:
    _wrap_methods()
    loader._prepared = True
    if device is not None:
        loader._destination.choose(device)


def _wrap(owner: type, name: str, wrapper: Callable[..., Any]) -> None:
    """`wrapper` gets the method, and then its arguments."""
    method = getattr(owner, name)
    setattr(owner, name, wraps(method)(lambda *given, **more: wrapper(method, *given, **more)))


def watch_prepare() -> None:
    if "accelerate.accelerator" in sys.modules:
        _wrap_prepare()


@cache
def _wrap_prepare() -> None:
    accelerator = sys.modules["accelerate"].Accelerator
    _wrap(accelerator, "prepare_data_loader", _prepare_data_loader)
    _wrap(accelerator, "save_state", _save_state)
    _wrap(accelerator, "load_state", _load_state)


@cache
def _wrap_methods() -> None:
    accelerate = sys.modules["accelerate"]
    rely_on(
        "accelerate",
        accelerate,
        """state.AcceleratorState._shared_state state.GradientState._shared_state
        state.GradientState._add_dataloader state.GradientState._remove_dataloader
        state.GradientState.dataloader_references scheduler.AcceleratedScheduler(split_batches)""",
    )
    _wrap_prepare()
    _wrap(accelerate.Accelerator, "backward", _backward)
    _wrap(accelerate.Accelerator, "accumulate", _accumulate)
    _wrap(accelerate.Accelerator, "gather_for_metrics", _gather_for_metrics)
    _wrap(accelerate.scheduler.AcceleratedScheduler, "step", _step)


def _prepare_data_loader(
    method: Any,
    accelerator: Any,
    data_loader: Any,
    device_placement: Any = None,
    *rest: Any,
    **more: Any,
) -> Any:
    if isinstance(data_loader, Preparable):
        rely_on("accelerate", accelerator, "_dataloaders")
        places = accelerator.device_placement if device_placement is None else device_placement
        _prepare(data_loader, accelerator.device if places else None)
        if isinstance(data_loader._loader, Lockstep) and not data_loader._loader._placed:
            accelerate_saves.hand_over(accelerator, cast(Any, data_loader))
    return method(accelerator, data_loader, device_placement, *rest, **more)


def _prepared_by(accelerator: Any) -> list[Any]:
    """Our loaders that have a position to keep."""
    loaders: list[Any] = getattr(accelerator, "_dataloaders", [])
    ours = [loader for loader in loaders if isinstance(loader, Preparable)]
    return [
        one for one in ours if isinstance(one._loader, Lockstep) and not one._loader._member.closed
    ]


def _save_state(method: Any, accelerator: Any, *arguments: Any, **options: Any) -> Any:
    def save(models: object, weights: object, folder: str) -> None:
        accelerate_saves.save(accelerator, _prepared_by(accelerator), folder)

    with accelerator.register_save_state_pre_hook(save):
        return method(accelerator, *arguments, **options)


def _load_state(method: Any, accelerator: Any, *arguments: Any, **options: Any) -> Any:
    def load(models: object, folder: str) -> None:
        accelerate_saves.load(accelerator, _prepared_by(accelerator), folder)

    with accelerator.register_load_state_pre_hook(load):
        return method(accelerator, *arguments, **options)


def _loops() -> list[Any]:
    return [loop for loop in _gradients().dataloader_references if loop is not None]


def _backward(method: Any, accelerator: Any, *arguments: Any, **options: Any) -> Any:
    """It tells a loader for training from one for evaluation."""
    _Loop.any_trains = True
    _note_whose(loops := _loops())
    for loop in loops:
        if isinstance(loop, _Loop):
            loop.trains()
    return method(accelerator, *arguments, **options)


def _note_whose(loops: list[Any]) -> None:
    if loops:
        _Loop.ours_train = all(isinstance(loop, _Loop) for loop in loops)


def _accumulate(method: Any, accelerator: Any, *models: Any) -> Any:
    if isinstance(_gradients().active_dataloader, _Loop) and accelerator.sync_gradients:
        # load_state() has restored its count of batches, but the save went back before them.
        accelerator.step -= accelerator.step % accelerator.gradient_accumulation_steps
    return method(accelerator, *models)


def _gather_for_metrics(
    method: Any, accelerator: Any, input_data: Any, use_gather_object: bool = False
) -> Any:
    """Accelerate's own takes all ranks' batches to be of one size."""
    loop = accelerator.gradient_state.active_dataloader
    if not isinstance(loop, _Loop):
        return method(accelerator, input_data, use_gather_object)
    from ._gather import gather_anything

    return gather_anything(accelerator, loop.loader, input_data, use_gather_object)


def _step(method: Any, scheduler: Any, *arguments: Any, **options: Any) -> Any:
    """Accelerate's own takes a step for each process, but len(loader) counts the steps of one."""
    _note_whose(_loops())
    given = scheduler.split_batches
    scheduler.split_batches |= _Loop.ours_train
    try:
        return method(scheduler, *arguments, **options)
    finally:
        scheduler.split_batches = given


class _Loop:
    """What Accelerate reads from the loader that is being iterated."""

    end_of_dataloader = False  # Makes the last batch of a pass take an optimizer step.
    remainder = 0  # gather_for_metrics has nothing to cut off.

    any_trains = False
    ours_train = False  # As of the latest loop in which the model has changed.

    def __init__(self, loader: Lockstep, adapter: AccelerateAdapter) -> None:
        self.loader, self._adapter = loader, adapter

    def trains(self) -> None:
        self._adapter.trains, loader = True, self.loader
        if loader._lacks_position and not (loader._loaded or loader._told_to_start):
            raise UsageError(
                "load_state() has found no position of this loader's files in its checkpoint. To "
                "go on without one, call loader.reset(), or loader.set_epoch() with an epoch"
            )


def find_adapter() -> Adapter[Lockstep]:
    return AccelerateAdapter() if _accelerator_exists() else Adapter()


class AccelerateAdapter(Adapter[Lockstep]):
    needs_last_batch = True

    def __init__(self) -> None:
        _wrap_methods()
        # Gradients are not saved, so a save between optimizer steps goes back to the last one.
        self._at_last_step: dict[str, Any] | None = None
        self._start: dict[str, Any] | None = None  # Of an unfinished loop that would start over.
        self.trains = False

    @property
    def holds_loader(self) -> bool:
        return _accelerator_exists()

    def iterate(self, loader: Lockstep) -> Iterator[Any]:
        return self._batches(loader, super().iterate(loader))

    def _batches(self, loader: Lockstep, batches: Iterator[Any]) -> Iterator[Any]:
        gradients, loop = _gradients(), _Loop(loader, self)
        gradients._add_dataloader(loop)
        try:
            self._start = None
            for batch in batches:
                if loader._restart and not self._start:
                    self._start = loader._state_before_batch
                if gradients.sync_gradients:
                    self._at_last_step = loader._state_before_batch
                loop.end_of_dataloader = loader._used_up
                yield batch
            self._start = None
        finally:
            if gradients.initialized:
                gradients._remove_dataloader(loop)
                if gradients.sync_gradients:
                    self._at_last_step = None

    def save(self, state: dict[str, Any]) -> dict[str, Any]:
        if self._start and _Loop.any_trains and not self.trains:
            return self._start  # The next evaluation is a whole one, also after load_state().
        if self._at_last_step and _accelerator_exists() and not _gradients().sync_gradients:
            return self._at_last_step
        return state

    def load(self, state: Mapping[str, Any]) -> None:
        self._at_last_step = self._start = None
