"""What programs and frameworks look for in the samplers of torch's loader."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn

from ..errors import UsageError

USE_OUR_TRAINER = (
    "with transformers, give this loader to riomaster.transformers.Trainer, as train_dataset or "
    "eval_dataset"
)
NO_SKIPPING = (
    "this loader has no sampler to go through or to skip batches of, since it resumes at its saved "
    f"position. Leave out skip_first_batches(), or, {USE_OUR_TRAINER}"
)


class Sampler:
    """Only has set_epoch() and a length."""

    def __init__(self, set_epoch: Callable[[int], None], length: Callable[[], int] = int) -> None:
        self.set_epoch, self._length = set_epoch, length

    def __len__(self) -> int:
        return self._length()

    def __iter__(self) -> NoReturn:
        raise UsageError(NO_SKIPPING)

    def __bool__(self) -> bool:
        return True


class Records:
    """Stands for files, a mix or a filtered dataset, where a program asks for its length."""

    def __init__(self, length: Callable[[], int], dataset: object = None) -> None:
        self._length, self._dataset = length, dataset

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._dataset, name)

    def __len__(self) -> int:
        return self._length()

    def __getitem__(self, index: object) -> NoReturn:
        raise UsageError(
            "files, mixes and filters have no index: call loader.peek() to see a batch"
        )

    def __repr__(self) -> str:
        return f"<{len(self):,} records>"


def _refuse_plain_trainer(epoch: int) -> NoReturn:
    raise UsageError(f"the plain Trainer cannot resume or evaluate exactly: {USE_OUR_TRAINER}")


class BatchSampler:
    """Lightning sets the epoch through its `sampler`, and transformers through `batch_sampler`."""

    batch_sampler = Sampler(_refuse_plain_trainer)

    def __init__(self, sampler: Sampler, batch_size: int, drop_last: bool) -> None:
        self.sampler, self.batch_size, self.drop_last = sampler, batch_size, drop_last

    def __iter__(self) -> NoReturn:
        raise UsageError(NO_SKIPPING)

    def __len__(self) -> int:
        return len(self.sampler)

    def __bool__(self) -> bool:
        return True
