"""Finds out which framework is calling the torch loader.

No framework tells a loader who it is or how far it has come, so this looks at the call stack. It
imports none of them.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from types import FrameType
from typing import TYPE_CHECKING, Any

from ._log import warn
from .errors import UsageError
from .integrations.accelerate import AccelerateAdapter, accelerator_exists
from .integrations.adapter import Adapter
from .integrations.lightning_fit import FitAdapter, LightningAdapter

if TYPE_CHECKING:
    from .torch import DataLoader

USE_OUR_TRAINER = (
    "with transformers, give this loader to riomaster.transformers.Trainer, as train_dataset or "
    "eval_dataset"
)
SECOND_LOOP = (
    "the trainer is training on this loader, so a second loop over it would take batches away. "
    "Make another loader for that, with read_only=True if it has a master"
)
_LIGHTNING = ("lightning", "pytorch_lightning", "lightning_fabric")


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


class _InLightningHook(Adapter):
    """For the user's own calls in the middle of fit(), which moves the loader itself."""

    def __init__(self, fit_loop: Any) -> None:
        super().__init__()
        self._epoch = fit_loop.trainer.current_epoch

    def iterate(self, loader: DataLoader) -> Iterator[Any]:
        raise UsageError(SECOND_LOOP)

    def set_epoch(self, loader: DataLoader, epoch: int) -> None:
        if epoch != self._epoch:
            warn(f"set_epoch({epoch}) is ignored: Lightning is in epoch {self._epoch}")


def hook_adapter(last: Adapter) -> Adapter | None:
    """If the caller is a hook of the fit() that `last` serves."""
    frame: FrameType | None = sys._getframe()
    in_hook = False
    while frame and isinstance(last, FitAdapter):
        if _module(frame).partition(".")[0] in _LIGHTNING:
            in_hook |= _module(frame).endswith(".trainer.call")
            loop = frame.f_locals.get("self")
            if loop is not None and last.serves(loop):
                training = frame.f_code.co_name != "on_run_end"
                return _InLightningHook(loop) if in_hook and training else None
        frame = frame.f_back
    return None


def adapter_for(loader: DataLoader, last: Adapter) -> Adapter:
    """`last` is the loader's adapter so far, which is kept if it still fits."""
    frame: FrameType | None = sys._getframe()
    while frame and (
        _module(frame) in (__name__, "riomaster.torch") or frame.f_locals.get("self") is loader
    ):
        frame = frame.f_back
    if frame and _module(frame) == "transformers.trainer":
        if frame.f_locals.get("resume_from_checkpoint") and not loader._placed:
            raise UsageError(f"the plain Trainer has not saved the position: {USE_OUR_TRAINER}")
        if type(last) is Adapter:
            warn(f"the plain Trainer cannot resume or evaluate exactly: {USE_OUR_TRAINER}")
    while frame and _module(frame).partition(".")[0] in _LIGHTNING:
        loop = frame.f_locals.get("self")
        if type(loop).__name__ == "_FitLoop":
            return last if isinstance(last, FitAdapter) and last.serves(loop) else FitAdapter(loop)
        if type(loop).__name__ in ("_EvaluationLoop", "_PredictionLoop"):
            return last if type(last) is LightningAdapter else LightningAdapter()
        frame = frame.f_back
    if accelerator_exists() and not loader._independent:
        return last if isinstance(last, AccelerateAdapter) else AccelerateAdapter()
    return Adapter()
