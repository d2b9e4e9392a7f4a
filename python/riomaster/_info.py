"""Where a record comes from."""

from __future__ import annotations

from typing import NamedTuple

from . import _native


class Info(NamedTuple):
    """Where a record comes from."""

    path: str
    index: int  # type: ignore[assignment]
    """Its place in that file."""
    source: str
    epoch: int
    seed: int
    """63 bits from the loader's seed, the pass and the record."""


def infos_of(batch: _native.Batch) -> list[Info]:
    return list(map(Info._make, batch.places()))
