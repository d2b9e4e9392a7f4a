"""One call of a Lightning Trainer, such as fit(), and the loaders that it is given."""

from __future__ import annotations

import weakref
from functools import partial
from typing import Any

from .._loading.position import PositionedLoader
from ..errors import UsageError
from ..torch import DataLoader
from ..torch._adapter import SECOND_LOOP
from ..torch._layout import hosts
from ..torch._lockstep import Lockstep
from ..torch._versions import rely_on
from .lightning_call import Call
from .lightning_epochs import LightningAdapter
from .lightning_fit import FitAdapter

_PRIVATE_PARTS = """
    _data_connector._prepare_dataloader(dataloader,mode) lightning_module._current_fx_name
    predict_loop._predictions fit_loop.is_resuming fit_loop._restarting fit_loop._data_fetcher
    fit_loop._combined_loader fit_loop._combined_loader_states_to_load
    fit_loop.epoch_progress.current
    fit_loop.epoch_loop.batch_progress.is_last_batch fit_loop.epoch_loop._batches_that_stepped
    fit_loop.epoch_loop._should_accumulate fit_loop.epoch_loop._should_check_val_fx(data_fetcher)
    fit_loop.epoch_loop.update_lr_schedulers(update_plateau_schedulers)
    fit_loop.epoch_loop._results.batch_size fit_loop.epoch_loop.val_loop._restart_stage
    fit_loop.epoch_loop.val_loop.reset_restart_stage fit_loop.epoch_loop.val_loop._data_fetcher
"""
_WRAPPED = (
    "Lightning reads this loader through something else, and so could not keep its position. Give "
    "Lightning the loader itself, and change its batches in collate_fn or in "
    "on_before_batch_transfer()"
)


class _Prepare:
    """Stands in for the method with which Lightning rebuilds a loader around its own sampler."""

    def __init__(self, connector: Any, run: Run) -> None:
        self.__wrapped__, self._run = partial(type(connector)._prepare_dataloader, connector), run

    def __call__(self, dataloader: Any, *arguments: Any, **options: Any) -> Any:
        if isinstance(dataloader, DataLoader):
            self._run.adopt(dataloader, options["mode"])
            return dataloader
        self._run.foreign.add(getattr(options.get("mode"), "dataloader_prefix", None))
        return self.__wrapped__(dataloader, *arguments, **options)

    def __reduce__(self) -> Any:
        return self.__wrapped__.__reduce__()


class Run(Call):
    def __init__(self, trainer: Any, callback: Any) -> None:
        super().__init__(trainer)
        self._callback = callback
        self._padded = False
        self._padded_predictions: list[tuple[int, int]] = []
        self.foreign: set[Any] = set()
        """The stages that have something else than one of our loaders."""
        self.fetching: set[Any] = set()
        """The stages whose loops are under way."""
        self._stages: weakref.WeakKeyDictionary[PositionedLoader, Any] = weakref.WeakKeyDictionary()
        self._checked = False
        self._connector: Any = getattr(trainer, "_data_connector", None)
        if hasattr(self._connector, "_prepare_dataloader"):
            vars(self._connector)["_prepare_dataloader"] = _Prepare(self._connector, self)
        hosts.append(self)

    def end(self) -> None:
        self.running = False
        hosts.remove(self)
        getattr(self._connector, "__dict__", {}).pop("_prepare_dataloader", None)

    def _check_version(self) -> None:
        if not self._checked:
            rely_on(self._callback._package.partition(".")[0], self.trainer, _PRIVATE_PARTS)
            self._checked = True

    def check_batch(self, loader: PositionedLoader) -> None:
        if loader in self._stages:
            return
        self._check_version()
        trainer = self.trainer
        for_lightning = self.hook is None and self.stage in self.foreign & self.fetching
        if for_lightning and (trainer.training or not loader._restart):
            raise UsageError(_WRAPPED)

    def adopt(self, given: DataLoader, mode: Any) -> None:
        self._check_version()
        stage = mode.dataloader_prefix
        if not isinstance(loader := given._loader, Lockstep):
            raise UsageError(
                "Lightning reads an independent loader ahead, so a trainer that is killed would "
                "lose records. Leave out independent=True"
            )
        if self._stages.setdefault(loader, stage) != stage:
            raise UsageError(SECOND_LOOP)
        if loader._adapter.takes_looks:
            loader._end_look()
        loader._member.follow(self.layout())
        loader._adapter = FitAdapter(self) if stage == "train" else LightningAdapter(self, stage)
        # Ours goes first, since the user's may save, or write predictions.
        callbacks = self.trainer.callbacks
        self.trainer.callbacks = sorted(callbacks, key=lambda one: one is not self._callback)

    def begin_batch(self) -> None:
        loader, trainer = self.fetched, self.trainer
        self._padded = bool(loader is not None and loader.padding)
        if loader is None or not (loader._pads or loader._packs):
            return
        if not trainer.predicting:
            # The weight of what is logged. Lightning would round the ranks' mean of whole numbers.
            trainer._results.batch_size = float(loader.weight)
        elif self._padded:
            given = trainer.predict_loop._combined_loader.flattened
            number = [getattr(one, "_loader", None) for one in given].index(loader)
            self._padded_predictions.append(
                (number, len(trainer.predict_loop._predictions[number]))
            )

    def before_backward(self, loss: Any) -> None:
        if self._padded and loss.requires_grad:
            loss.register_hook(lambda gradient: gradient * 0)

    def end_batch(self) -> None:
        loader, self.fetched, self._padded = self.fetched, None, False
        if loader is not None and isinstance(loader._adapter, FitAdapter):
            loader._adapter.end_batch(loader)

    def drop_padded_predictions(self) -> None:
        while self._padded_predictions:
            number, place = self._padded_predictions.pop()
            del self.trainer.predict_loop._predictions[number][place : place + 1]
