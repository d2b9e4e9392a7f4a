"""The settings in a sampler of torch's, which the loader takes in its place."""

from __future__ import annotations

from typing import Any, NamedTuple

import torch
import torch.utils.data as torch_data

from ..errors import InvalidArgument
from ._layout import Layout

_INSTEAD = (
    "To oversample, mix datasets by weight: DataLoader({'rare': a, 'rest': b}, weights={...}). For "
    "a part of a dataset, give a Subset or where=. For batches by length, give length="
)


class Sampling(NamedTuple):
    shuffle: bool | None = None
    seed: int | None = None
    layout: Layout | None = None
    drop_uneven: bool = False
    distributed: Any = None
    """The DistributedSampler, whose set_epoch() the program may go on calling."""


def _refuse(sampler: object, why: str = "") -> InvalidArgument:
    return InvalidArgument(
        f"the loader cannot resume a {type(sampler).__name__}{why} exactly. It takes shuffle=, or "
        f"a DistributedSampler, RandomSampler or SequentialSampler. {_INSTEAD}"
    )


def unwrap(batch_sampler: Any) -> tuple[Any, int, bool]:
    """Its sampler, batch_size and drop_last."""
    if type(batch_sampler) is not torch_data.BatchSampler:
        raise _refuse(batch_sampler, " as batch_sampler")
    return batch_sampler.sampler, batch_sampler.batch_size, batch_sampler.drop_last


def seed_of(generator: Any) -> int | None:
    """It is drawn, so that loaders which share a generator get different orders."""
    if generator is None:
        return None
    return int(torch.randint(2**53, (), generator=generator, device=generator.device))


def settings_of(sampler: Any) -> tuple[Sampling, int]:
    """Also gives the length of the dataset that it was made for."""
    kind = type(sampler)
    if kind is torch_data.SequentialSampler:
        return Sampling(False), len(sampler.data_source)
    if kind is torch_data.RandomSampler:
        if sampler.replacement or sampler.num_samples != len(sampler.data_source):
            raise _refuse(sampler, " with replacement or num_samples")
        return Sampling(True, seed_of(sampler.generator)), len(sampler.data_source)
    if kind is not torch_data.DistributedSampler:
        raise _refuse(sampler)
    layout = Layout(sampler.rank, sampler.num_replicas)
    sampling = Sampling(sampler.shuffle, sampler.seed % 2**53, layout, sampler.drop_last, sampler)
    return sampling, len(sampler.dataset)
