"""Gathers an evaluation's results under transformers' Trainer, with each record once."""

from __future__ import annotations

from typing import Any

import numpy
from accelerate.utils import gather_object, recursively_apply

from ..errors import UsageError
from ..torch._gather import batch_counts, gather_tensors
from ..torch._lockstep import Lockstep


class Evaluation:
    """Batches may differ in size between ranks, and some are padding."""

    def __init__(
        self, loader: Lockstep, accelerator: Any, in_file_order: bool, sortable: bool
    ) -> None:
        self.loader, self._accelerator = loader, accelerator
        self._in_file_order, self._sortable = in_file_order and not loader._packs, sortable
        self._losses: list[
            tuple[float, int]
        ] = []  # Of packed batches: their sums, and their labels.
        self._records = 0
        self._places: list[list[tuple[str, int]]] = []  # For each step, on this rank.

    def count_batch(self, loss: Any) -> int:
        """Gives its number of records."""
        if self.loader._packs and loss is not None and batch_counts(self.loader):
            labels = self.loader.weight
            self._losses.append((float(loss) * labels if labels else 0, labels))
        infos = self.loader.last_batch
        counted = infos if batch_counts(self.loader) else []
        self._records += len(counted)
        if self._in_file_order:
            self._places.append([(info.path, info.index) for info in counted])
            latest = [place for step in self._places[-2:] for place in step]
            if not self._sortable and (self.loader._pads or latest != sorted(latest)):
                raise UsageError(
                    "predict() cannot give separate batches in the order of the files, with a "
                    "shuffle or on several ranks: leave out eval_do_concat_batches=False"
                )
        return len(infos)

    def gather(self, tensors: Any) -> Any:
        return gather_tensors(self._accelerator, self.loader, tensors)

    def finish(self, output: Any, loss_name: str) -> Any:
        """Gives Trainer's output its true number of records, and its order."""
        output = output._replace(num_samples=sum(gather_object([self._records])))
        if losses := gather_object(self._losses):
            total, labels = map(sum, zip(*losses, strict=True))
            output.metrics[loss_name] = total / max(1, labels)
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
