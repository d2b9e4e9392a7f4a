"""Keeps Lightning's loops and the loader's position in step.

Lightning counts batches, which mean something else on another number of ranks. So at a resume the
loader's position is the truth, and Lightning's counters are set from it. They are not public:
docs/frameworks.md names the version that this is tested on.
"""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from .._log import warn
from .adapter import Adapter

if TYPE_CHECKING:
    from ..torch import DataLoader


class LightningAdapter(Adapter):
    """For validation, test and prediction, each of which reads a whole pass."""

    def iterate(self, loader: DataLoader) -> Iterator[Any]:
        # A generator, since Lightning calls iter() before it sets the epoch.
        for batch in loader._new_loop():
            self._check_padding(loader)
            yield batch

    def _check_padding(self, loader: DataLoader) -> None:
        if loader.padding:
            self._warn_once(
                "this rank has no record in a step that the others take, so Lightning gets a "
                "repeated one. While loader.padding is 1, give the batch no weight, and leave it "
                "out of metrics and predictions"
            )

    def set_epoch(self, loader: DataLoader, epoch: int) -> None:
        if not (loader._independent or loader._placed):
            loader.set_epoch(epoch)
            loader.reset()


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

    def __init__(self, fit_loop: Any) -> None:
        super().__init__()
        self._fit_loop = weakref.ref(fit_loop)
        self._following = False
        self._loaded: Mapping[str, Any] | None = None
        self._resumed: Iterator[Any] | None = None
        self._interval: int | None = None  # val_check_batch, while a validation is forced.
        # Gradients are not saved, so a save between optimizer steps goes back to the last one.
        self._last_step: tuple[int, dict[str, Any], _Counts] | None = None

    def serves(self, fit_loop: Any) -> bool:
        return self._fit is fit_loop

    @property
    def _fit(self) -> Any:
        return self._fit_loop()

    def steps_of_mix(self) -> int | None:
        limit = self._fit.trainer.limit_train_batches
        return limit if isinstance(limit, int) else None

    def _can_follow(self, loader: DataLoader) -> bool:
        combined = self._fit._combined_loader
        return (
            hasattr(self._fit, "is_resuming")
            and not loader._independent
            and combined is not None
            and len(combined.flattened) == 1
        )

    def iterate(self, loader: DataLoader) -> Iterator[Any]:
        fit = self._fit
        if not self._can_follow(loader):
            return super().iterate(loader)
        self._interval = None
        fit._data_fetcher.prefetch_batches = 0  # It would read ahead in a loader with no len().
        if fit.is_resuming:
            _settle_epoch(fit)
        elif fit.epoch_progress.total.ready == 0:
            # estimated_stepping_batches sets the loader up before the loop is restored.
            fit.load_state_dict = partial(_load_and_settle, fit)
        return self._batches(loader)

    def set_epoch(self, loader: DataLoader, epoch: int) -> None:
        fit = self._fit
        vars(fit).pop("load_state_dict", None)
        if loader._independent:
            self._warn_once(
                "Lightning reads an independent loader one batch ahead, so a trainer that is "
                "killed may have reported a batch that it has not trained on"
            )
            return
        if self._can_follow(loader):
            self._following, self._last_step, self._resumed = True, None, None
            self._end_forced_validation()
            if states := fit._combined_loader_states_to_load:
                fit._combined_loader_states_to_load = []
                loader.load_state_dict(states[0])
            loaded, self._loaded = self._loaded, None
            if fit.is_resuming and fit.restarting:
                self._follow_length(loader)
                self._resume(loader, epoch, loaded)
                return
            if fit.is_resuming and loaded:
                loader._placed = False
        else:
            self._warn_once(
                "a resume is exact only with one training loader, and Lightning 2.6 or later"
            )
        if loader._mixed:
            if fit.trainer.max_steps < 0 and not self.steps_of_mix():
                self._warn_once(
                    "a mix has no end, so neither has this epoch: "
                    "give max_steps, or a whole number as limit_train_batches"
                )
            return
        if loader._placed and loader.epoch != epoch:
            if not loader._used_up:
                self._warn_once(
                    f"Lightning starts epoch {epoch}, so the loader leaves the position that it "
                    f"was given in epoch {loader.epoch}. Resume with fit(ckpt_path=...)"
                )
            loader._placed = False
        super().set_epoch(loader, epoch)
        if self._can_follow(loader):
            self._follow_length(loader)

    def _follow_length(self, loader: DataLoader) -> None:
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

    def _resume(self, loader: DataLoader, epoch: int, state: Mapping[str, Any] | None) -> None:
        """Sets Lightning's counters, within an epoch, from the loader's position."""
        fit = self._fit
        loop, length = fit.epoch_loop, fit.max_batches
        progress = loop.batch_progress
        if state is None or not (loader._mixed or loader.epoch == epoch):
            warn(f"the checkpoint has no position in epoch {epoch}, so that epoch starts over")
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
        position = loader._position()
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
        self._last_step = loop.global_step, position, counts._replace(validations=saved.validations)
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

    def _batches(self, loader: DataLoader) -> Iterator[Any]:
        fit = self._fit
        resumed, self._resumed = self._resumed, None
        for batch in resumed or loader._new_loop():
            self._end_forced_validation()
            self._check_padding(loader)
            counts = self._counts()
            if not self._between_steps():
                self._last_step = fit.epoch_loop.global_step, loader._state_before_batch, counts
            if loader._used_up and counts.batches + 1 < fit.max_batches:
                # Whole batches were filtered, so the epoch ends before Lightning expects it.
                fit._data_fetcher.fetched = fit.max_batches - 1
                if self._validations_in(fit.max_batches, counts.total) > counts.validations:
                    self._force_validation()
            yield batch

    def _between_steps(self) -> bool:
        """Whether no optimizer step has followed the batches since `_last_step`."""
        if self._last_step is None:
            return False
        step, _, counts = self._last_step
        fit = self._fit
        if fit.trainer.lightning_module.automatic_optimization:
            return bool(fit.epoch_loop.global_step == step)
        return bool(fit.epoch_loop.batch_progress.total.processed == counts.total)

    def save(self, state: dict[str, Any]) -> dict[str, Any]:
        fit = self._fit
        if fit is None or not self._following:
            return state
        if self._last_step and self._between_steps():
            _, state, counts = self._last_step
        else:
            counts = self._counts(validated=not self._owes_validation())
            if self._last_step and self._last_step[0] == fit.epoch_loop.global_step:
                self._warn_once(
                    "no optimizer step has followed the last batch before this save. With manual "
                    "optimization a resume does not repeat it, so save only after a step"
                )
        return state | {"lightning": counts._asdict()}

    def _owes_validation(self) -> bool:
        loop = self._fit.epoch_loop
        if not self._fit.trainer.validating:
            batches = loop.batch_progress.current
            return bool(batches.completed < batches.processed)
        fetcher, batches = loop.val_loop._data_fetcher, loop.val_loop.batch_progress.current
        return not (fetcher and fetcher.done and batches.completed == batches.ready)
