"""Gathers through Accelerate from ranks whose batches differ in size, or are padding."""

from __future__ import annotations

from typing import Any

import torch
from accelerate.utils import gather_object, recursively_apply

from ._lockstep import Lockstep


def batch_counts(loader: Lockstep) -> bool:
    """Whether the batch just yielded is neither padding nor a tensor-parallel copy."""
    return loader._member.speaks and not loader.padding


def _in_turns(sizes: list[int]) -> list[int]:
    """The order that takes one from each rank in turn, as a dataset is dealt to them."""
    turns = [turn for size in sizes for turn in range(size)]
    return sorted(range(len(turns)), key=turns.__getitem__)


def gather_tensors(accelerator: Any, loader: Lockstep, tensors: Any) -> Any:
    def gather(tensor: torch.Tensor) -> torch.Tensor:
        tensor = torch.atleast_1d(tensor)
        if len(tensor) == loader.batch_size:  # As loss.repeat(batch_size) is for a short batch too.
            tensor = tensor[: len(loader.last_batch) or None]
        own = torch.tensor([len(tensor) if batch_counts(loader) else 0], device=tensor.device)
        sizes = accelerator.gather(own).tolist()
        if not any(sizes):
            return tensor[:0]
        padded = accelerator.pad_across_processes(tensor, dim=0)
        parts = accelerator.gather(padded).split(len(padded))
        return torch.cat([part[:size] for part, size in zip(parts, sizes, strict=True)])

    return recursively_apply(gather, tensors)


def gather_anything(accelerator: Any, loader: Lockstep, data: Any, as_objects: bool) -> Any:
    try:
        recursively_apply(lambda tensor: tensor, data, error_on_other_type=True)
    except TypeError:
        as_objects = True
    # An empty list holds nothing but tensors, so the ranks have to agree.
    said = gather_object([(as_objects, len(loader.last_batch) if batch_counts(loader) else 0)])
    order = _in_turns([size for _, size in said]) if loader.deals_in_turns else []
    if any(as_objects for as_objects, _ in said):
        objects = gather_object(data if batch_counts(loader) else [])
        return [objects[at] for at in order] if len(objects) == len(order) else objects
    return recursively_apply(
        lambda rows: rows[order] if order and len(rows) == len(order) else rows,
        gather_tensors(accelerator, loader, data),
    )
