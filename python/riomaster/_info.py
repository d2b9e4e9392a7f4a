"""Where a record comes from."""

from __future__ import annotations

from itertools import compress
from typing import NamedTuple

from . import _native


class Info(NamedTuple):
    """Where a record comes from."""

    path: str
    """Empty for a dataset."""
    index: int  # type: ignore[assignment]
    """Its place in that file, or in the dataset."""
    source: str
    epoch: int
    seed: int
    """63 bits from the loader's seed, the pass and the record."""


def infos_of(batch: _native.Batch, kept: bytes | None = None) -> list[Info]:
    places = batch.places()
    return list(map(Info._make, places if kept is None else compress(places, kept)))
