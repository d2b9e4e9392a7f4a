"""What programs and frameworks look for in the samplers of torch's loader."""

from __future__ import annotations

from collections.abc import Callable
from typing import NoReturn

from ..errors import UsageError

USE_OUR_TRAINER = (
    "with transformers, give this loader to riomaster.transformers.Trainer, as train_dataset or "
    "eval_dataset"
)
NO_SKIPPING = (
    "this loader has no dataset or sampler to skip batches of, since it resumes at its saved "
    f"position. Leave out skip_first_batches(), or, {USE_OUR_TRAINER}"
)


class Sampler:
    """Only has set_epoch()."""

    def __init__(self, set_epoch: Callable[[int], None]) -> None:
        self.set_epoch = set_epoch


def _refuse_plain_trainer(epoch: int) -> NoReturn:
    raise UsageError(f"the plain Trainer cannot resume or evaluate exactly: {USE_OUR_TRAINER}")


class BatchSampler:
    """Lightning sets the epoch through its `sampler`, and transformers through `batch_sampler`."""

    batch_sampler = Sampler(_refuse_plain_trainer)

    def __init__(self, sampler: Sampler, batch_size: int, drop_last: bool) -> None:
        self.sampler, self.batch_size, self.drop_last = sampler, batch_size, drop_last

    def __iter__(self) -> NoReturn:
        raise UsageError(NO_SKIPPING)

    __len__ = __iter__

    def __bool__(self) -> bool:
        return True
