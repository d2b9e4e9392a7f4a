"""What the workers need for one round, and the bundles in which they take its records."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from .. import _native
from .._files import Record
from .._ranges import Range, within
from .parts import Parts
from .strikes import Strikes, Suspect

Outcome = list[Any] | str | None
"""A record's items, or its error. None leaves it for a later round."""


@dataclass
class Orders:
    url: str
    token: str
    parts: Parts
    strikes: Strikes
    failed_before: list[Range]

    def has_failed_before(self, number: int) -> bool:
        return any(within((number, number + 1), self.failed_before))


@dataclass(eq=False)
class Bundle:
    """A batch, or some records that get a call each."""

    numbers: list[int]
    records: list[Record]
    mark: _native.Mark | None
    suspect: Suspect | None = None
    outcomes: list[Outcome] = field(default_factory=list)
    """Of its first records."""
