"""Keeps Lightning's loops and the loader's position in step.

Lightning counts batches, which mean something else on another number of ranks. So at a resume the
loader's position is the truth, and Lightning's counters are set from it. They are not public:
docs/frameworks.md names the version that this is tested on.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

from .._log import warn
from ..errors import UsageError
from ..torch._adapter import SECOND_LOOP
from ..torch._lockstep import Lockstep
from ..torch._optimizers import optimizer_steps
from .lightning_call import Call
from .lightning_epochs import LightningAdapter, MixAcrossEpochs

_AFTER_TRAINING = ("on_train_end", "on_fit_end", "teardown")


class _Counts(NamedTuple):
    """Lightning's progress, which is saved beside the position."""

    batches: int
    """Trained in this epoch."""
    total: int
    """Trained in all."""
    epoch_length: int
    validations: int
    """Finished in this epoch, or in all if Lightning counts across epochs."""


def _set_counts(tracker: Any, count: int) -> None:
    tracker.ready = tracker.started = tracker.processed = tracker.completed = count


def _settle_epoch(fit: Any) -> None:
    """Puts a restored fit loop either within an epoch or between two, whichever hook saved it."""
    epochs, batches = fit.epoch_progress, fit.epoch_loop.batch_progress
    now = epochs.current
    # Lightning takes an epoch that max_steps or should_stop has cut short for a finished one.
    cut_short = batches.current.ready > 0 and not batches.is_last_batch and now.ready == now.started
    within = now.started > now.processed or cut_short
    for tracker in (epochs.current, epochs.total):
        started = tracker.started
        _set_counts(tracker, started - within)
        tracker.ready = tracker.started = started
    _set_counts(batches.total, batches.total.processed)
    fit._restarting = fit.epoch_loop.restarting = within


def _load_and_settle(fit: Any, *arguments: Any, **options: Any) -> None:
    del fit.load_state_dict
    fit.load_state_dict(*arguments, **options)
    _settle_epoch(fit)


class FitAdapter(LightningAdapter):
    """For training."""

    needs_last_batch = True

    def __init__(self, run: Call) -> None:
        super().__init__(run, "train")
        self._fit = fit = run.trainer.fit_loop
        self._following = False
        self._loaded: Mapping[str, Any] | None = None
        self._resumed: Iterator[Any] | None = None
        self._interval: int | None = None  # val_check_batch, while a validation is forced.
        self._planned: int | None = None  # The optimizer steps that the epoch has left, by len().
        # Gradients are not saved, so a save between optimizer steps goes back to the last one.
        self._last_step: tuple[int, dict[str, Any], _Counts] | None = None
        if fit.is_resuming:
            _settle_epoch(fit)
        elif fit.epoch_progress.total.ready == 0:
            # estimated_stepping_batches sets the loader up before the loop is restored.
            fit.load_state_dict = partial(_load_and_settle, fit)

    def iterate(self, loader: Lockstep) -> Iterator[Any]:
        if self._run.hook in _AFTER_TRAINING:
            return loader._new_loop()
        self._fit._data_fetcher.prefetch_batches = 0  # It would read ahead in a mix.
        return self._batches(loader)

    def set_epoch(self, loader: Lockstep, epoch: int) -> None:
        trainer = self._run.trainer
        if self._run.hook in _AFTER_TRAINING:
            loader.set_epoch(epoch)
        elif epoch not in (trainer.current_epoch, self._fit.epoch_progress.current.processed):
            raise UsageError(
                f"Lightning is in epoch {trainer.current_epoch} and sets the loader's epoch "
                f"itself: leave out set_epoch({epoch})"
            )

    def begin_epoch(self, loader: Lockstep, epoch: int) -> None:
        fit = self._fit
        if len(fit._combined_loader.flattened) > 1:
            raise UsageError(
                "Lightning cannot resume several training loaders exactly. Make them one mix, with "
                "weights=, or loop over the others yourself and save them in on_save_checkpoint()"
            )
        vars(fit).pop("load_state_dict", None)
        first = not self._following
        self._run.outer_hook = fit.trainer.lightning_module._current_fx_name
        self._following, self._last_step, self._resumed = True, None, None
        self._end_forced_validation()
        states, fit._combined_loader_states_to_load = fit._combined_loader_states_to_load, []
        # Between epochs, a loader that is made anew may have other files than the one that saved.
        anew = fit.trainer.reload_dataloaders_every_n_epochs and not fit.restarting
        if states and (not anew or (loader._mixed and "riomix" in states[0].get("checkpoint", ""))):
            loader.load_state_dict(states[0])
        loaded, self._loaded = self._loaded, None
        if loader._mixed:
            mix = vars(fit.trainer).setdefault("_riomaster_mix", MixAcrossEpochs())
            mix.begin_epoch(loader, fit.epoch_loop.batch_progress.total.ready > 0)
            if fit.trainer.max_steps < 0 and not self.steps_of_mix():
                warn(
                    "a mix has no end, so neither has this epoch: "
                    "give max_steps, or a whole number as limit_train_batches"
                )
        if fit.is_resuming and fit.restarting:
            self._follow_length(loader)
            self._resume(loader, epoch, loaded)
        elif not loader._mixed:
            given = first and loader._placed and not (fit.is_resuming and loaded)
            if given and loader.epoch != epoch and not loader._used_up:
                raise UsageError(
                    f"Lightning starts epoch {epoch}, but the loader was given a position in epoch "
                    f"{loader.epoch}. Resume both together, with fit(ckpt_path=...)"
                )
            loader._placed = given and loader.epoch == epoch
            super().begin_epoch(loader, epoch)
            self._follow_length(loader)
            self._planned = self._steps_left(loader)

    def _steps_left(self, loader: Lockstep) -> int | None:
        """Of the optimizer in this epoch, if the data decides how long the training is."""
        fit = self._fit
        if loader._mixed or fit.trainer.max_steps >= 0 or fit.max_batches != len(loader):
            return None
        steps: int = math.ceil(loader._core.steps_left() / fit.trainer.accumulate_grad_batches)
        return steps

    def end_batch(self, loader: Lockstep) -> None:
        """Schedulers were made for len(loader), so they take the steps of filtered batches too."""
        loop, module = self._fit.epoch_loop, self._fit.trainer.lightning_module
        if self._planned is None or not module.automatic_optimization or loop._should_accumulate():
            return
        before, self._planned = self._planned, self._steps_left(loader)
        for config in self._fit.trainer.lr_scheduler_configs:
            if config.interval == "step" and config.frequency == 1 and not config.reduce_on_plateau:
                for _ in range(before - 1 - (self._planned or 0)):
                    module.lr_scheduler_step(config.scheduler, None)

    def _follow_length(self, loader: Lockstep) -> None:
        """Lightning takes the length once, and would cut off the epochs of a dataset that grows."""
        if loader._mixed or not loader._fix_files():
            return
        fit, trainer = self._fit, self._fit.trainer
        limit = trainer.limit_train_batches
        length = min(len(loader), limit) if isinstance(limit, int) else int(len(loader) * limit)
        fit.max_batches = fit._data_fetcher.length = fit._combined_loader.limits[0] = length
        if isinstance(trainer.val_check_interval, float):
            trainer.val_check_batch = max(1, int(length * trainer.val_check_interval))

    def load(self, state: Mapping[str, Any]) -> None:
        self._loaded, self._last_step = state, None

    def _resume(self, loader: Lockstep, epoch: int, state: Mapping[str, Any] | None) -> None:
        """Sets Lightning's counters, within an epoch, from the loader's position."""
        fit = self._fit
        loop, length = fit.epoch_loop, fit.max_batches
        progress = loop.batch_progress
        if state is None or not (loader._mixed or loader.epoch == epoch):
            if progress.current.processed > 0 and not loader._told_to_start:
                raise UsageError(
                    f"the checkpoint has no position in epoch {epoch}. To start that epoch over, "
                    "call loader.reset() before you give the loader to Lightning"
                )
            loader.set_epoch(epoch)
            loader.reset()
            saved = _Counts(0, progress.total.processed, length, 0)
        elif "lightning" in state:
            saved = _Counts(**state["lightning"])
        else:
            saved = self._counts(validated=not progress.is_last_batch)._replace(epoch_length=0)

        batches = saved.batches
        whole_epochs = not loader._mixed and length == len(loader)  # No limit_train_batches.
        if whole_epochs:
            left = loader._core.steps_left()
            if saved.epoch_length != length or batches + left > length:
                batches = length - left
        position, self._planned = loader._position(), self._steps_left(loader)
        rest = loader._new_loop() if batches < length or whole_epochs else iter(())
        first = list(itertools.islice(rest, 1))  # The transform may filter all that is left.
        self._resumed = itertools.chain(first, rest)

        had_ended = progress.is_last_batch
        progress.is_last_batch = not first
        _set_counts(progress.current, batches if first else length)
        _set_counts(progress.total, saved.total)
        if not first and not had_ended:
            loop.update_lr_schedulers("epoch", update_plateau_schedulers=False)
        counts = self._counts()
        self._last_step = self._step(), position, counts._replace(validations=saved.validations)
        self._resume_validation(due=counts.validations > saved.validations)

    def _resume_validation(self, due: bool) -> None:
        fit = self._fit
        loop = fit.epoch_loop
        validation = loop.val_loop
        validation.batch_progress.reset()
        validation.reset_restart_stage()
        if due:
            self._force_validation()
            validation._restart_stage = "restarted_mid_evaluation"
        # This is the loggers' step. Lightning counts a turn that only validates as one more.
        automatic = fit.trainer.lightning_module.automatic_optimization
        steps = loop.global_step if automatic else loop.batch_progress.total.ready
        extra = loop._should_check_val_fx(fit._data_fetcher) and not loop._should_accumulate()
        loop._batches_that_stepped = steps - extra

    def _force_validation(self) -> None:
        trainer = self._fit.trainer
        self._interval, trainer.val_check_batch = trainer.val_check_batch, 1

    def _end_forced_validation(self) -> None:
        if self._interval is not None:
            self._fit.trainer.val_check_batch, self._interval = self._interval, None

    def _validations_in(self, batches: int, total: int) -> int:
        trainer = self._fit.trainer
        interval = self._interval or trainer.val_check_batch
        if not isinstance(interval, int):  # It validates by the clock.
            return 0
        return (total if trainer.check_val_every_n_epoch is None else batches) // interval

    def _counts(self, validated: bool = True) -> _Counts:
        """`validated` is false until any validation after the last batch has finished."""
        fit = self._fit
        progress = fit.epoch_loop.batch_progress
        batches, total = progress.current.processed, progress.total.processed
        if not validated:
            validations = self._validations_in(batches - 1, total - 1)
        else:
            reached = fit.max_batches if progress.is_last_batch else batches
            validations = self._validations_in(reached, total)
        return _Counts(batches, total, fit.max_batches, validations)

    def _batches(self, loader: Lockstep) -> Iterator[Any]:
        fit = self._fit
        # A step that takes `dataloader_iter` fetches for itself.
        in_step = self._run.hook == "training_step" and hasattr(
            fit._data_fetcher, "iterator_wrapper"
        )
        if (self._run.hook and not in_step) or not self._following:
            raise UsageError(SECOND_LOOP)
        resumed, self._resumed = self._resumed, None
        for batch in resumed or loader._new_loop():
            self._end_forced_validation()
            self._run.fetched = loader
            counts = self._counts()
            if not self._between_steps():
                self._last_step = self._step(), loader._state_before_batch, counts
            if loader._used_up and counts.batches + 1 < fit.max_batches:
                # Whole batches were filtered, so the epoch ends before Lightning expects it.
                fit._data_fetcher.fetched = fit.max_batches - 1
                if self._validations_in(fit.max_batches, counts.total) > counts.validations:
                    self._force_validation()
            yield batch

    def _step(self) -> int:
        """A number that each optimizer step changes."""
        step: int = self._fit.epoch_loop.global_step
        automatic = self._fit.trainer.lightning_module.automatic_optimization
        return step if automatic else step + optimizer_steps()

    def _between_steps(self) -> bool:
        """Whether batches since `_last_step` have yet to change the model."""
        if self._last_step is None or self._last_step[0] != self._step():
            return False
        fit = self._fit
        module = fit.trainer.lightning_module
        return bool(
            module.automatic_optimization
            or fit.epoch_loop.batch_progress.total.processed == self._last_step[2].total
            or any(weight.grad is not None for weight in module.parameters())
        )

    def save(self, state: dict[str, Any]) -> dict[str, Any]:
        if not self._following:
            return state
        if self._last_step and self._between_steps():
            _, state, counts = self._last_step
        else:
            counts = self._counts(validated=not self._owes_validation())
        return state | {"lightning": counts._asdict()}

    def _owes_validation(self) -> bool:
        loop = self._fit.epoch_loop
        if not self._fit.trainer.validating:
            batches = loop.batch_progress.current
            return bool(batches.completed < batches.processed)
        fetcher, batches = loop.val_loop._data_fetcher, loop.val_loop.batch_progress.current
        return not (fetcher and fetcher.done and batches.completed == batches.ready)
