"""Finds out which framework is calling the torch loader.

No framework tells a loader who it is or how far it has come, so this looks at the call stack. It
imports none of them.
"""

from __future__ import annotations

import sys
from types import FrameType
from typing import TYPE_CHECKING

from ._accelerate import AccelerateAdapter, accelerator_exists
from ._adapter import Adapter
from ._lightning import FitAdapter, LightningAdapter
from ._log import warn
from .errors import UsageError

if TYPE_CHECKING:
    from .torch import DataLoader

USE_OUR_TRAINER = (
    "with transformers, give this loader to riomaster.transformers.Trainer, as train_dataset or "
    "eval_dataset"
)
_LIGHTNING = ("lightning", "pytorch_lightning", "lightning_fabric")


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def adapter_for(loader: DataLoader, last: Adapter) -> Adapter:
    """`last` is the loader's adapter so far, which is kept if it still fits."""
    frame: FrameType | None = sys._getframe()
    while frame and _module(frame) in (__name__, "riomaster.torch"):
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
