"""The callback that Lightning adds to every Trainer, through this package's entry points.

It does nothing to a program that has none of our loaders.
"""

from __future__ import annotations

import importlib
from functools import cache
from typing import Any

from . import fabric
from .lightning_run import Run


class _Hooks:
    _package: str
    _run: Run | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _callback, (self._package,)

    def setup(self, trainer: Any, pl_module: Any, stage: str) -> None:
        self.teardown(trainer, pl_module, stage)
        # Lightning adds one to the user's list of callbacks for each Trainer that is given it.
        if self is next(one for one in trainer.callbacks if isinstance(one, _Hooks)):
            self._run = Run(trainer, self)

    def teardown(self, *_: Any, **__: Any) -> None:
        if run := vars(self).pop("_run", None):
            run.end()

    on_exception = teardown

    def on_train_epoch_start(self, *_: Any) -> None:
        if self._run:
            self._run.fetching.add(self._run.stage)

    on_train_start = on_validation_start = on_test_start = on_predict_start = on_train_epoch_start

    def on_train_epoch_end(self, *_: Any) -> None:
        if self._run:
            self._run.fetching.discard(self._run.stage)

    on_validation_end = on_test_end = on_predict_end = on_train_epoch_end

    def on_train_batch_start(self, *_: Any, **__: Any) -> None:
        if self._run:
            self._run.begin_batch()

    on_validation_batch_start = on_test_batch_start = on_predict_batch_start = on_train_batch_start

    def on_validation_batch_end(self, *_: Any, **__: Any) -> None:
        if self._run:
            self._run.end_batch()

    on_train_batch_end = on_test_batch_end = on_predict_batch_end = on_validation_batch_end

    def on_before_backward(self, trainer: Any, pl_module: Any, loss: Any) -> None:
        if self._run:
            self._run.before_backward(loss)

    def on_predict_epoch_end(self, *_: Any) -> None:
        if self._run:
            self._run.drop_padded_predictions()


@cache
def _callback_class(package: str) -> type:
    base = importlib.import_module(package).Callback
    return type("RiomasterPosition", (_Hooks, base), {"_package": package})


def _callback(package: str) -> object:
    return _callback_class(package)()


def for_lightning() -> object:
    return _callback("lightning.pytorch")


def for_pytorch_lightning() -> object:
    return _callback("pytorch_lightning")


def for_fabric() -> list[object]:
    fabric.wrap_setup(importlib.import_module("lightning.fabric").Fabric)
    return []


def for_lightning_fabric() -> list[object]:
    fabric.wrap_setup(importlib.import_module("lightning_fabric").Fabric)
    return []
