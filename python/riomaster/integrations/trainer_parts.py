"""What our Trainer shows its base class in place of a loader and its batches."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from typing import Any

import torch
import transformers

from .._loading.datasets import length_of
from ..errors import UsageError
from ..torch import DataLoader
from ..torch._accelerate import AccelerateAdapter
from ..torch._adapter import SECOND_LOOP
from ..torch._lockstep import Lockstep
from ..torch._sampling import settings_of


def load_train_dataset(trainer: Any) -> DataLoader:
    """As the plain Trainer makes its own loader."""
    args, dataset, collate_fn = trainer.args, trainer.train_dataset, trainer.data_collator
    length_of(dataset, "train_dataset")
    sampler = trainer._get_train_sampler(dataset)
    if "datasets" in sys.modules and isinstance(dataset, sys.modules["datasets"].Dataset):
        dataset = trainer._remove_unused_columns(dataset, description="Training")
    else:
        collate_fn = trainer._get_collator_with_removed_columns(collate_fn, description="Training")
    shuffle = settings_of(sampler)[0].shuffle
    return DataLoader(
        dataset=dataset,
        batch_size=args.train_batch_size,
        shuffle=shuffle,
        seed=(args.seed if args.data_seed is None else args.data_seed) % 2**53,
        collate_fn=collate_fn,
        drop_last=args.dataloader_drop_last,
        num_workers=args.dataloader_num_workers,
        pin_memory=args.dataloader_pin_memory and args.device.type != "cpu",
        persistent_workers=args.dataloader_persistent_workers,
        prefetch_factor=args.dataloader_prefetch_factor,
        multiprocessing_context=args.dataloader_multiprocessing_context,
    )


class Batches:
    """All that the base class sees of a loader, so that it does not move it."""

    dataset = None

    def __init__(self, loader: Lockstep) -> None:
        self.loader = loader

    def __len__(self) -> int:
        return len(self.loader)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.loader)


class NothingLeft(Exception):
    """The transform has filtered all the rest of the epoch."""


class Reserved(AccelerateAdapter):
    """While Trainer trains on the loader."""

    takes_looks = False

    def iterate(self, loader: Lockstep) -> Iterator[Any]:
        raise UsageError(SECOND_LOOP)

    def for_trainer(self, loader: Lockstep) -> Iterator[Any]:
        return super().iterate(loader)


class FollowLoader(transformers.TrainerCallback):
    def __init__(self, loader: Lockstep, catch_up: Callable[[], None]) -> None:
        self._loader, self._catch_up = loader, catch_up

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        loader = self._loader
        if loader._mixed:
            state.epoch = state.global_step / state.max_steps
        else:
            state.epoch = loader.epoch + 1 - loader._core.steps_left() / len(loader)
            self._catch_up()

    def on_epoch_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        # So that the save which follows does not owe the epoch's evaluation.
        if self._loader._used_up:
            self._loader.set_epoch(self._loader.epoch + 1)


class Filler(dict[str, Any]):
    """Stands for a batch, and trains nothing."""


def without_labels(batch: Any) -> Any:
    return {
        name: torch.full_like(value, -100) if name in ("labels", "shift_labels") else value
        for name, value in batch.items()
    }
