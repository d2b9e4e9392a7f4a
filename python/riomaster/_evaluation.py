"""Gathers an evaluation's results under transformers' Trainer, with each record once."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy
import torch
from accelerate.utils import gather_object, recursively_apply

if TYPE_CHECKING:
    from .torch import DataLoader


class Evaluation:
    """Batches may differ in size between ranks, and some are padding."""

    def __init__(self, loader: DataLoader, accelerator: Any, in_file_order: bool) -> None:
        self._loader, self._accelerator = loader, accelerator
        self._in_file_order = in_file_order
        self._records = 0
        self._places: list[list[tuple[str, int]]] = []  # For each step, on this rank.

    @property
    def _counts(self) -> bool:
        """Whether the batch just yielded does."""
        return self._loader._member.speaks and not self._loader.padding

    def count_batch(self) -> int:
        """Gives its number of records."""
        infos = self._loader.last_batch
        counted = infos if self._counts else []
        self._records += len(counted)
        if self._in_file_order:
            self._places.append([(info.path, info.index) for info in counted])
        return len(infos)

    def gather(self, tensors: Any) -> Any:
        return recursively_apply(self._gather_rows, tensors)

    def _gather_rows(self, tensor: torch.Tensor) -> torch.Tensor:
        accelerator = self._accelerator
        tensor = torch.atleast_1d(tensor)
        own = torch.tensor([len(tensor) if self._counts else 0], device=tensor.device)
        sizes = accelerator.gather(own).tolist()
        padded = accelerator.pad_across_processes(tensor, dim=0)
        parts = accelerator.gather(padded).split(len(padded))
        return torch.cat([part[:size] for part, size in zip(parts, sizes, strict=True)])

    def finish(self, output: Any) -> Any:
        """Gives Trainer's output its true number of records, and its order."""
        output = output._replace(num_samples=sum(gather_object([self._records])))
        if not self._in_file_order:
            return output
        ranks = gather_object([self._places])
        places = [place for step in zip(*ranks, strict=True) for batch in step for place in batch]
        order = sorted(range(len(places)), key=places.__getitem__)

        def sort(rows: Any) -> Any:
            return rows[order] if len(rows) == len(order) else rows

        predictions, labels = recursively_apply(
            sort,
            (output.predictions, output.label_ids),
            test_type=lambda value: isinstance(value, numpy.ndarray),
        )
        return output._replace(predictions=predictions, label_ids=labels)
