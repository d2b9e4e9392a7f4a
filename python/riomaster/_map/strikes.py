"""Which records were under way when a worker crashed, hung or went bad.

They are kept in the output folder, since any machine may get those records next. A struck record
runs among an eighth as many as last time, until it is alone. It has failed once it has enough
points, some of them from a time when it was alone and another record had just worked.
"""

from __future__ import annotations

import json
import secrets
from typing import NamedTuple

from .storage import Storage

# A hang is dear to repeat, and SIGKILL mostly comes from outside.
HANG, CRASH, KILL = 3, 2, 1
_ENOUGH, _MOST_IN_COMPANY = 6, 3
_FOLDER = "_work/strikes/"


class Suspect(NamedTuple):
    limit: int = 2**53
    """How many records may be under way with it, itself included."""
    in_company: int = 0
    alone: int = 0
    error: str = ""
    """From the last time that it was alone, and another had just worked."""

    @property
    def is_likely(self) -> bool:
        return self.alone > 0 and self._points >= _ENOUGH - CRASH

    @property
    def has_failed(self) -> bool:
        return bool(self.error) and self._points >= _ENOUGH

    @property
    def _points(self) -> int:
        return min(self.in_company, _MOST_IN_COMPANY) + self.alone


class Strikes:
    """Those from before it was made do not count, since the function may have been mended."""

    def __init__(self, storage: Storage) -> None:
        self._storage, self._known = storage, set(storage.list(_FOLDER))
        self.suspects: dict[int, Suspect] = {}

    def add(self, numbers: list[int], points: int, vouched: bool, error: str) -> None:
        strike = json.dumps([numbers, points, error if vouched else ""])
        self._storage.write(_FOLDER + secrets.token_hex(8), strike.encode())

    def refresh(self) -> None:
        for name in self._storage.list(_FOLDER).keys() - self._known:
            self._known.add(name)
            numbers, points, error = json.loads(self._storage.read(name) or '[[], 0, ""]')
            for number in numbers:
                limit, in_company, alone, known = self.suspects.get(number, Suspect())
                if len(numbers) > 1:
                    in_company += points
                else:
                    alone, known = alone + points, error or known
                limit = min(limit, max(1, len(numbers) // 8))
                self.suspects[number] = Suspect(limit, in_company, alone, known)
