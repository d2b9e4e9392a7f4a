"""Calls the function, and narrows an exception down to its record.

A record is blamed only while the canary works. The methods are coroutines, to serve both kinds of
function. For a plain one they never suspend.
"""

from __future__ import annotations

import asyncio
import hashlib
import pickle
import time
import traceback
from array import array
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from .._client.streams import reason_of
from .._files import Record
from .._info import Info
from .._loading.datasets import fetch
from ..errors import MapFailed
from .canary import Canary
from .gauges import CALLS, COUNT, IDLE, NUMBERS, VOUCHED, WORKED
from .orders import Bundle, Orders, Outcome
from .settings import Settings

_RAISED = (Exception, SystemExit, asyncio.CancelledError)
_TRIES, _MOST_TRIES = 3, 20  # The more often a second try helps, the more a record gets.
_CANARY_PAUSES = (0.05, 0.1, 0.2, 0.4, 0.8)


class Outage(BaseException):
    """The canary has failed too. It has a reason and a traceback. The slot keeps its records."""


class Miscount(BaseException):
    """A program has given too many or too few answers, so its latest ones may be shifted."""


def traceback_of(error: BaseException) -> str:
    frames = error.__traceback__
    while frames and frames.tb_next and frames.tb_frame.f_globals.get("__package__") == __package__:
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames)).rstrip()


def _is_list(value: Any) -> bool:
    if isinstance(value, (str, bytes, Mapping)) or hasattr(value, "columns"):  # A table.
        return False
    return hasattr(value, "__len__") and getattr(value, "ndim", 1) != 0


def _spent(value: Any) -> Any:
    return list(value) if isinstance(value, Iterator) else value


class Caller:
    orders: Orders

    def __init__(
        self, settings: Settings, gauges: memoryview, canary: Canary, doubt: Callable[[str], None]
    ) -> None:
        self._settings, self._gauges, self._doubt = settings, gauges, doubt
        self._function, self._is_async = settings.function, settings.is_async
        self._canary = canary
        self._is_plain = settings.dataset is None and not (
            self._is_async or settings.flat or settings.with_info
        )
        self._tries = _TRIES

    def make(self) -> None:
        if self._settings.is_class:
            self._function = self._function()

    async def run(self, bundle: Bundle, slot: memoryview) -> None:
        numbers, records, suspect = bundle.numbers, bundle.records, bundle.suspect
        slot[CALLS] += 1
        slot[VOUCHED] = slot[COUNT] = 0
        if suspect and not suspect.has_failed:
            slot[VOUCHED] = await self._others_work(numbers[0], slot)
        if suspect and (suspect.has_failed or (suspect.is_likely and not slot[VOUCHED])):
            bundle.outcomes += [suspect.error if suspect.has_failed else None] * len(numbers)
        elif self._settings.batch_size:
            await self._settle(numbers, records, bundle.outcomes, slot)
        else:
            await self._run_each(bundle, slot)
        slot[COUNT] = IDLE

    async def _run_each(self, bundle: Bundle, slot: memoryview) -> None:
        outcomes = bundle.outcomes
        function, canary, clock = self._function, self._canary, time.perf_counter
        slot[COUNT] = 1
        for number, record in zip(bundle.numbers, bundle.records, strict=True):
            if self._is_plain and type(record) is bytes:  # A first try at a tenth of the cost.
                slot[NUMBERS], began = number, clock()
                try:
                    result = function(record)
                except _RAISED:
                    pass
                else:
                    if (rank := (result is not None, clock() - began)) > canary.rank:
                        canary.offer(rank, number, record)
                    outcomes.append(self._items(number, result))
                    continue
            await self._settle([number], [record], outcomes, slot)

    async def _settle(
        self, numbers: list[int], records: list[Record], outcomes: list[Outcome], slot: memoryview
    ) -> None:
        slot[COUNT] = len(numbers)
        slot[NUMBERS : NUMBERS + len(numbers)] = array("q", numbers)
        tries = 0
        while True:
            began = time.perf_counter()
            try:
                results = await self._call(numbers, records, slot)
                break
            except _RAISED as raised:
                reason, details = reason_of(raised), traceback_of(raised)
            tries += 1
            if tries >= self._tries:
                return outcomes.append(reason)
            vouched = await self._others_work(numbers[0], slot, reason)
            if half := len(numbers) // 2:
                await self._settle(numbers[:half], records[:half], outcomes, slot)
                return await self._settle(numbers[half:], records[half:], outcomes, slot)
            if not vouched:
                self._doubt(f"On {self.orders.parts.job.name(numbers[0])}:\n{details}")
                return outcomes.append(None)
        if tries:
            self._tries = min(self._tries + 1, _MOST_TRIES)
        if not _is_list(results) or len(results) != len(numbers):
            gave = (
                f"{len(results)} results" if _is_list(results) else f"one {type(results).__name__}"
            )
            raise MapFailed(
                f"the function gave {gave} for a batch of {len(numbers)} records, from "
                f"{self.orders.parts.job.name(numbers[0])}. It must give a list with a result "
                "for each record: None for no output, or with flat=True a list of outputs"
            )
        seconds = (time.perf_counter() - began) / len(numbers)
        outcomes += (items := [*map(self._items, numbers, results)])
        best = next((i for i, some in enumerate(items) if some), 0)
        self._canary.offer((bool(items[best]), seconds), numbers[best], records[best])

    async def _call(self, numbers: list[int], records: list[Record], slot: memoryview) -> Any:
        slot[CALLS] += 1
        settings = self._settings
        if settings.dataset is not None:  # Here, so that its faults are those of the record.
            copies = list(fetch(settings.dataset, numbers[:], []))
        else:  # The function may change what it gets, and may get it again.
            copies = (
                records[:] if type(records[0]) is bytes else pickle.loads(pickle.dumps(records))
            )
        arguments = [copies, [*map(self._info, numbers)]] if settings.with_info else [copies]
        result = self._function(*(some if settings.batch_size else some[0] for some in arguments))
        if self._is_async:
            result = await result
        results = _spent(result) if settings.batch_size else [result]
        return [*map(_spent, results)] if settings.flat and _is_list(results) else results

    def _info(self, number: int) -> Info:
        file, index = self.orders.parts.job.place_of(number)
        seed = int.from_bytes(hashlib.sha256(b"%d" % number).digest()[:8], "little") >> 1
        return Info(file.path, index, "", 0, seed)

    def _items(self, number: int, result: Any) -> list[Any]:
        item = self.orders.parts.format.item
        try:
            if result is None or not self._settings.flat:
                return [] if result is None else [item(result, number, 0)]
            if not _is_list(result):
                raise TypeError(f"with flat=True it must be a list, not {type(result).__name__}")
            return [item(one, number, nth) for nth, one in enumerate(result) if one is not None]
        except Exception as error:
            raise MapFailed(
                f"the format {self._settings.output_format} cannot hold the result of "
                f"{self.orders.parts.job.name(number)}: {error}"
                + ". For several outputs, give flat=True"
                * isinstance(result, Iterator)
            ) from None

    async def _others_work(self, suspect: int, slot: memoryview, reason: str = "") -> bool:
        """False if nothing is known to work."""
        if self.orders.has_failed_before(suspect):
            return True
        if not (canary := self._canary).find(self.orders.parts):
            return False
        for pause in _CANARY_PAUSES:
            try:
                await self._call([canary.number], [canary.record], slot)
                self._gauges[WORKED] += 1
                return True
            except _RAISED as raised:
                reason, details = reason or reason_of(raised), traceback_of(raised)
            self._tries = min(self._tries + 1, _MOST_TRIES)
            await asyncio.sleep(pause) if self._is_async else time.sleep(pause)
        name = self.orders.parts.job.name(canary.number)
        raise Outage(reason, f"On {name}, which has worked before:\n{details}")
