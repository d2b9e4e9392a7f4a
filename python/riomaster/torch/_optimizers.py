"""Tells whether any model has been trained."""

from __future__ import annotations

import sys
from functools import cache


@cache
def _count() -> list[int]:
    count = [0]

    def add(*_: object) -> None:
        count[0] += 1

    # torch 1 has no such hook.
    if hook := getattr(
        sys.modules["torch.optim.optimizer"], "register_optimizer_step_post_hook", None
    ):
        hook(add)
    return count


def optimizer_steps() -> int:
    """Of all optimizers in this process, since the first call."""
    return _count()[0]
