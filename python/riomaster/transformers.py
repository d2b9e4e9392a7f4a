"""transformers' Trainer for riomaster's torch loader."""

from __future__ import annotations

import inspect
import json
import math
import os
import sys
from pathlib import Path
from typing import Any, cast

from ._extras import from_extra

with from_extra("transformers", "riomaster.transformers", "accelerate", "torch", "transformers"):
    import torch
    import transformers
    from transformers.trainer_utils import PREFIX_CHECKPOINT_DIR

    from .integrations.borders import check_borders
    from .integrations.evaluation import Evaluation
    from .integrations.trainer_parts import (
        Batches,
        Filler,
        FollowLoader,
        NothingLeft,
        Reserved,
        load_train_dataset,
        without_labels,
    )

from ._log import warn
from .errors import InvalidArgument, UsageError
from .torch import DataLoader
from .torch._adapter import Adapter
from .torch._layout import in_replicas_of, replica_size
from .torch._lockstep import Lockstep
from .torch._versions import rely_on

__all__ = ["Trainer"]

STATE_FILE = "riomaster.json"

_PRIVATE_PARTS = """
    _inner_training_loop(resume_from_checkpoint) _init_training_state _finalize_training
    _run_epoch(model,epoch,train_dataloader,steps_in_epoch,num_update_steps_per_epoch,trial)
    _run_epoch(ignore_keys_for_eval,start_time,resume_from_checkpoint) _load_rng_state
    _maybe_log_save_evaluate(tr_loss,grad_norm,model,trial,epoch,ignore_keys_for_eval,start_time)
    _save_checkpoint(model,trial) _get_output_dir _get_num_items_in_batch(batch_samples,device)
    set_initial_training_values(args,dataloader)
    get_batch_samples(epoch_iterator,num_batches,device) get_tp_size get_cp_size get_sp_size
    _get_train_sampler _remove_unused_columns _get_collator_with_removed_columns
"""


def _lockstep_of(given: DataLoader) -> Lockstep:
    if not isinstance(given._loader, Lockstep):
        raise InvalidArgument("Trainer needs equal steps, so no loader with independent=True")
    return given._loader


class Trainer(transformers.Trainer):
    """Trains on a dataset as its base class does, and takes a riomaster.torch.DataLoader for any.

    Each checkpoint holds the loader's position, and resumes exactly on any number of ranks.
    """

    def __init__(
        self,
        model: Any = None,
        args: Any = None,
        data_collator: Any = None,
        *rest: Any,
        **more: Any,
    ) -> None:
        rely_on("transformers", transformers.Trainer, _PRIVATE_PARTS)
        loader = rest[0] if rest else more.get("train_dataset")
        member = _lockstep_of(loader)._member if isinstance(loader, DataLoader) else None
        told_length = bool(member and member.told_length)
        super().__init__(model, args, data_collator, *rest, **more)
        if member:
            member.told_length = told_length  # The base class only asks whether it has one.
        self._given_collator = data_collator
        self._loader: Lockstep | None = None  # While it trains on one.
        self._before_window: tuple[int, dict[str, Any]] | None = None
        self._steps_before = 0  # Optimizer steps of earlier runs.
        self._planned = 0  # The scheduler's steps in all, if the epochs decide them.
        self._extra_steps = 0  # That the scheduler has taken for filtered batches.
        self._reserved = Reserved()
        self._window = 0  # Batches of this optimizer step.
        self._described: list[tuple[int, Any]] = []  # Their padding and their records.
        self._evaluation: Evaluation | None = None
        self._checked: Any = None  # The model that is known to keep packed documents apart.

    def _batches_of(self, given: DataLoader, batch_size: str) -> Any:
        loader = _lockstep_of(given)
        self._share_out(loader)
        if loader._packs:
            if self._given_collator is not None:
                raise InvalidArgument("pack makes the batches itself: leave out data_collator")
        elif given._collate_fn is None:
            loader._maker.collate_fn = self.data_collator
        elif self._given_collator not in (None, given._collate_fn):
            raise InvalidArgument(
                "give the loader a collate_fn or Trainer a data_collator, not both"
            )
        default = getattr(transformers.TrainingArguments, batch_size)
        if getattr(self.args, batch_size) not in (default, loader.batch_size):
            warn(f"{batch_size} is ignored: the loader's batch_size is {loader.batch_size}")
        return Batches(loader)

    def _share_out(self, loader: Lockstep) -> None:
        if self.get_sp_size() > 1:
            raise InvalidArgument("Trainer cannot resume a loader under sequence parallelism")
        of_model = replica_size(getattr(self.model, "_device_mesh", None))
        size = max(of_model, self.get_tp_size() * self.get_cp_size())
        loader._member.follow(in_replicas_of(size))

    def get_train_dataloader(self) -> Any:
        if isinstance(self.train_dataset, DataLoader):
            return self._batches_of(self.train_dataset, "per_device_train_batch_size")
        return super().get_train_dataloader() if self._loader is None else Batches(self._loader)

    def get_eval_dataloader(self, eval_dataset: Any = None) -> Any:
        data: Any = self.eval_dataset
        if eval_dataset is not None:
            data = data[eval_dataset] if isinstance(eval_dataset, str) else eval_dataset
        if isinstance(data, DataLoader):
            return self._batches_of(data, "per_device_eval_batch_size")
        return super().get_eval_dataloader(eval_dataset)

    def get_test_dataloader(self, test_dataset: Any) -> Any:
        if isinstance(test_dataset, DataLoader):
            return self._batches_of(test_dataset, "per_device_eval_batch_size")
        return super().get_test_dataloader(test_dataset)

    def num_examples(self, dataloader: Any) -> int:
        if not isinstance(dataloader, Batches):
            return super().num_examples(dataloader)
        loader = dataloader.loader
        return len(loader) * loader.batch_size * loader._member.ranks

    def _inner_training_loop(self, *arguments: Any, **options: Any) -> Any:
        given: Any = self.train_dataset
        checkpoint = options.get("resume_from_checkpoint")
        if not isinstance(given, DataLoader):
            # A run that the base class has begun can only go on in its order.
            of_base = checkpoint and not Path(checkpoint, STATE_FILE).exists()
            if given is None or (of_base and not self.args.ignore_data_skip):
                return super()._inner_training_loop(*arguments, **options)
            given = load_train_dataset(self)
        if self.args.auto_find_batch_size:
            raise InvalidArgument("auto_find_batch_size cannot change a loader's batch_size")
        self._share_out(loader := _lockstep_of(given))
        loader._end_look()
        self._steps_before = self._restore(given, checkpoint)
        self._loader, self._before_window = loader, None
        self.add_callback(FollowLoader(loader, self._catch_up))
        loader._adapter = self._reserved = Reserved()
        try:
            return super()._inner_training_loop(*arguments, **options)
        finally:
            self.remove_callback(FollowLoader)
            self._loader, loader._adapter = None, Adapter()
            if given is not self.train_dataset:
                given.close()

    def _finalize_training(self, *arguments: Any, **options: Any) -> Any:
        if self._loader is not None:
            self._loader._adapter = Adapter()
        return super()._finalize_training(*arguments, **options)

    def _restore(self, loader: DataLoader, checkpoint: str | None) -> int:
        """Moves the loader to where training starts, and gives the optimizer steps until there."""
        self._extra_steps = 0
        if checkpoint and (file := Path(checkpoint, STATE_FILE)).exists():
            loader.load_state_dict(state := json.loads(file.read_text()))
            self._extra_steps = state.get("extra_steps", 0)
        elif checkpoint and not self.args.ignore_data_skip:
            raise UsageError(
                f"{checkpoint} has no {STATE_FILE}, so the loader's position is unknown. "
                "With ignore_data_skip=True the data starts over"
            )
        elif not loader._lockstep._placed:
            loader.set_epoch(0)
            loader.reset()
        if not checkpoint:
            return 0
        return int(json.loads(Path(checkpoint, "trainer_state.json").read_text())["global_step"])

    def _save_checkpoint(self, model: Any, trial: Any) -> None:
        if self._loader is not None and self.args.should_save:
            step = self.state.global_step
            # A checkpoint at SIGTERM comes before the optimizer step of the batches fetched.
            fetched_at, before = self._before_window or (None, {})
            state = before if fetched_at == step else self._loader.state_dict()
            if self._extra_steps:
                state = state | {"extra_steps": self._extra_steps}
            folder = Path(self._get_output_dir(trial), f"{PREFIX_CHECKPOINT_DIR}-{step}")
            folder.mkdir(parents=True, exist_ok=True)
            partial = folder / f"{STATE_FILE}.partial"
            partial.write_text(json.dumps(state))
            os.replace(partial, folder / STATE_FILE)
        super()._save_checkpoint(model, trial)

    def _windows(self, batches: int) -> int:
        """The optimizer steps for so many batches."""
        return math.ceil(batches / self.args.gradient_accumulation_steps)

    def _planned_left(self, loader: Lockstep) -> int:
        """The optimizer steps to the end of the last epoch, if no batch is filtered."""
        per_epoch = max(1, self._windows(len(loader)))
        behind = (loader.epoch + 1) * per_epoch - self._windows(loader._core.steps_left())
        return max(0, math.ceil(self.args.num_train_epochs * per_epoch) - behind)

    def _catch_up(self) -> None:
        """The scheduler was made for len(loader), so it takes the steps of filtered batches too."""
        if self._loader is None or self.args.max_steps > 0:
            return
        left = self._planned_left(self._loader)
        scheduler: Any = self.lr_scheduler
        while self.state.global_step + self._extra_steps < self._planned - left:
            self._extra_steps += 1
            if "metrics" not in inspect.signature(scheduler.step).parameters:  # As on a plateau.
                scheduler.step()

    def set_initial_training_values(self, args: Any, dataloader: Any) -> Any:
        if isinstance(dataloader, DataLoader) or (
            self._loader is not None and not isinstance(dataloader, Batches)
        ):
            raise InvalidArgument(
                "give the loader or the dataset as train_dataset, not from get_train_dataloader()"
            )
        epochs, *middle, max_steps = super().set_initial_training_values(args, dataloader)
        if (loader := self._loader) is not None:
            if args.max_steps > 0:
                epochs = sys.maxsize
            else:
                before = self._steps_before + self._extra_steps
                max_steps = self._planned = before + self._planned_left(loader)
        return epochs, *middle, max_steps

    def _init_training_state(self, *arguments: Any, **options: Any) -> Any:
        counted = super()._init_training_state(*arguments, **options)
        if self._loader is None:
            return counted
        if self.args.max_steps < 0:
            self.state.max_steps -= self._extra_steps
        return self._loader.epoch, 0

    def _steps_left(self, loader: Lockstep) -> int:
        """Of the epoch. A mix has one, which lasts until max_steps."""
        if loader._mixed:
            windows: int = max(0, self.state.max_steps - self.state.global_step)
            return windows * int(self.args.gradient_accumulation_steps)
        if loader._fix_files() and self.args.max_steps < 0:
            raise InvalidArgument(
                "a dataset that grows has no known number of steps: give max_steps"
            )
        return loader._core.steps_left()

    def _run_epoch(self, *arguments: Any, **options: Any) -> Any:
        if (loader := self._loader) is None:
            return super()._run_epoch(*arguments, **options)
        loader.set_epoch(epoch := options["epoch"])
        left = self._steps_left(loader)
        finished = self.state.global_step >= self.state.max_steps
        if left and not finished:
            options.update(steps_in_epoch=left, num_update_steps_per_epoch=self._windows(left))
            options["train_dataloader"] = self._reserved.for_trainer(loader)
            try:
                return super()._run_epoch(*arguments, **options)
            except NothingLeft:
                if left == len(loader):
                    raise UsageError(f"the loader has given no batch in epoch {epoch}") from None
                left = 0
        # Only the end of the epoch is left, which the base class would take for an empty dataset.
        if not left:
            loader.set_epoch(epoch + 1)
            self.state.epoch = float(epoch + 1)
            self._catch_up()
        if checkpoint := options["resume_from_checkpoint"]:
            self._load_rng_state(checkpoint)
        self.control.should_training_stop |= finished or not len(loader)
        self.control = self.callback_handler.on_epoch_end(self.args, self.state, self.control)
        rest = [options[name] for name in ("trial", "epoch", "ignore_keys_for_eval", "start_time")]
        self._maybe_log_save_evaluate(self._tr_loss, None, options["model"], *rest)
        return None

    def get_batch_samples(self, epoch_iterator: Any, num_batches: int, device: Any) -> Any:
        if (loader := self._loader) is None:
            return super().get_batch_samples(epoch_iterator, num_batches, device)
        batches: list[Any] = []
        counted, self._described = [], []
        while len(batches) < num_batches and not loader._used_up:
            if (batch := next(epoch_iterator, None)) is None:
                raise NothingLeft
            if not batches:
                self._before_window = self.state.global_step, loader._state_before_batch
            batches.append(batch)
            counted.append(without_labels(batch) if loader.padding else batch)
            self._described.append((loader.padding, loader._last_batch))
        if not batches:
            return [], None
        if self.args.max_steps < 0:
            self.state.max_steps = self.state.global_step + 1 + self._planned_left(loader)
        self._window = len(batches)
        items = self._get_num_items_in_batch(counted, device)
        # If whole batches were filtered, the last window is short. Only a full one takes a step.
        fillers: list[Any] = [Filler()] * (num_batches - len(batches))
        return fillers + batches, items.clamp(min=1) if torch.is_tensor(items) else items

    def training_step(self, model: Any, inputs: Any, num_items_in_batch: Any = None) -> Any:
        if isinstance(inputs, Filler):
            self.current_gradient_accumulation_steps = self._window
            return torch.zeros((), device=self.args.device)
        if (loader := self._loader) is not None and self._described:
            # It has gone on to the window's last batch.
            loader._padding, loader._last_batch = self._described.pop(0)
        self._check_borders(loader, model, inputs)
        if loader is None or not loader.padding:
            return super().training_step(model, inputs, num_items_in_batch)
        compute_loss = self.compute_loss
        vars(self)["compute_loss"] = lambda *given, **more: 0 * compute_loss(*given, **more)
        try:
            return super().training_step(model, inputs, num_items_in_batch)
        finally:
            del vars(self)["compute_loss"]

    def _check_borders(self, loader: Lockstep | None, model: Any, inputs: Any) -> None:
        if loader is not None and loader._packs and self._checked is not self.model:
            check_borders(model, self._prepare_inputs(inputs), type(self.model).__name__)
            self._checked = self.model

    def evaluation_loop(self, dataloader: Any, description: str, *rest: Any, **more: Any) -> Any:
        if not isinstance(dataloader, Batches):
            return super().evaluation_loop(dataloader, description, *rest, **more)
        loader, batches = dataloader.loader, cast(Any, dataloader)
        loader._end_look()
        if not loader._placed:
            loader.set_epoch(loader.epoch)
            loader.reset()
        in_file_order, whole = description == "Prediction", self.args.eval_do_concat_batches
        evaluation = Evaluation(loader, self.accelerator, in_file_order, whole)
        self._evaluation, self.gather_function = evaluation, evaluation.gather
        args = self.args
        given = args.per_device_eval_batch_size, args.average_tokens_across_devices
        # So that each loss is the mean of its own batch, and only prediction_step() repeats it.
        args.per_device_eval_batch_size, args.average_tokens_across_devices = 1, False
        try:
            output = super().evaluation_loop(batches, description, *rest, **more)
            return evaluation.finish(output, f"{more.get('metric_key_prefix', 'eval')}_loss")
        finally:
            args.per_device_eval_batch_size, args.average_tokens_across_devices = given
            self._evaluation = None

    def prediction_step(self, model: Any, inputs: Any, *rest: Any, **more: Any) -> Any:
        if self._evaluation is not None:
            self._check_borders(self._evaluation.loader, model, inputs)
        loss, logits, labels = super().prediction_step(model, inputs, *rest, **more)
        if self._evaluation is not None:
            records = self._evaluation.count_batch(loss)
            loss = None if loss is None else loss.repeat(records)
        return loss, logits, labels
